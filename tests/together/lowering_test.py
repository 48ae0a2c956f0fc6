"""Each fix lowers for CUDA and TPU. `jax.export` needs no such device, and compiles nothing.

Export refuses a custom call whose target has no promise of stability, and a primitive
without a rule for the platform.
"""

import re

import jax
import jax.numpy as jnp
import jax.scipy.optimize
import numpy as np
import pytest
from jax import P, lax
from jax.experimental import checkify
from jax.experimental.ode import odeint
from jax.scipy import special, stats
from jax.scipy.sparse import linalg
from jax.scipy.spatial.transform import Rotation

from helpers import mesh
from numerics import distributions, special_functions
from together.programs import PROGRAMS

PLATFORMS = ("cuda", "tpu")
W, X = np.float32(1.5), np.float32([.25, .625, .375, .875])


def unportable(text):
  """What a float32 program for an accelerator must not hold."""
  return set(re.findall(r"(?<=[<x])(?:f64|complex<f64>)(?=>)|(?<=@)(?:lapack|cpu|blas)_\w+", text))


def assert_lowers(f, *args):
  f = jax.jit(f)
  for platform in PLATFORMS:
    exported = jax.export.export(f, platforms=[platform])(*args)
    assert exported.platforms == (platform,)
    assert not unportable(exported.mlir_module())


def with_gradient(f):
  """Both, because under differentiation a custom rule stands in for the function."""
  def both(*args):
    out, pull_back = jax.vjp(f, *args)
    return f(*args), pull_back(out)
  return both


def cases(table, quick=lambda name: True):
  return pytest.mark.parametrize("name", [
      pytest.param(name, marks=() if quick(name) else pytest.mark.sweep) for name in table])


def test_what_is_unportable_is_found():
  with jax.enable_x64(True):
    exported = jax.export.export(jax.jit(jnp.linalg.cholesky), platforms=["cpu"])(np.eye(2))
  assert unportable(exported.mlir_module()) == {"f64", "lapack_dpotrf_ffi"}


ON_DEVICE = [name for name, program in PROGRAMS.items() if not program.calls_host]


@cases(ON_DEVICE, quick=lambda name: not PROGRAMS[name].is_quantile)
def test_fixes_together(name):
  f = with_gradient(PROGRAMS[name].sharded(mesh(i=2)))
  assert_lowers(f, W, X)
  errors = checkify.all_checks if PROGRAMS[name].is_quantile else checkify.strict_checks
  with jax.strong_zeros(True):
    assert_lowers(checkify.checkify(f, errors), W, X)


@pytest.mark.parametrize("platform", PLATFORMS)
def test_host_callbacks_need_the_real_back_end(platform):
  f = jax.jit(PROGRAMS["vectorized"].function)
  with pytest.raises((ValueError, NotImplementedError), match=r"lowering platform|host_callbacks"):
    jax.export.export(f, platforms=[platform])(W, X)


def matrix(w, x):
  return w * jnp.eye(len(x)) + jnp.outer(x, x)


def with_constant_cotangent(w, x):
  f = jax.custom_vjp(lambda w, x: w * x)
  f.defvjp(lambda w, x: (w * x, x), lambda x, ct: ((ct * x).sum(), jnp.zeros(x.shape)))
  return f(w, x)


def minimize(w, x):
  cost = lambda y: jnp.cosh(y - lax.stop_gradient(x)).sum()
  return w * jax.scipy.optimize.minimize(cost, jnp.zeros(x.shape), method="BFGS").x


SHARDED = {
    "switch": lambda w, x: lax.switch(lax.axis_index("i"), [lambda: w, lambda: w * x[0]]) * x,
    "while_loop": lambda w, x: w * lax.while_loop(lambda n: n < x[0], lambda n: n + 1, 0.)[None],
    "ldexp": lambda w, x: jnp.ldexp(w, x.astype(int)),
    "custom_vjp": with_constant_cotangent,
    "cg": lambda w, x: linalg.cg(matrix(w, x), jnp.ones(2))[0],
    "bicgstab": lambda w, x: linalg.bicgstab(matrix(w, x), jnp.ones(2))[0],
    "gmres": lambda w, x: linalg.gmres(matrix(w, x), jnp.ones(2))[0],
    "minimize": minimize,
    "odeint": lambda w, x: odeint(lambda y, t: -w * x * y, jnp.ones(2), jnp.arange(2.))[1],
}


@cases(SHARDED)
def test_shard_map(name):
  f = jax.shard_map(SHARDED[name], mesh=mesh(i=2), in_specs=(P(), P("i")), out_specs=P("i"))
  assert_lowers(with_gradient(f), W, X)


def positive(x):
  checkify.check(x > 0, "{} is not positive", x)
  return x


def with_ref(x, n):
  ref = jax.new_ref(x)
  jax.ref.addupdate(ref, n[0], x[0])
  return ref[...]


CHECKED = {
    "check_in_scan": lambda x, n: lax.map(positive, x),
    "idle_lanes": lambda x, n: x * jax.vmap(
        lambda n: lax.while_loop(lambda n: n > 0, lambda n: positive(n) - 1, n))(n),
    "indexing": lambda x, n: jax.vmap(lambda i: x.at[i].add(x[i]))(n) * lax.dynamic_slice(
        x, n[:1], (1,)),
    "modes": lambda x, n: x.at[n].get(mode="clip") + jnp.bincount(n, x, length=4),
    "division": lambda x, n: x ** -x + x % x + n // n + n % n,
    "casts": lambda x, n: x * x.astype(jnp.int8) * n.astype(jnp.uint8) + x.astype(jnp.bfloat16),
    "overflow": lambda x, n: x * (n @ n + n ** n + n.cumsum() + n.at[n].mul(n) + jnp.lcm(n, 3)),
    "large_array": lambda x, n: jnp.log(jnp.tile(x, 2048)),
    "cholesky": lambda x, n: jnp.linalg.cholesky(matrix(1, x)),
    "custom_rule": lambda x, n: jax.checkpoint(lambda x: jax.nn.relu(1 / x))(x),
    "sampler": lambda x, n: x * jax.random.binomial(jax.random.key(n[0]), n, .5),
    "ref": with_ref,
}


@cases(CHECKED)
def test_checkify(name):
  f = lambda x, n: with_gradient(lambda x: CHECKED[name](x, n))(x)
  assert_lowers(checkify.checkify(f, checkify.strict_checks), X, np.arange(4, dtype=np.int32))


# `lax.fma` is missing, because stock cannot export it either.
PRODUCTS = {
    "mul": lambda x: x * x,
    "div": jnp.log,
    "polynomial": lambda x: lax.polynomial(x, [x, x, x]),
    "scatter_mul": lambda x: x.at[jnp.arange(4)].mul(x, unique_indices=True),
    "dot": lambda x: x @ x,
    "complex_dot": lambda x: abs((x * 1j) @ (x + 1j)),
    "convolution": lambda x: jnp.convolve(x, x),
    "ragged_dot": lambda x: lax.ragged_dot(matrix(1, x), matrix(2, x)[None], jnp.array([4])),
    "triangular_solve": lambda x: jax.scipy.linalg.solve_triangular(matrix(1, x), x),
    "tridiagonal_solve": lambda x: lax.linalg.tridiagonal_solve(x, x, x, x[:, None]),
    "max": jnp.max,
}


@cases(PRODUCTS)
def test_strong_zeros(name):
  f = jax.jit(with_gradient(PRODUCTS[name]))
  with jax.strong_zeros(True):
    assert "strong_" in str(f.trace(X).jaxpr)
    assert_lowers(f, X)


ROWS = {row.name: row for row in (*distributions.ROWS, *special_functions.ROWS)}
# Between them these use each kernel: the quadratures, the sums and both solvers.
QUICK_ROWS = ("stats.t.ppf", "stats.poisson.isf", "stats.betabinom.cdf", "stats.vonmises.logsf",
              "stats.truncnorm.cdf", "special.log_gammainc")


def is_quick_row(name):
  return name in QUICK_ROWS or name.endswith(("logpdf", "logpmf")) or not (
      ROWS[name].slow or name.startswith("stats"))


@cases(ROWS, quick=is_quick_row)
def test_numerics_table(name):
  row = ROWS[name]
  assert_lowers(with_gradient(lambda *args: row.function(*(
      x if i in row.free else lax.stop_gradient(x) for i, x in enumerate(args)))),
      *[X] * len(row.ordinary[0]))


OTHER_NUMERICS = {
    "xlogy": lambda x: special.xlogy(x, x) + special.xlog1py(x, x),
    "gammainccinv": lambda x: special.gammainccinv(x, x),
    "sph_harm_y": lambda x: special.sph_harm_y(jnp.arange(4), jnp.arange(4), x, x, n_max=3).real,
    "dirichlet": lambda x: stats.dirichlet.logpdf(x, x),
    "multinomial": lambda x: stats.multinomial.logpmf(jnp.arange(4), 6, x),
    "rotation": lambda x: (r := Rotation.from_rotvec(x[:3])).as_rotvec() * r.magnitude(),
    "sigmoid": jax.nn.sigmoid,
    "masked_softmax": lambda x: jax.nn.softmax(x, where=x > .5),
    "scatter_max": lambda x: x.at[jnp.arange(4) // 2].max(x),
    "small_det": lambda x: jnp.linalg.det(matrix(1, x[:3])),
    "det": lambda x: jnp.linalg.det(matrix(1, x)),
}


@cases(OTHER_NUMERICS)
def test_other_numerics(name):
  assert_lowers(with_gradient(OTHER_NUMERICS[name]), X)


def test_complex_loggamma():
  """As on stock, it has no reverse mode."""
  assert_lowers(lambda z: jax.jvp(special.loggamma, (z,), (z,)), X + 1j)
