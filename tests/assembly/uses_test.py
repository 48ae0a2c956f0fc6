"""The upstream definitions that the lock derives from our imports."""

import pytest

import lock
import manifest
import rebase_report
import upstream
import uses
from assembly.scratch import BASE, release
from manifest import Place

STOCK = {"jax/__init__.py": b"", "jax/lax/__init__.py": b"from jax.lax.add import add as add",
         "jax/lax/add.py": b"def add(x, y): pass\nif new:\n  p = 1\nelse:\n  p = 2\n",
         "jax/core.py": b"class Tracer:\n  def aval(self): pass\n"}


@pytest.mark.parametrize("source, place", [
    ("from jax.core import Tracer", Place("jax/core.py", "Tracer")),
    ("from jax import core as c\nc.Tracer.aval(1).shape", Place("jax/core.py", "Tracer")),
    ("import jax.lax\njax.lax.add", Place("jax/lax/add.py", "add")),
    ("def f():\n  from jax import lax\n  lax.add(1, 2)", Place("jax/lax/add.py", "add")),
    ("from jax.lax.add import p", Place("jax/lax/add.py", "p")),
])
def test_a_use_leads_to_its_definition(source, place):
  assert uses.places({"ours.py": source.encode()}, STOCK) == {place: ["ours.py"]}


def test_a_rebase_names_what_is_gone_and_shows_what_has_changed():
  ours = {"ours.py": b"from jax import core, lax\ncore.Tracer, lax.add"}
  new = STOCK | {"jax/core.py": b"", "jax/lax/add.py": b"def add(x, y, z): pass\n"}
  changes = uses.changes(ours, STOCK, new)
  assert [(change.name, change.new) for change in changes] == [
      ("jax.core.Tracer", None), ("jax.lax.add", Place("jax/lax/add.py", "add"))]
  diff = rebase_report.diff([], release(1, STOCK), release(2, new), changes)
  assert diff.startswith("Used in ours.py:") and "+def add(x, y, z)" in diff
  assert uses.changes(ours, STOCK, STOCK) == []


def test_the_lock_is_current(stock):
  current = lock.render(manifest.load(base=BASE), upstream.find([stock]))
  assert lock.path(BASE).read_text() == current, "Run `make lock`."
