"""Forward mode through custom_vjp. The oracle is reverse mode, or the function with no rule."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import P, lax
from jax.experimental import checkify, io_callback

from helpers import assert_close, data, mesh, report


def with_rule(backward, f=jnp.sin, **options):
  """`f`, whose backward rule is `backward(x, cotangent)`."""
  wrapped = jax.custom_vjp(lambda x: f(x))
  wrapped.defvjp(lambda x: (wrapped(x), x), lambda x, g: (backward(x, g),), **options)
  return wrapped


def sine(**options):
  return with_rule(lambda x, g: g * jnp.cos(x), **options)


@pytest.mark.parametrize("options", [{}, dict(generic_batching=True)], ids=str)
def test_hessian(options):
  loss = lambda f: lambda x: (f(x) ** 2).sum()
  want = jax.hessian(loss(jnp.sin))(data(2))
  for second in (jax.hessian, lambda f: jax.jit(jax.jacfwd(jax.jacfwd(f))),
                 lambda f: jax.jacrev(jax.jacfwd(f))):
    assert_close(second(loss(sine(**options)))(data(2)), want)


@pytest.mark.parametrize("optimize_remat", [False, True])
def test_linearize(optimize_remat):
  assert_close(jax.linearize(sine(optimize_remat=optimize_remat), 1.)[1](2.), 2 * np.cos(1))


def test_integers_pytrees_complex_numbers_and_symbolic_zeros():
  def plain(scale, tree, n):
    return dict(z=scale * tree["a"] * tree["b"] * 1j * n, count=n + 1, unused=tree["b"])

  def backward(scale, saved, g):
    g = jax.tree.map(lambda ct: np.zeros(ct.shape, ct.dtype)
                     if isinstance(ct, jax.custom_derivatives.SymbolicZero) else ct, g)
    return jax.vjp(lambda tree: plain(scale, tree, saved[1]), saved[0])[1](g)[0], None

  def forward(scale, *args):
    args = jax.custom_derivatives.custom_vjp_primal_tree_values(args)
    return plain(scale, *args), args

  f = jax.custom_vjp(plain, nondiff_argnums=(0,))
  f.defvjp(forward, backward, symbolic_zeros=True)
  slope = lambda f: jax.jvp(lambda a: f(3., dict(a=a, b=2.), 5)["z"], (1 + 2j,), (1j + 3,))
  assert_close(slope(f), slope(plain))


LINEAR = {
    "mask": lambda x, g: jnp.where(x > 1.5, g, 0),
    "quotient": lambda x, g: -g / x + g[::-1],
    "matmul": lambda x, g: jnp.outer(x, x ** 2) @ g,
    "indexed add": lambda x, g: jnp.zeros(3).at[jnp.array([0, 0, 2])].add(g[jnp.array([2, 1, 1])]),
    "indexed set": lambda x, g: g.at[jnp.array([0, 1])].set(2 * g[1:]),
    "pad": lambda x, g: jnp.pad(g[1:], (0, 1)) + jnp.cumsum(g),
    "zeros": lambda x, g: jnp.zeros_like(x) * x + jnp.concatenate([g[:2], np.zeros(1, g.dtype)]),
    "solve": lambda x, g: jnp.linalg.solve(jnp.diag(x) + 1, g),
    "cg": lambda x, g: jax.scipy.sparse.linalg.cg(jnp.diag(x) + 1, g)[0],
    "fft": lambda x, g: jnp.fft.ifft(jnp.fft.fft(g) * x).real,
    "cond": lambda x, g: lax.cond(x[0] > 0, lambda: g * x, lambda: jnp.zeros(3)),
    "batched cond": jax.vmap(lambda x, g: lax.cond(x > 1.5, lambda: g, lambda: g / 4)),
    "scan": lambda x, g: lax.scan(lambda c, xs: (c * xs[0] + xs[1],) * 2, 0., (x, g))[1],
    "series": lambda x, g: lax.fori_loop(0, jnp.int32(4), lambda i, u: g + u * x / 4, 0 * g),
    "vjp": lambda x, g: jax.vjp(jax.checkpoint(jax.nn.softmax), x)[1](g)[0],
    "own rule": lambda x, g: with_rule(lambda _, g: 2 * g, lambda g: 2 * g)(g),
    "print": lambda x, g: jax.debug.print("{}", jnp.linalg.norm(g)) or g,
}


@pytest.mark.parametrize("name", LINEAR)
def test_a_linear_rule_gives_the_jacobian_of_reverse_mode(name):
  f = with_rule(LINEAR[name])
  assert_close(jax.jit(jax.jacfwd(f))(data(3)), jax.jit(jax.jacrev(f))(data(3)), atol=1e-5)


NOT_LINEAR = {
    "clip": (lambda x, g: jnp.clip(g, -1, 1), "`max`"),
    "shift": (lambda x, g: g + 1, "`add`"),
    "decay": (lambda x, g: g + .1 * x, "`add`"),
    "square": (lambda x, g: g * g, "`mul`"),
    "reciprocal": (lambda x, g: x / g, "`div`"),
    "normalize": (lambda x, g: g / jnp.linalg.norm(g), "`mul`"),
    "sign": (lambda x, g: jnp.where(g > 0, g, 0), "`gt`"),
    "round": (lambda x, g: g.astype(int).astype(float), "`convert_element_type`"),
    "fill": (lambda x, g: jnp.where(x > 1.5, g, 1), "`select_n`"),
    "pad": (lambda x, g: jnp.pad(g[1:], (0, 1), constant_values=2), "`pad`"),
    "partly scaled": (lambda x, g: x.at[:2].multiply(g[:2]), "`scatter-mul`"),
    "filled": (lambda x, g: g.at[np.array([0, 1, 9])].get(mode="fill", fill_value=5), "`gather`"),
    "branch": (lambda x, g: lax.cond(x[0] > 0, lambda: g, lambda: x), "`cond`"),
    "start": (lambda x, g: lax.fori_loop(0, 2, lambda i, u: u + g, x), "`add`|`scan`"),
    "converge": (lambda x, g: lax.while_loop(lambda u: u.sum() > 1, lambda u: u / 2, g),
                 "number of steps"),
    "callback": (lambda x, g: jax.pure_callback(np.negative, g, g), "`pure_callback`"),
}


@pytest.mark.parametrize("name", NOT_LINEAR)
def test_a_rule_that_is_not_linear_is_refused_with_its_operation_and_line(name):
  backward, operation = NOT_LINEAR[name]
  line = rf"forward_test.py:{backward.__code__.co_firstlineno}\b"
  with pytest.raises(TypeError, match=f"<lambda> at .*({operation}).*{line}.*`defjvp`"):
    jax.jit(lambda x: jax.jvp(with_rule(backward), (x,), (x,)))(data(3))


@pytest.mark.parametrize("backward, words", [
    (lambda x, g: x, "does not depend on the cotangent"),
    (lambda x, g: np.negative(np.asarray(g)), "cannot be traced"),
    (lambda x, g: g if g > 0 else -g, "cannot be traced"),
    (lambda x, g: io_callback(lambda: None, None) or g, "side effect")])
def test_other_rules_that_are_refused(backward, words):
  with pytest.raises(TypeError, match=f"{words}.*`defjvp`"):
    jax.jvp(with_rule(backward), (1.,), (1.,))


def test_a_shared_parameter_in_shard_map():
  f = jax.custom_vjp(jnp.multiply)
  f.defvjp(lambda x, w: (x * w, (x, w)), lambda saved, g: (g * saved[1], g * saved[0]))
  mapped = jax.shard_map(f, mesh=mesh(i=2), in_specs=(P("i"), P()), out_specs=P("i"))
  assert_close(jax.jit(jax.jacfwd(mapped, 1))(data(2), data(1)), data(2)[:, None])


def test_a_collective_in_the_rule():
  f, x = with_rule(lambda _, g: lax.psum(g, "i"), lambda x: lax.psum(x, "i")), data(3)
  assert_close(jax.vmap(lambda x: jax.jvp(f, (x,), (x,))[1], axis_name="i")(x), np.full(3, x.sum()))


def test_reverse_mode_never_passes_over_a_backward_rule():
  assert jax.linear_transpose(with_rule(lambda _, g: -g, lambda x: x), 1.)(1.) == (-1,)
  with pytest.raises(NotImplementedError, match="not known to be linear"):
    jax.linear_transpose(with_rule(lambda _, g: g, jnp.sin), 1.)(1.)


def test_a_nan_of_the_rule_is_checked():
  f = jax.jacfwd(with_rule(lambda x, g: g * jnp.sqrt(x)))
  assert report(f, 1.) is None
  assert "nan" in report(f, -1., errors=checkify.nan_checks)


def test_it_lowers_for_accelerators():
  exported = jax.export.export(jax.jit(jax.hessian(sine())), platforms=["cpu", "cuda", "tpu"])(1.)
  assert_close(exported.call(1.), -np.sin(1))
