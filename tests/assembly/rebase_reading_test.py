"""What a rebase reads from the text of two releases."""

import dataclasses

import jax
import pytest

import interface
import manifest
import rebase_reading
import upstream
from assembly.scratch import release
from manifest import Place

OLD = {
    "jax/__init__.py": b"from jax._src.core import add as add, kept as kept, lost as lost\n",
    "jax/old.py": b"def one(): pass\n",
    "jax/moved.py": b"def two(): pass\n",
    "jax/_src/__init__.py": b"",
    "jax/_src/config.py": b"bool_state('jax_a', False)\nint_state(\n  name='jax_b')\n",
    "jax/_src/core.py": (b"def add(x, y): pass\ndef kept(x: int): pass\ndef lost(): pass\n"
                         b"class Trace:\n  def used(self): pass\n  def unused(self): pass\n"),
}
NEW = {
    "jax/__init__.py": (b"from jax._src.core import add as add, extra as extra\n"
                        b"_deprecations = {'kept': ('Soon.', _kept), 'lost': ('Gone.', None)}\n"),
    "jax/moved.py": b"from jax.there import *\n",
    "jax/there.py": b"def two(): pass\n",
    "jax/_src/__init__.py": b"",
    "jax/_src/config.py": b"bool_state('jax_a', False)\nbool_state('jax_ours', True)\n",
    "jax/_src/core.py": (b"def add(x, y, *, z=1): pass\ndef kept(x: float): pass\n"
                         b"class Trace:\n  def used(self, x): pass\n  def unused(self, x): pass\n"),
}
OURS = {"jax/_src/fork/a.py": (b"from jax._src import core\nbool_state('jax_ours', False)\n"
                               b"extra = core.add, core.kept, core.lost, core.Trace().used\n")}
EDIT = dataclasses.replace(
    manifest.load()[0], name="extra", kind="append", target=Place("jax/__init__.py"),
    module="jax._src.fork.a", imports=("extra",), behind=(Place("jax/old.py", "one"),))


def test_each_kind_of_change_is_reported_and_nothing_else():
  assert rebase_reading.render([EDIT], OURS, release(1, OLD), release(2, NEW)) == """\
From jax 1 to 2

Names that we use or edit, and that are gone (2)
  jax._src.core.lost, used in a.py
  jax/old.py, behind [extra]

Functions that we use or edit, with other parameters (2)
  jax/_src/core.py:Trace.used, used in a.py
    was (self)
    now (self, x)
  jax/_src/core.py:add, used in a.py
    was (x, y)
    now (x, y, *, z=1)

Names that we add, and that upstream now has (2)
  jax.extra
  jax_ours

Public names that upstream has removed (2)
  jax.lost
  jax.old

Flags that upstream has removed (1)
  jax_b"""


@pytest.fixture(scope="module")
def files(stock):
  return upstream.find([stock]).files


def test_the_flags_in_the_text_are_those_that_jax_has(files):
  assert set(jax.config.values) - interface.flags(files) == {
      "jax_strong_zeros", "jax_while_loop_grad_bytes"}


@pytest.mark.parametrize("module", [jax.lax, jax.numpy, jax.random, jax.tree_util])
def test_the_names_in_the_text_are_those_that_jax_has(module, files):
  file, = (file for file in files if interface.module_of(file) == module.__name__)
  names = {name for name, value in vars(module).items()
           if not name.startswith("_") and not isinstance(value, type(jax))}
  assert names <= interface.exports(file, files)
