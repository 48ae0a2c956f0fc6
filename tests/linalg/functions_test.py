"""sqrtm, logm, fractional_matrix_power and funm: values, limits and other platforms."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.linalg
from jax import lax
from jax.scipy import linalg

from linalg.matrix_cases import assert_near, normal, separated, with_eigenvalues

LOG2 = np.log(2)
# Each takes a module, SciPy's or JAX's, and has this slope at 1.
FUNCTIONS = {
    "sqrtm": (lambda m, a: m.sqrtm(a), .5),
    "logm": (lambda m, a: m.logm(a), 1),
    "power": (lambda m, a: m.fractional_matrix_power(a, -.3), -.3),
    "funm": (lambda m, a: m.funm(a, lambda x: x ** 3), 3),
}


def ours(name):
  return lambda a: FUNCTIONS[name][0](linalg, a)


@pytest.mark.parametrize("name", ["sqrtm", "logm", "funm"])
def test_slope_at_the_identity(name):
  change = normal(3, 3)
  slope = jax.jit(lambda a: jax.jvp(ours(name), (a,), (change,))[1])(np.eye(3))
  assert_near(slope, FUNCTIONS[name][1] * change, 1e-5)


@pytest.mark.parametrize("name", ["logm", pytest.param("power", marks=pytest.mark.sweep)])
@pytest.mark.parametrize("dtype", [np.float32, pytest.param(np.float64, marks=pytest.mark.sweep),
                                   pytest.param(np.complex64, marks=pytest.mark.sweep)])
def test_values_are_scipys(name, dtype):
  stack = np.array([
      normal(4, 4), separated(4), 1e-9 * separated(4), 1e9 * separated(4), np.triu(normal(4, 4)),
      2 * np.eye(4) + np.eye(4, k=1), with_eigenvalues(-1, -1, 2, 3), np.diag([1e-6, 1, 1, 1e4])])
  if dtype == np.complex64:
    stack = stack * np.exp(.3j)
  stack = stack.astype(dtype)
  with jax.enable_x64():
    results = ours(name)(stack)
    for a, got in zip(stack.astype(np.result_type(dtype, float)), results):
      want = FUNCTIONS[name][0](scipy.linalg, a)
      if np.array_equal(a, a.T) and dtype != np.complex64:  # SciPy may split a negative pair.
        values, vectors = np.linalg.eigh(a)
        logs = np.log(values + 0j)
        want = vectors * (logs if name == "logm" else np.exp(-.3 * logs)) @ vectors.T
      assert_near(got, want, 200 * np.finfo(dtype).eps)


def test_sylvester_by_eigenvectors_of_a_defective_matrix():
  stack, c = np.float32([[[1, 1], [0, 1]], [[1, 1], [0, 2]]]), np.float32([[1, 2], [3, 4]])
  assert_near(linalg.solve_sylvester(stack, stack.mT, c, method="eigen"),
              np.array([scipy.linalg.solve_sylvester(a, a.T, c) for a in stack]), 1e-5)


def test_singular_matrices():
  a = np.diag([4., 0])
  assert_near(linalg.fractional_matrix_power(a, 1.5), np.diag([8., 0]), 1e-6)
  assert not np.isfinite(linalg.logm(a)).all()
  assert not np.isfinite(jax.grad(lambda a: linalg.sqrtm(a).real.trace())(a)).all()


def test_an_eigenvalue_that_only_rounding_keeps_from_zero():
  rng = np.random.default_rng(0)
  left, right = np.float32(rng.integers(1, 9, (2, 100, 3, 1)))
  singular = np.concatenate([left * left.mT, left * right.mT])
  graded = np.float32([[[1, 0, 0], [0, 2, 0], [0, 0, 1e-20]]])
  stack = np.concatenate([singular, graded])
  slopes = jax.grad(lambda a: linalg.sqrtm(a).real.trace(axis1=1, axis2=2).sum())(stack)
  logs = linalg.logm(stack)
  assert not np.isfinite(slopes[:-1]).any() and not np.isfinite(logs[:-1]).any()
  assert_near(slopes[-1], np.diag([.5, .5 ** 1.5, 5e9]), 1e-6)
  assert_near(logs[-1], np.diag(np.log([1, 2, 1e-20])), 1e-6)


@pytest.mark.sweep
def test_logm_of_a_tiny_rotation():
  a = np.float32([[1, -9e-7], [9e-7, 1]])
  assert_near(linalg.logm(a)[1, 0], 9e-7, 1e-5)  # An ulp of the 1 would move only the diagonal.


@pytest.mark.parametrize("call, message", [
    (lambda: linalg.logm(np.ones((2, 3))), "square matrix"),
    (lambda: linalg.fractional_matrix_power(np.eye(2), np.ones(2)), "real scalar power"),
    (lambda: linalg.fractional_matrix_power(np.eye(2), 1j), "real scalar power"),
])
def test_bad_input(call, message):
  with pytest.raises(ValueError, match=message):
    call()


@pytest.mark.sweep
@pytest.mark.parametrize("name", FUNCTIONS)
def test_what_an_accelerator_runs(name, monkeypatch):
  a = with_eigenvalues(2, 2, 3).astype(np.float32)
  program = lambda a: jax.value_and_grad(lambda a: (ours(name)(a).real * normal(3, 3)).sum())(a)
  want = jax.jit(program)(a)
  jax.export.export(jax.jit(program), platforms=["cuda"])(a)
  jax.export.export(jax.jit(program), platforms=["tpu"])(a)
  with monkeypatch.context() as patch:
    patch.setattr(jax._src.lax.control_flow, "platform_dependent",
                  lambda *args, default, **branches: default(*args))
    jax.clear_caches()
    got, not_hermitian = map(jax.jit(program), (a, np.triu(a)))
  jax.clear_caches()
  assert_near(got, want, 1e-5)
  assert np.isnan(not_hermitian[0])


def slope_of_funm(f, a, change):
  return jax.jit(lambda a: jax.jvp(lambda a: linalg.funm(a, f), (a,), (change,))[1])(a)


@pytest.mark.sweep
@pytest.mark.parametrize("f, values, table", [
    (lambda x: jnp.log(1 + x), [0, 0, 1], np.array([[1, 1, LOG2], [1, 1, LOG2], [LOG2, LOG2, .5]])),
    (lambda x: jnp.sign(x.real), [-.01, .01, .99], np.array([[0, 100, 2], [100, 0, 0], [2, 0, 0]])),
], ids=["rounds badly", "jumps"])
def test_funm_tells_close_eigenvalues_from_far_ones(f, values, table):
  q, change = np.linalg.qr(normal(3, 3))[0], normal(3, 3, seed=1)
  want = q @ (table * (q.T @ change @ q)) @ q.T
  assert_near(slope_of_funm(f, q * values @ q.T, change), want, 1e-4)


@pytest.mark.sweep
@pytest.mark.parametrize("f, a", [(jnp.exp, [[1., 1], [0, 1]]), (jnp.abs, [[1., 2], [-1, 1]])],
                         ids=["defective", "not analytic"])
def test_funm_gives_nan_where_its_formula_does_not_hold(f, a):
  assert np.isnan(slope_of_funm(f, np.array(a), np.ones((2, 2)))).all()


@pytest.mark.sweep
def test_second_derivative_of_funm_beside_a_close_pair_of_eigenvalues():
  a = np.float32([[.975, -.812, 1.7], [-.364, .466, -.624], [.269, .701, .988]])
  e = np.float32(normal(3, 3))
  slope = lambda a: slope_of_funm(jnp.exp, a, e)
  blocks = np.kron(np.eye(3), a) + np.kron(np.eye(3, k=1), e)
  assert_near(jax.jvp(slope, (a,), (e,))[1], 2 * scipy.linalg.expm(blocks)[:3, 6:], 1e-4)


@pytest.mark.sweep
def test_funm_with_a_parameter_in_the_function():
  a = separated(2)
  total = lambda a, t: linalg.funm(a, lambda x: jnp.exp(t * x)).real.trace()
  exp = scipy.linalg.expm(.5 * a)
  assert_near(jax.jit(jax.grad(total, (0, 1)))(a, .5), (.5 * exp.T, np.trace(a @ exp)), 1e-5)
  with pytest.raises(NotImplementedError, match="closes over"):
    jax.eval_shape(jax.jacfwd(jax.jacfwd(total, 1)), a, .5)
  with pytest.raises(NotImplementedError, match="third derivative"):
    jax.eval_shape(jax.jacfwd(jax.jacfwd(jax.jacfwd(total))), a, .5)


def test_funm_still_takes_a_numpy_function():
  assert_near(linalg.funm(separated(3), np.exp), scipy.linalg.expm(separated(3)), 1e-5)


@pytest.mark.usefixtures("x64")
def test_hessian_through_a_loop_keeps_the_rule():
  fourth_root = lambda a: lax.scan(lambda x, _: (linalg.sqrtm(x).real, None), a, length=2)[0]
  curvature = jax.jit(jax.hessian(lambda t: fourth_root(t * jnp.eye(2))[0, 0]))(1.)
  np.testing.assert_allclose(curvature, -3 / 16)
