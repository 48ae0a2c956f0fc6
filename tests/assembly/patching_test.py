"""Edits are judged by running the text that they produce."""

import sys
import textwrap
import types

import pytest

import manifest
import patching
from project import BuildError

STOCK = textwrap.dedent('''\
    def decorate(f):
      f.rule = "stock"
      return f

    @decorate
    def double(x):
      """Twice x.\x0c"""
      return 2 * x
    def unrelated():
      return double(10)
    double.rule = "configured"

    class Box:
      def size(self):
        return 1
    ''').encode()
OURS = textwrap.dedent('''\
    loaded = True
    def triple(x):
      return 3 * x
    def plus_one(stock):
      wrapper = lambda *args: stock(*args) + 1
      wrapper.stock = stock
      return wrapper
    def times_ten(stock):
      return lambda x: 10 * stock(x)
    ''').encode()
FILES = {"jax/lib.py": STOCK}
OUR_FILE = "jax/_src/fork/ours.py"


def entry(name, *fields):
  return "\n".join([f"[{name}]", 'why = "Because."', 'test = "tests/a_test.py::test_a"',
                    'file = "jax/lib.py"', *fields, ""])


def wrap(name, target):
  return entry(name, f'wrap = "{target}"', 'with = "ours:plus_one"')


REPLACE = entry("swap", 'replace = "double"', 'with = "ours:triple"')


@pytest.fixture
def patch(tmp_path):
  def patch(text, ours=None):
    (tmp_path / "edits.toml").write_text(text)
    return patching.apply(manifest.load(tmp_path), FILES,
                          ours or {OUR_FILE: OURS})
  return patch


@pytest.fixture
def patched(patch, monkeypatch):
  def module(source):
    result = types.ModuleType("module")
    exec(source, vars(result))
    return result

  monkeypatch.setitem(sys.modules, f"{manifest.PACKAGE}.ours", module(OURS))
  return lambda text: module(patch(text)["jax/lib.py"])


def test_append_exports_names(patched):
  lib = patched(entry("more", 'append = "ours:triple, loaded"', "watch = []"))
  assert (lib.triple(2), lib.loaded, lib.double(2)) == (6, True, 4)


def test_wrapper_gets_the_definition_fully_configured(patched):
  lib = patched(wrap("one", "double"))
  assert (lib.double(2), lib.unrelated(), lib.double.stock.rule) == (5, 21, "configured")
  assert not hasattr(lib.double, "rule")


@pytest.mark.parametrize("step", [1, -1])
def test_wrappers_stack_as_the_manifest_says(patched, step):
  outer = entry("outer", 'wrap = "double"', 'with = "ours:times_ten"', 'around = ["inner"]')
  assert patched("".join([outer, wrap("inner", "double")][::step])).double(2) == 50


def test_a_name_is_used_once(patch, tmp_path):
  (tmp_path / "other.toml").write_text(REPLACE)
  with pytest.raises(BuildError, match=r"both edits\.toml and other\.toml"):
    patch(REPLACE)


def test_wrap_a_method(patched):
  assert patched(wrap("one", "Box.size")).Box().size() == 2


def test_replace_also_removes_what_configures_the_definition(patched):
  lib = patched(REPLACE)
  assert lib.unrelated() == 30
  assert not hasattr(lib.double, "rule")


def test_edited_files_are_stamped_and_ours_are_not(patch):
  files = patch(REPLACE)
  assert files["jax/lib.py"].startswith(b"# Modified by an unofficial fork of JAX. Edits: swap.")
  assert files[OUR_FILE] == OURS


def test_unannounced_overwrite_is_refused(patch):
  with pytest.raises(BuildError, match="unannounced"):
    patch("", {"jax/lib.py": OURS})


@pytest.mark.parametrize("text, message", [
    ("[broken", "not valid TOML"),
    ("loose = 1", r"\[loose\] must be a table"),
    (entry("x"), "exactly one of"),
    (REPLACE + 'wrap = "double"', "exactly one of"),
    (entry("x", 'wrap = "double"'), "lacks with"),
    (entry("x", 'append = "ours"'), "lacks watch"),
    (REPLACE + 'wihy = ""', "no use for wihy"),
    (REPLACE + 'watch = "double"', "needs a list"),
    (REPLACE + "watch = [3]", "watch = 3, which should read like"),
    (REPLACE.replace("Because.", ""), "why = ''"),
    (REPLACE.replace("jax/lib.py", "../lib.py"), "should read like 'jax/"),
    (REPLACE.replace("jax/lib.py", "jax/other.py"), "other.py:double, which upstream does not"),
    (wrap("x", "halve"), "lib.py:halve, which upstream does not have"),
    (wrap("x", "Box.weight"), "Box.weight, which upstream does not have"),
    (REPLACE + 'watch = ["gone"]', "lib.py:gone, which upstream does not have"),
    (REPLACE.replace("ours", "theirs"), "theirs.py, which the fork does not have"),
    (REPLACE.replace("triple", "quadruple"), "quadruple, which jax._src.fork.ours does not define"),
    (entry("x", 'overwrite = "whole file"'), "exactly one of"),
    (REPLACE + wrap("x", "double"), r"\[x\] and edit \[swap\] both change"),
    (wrap("x", "double") + wrap("y", "double"), "outer one alone needs around"),
    (wrap("x", "double") + 'around = ["y"]', "no other wrapper of"),
    ("".join(wrap(a, "double") + f'around = ["{b}"]\n' for a, b in ("xy", "yz", "zx")),
     "around itself"),
])
def test_bad_entries_are_named(patch, text, message):
  with pytest.raises(BuildError, match=message):
    patch(text)
