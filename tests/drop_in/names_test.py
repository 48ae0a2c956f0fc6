"""Every public name of stock is in the fork, and is the same kind of thing."""

import jax
import pytest
from jax.scipy import special

# What each distribution gains.
METHODS = {
    "bernoulli": "isf logcdf logsf sf",
    "beta": "isf ppf",
    "betabinom": "cdf isf logcdf logsf ppf sf",
    "binom": "cdf isf logcdf logsf ppf sf",
    "chi2": "isf ppf",
    "expon": "isf",
    "gamma": "isf ppf",
    "gennorm": "isf logcdf logsf ppf sf",
    "geom": "cdf isf logcdf logsf ppf sf",
    "gumbel_l": "isf",
    "gumbel_r": "isf",
    "laplace": "isf logcdf logsf ppf sf",
    "logistic": "logcdf logsf",
    "nbinom": "cdf isf logcdf logsf ppf sf",
    "pareto": "isf",
    "poisson": "isf logcdf logsf ppf sf",
    "t": "cdf isf logcdf logsf ppf sf",
    "truncnorm": "isf ppf",
    "uniform": "isf logcdf logsf sf",
    "vonmises": "cdf isf logcdf logsf ppf sf",
    "wrapcauchy": "cdf isf logcdf logsf ppf sf",
}
ADDITIONS = {
    "jax": "strong_zeros while_loop_grad_bytes",
    "jax.config": "jax_strong_zeros jax_while_loop_grad_bytes",
    "jax.custom_derivatives.custom_vjp": "defjvp",
    "jax.custom_vjp": "defjvp",
    "jax.debug": "explain_inf explain_nan",
    "jax.experimental.checkify": "cast_checks inf_checks overflow_checks strict_checks",
    "jax.experimental.rnn.custom_vjp": "defjvp",
    "jax.scipy.linalg": "fractional_matrix_power logm",
    "jax.scipy.special": "betaincinv log_betainc log_gammainc log_gammaincc",
    **{f"jax.scipy.stats.{name}": methods for name, methods in METHODS.items()},
}
DIFFERENCES = {
    # Only the public names are wrapped, so pickle has to find them in `jax.lax`.
    **{f"jax.lax.{name}": {"__module__"} for name in (
        "gather", "scatter", "scatter_add", "scatter_apply", "scatter_max", "scatter_min",
        "scatter_mul", "scatter_sub")},
    "jax.experimental.checkify.checkify": {"signature"},  # It gains `locate`.
    # The variable of a loop over another module's globals, of which our import is the last.
    "jax.experimental.roofline.rooflines.prim": {"kind"},
    "jax.core.eval_jaxpr": {"__module__"},
    # It is a descriptor, so that binding outside shard_map adds no frame.
    "jax.extend.core.Primitive.bind": {"kind"},
}


def test_no_name_is_lost(sides):
  stock, fork = sides
  assert stock.names.keys() - fork.names.keys() == set()


def test_only_the_listed_names_are_added(sides):
  stock, fork = sides
  assert fork.names.keys() - stock.names.keys() == {
      f"{module}.{name}" for module, names in ADDITIONS.items() for name in names.split()
  } - stock.names.keys()  # A later base may have some.


def with_additions(facts):
  """The class `custom_vjp` gains `defjvp`, and so does each function that is one."""
  if "defvjp_with_accums" not in facts.get("attributes", ()):
    return facts
  return facts | {"attributes": sorted([*facts["attributes"], "defjvp"])}


def test_signatures_and_kinds_are_stocks(sides):
  stock, fork = sides
  differences = {name: {fact for fact in facts.keys() - {"doc"}
                        if fork.names[name].get(fact) != with_additions(facts)[fact]}
                 for name, facts in stock.names.items()}
  assert {name: facts for name, facts in differences.items() if facts} == DIFFERENCES


def test_docstrings_begin_with_stocks(sides):
  stock, fork = sides
  assert [name for name, facts in stock.names.items()
          if not fork.names[name].get("doc", "").startswith(facts.get("doc", ""))] == []


def test_new_functions_have_docstrings_in_upstreams_form(sides):
  stock, fork = sides
  docs = {name: facts["doc"] for name, facts in fork.names.items()
          if name not in stock.names and "doc" in facts}
  assert "jax.debug.explain_nan" in docs
  assert [name for name, doc in docs.items() if "Args:" not in doc or ">>>" not in doc] == []


def test_what_stock_pickles_by_name_the_fork_does_too(sides):
  stock, fork = sides
  assert stock.pickled_by_name
  assert stock.pickled_by_name - fork.pickled_by_name == set()


@pytest.mark.parametrize("name", ["poch", "xlog1py", "xlogy", "zeta"])
def test_rule_of_a_guarded_custom_jvp_can_be_replaced(name, monkeypatch):
  f = getattr(special, name)
  value = f(2., 3.)
  monkeypatch.setattr(f, "jvp", f.jvp)  # Restores it afterwards.
  f.defjvp(lambda args, tangents: (f(*args), 7 * tangents[1]))
  assert jax.value_and_grad(f, 1)(2., 3.) == (value, 7)
