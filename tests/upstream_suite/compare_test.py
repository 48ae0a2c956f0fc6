import os
import pathlib
import subprocess
import sys
import textwrap

import pytest

import outcomes
import project

SCRIPTS = project.ROOT / "tests" / "upstream_suite"
SUITE = textwrap.dedent('''\
    import os, pathlib
    import jax
    from jax.names import of_another_release
    def test_same(): assert True
    def test_broken(): assert of_another_release.works
    def test_crashes(): assert not jax.FORK or os.abort()
    def test_lost(): assert not jax.FORK
    def test_gained(): assert jax.FORK
    def test_needs_a_plain_compiler(): assert "JAX_COMPILATION_CACHE_DIR" not in os.environ
    ''')
INTERRUPTED = textwrap.dedent('''\
    import pathlib
    def log(name):
      with open("log", "a") as file: file.write(name)
    def test_a(): log("a")
    def test_b():
      log("b")
      if pathlib.Path("log").read_text() == "ab": raise KeyboardInterrupt
    def test_c(): log("c")
    ''')


@pytest.fixture
def compare(tmp_path):
  """Runs the script on two toy packages named jax."""
  def run(suite, expected=""):
    # Like a real checkout, this one has a jax/ that must not be imported.
    for name, text in {"source/tests/a_test.py": suite, "source/conftest.py": "",
                       "source/jax/__init__.py": "raise ImportError", "expected.toml": expected,
                       "stock/jax/__init__.py": "FORK = False", "stock/jax/names.py": "",
                       "fork/jax/__init__.py": "FORK = True", "fork/jax/names.py": ""}.items():
      (tmp_path / name).parent.mkdir(exist_ok=True, parents=True)
      (tmp_path / name).write_text(text)
    return subprocess.run(
        [sys.executable, SCRIPTS / "compare.py", "stock", "jax", "source", "a_test",
         "--fork=fork", "--work=work", "--expected=expected.toml"],
        cwd=tmp_path, capture_output=True, text=True,
        env={**os.environ, "PYTHONPATH": outcomes.python_path(project.ROOT / "build"),
             "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"})
  return run


def listing(*tests, reason="pins a wrong result"):
  return "".join(f'["tests/a_test.py::test_{test}"]\nreason = "{reason}"\ndetail = "So."\n'
                 for test in tests)


def verdicts(run):
  rows = (line.split() for line in run.stdout.splitlines() if "::" in line)
  return {test.rpartition("::test_")[2]: kind for kind, test, *_ in rows}


def test_differences_between_stock_and_fork(compare):
  run = compare(SUITE)
  assert verdicts(run) == {"crashes": "lost", "lost": "lost", "gained": "gained"}
  assert "of 6, stock passes 4 and the fork 3" in run.stdout
  assert run.returncode == 1
  assert compare(SUITE, listing("crashes", "lost")).returncode == 0
  run = compare(SUITE, listing("crashes", "lost", "same"))
  assert (run.returncode, verdicts(run)["same"]) == (1, "stale")


def test_new_settings_run_the_tests_anew(compare, tmp_path):
  suite = "import warnings\ndef test_quiet(): pass\ndef test_warns(): warnings.warn('so')"
  assert "stock passes 2" in compare(suite).stdout
  (tmp_path / "source/pyproject.toml").write_text(
      '[tool.pytest.ini_options]\nfilterwarnings = ["error"]')
  assert "stock passes 1" in compare(suite).stdout


def test_an_interrupted_run_resumes(compare, tmp_path):
  assert compare(INTERRUPTED).returncode
  assert "stock passes 3 and the fork 3" in compare(INTERRUPTED).stdout
  assert pathlib.Path(tmp_path, "source/log").read_text() == "ab" + "bc" + "abc"


def test_only_the_accepted_reasons_excuse_a_test(compare):
  assert "pins a wrong result" in compare(SUITE, listing("lost", reason="flaky")).stderr
