"""Primitives that another library defines."""

import jax
import jax.extend
import jax.numpy as jnp
import numpy as np
import pytest
from jax import P, lax
from jax.interpreters import ad, mlir

from helpers import assert_close, data, mesh
from varying.oracle import Varying, agrees, varying_axes

X, W = Varying([.5, 1.], [2., 3.]), data(2)


def primitive(impl, abstract_eval):
  p = jax.extend.core.Primitive("toy")
  p.def_impl(impl)
  p.def_abstract_eval(abstract_eval)
  mlir.register_lowering(p, mlir.lower_fun(impl, multiple_results=False))
  return p


def bare(x, *_):
  return jax.core.ShapedArray(x.shape, x.dtype)


def product(abstract_eval):
  p = primitive(jnp.multiply, abstract_eval)
  ad.defjvp(p, lambda t, a, b: p.bind(t, b), lambda t, a, b: p.bind(a, t))
  ad.primitive_transposes[p] = lambda ct, a, b: (
      [p.bind(ct, b), None] if ad.is_undefined_primal(a) else [None, p.bind(ct, a)])
  return p.bind


RULES = pytest.mark.parametrize("rule", [bare, lambda a, b: a, lambda a, b: b],
                                ids=["bare", "first", "second"])


@RULES
def test_result_varies_like_the_operands(rule):
  times = product(rule)
  assert varying_axes(lambda x, w: (times(w, x), times(w, w)), (P("i"), P()), i=2) == ("i", "")
  agrees(lambda x, w: w * times(w, x), X, W, order=2)


def test_loop_on_its_result_holds_no_sum():
  any_p = primitive(jnp.any, lambda x: jax.core.ShapedArray((), np.dtype(bool)))
  agrees(lambda x, w: lax.cond(any_p.bind(x > 1), lambda: w * x, lambda: x), X, W)


def test_rules_may_make_untyped_zeros():
  first = primitive(lambda a, b: a, lambda a, b: a)
  ad.primitive_jvps[first] = lambda xs, ts: (
      first.bind(*xs), first.bind(*map(ad.instantiate_zeros, ts)))
  ad.primitive_transposes[first] = lambda ct, a, b: [ct, jnp.zeros(ct.shape)]
  agrees(lambda x, w: first.bind(x * w, jnp.sin(x)), X, W)


def test_replicated_type_that_a_rule_computes_is_believed():
  total = primitive(lambda x: lax.psum(x, "i"),
                    lambda x: x.update(manual_axis_type=jax.sharding.ManualAxisType()))
  f = jax.shard_map(total.bind, mesh=mesh(i=2), in_specs=P("i"), out_specs=P())
  assert_close(jax.jit(f)(np.arange(4.)), [2., 4.])


def test_rule_that_sums_for_itself_is_left_alone():
  scale = primitive(jnp.multiply, lambda w, x: x)
  ad.defjvp(scale, lambda t, w, x: scale.bind(t, x), None)
  ad.primitive_transposes[scale] = lambda ct, w, x: [lax.psum(ct * x, "i"), None]
  f = jax.shard_map(scale.bind, mesh=mesh(i=2), in_specs=(P(), P("i")), out_specs=P("i"))
  assert_close(jax.jit(jax.grad(lambda w: f(w, np.arange(4.)).sum()))(W), [2., 4.])


def test_program_that_needs_the_replicated_type_runs_with_a_warning():
  f = jax.shard_map(primitive(jnp.sin, bare).bind, mesh=mesh(i=2), in_specs=P("i"), out_specs=P())
  with pytest.warns(UserWarning, match="toy at"):
    assert_close(jax.jit(f)(np.ones(2, np.float32)), np.sin([1.]))


def test_identity_keeps_the_type_of_each_operand():
  p = jax.extend.core.Primitive("both")
  p.multiple_results = True
  p.def_abstract_eval(lambda *avals: avals)
  assert varying_axes(p.bind, (P("i"), P()), i=2) == ["i", ""]


def all_reduce():
  p = primitive(lambda x: lax.psum(x, "i"), bare)
  ad.deflinear2(p, lambda ct, _: [lax.pcast(ct, "i", to="varying")])
  return p.bind


def slope_through(total):
  f = jax.shard_map(lambda x: total(x) * x, mesh=mesh(i=2), in_specs=P("i"), out_specs=P("i"))
  return jax.jit(jax.grad(lambda x: f(x).sum()))(np.float32([1, 2]))


def test_rule_that_expects_a_replicated_cotangent_gets_the_total():
  assert_close(slope_through(all_reduce()), [6, 6])


def test_custom_rule_that_expects_a_replicated_cotangent_warns():
  total = jax.custom_vjp(lambda x: all_reduce()(x))
  total.defvjp(lambda x: (total(x), None), lambda _, g: (lax.pcast(g, "i", to="varying"),))
  with pytest.warns(UserWarning, match="lacks a sum"):
    slope_through(total)
