"""Editors and `help()` show what they show on stock, and say where the fork differs."""

import doctest
import importlib
import inspect
import pathlib

import jax
import jax.numpy as jnp
import jedi
import numpy as np
import pytest

import manifest
import notes

NOTES = notes.load(jax.__version__)
FORK = pathlib.Path(jax.__file__).parent.parent


def find(place):
  value = importlib.import_module(place.file.removesuffix(".py").replace("/", "."))
  for name in place.name.split("."):
    value = getattr(value, name)
  return value


def hover(folder, name):
  """The signatures and the docstring that Jedi, which reads only the source, shows for `name`."""
  module = name.rpartition(".")[0]
  script = jedi.Script(f"import {module}\n{name}", environment=jedi.InterpreterEnvironment(),
                       project=jedi.Project(folder, sys_path=[str(folder)], smart_sys_path=False))
  found = script.infer()
  return ({(s.name, *(p.name for p in s.params)) for f in found for s in f.get_signatures()},
          max((" ".join(f.docstring(raw=True).split()) for f in found), key=len, default=""))


def worse_than_stock(names, stock):
  worse = []
  for name in names:
    (signatures, doc), (our_signatures, our_doc) = hover(stock, name), hover(FORK, name)
    if not (signatures <= our_signatures and our_doc.startswith(doc)):
      worse.append(name)
  return worse


def test_editor_sees_each_kind_of_edit(stock):
  assert "Scan a function" in hover(stock, "jax.lax.scan")[1]
  assert not worse_than_stock(
      ["jax.lax.scan", "jax.lax.gather", "jax.pure_callback", "jax.scipy.special.xlogy",
       "jax.scipy.stats.norm.cdf", "jax.scipy.stats.truncnorm.logpdf"], stock)
  assert "vectorized=True" in hover(FORK, "jax.pure_callback")[1]


@pytest.mark.sweep
def test_editor_sees_every_public_function(sides, stock, monkeypatch):
  # Beyond 600 modules, Jedi's parser drops some that are still in use.
  monkeypatch.setattr("parso.cache._CACHED_SIZE_TRIGGER", float("inf"))
  # Or Jedi would guess what `*args` stands for, from calls that it happens to find.
  monkeypatch.setattr(jedi.settings, "dynamic_params", False)
  theirs, _ = sides
  modules = {name for name, facts in theirs.names.items() if facts.get("kind") == "module"}
  names = [name for name, facts in theirs.names.items()
           if "doc" in facts and name.rpartition(".")[0] in {"jax", *modules}]
  assert len(names) > 2000
  assert not worse_than_stock(names, stock)


def test_help_shows_every_note():
  assert [place for place, texts in NOTES.items() for text in texts
          if " ".join(text.split()) not in " ".join(find(place).__doc__.split())] == []


def test_every_wrapped_public_function_has_a_note(sides):
  stock, _ = sides
  public = {(facts.get("__module__"), facts.get("__name__")) for facts in stock.names.values()}
  assert [edit.name for edit in manifest.load(base=jax.__version__)
          if edit.kind == "wrap" and edit.target not in NOTES
          and (edit.target.file.removesuffix(".py").replace("/", "."), edit.target.name) in public
          and inspect.getdoc(find(edit.target))] == []


EXAMPLES = [text for texts in NOTES.values() for text in texts if ">>>" in text]


@pytest.mark.parametrize("text", range(len(EXAMPLES) + 3))
def test_examples_give_what_they_show(text):
  text = [*EXAMPLES, jax.strong_zeros.__doc__, jax.debug.explain_nan.__doc__,
          jax.debug.explain_inf.__doc__][text]
  example = doctest.DocTestParser().get_doctest(text, dict(jax=jax, jnp=jnp, np=np), "", "", 0)
  failed, attempted = doctest.DocTestRunner().run(example)
  assert attempted and not failed
