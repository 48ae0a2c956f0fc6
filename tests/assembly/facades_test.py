"""The public modules that the build writes for a distribution."""

import subprocess
import sys

import pytest

import manifest
import notes
import patching
import project
import upstream
from assembly.scratch import BASE
from project import BuildError

ENTRY = """\
[stats-rayleigh]
why = "Stock lacks it."
test = "tests/a_test.py::test_a"
file = "jax/_src/scipy/stats/rayleigh.py"
distribution = "numerics.distributions.rayleigh"
example = "at (1.0), the density is 0.606531 and the cdf 0.393469"
"""
RAYLEIGH = b'''\
"""The Rayleigh distribution."""

import numpy as np
from jax._src import lax
from jax._src.fork.numerics.distributions.support.continuous import Continuous
from jax._src.fork.numerics.kernels.elementary import log1mexp

RAYLEIGH = Continuous(
    name="rayleigh", support=lambda: (0., np.inf), lower_edge=lambda d: (1., -d * d / 2),
    logpdf=lambda z: lax.log(z) - z * z / 2,
    logcdf=lambda z: log1mexp(-z * z / 2), logsf=lambda z: -z * z / 2,
    ppf=lambda q: lax.sqrt(-2 * lax.log1p(-q)), isf=lambda q: lax.sqrt(-2 * lax.log(q)))
'''
PRIVATE, PUBLIC = "jax/_src/scipy/stats/rayleigh.py", "jax/scipy/stats/rayleigh.py"
THEIRS = b'''\
@decorated
def cdf(y, loc=0):
  """Theirs."""
  return _helper(y)

def pdf(y):
  return _helper(y)

def mean():
  return _helper(1)
'''


@pytest.fixture
def build(tmp_path):
  def build(stock, entry=ENTRY, module=RAYLEIGH, others=()):
    (tmp_path / "edits.toml").write_text(entry)
    ours = project.modules() | {"jax/_src/fork/numerics/distributions/rayleigh.py": module}
    return patching.apply([*others, *manifest.load(tmp_path)], stock, ours)
  return build


def test_upstreams_functions_change_only_their_bodies(build):
  files = build({PRIVATE: THEIRS, PUBLIC: b""})
  text = files[PRIVATE].decode()
  assert '@decorated\ndef cdf(y, loc=0):\n  """Theirs.\n' in text
  assert text.count(notes.HEADING.splitlines()[-1]) == 1
  assert "evaluate(_methods.CDF, y, loc, 1)" in text and "evaluate(_methods.PDF, y, 0, 1)" in text
  assert "def mean():\n  return _helper(1)\n" in text and "_helper(y)" not in text
  assert b" sf as sf" in files[PUBLIC] and b" cdf as cdf" not in files[PUBLIC]


def test_a_distribution_that_upstream_lacks(build, stock, tmp_path):
  for path, content in build(upstream.find([stock]).files, others=manifest.load(base=BASE)).items():
    (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / path).write_bytes(content)
  program = ("import doctest, jax.scipy.stats as stats, jax._src.scipy.stats.rayleigh as module;"
             "print(*doctest.testmod(module), stats.rayleigh.cdf(-1.), stats.rayleigh.sf(1, 0, 0))")
  done = subprocess.run([sys.executable, "-E", "-c", program], cwd=tmp_path, text=True,
                        capture_output=True)
  assert done.stdout.split() == ["0", "16", "0.0", "nan"], done.stdout + done.stderr


@pytest.mark.parametrize("change, message", [
    (dict(entry=ENTRY.replace("stats/rayleigh", "stats/raleigh")), "needs file = "),
    (dict(entry=ENTRY.replace("0.393469", "1.5")), "should read like 'at "),
    (dict(entry=ENTRY.partition("example")[0]), "lacks example"),
    (dict(module=RAYLEIGH.replace(b"RAYLEIGH", b"OTHER")), "to define RAYLEIGH"),
    (dict(module=RAYLEIGH.replace(b"support=", b"shapes=SHAPES, support=")), "shapes written out"),
    (dict(stock={PUBLIC: b""}), "rayleigh.py, which upstream does not have"),
])
def test_bad_distributions_are_named(build, change, message):
  with pytest.raises(BuildError, match=message):
    build(**{"stock": {PRIVATE: THEIRS, PUBLIC: b""}} | change)
