"""With locate=False the same failures are found, without a second run."""

import cloudpickle
import jax
import jax.extend
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import checkify, io_callback

from checks import places

FAULTS = {
    "nan generated. ": lambda x: jnp.where(x > 0.5, jnp.log(x - 0.5), 0),
    "division by zero": lambda x: 1 / x,
    "out-of-bounds indexing for array of shape (2,). ": lambda x: jnp.ones(2)[(x < 1) * 5],
    "invalid cast: int8 cannot hold a value. For": lambda x: x + (300 - 300 * x).astype(jnp.int8),
    "least is 0.0": lambda x: (checkify.check(x.min() > 0, "least is {}", x.min()), x)[1],
}


def cheap(f):
  return checkify.checkify(f, checkify.strict_checks, locate=False)


@pytest.mark.parametrize("message", FAULTS)
@pytest.mark.parametrize("place", [
    lambda f: f, pytest.param(places.nest(places.shard_map, places.scan), marks=pytest.mark.sweep)])
def test_kind_of_failure_is_reported(message, place):
  checked = jax.jit(cheap(place(FAULTS[message])))
  assert checked(jnp.ones(2))[0].get() is None
  assert message in (report := checked(jnp.array([1.0, 0.0]))[0].get()) and "rounds" not in report


def test_each_operation_is_there_once():
  f = jax.jit(lambda x: jnp.arccosh(x))
  count = lambda checked: str(jax.make_jaxpr(checked)(1.0)).count("acosh")
  assert (count(cheap(f)), count(checkify.checkify(f, checkify.strict_checks))) == (1, 2)


def test_step_can_then_be_explained():
  step = jax.jit(cheap(lambda x: jnp.sqrt(x).sum()))
  x = jnp.array([1.0, -1.0])
  with pytest.raises(checkify.JaxRuntimeError, match="explain_nan") as caught:
    jax.debug.explain_nan(lambda x: step(x)[0].throw(), x)
  assert isinstance(caught.value.__cause__, tuple(checkify.nan_checks))
  assert caught.value.report.origin.operation == "sqrt"


def test_callback_runs_once():
  values = [np.float32(-1)]
  f = lambda: jnp.sqrt(io_callback(values.pop, jax.ShapeDtypeStruct((), np.float32))) > 0
  assert "nan generated. " in jax.jit(cheap(f))()[0].get()


def test_pickle_keeps_the_option():
  loaded = cloudpickle.loads(cloudpickle.dumps(cheap(jnp.log)))
  assert "nan generated. " in jax.jit(loaded)(-1.0)[0].get()


def test_option_must_be_a_bool():
  with pytest.raises(TypeError, match="True or False"):
    checkify.checkify(jnp.log, locate="no")


@pytest.mark.parametrize("entering", [
    lambda x: jnp.float32(x > 0), pytest.param(lambda x: x, marks=pytest.mark.sweep)])
def test_shift_register_is_traced_a_fixed_number_of_times(entering, monkeypatch):
  def traces(length):
    step = lambda carry, x: ([entering(x), *carry[:-1]], carry[-1] * jnp.log(x))
    f = lambda xs: lax.scan(step, [0.0] * length, xs)[1]
    seen.clear()
    checked = jax.jit(checkify.checkify(f, checkify.nan_checks))
    assert "At step 50 " in checked(jnp.full(60, 2.0).at[50].set(-1))[0].get()
    return len(seen)

  from jax._src.checkify import error_checks
  seen, rule = [], error_checks[lax.log_p]
  monkeypatch.setitem(error_checks, lax.log_p,
                      lambda *args, **params: (seen.append(0), rule(*args, **params))[1])
  assert traces(10) == traces(30)


@pytest.mark.parametrize("locate", [False, True])
def test_loop_carries_one_scalar_for_each_kind_of_failure(locate):
  """Each costs a kernel. Only the second run counts its steps, which takes one more."""
  f = lambda xs: lax.scan(lambda total, x: (total + (jnp.log(x) / x > 0), None), 0., xs)[0]
  jaxpr = jax.make_jaxpr(checkify.checkify(f, checkify.float_checks, locate=locate))(jnp.ones(3))

  def carries(jaxpr):
    for eqn in jaxpr.eqns:
      if eqn.primitive is lax.scan_p:
        yield len(eqn.outvars)
      for inner in jax.extend.core.jaxprs_in_params(eqn.params):
        yield from carries(inner)
  assert list(carries(jaxpr)) == ([3, 4] if locate else [3])
