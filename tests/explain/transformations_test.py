"""The explainer sees through each transformation."""

import contextlib

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.sharding import PartitionSpec as P

import helpers
from explain.tagged import eager_and_jit, explain, tag

both = pytest.mark.parametrize("wrap", eager_and_jit, ids=["eager", "jit"])


@pytest.fixture(params=["classic", "hijax"])
def rules(request):
  on = request.param == "hijax"
  with jax._src.config.custom_jvp3(on), jax._src.config.custom_vjp3(on):
    yield


def masked_root(x):
  roots = jnp.sqrt(x)  # origin
  return jnp.where(x > 0, roots, 0).sum()  # mask


@pytest.mark.parametrize("transform", [
    jax.jacrev, jax.hessian, jax.value_and_grad, lambda f: jax.grad(jax.checkpoint(f)),
    lambda f: jax.grad(jax.jit(f)), lambda f: jax.vmap(jax.grad(f)),
    lambda f: jax.grad(lambda x: jax.vmap(f)(x).sum()),
    lambda f: jax.grad(lambda x: lax.map(f, x).sum()),
    lambda f: jax.grad(lambda x: lax.cond(x[0] > 0, f, jnp.sum, x))])
def test_mask_under(transform):
  assert explain("masked", transform(masked_root), jnp.array([4.0, -1.0])).mask.backward


@both
def test_forward_mode(wrap):
  def f(x):
    clipped = jnp.maximum(x, 0)  # mask
    return jnp.sqrt(clipped)  # origin infinity
  report = explain("masked", wrap(lambda x: jax.jvp(f, (x,), (1.0,))), -1.0)
  assert not report.origin.backward


def test_product_of_values_under_jvp_is_no_mask():
  def f(x):
    return jnp.where(x > 0, x, 0) * jnp.log(x)  # origin infinity
  explain("domain", lambda x: jax.jvp(f, (x,), (1.0,))[0], 0.0)


@pytest.mark.parametrize("jacobian", [jax.jacfwd, jax.jacrev])
def test_basis_of_a_jacobian(jacobian):
  f = lambda x: jnp.sqrt(x)  # origin infinity
  explain("domain", jacobian(f), jnp.array([4.0, -1.0, 9.0]))
  assert "identity matrix" in str(explain("masked", jacobian(f), jnp.array([4.0, 0.0])))


def test_jitted_helper_is_named_with_the_right_caller():
  @jax.jit
  def helper(x):
    return jnp.sqrt(x)  # origin

  def f(x):
    first = helper(x)  # harmless
    return first + helper(-x)  # second call
  assert explain("domain", jax.jit(f), 1.0).origin.callers[0].text.endswith("second call")


@both
def test_lanes_of_nested_vmaps(wrap):
  x = np.ones((4, 4, 4), np.float32)
  x[1, 2, 3] = -1
  f = jax.vmap(jax.vmap(lambda row: jnp.log(row).sum(), in_axes=1), in_axes=1)  # origin
  assert explain("domain", wrap(f), x).origin.lanes == (2, 3)


def test_lane_in_a_backward_pass():
  loss = lambda w, x: jax.vmap(lambda x: masked_root(w * x))(x).sum()
  report = explain("masked", jax.grad(loss), 1.0, jnp.array([1.0, 2.0, 0.0, 3.0]).at[2].set(-1))
  assert report.origin.lanes == report.mask.lanes == (2,)


@both
def test_line_inside_a_custom_jvp_rule(wrap, rules):
  f = jax.custom_jvp(lambda x: x + 1)

  @f.defjvp
  def rule(primals, tangents):
    return f(*primals), tangents[0] * jnp.arcsin(*primals)  # origin

  origin = explain("domain", jax.grad(wrap(lambda x: f(x))), 3.0).origin  # the call
  assert origin.rule == "a custom_jvp rule" and origin.callers[0].text.endswith("the call")


@both
def test_line_inside_a_forward_rule(wrap, rules):
  f = jax.custom_vjp(lambda x: x + 1)

  def forward(x):
    return x + 1, jnp.arcsin(x)  # origin
  f.defvjp(forward, lambda slope, g: (g * slope,))
  explain("domain", jax.grad(wrap(lambda x: f(x))), 3.0)


@both
def test_line_inside_a_backward_rule(wrap, rules):
  f = jax.custom_vjp(lambda x: x + 1)

  def backward(x, g):
    return (g * jnp.arcsin(x),)  # origin
  f.defvjp(lambda x: (x + 1, x), backward)
  origin = explain("domain", jax.grad(wrap(lambda x: f(x))), 3.0).origin  # the call
  assert origin.backward and origin.callers[0].text.endswith("the call")


@both
@pytest.mark.parametrize("derivative", [jax.grad, jax.jacfwd])
def test_custom_root(wrap, derivative):
  def root(a):
    def residual(x):
      return x - jnp.sqrt(a) * a  # origin infinity
    return lax.custom_root(residual, 1.0, lambda f, x: x - f(x), lambda g, y: y / g(1.0))
  explain("domain", wrap(root), -1.0)
  explain("domain", wrap(derivative(root)), -1.0)


@pytest.mark.parametrize("solver", [
    jnp.linalg.solve, lambda a, b: jax.scipy.sparse.linalg.cg(a, b)[0],
    lambda a, b: jnp.linalg.eigh(a)[0] * b, lambda a, b: jnp.linalg.pinv(a) @ b,
    lambda a, b: jnp.linalg.qr(a)[1] @ b, lambda a, b: jnp.fft.ifft2(a).real @ b,
    lambda a, b: jnp.sort(a) @ b, lambda a, b: jnp.convolve(a.ravel(), b)])
def test_nan_through_linear_algebra(solver):
  def f(a):
    jnp.log(-a)  # harmless
    return solver(jnp.sqrt(a), jnp.ones(2))  # origin

  a = jnp.array([[4.0, 1.0], [1.0, -4.0]])
  if np.isnan(f(a)).any():
    explain("domain", jax.jit(f), a)
  else:  # cg gives up at once.
    assert jax.debug.explain_nan(f, a) is None


def test_nan_stays_in_its_matrix_of_a_batch():
  def f(a):
    first = jnp.log(a[0])  # harmless
    second = jnp.sqrt(a[1])  # origin
    return jnp.linalg.cholesky(jnp.stack([first, second]))[1]
  explain("domain", f, -jnp.ones((2, 2, 2)))


def test_gradient_of_eigenvectors_at_equal_eigenvalues():
  f = lambda a: jnp.linalg.eigh(a)[1][0].sum()  # origin infinity mask
  report = jax.debug.explain_nan(jax.grad(f), jnp.eye(2))
  assert tag(report.infinity) and report.infinity.rule == "the derivative of eigh"


@both
@pytest.mark.parametrize("explicit", [False, True])
@pytest.mark.parametrize("collective", [
    lambda y: lax.psum(y, "i") + 0 * lax.axis_index("i"),
    lambda y: lax.ppermute(y, "i", [(2, 0)]),
    lambda y: lax.all_gather(y, "i").sum(0),
    lambda y: lax.scan(lambda c, _: (c + y, None), jnp.zeros_like(y), length=3)[0]])
def test_shard_map(wrap, explicit, collective):
  mesh = helpers.mesh(i=4, j=2, explicit=explicit)
  x = np.ones((8, 4), np.float32)
  x[5, 3] = -2

  def body(x):
    return collective(jnp.log(x))  # origin

  f = jax.shard_map(body, mesh=mesh, in_specs=P("i", "j"), out_specs=P("i", "j"))
  with jax.set_mesh(mesh) if explicit else contextlib.nullcontext():
    origin = explain("domain", wrap(f), jax.device_put(x, jax.P("i", "j") if explicit else None)
                     ).origin
  assert (origin.device, origin.operands) == ({"i": 2, "j": 1}, (-2,))


def test_callback_and_grouped_collective_in_shard_map():
  def mapped(f):
    body = lambda x: f(jnp.sqrt(x))  # origin
    return jax.shard_map(body, mesh=helpers.mesh(i=2), in_specs=P("i"), out_specs=P("i"),
                         check_vma=False)

  x = jnp.array([1.0, -1.0])
  explain("domain", mapped(lambda y: y + jax.pure_callback(np.ones_like, y, y)), x)
  explain("opaque", mapped(lambda y: lax.psum(y, "i", axis_index_groups=[[0], [1]])), x)  # origin


def test_gradient_through_shard_map():
  body = lambda w, x: lax.psum(masked_root(w * x), "i")
  loss = jax.shard_map(body, mesh=helpers.mesh(i=4), in_specs=(P(), P("i")), out_specs=P())
  report = explain("masked", jax.jit(jax.grad(loss)), 1.0, jnp.array([1.0, 2.0, 3.0, -1.0]))
  assert report.mask.device == {"i": 3}


@both
def test_explicit_sharding(wrap):
  mesh = helpers.mesh(i=4, explicit=True)
  loss = lambda w, x: masked_root(x @ w)

  def step(w, x):
    with jax.set_mesh(mesh):
      return wrap(jax.grad(loss))(w, jax.device_put(x, P("i")))
  explain("masked", step, np.ones((2, 2), np.float32), np.arange(8.0).reshape(4, 2) - 2)


def test_live_nan_under_strong_zeros():
  def f(x):
    logs = jnp.where(x > 0, jnp.log(x) ** 2, 0)  # harmless
    return logs.sum() + jnp.sqrt(x @ jnp.ones(2))  # origin
  with jax.strong_zeros(True):
    explain("domain", jax.jit(jax.grad(f)), jnp.array([-2.0, 1.0]))


@pytest.mark.parametrize("setting", [
    lambda: jax.enable_x64(True), lambda: jax.disable_jit(), lambda: jax.debug_nans(True),
    lambda: jax.numpy_dtype_promotion("strict"), lambda: jax.numpy_rank_promotion("raise"),
    lambda: jax.enable_checks(True), lambda: jax.checking_leaks()])
def test_under_setting(setting):
  def f(x):
    step = lambda c, x: (c + masked_root(x), None)
    return lax.scan(step, jnp.zeros((), x.dtype), x)[0]
  with setting():
    explain("masked", jax.jit(jax.grad(f)), jnp.array([4.0, -1.0, 1.0]))
