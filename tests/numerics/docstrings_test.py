"""The examples of the functions that stock lacks give what they show."""

import doctest

import jax
import pytest
from jax.scipy import stats

import manifest

DISTRIBUTIONS = [edit.module.rpartition(".")[2] for edit in manifest.load(base=jax.__version__)
                 if edit.kind == "distribution"]


def run_example(f):
  example = doctest.DocTestParser().get_doctest(f.__doc__, {"jax": jax}, f.__name__, "", 0)
  return doctest.DocTestRunner().run(example)


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_examples_of_a_distribution(name, stock):
  theirs = stock / "jax" / "_src" / "scipy" / "stats" / f"{name}.py"
  source = theirs.read_text(encoding="utf-8") if theirs.exists() else ""
  for method, f in vars(getattr(stats, name)).items():
    if callable(f) and f"def {method}(" not in source:
      assert run_example(f) == (0, 2), method


@pytest.mark.parametrize("name", ["betaincinv", "log_betainc", "log_gammainc", "log_gammaincc"])
def test_example_of_a_special_function(name):
  from jax._src.fork.numerics.special import incomplete  # A later base has a docstring of its own.

  assert run_example(getattr(incomplete, name)) == (0, 1)
