"""After stock's words, a report gives the step of each loop, and the index as it was given."""

import jax
import jax.extend
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax, vmap
from jax.experimental import checkify
from jax.interpreters import batching
from jax.sharding import PartitionSpec as P

from helpers import report

FAULTS = {
    "nan": lambda x: jnp.log(x - 0.5),
    "division": lambda x: 1 / x,
    "index": lambda x: jnp.ones(4)[jnp.int32(9 - 9 * x)],
    "check": lambda x: checkify.check(x > 0, "not positive"),
    "inf": lambda x: jnp.exp(100 - 100 * x),
}


def zero_at(*index, shape=50):
  return jnp.ones(shape).at[index].set(0)


def get(f, *args):
  return jax.jit(checkify.checkify(f, checkify.all_checks))(*args)[0].get()


@pytest.mark.parametrize("kind", FAULTS)
def test_step_follows_the_message(kind):
  errors = checkify.inf_checks if kind == "inf" else checkify.all_checks
  alone = checkify.checkify(FAULTS[kind], errors)(jnp.zeros(()))[0].get_exception()
  error, _ = checkify.checkify(lambda xs: lax.map(FAULTS[kind], xs), errors)(zero_at(37))
  assert error.get().startswith(str(alone)) and error.get().endswith(". At step 37 of the loop.")
  assert type(error.get_exception()) is type(alone)
  with pytest.raises(checkify.JaxRuntimeError, match="At step 37"):
    error.throw()


def inverses(xs, reverse=False):
  return lax.scan(lambda total, x: (total + 1 / x, None), 0., xs, reverse=reverse)[0]


def test_step_of_a_reversed_scan_is_its_place_in_the_xs():
  assert "At step 37 " in get(lambda xs: inverses(xs, True), zero_at(37).at[5].set(0))


def test_step_of_a_while_loop():
  f = lambda n: lax.while_loop(lambda s: s[0] < 9, lambda s: (s[0] + 1, 1 // (s[0] - n)), (0, 0))
  assert "At step 4 " in get(f, 4) and get(f, 9) is None


def test_nested_loops():
  assert get(lambda xs: lax.map(inverses, xs), zero_at(3, 2, shape=(5, 4))).endswith(
      "At step 2 of the loop, in step 3 of the loop around it.")


@pytest.mark.sweep
def test_only_the_loop_that_failed_first_is_named():
  f = lambda x, xs, ys: 1 / x + inverses(xs) + inverses(ys) + 1 / (x - 2)
  assert "At step 7 " in get(f, 1., zero_at(7), zero_at(3))
  assert "At step 3 " in get(f, 1., jnp.ones(50), zero_at(3))
  assert get(f, 0., zero_at(7), zero_at(3)) == get(f, 2., *jnp.ones((2, 50))) == "division by zero"


@pytest.mark.sweep
def test_each_lane_and_device_has_its_own_step():
  xs = zero_at(0, 3, shape=(2, 9)).at[1, 5].set(0)
  expected = [f"at mapped index {i}: division by zero. At step {3 + 2 * i} of the loop."
              for i in range(2)]
  error, _ = vmap(checkify.checkify(inverses, checkify.div_checks))(xs)
  assert error.get().splitlines() == expected
  mesh = jax.sharding.Mesh(jax.devices("cpu")[:2], "i")
  sharded = jax.shard_map(vmap(inverses), mesh=mesh, in_specs=P("i"), out_specs=P("i"))
  assert get(sharded, xs).splitlines() == expected


@pytest.mark.sweep
def test_loop_inside_a_function_of_jax_is_not_named():
  solve = lambda b: jax.scipy.sparse.linalg.cg(lambda x: 0 * x, b)[0]
  assert get(solve, jnp.ones(2)) == "division by zero"


@pytest.mark.parametrize("f", [
    lambda i: jnp.ones(4)[i], lambda i: jnp.ones((3, 4))[i[None] * 0, i[None]],
    lambda i: jnp.ones(4).at[i].add(1), lambda i: lax.dynamic_slice(jnp.ones(4), [i], [1]),
    lambda i: jnp.take_along_axis(jnp.ones((1, 4)), i[None, None], axis=1),
    lambda i: vmap(lambda j: jnp.ones(4)[j])(i[None])])
def test_index_as_it_was_given(f):
  message = report(f, np.int32(-100))
  assert "index -96 is out" in message and message.endswith("with size 4. It was given as -100.")
  assert report(f, np.int32(100)).endswith("with size 4. ")


def test_index_that_was_not_counted_from_the_end():
  f = lambda i: lax.dynamic_slice(jnp.ones(4), [i], [1], allow_negative_indices=False)
  assert report(f, np.int32(-100)).endswith("index -100 is out of bounds for axis 0 with size 4. ")


@pytest.mark.parametrize("batched", [False, True])
def test_index_beside_one_that_was_counted_from_the_end(batched):
  def f(ij):
    return lax.dynamic_slice(jnp.ones((3, 4)), ij, (1, 1), allow_negative_indices=(True, False))
  message = get(vmap(f), np.int32([[1, -2]])) if batched else get(f, np.int32([1, -2]))
  assert "index -2 is out" in message and "given as" not in message


def test_primitive_with_an_axis_name_that_is_no_collective():
  norm = jax.extend.core.Primitive("norm")
  norm.def_impl(lambda x, axis_name: x)
  norm.def_abstract_eval(lambda x, axis_name: x)
  batching.defvectorized(norm)
  f = checkify.checkify(lambda xs: inverses(norm.bind(xs, axis_name=None)), checkify.all_checks)
  assert vmap(f)(zero_at(1, 2, shape=(2, 4)))[0].get() == (
      "at mapped index 1: division by zero. At step 2 of the loop.")
