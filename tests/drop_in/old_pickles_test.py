"""The names that pickles of earlier releases hold still lead to the same things."""

import pickle

import jax
import pytest
from jax.experimental import checkify
from jax.scipy import special


def load_name(module, name):
  return pickle.loads(pickle.GLOBAL + f"{module}\n{name}\n".encode() + pickle.STOP)


@pytest.mark.parametrize("name", ["betaincinv", "log_betainc", "log_gammainc", "log_gammaincc"])
def test_special_functions(name):
  assert load_name("jax._src.scipy.special_guards.incomplete", name) is getattr(special, name)


@pytest.mark.parametrize("name, check", [
    ("CastError", checkify.cast_checks), ("InfError", checkify.inf_checks),
    ("IntegerOverflowError", checkify.overflow_checks)])
def test_checks(name, check):
  assert {load_name("jax._src.checkify_rules.strict", name)} == check


def test_explain_nan_and_its_report():
  explain_nan = load_name("jax._src.explain_nan.api", "explain_nan")
  assert explain_nan is jax.debug.explain_nan
  report = explain_nan(lambda x: jax.numpy.sqrt(x), -1.)
  for name, part in {"Report": report, "Event": report.origin, "Line": report.origin.line}.items():
    assert load_name("jax._src.explain_nan.report", name) is type(part)
