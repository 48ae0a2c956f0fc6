"""Every edit of the manifest is reached by a subject, or is of a kind that changes no number."""

import ast
import dataclasses
import importlib
import subprocess
import sys

import jax
import pytest

import manifest
from differential import sides
from differential.call import public
from differential.distribution_subjects import FAMILIES
from differential.subjects import SUBJECTS

# By a part of the name of the module that the edit brings in.
CHANGES_NO_NUMBER = {
    "version": "It adds a name.",
    "pickling": "It changes how functions are pickled. tests/drop_in exchanges them with stock.",
    "structure": "It says what holds a jaxpr. tests/base crosses that with each feature.",
    "autodiff": "It gives derivatives that stock refuses, for which tests/autodiff draws programs.",
    "factorizations": "It gives derivatives that stock refuses, which tests/linalg checks.",
    "collectives": "It gives derivatives that stock refuses, which tests/rules checks.",
    "sort": "It gives a transpose that stock refuses, which tests/rules checks.",
    "ragged_dot": "It gives transposes and batches that stock refuses, which tests/rules checks.",
    "callbacks": "It adds an option to pure_callback.",
    "checks": "It acts under checkify. tests/drop_in compares lowerings without it.",
    "strong_zeros": "It acts under strong_zeros. tests/drop_in compares lowerings without it.",
    "explain": "It acts under explain_nan or jax_debug_nans, and only reports.",
    "varying": "It changes types in shard_map, for which tests/varying draws programs.",
    "vma": "It changes types in shard_map.",
    "backends": "It adds rules that Pallas and jet lack. tests/drop_in compares them with stock.",
}

EDITS = manifest.load(base=jax.__version__)
CALLED = [public(name) for name in SUBJECTS if name.startswith(("special.", "stats."))]


@pytest.fixture(scope="module")
def ran():
  done = subprocess.run([sys.executable, "-P", "-m", "differential.reach"], check=True, text=True,
                        env=sides.environment(None), stdout=subprocess.PIPE)
  return done.stdout.split()


def is_reached(edit, ran):
  """Whether a subject is the edited function, or runs the code that the edit wraps or brings in."""
  def runs(file, name=None):
    prefix = f"{file}:{name}." if name else f"{file}:"
    return any(f"{line}.".startswith(prefix) for line in ran)

  ours = edit.module.replace(".", "/") + ".py"
  if edit.kind == "distribution":
    return runs(edit.target.file)
  if edit.target.name is None:
    return runs(ours)
  if edit.kind == "replace" and runs(ours):
    return True
  module = importlib.import_module(edit.target.file.removesuffix(".py").replace("/", "."))
  if any(getattr(module, edit.target.name, None) is f for f in CALLED):
    return True
  # A wrapper may never call stock's function. But a shared one may have run for another edit.
  is_shared = any((other.module, other.imports) == (edit.module, edit.imports)
                  and other.target != edit.target for other in EDITS)
  return runs(edit.target.file, edit.target.name) or (not is_shared and runs(ours, *edit.imports))


def only_adds_names(edit, stock):
  """Stock has nothing to compare them with, so the numerics table judges them."""
  return (edit.kind == "append" and edit.imports
          and not imported_names(stock / edit.target.file) & set(edit.imports))


def imported_names(path):
  return {alias.asname or alias.name for node in ast.parse(path.read_text()).body
          if isinstance(node, ast.ImportFrom) for alias in node.names}


def uncovered(edits, ran, stock):
  return [edit.name for edit in edits
          if not (CHANGES_NO_NUMBER.keys() & edit.module.split(".")
                  or only_adds_names(edit, stock) or is_reached(edit, ran))]


def test_every_edit_is_covered(ran, stock):
  assert not uncovered(EDITS, ran, stock), "Add a subject that reaches each of these edits."

  # The same check must notice a function that no subject calls.
  hypot, = [edit for edit in EDITS if edit.name == "hypot"]
  new = dataclasses.replace(hypot, name="heaviside", imports=("heaviside_with_limits",),
                            target=manifest.Place(hypot.target.file, "heaviside"))
  assert uncovered([new], ran, stock) == ["heaviside"]


def test_every_reason_is_in_use():
  parts = {part for edit in EDITS for part in edit.module.split(".")}
  assert not CHANGES_NO_NUMBER.keys() - parts


@pytest.mark.parametrize("name", FAMILIES)
def test_every_method_that_stock_has_is_a_subject(name, stock):
  methods = imported_names(stock / "jax" / "scipy" / "stats" / f"{name}.py")
  assert set(FAMILIES[name].methods.split()) == methods - {"entropy"}  # A subject of its own.
