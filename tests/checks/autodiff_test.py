import jax
import jax.numpy as jnp
from absl.testing import parameterized
from jax import lax
from jax.experimental import checkify

from helpers import assert_close, report


def checked_step(x):
  checkify.check(x > 0, "not positive: {}", x)
  return step(x)


def step(x):
  return x * x - 2


def scanned(f):
  return lambda x: lax.scan(lambda carry, _: (f(carry), None), x, length=2)[0]


def test_check_inside_scan_fires_under_grad():
  assert report(jax.grad(scanned(checked_step)), 1.) == (
      "not positive: -1.0 (`check` failed). At step 1 of the loop.")


def test_check_inside_scan_is_not_dropped_under_grad():
  """Passes with this one fix, and so also once upstream has it."""
  message = report(jax.grad(scanned(checked_step)), 1.)
  assert message.startswith("not positive: -1.0 (`check` failed)")


def test_check_inside_checkpointed_scan_fires_under_grad():
  assert "not positive: -1.0" in report(jax.grad(jax.checkpoint(scanned(checked_step))), 1.)


def test_check_on_a_tangent_does_not_stop_transposition():
  def double(x):
    checkify.debug_check(jnp.isfinite(x).all(), "not finite")
    return 2 * x

  f = jax.custom_jvp(double)
  f.defjvp(lambda primals, tangents: (f(*primals), double(*tangents)))
  assert_close(jax.linear_transpose(double, 1.)(1.), (2.,))
  assert_close(jax.grad(scanned(f))(1.), 4.)
  assert_close(jax.scipy.sparse.linalg.gmres(double, jnp.ones(2))[0], jnp.full(2, .5))


LOOPS = {
    "carry": scanned,
    "rows": lambda f: lambda x: lax.map(f, jnp.stack([x, step(x)])).sum(),
    "constant": lambda f: lambda x: scanned(lambda c: c * f(step(x)))(1.),
    "unused": lambda f: scanned(lambda x: (f(x), step(x))[1]),
    "fori_loop": lambda f: lambda x: lax.fori_loop(0, 2, lambda _, c: f(c), x),
    "nested": lambda f: lambda x: lax.map(scanned(f), x[None])[0],
    "jit": lambda f: jax.jit(scanned(jax.jit(f))),
    "remat": lambda f: scanned(jax.checkpoint(f)),
    "cond": lambda f: scanned(lambda x: lax.cond(x < 100, f, jnp.sin, x)),
}
DERIVATIVES = {
    "grad": jax.grad,
    "hessian": jax.hessian,
    "linearize": lambda f: lambda x: jax.linearize(f, x)[1](1.),
}


class ChecksSurviveTest(parameterized.TestCase):

  @parameterized.product(loop=list(LOOPS), derivative=list(DERIVATIVES))
  def test_fires_only_when_violated_and_keeps_the_derivative(self, loop, derivative):
    build = lambda f: DERIVATIVES[derivative](LOOPS[loop](f))
    checked = jax.jit(checkify.checkify(build(checked_step)))
    error, got = checked(jnp.float32(2.5))
    self.assertIsNone(error.get())
    assert_close(got, build(step)(jnp.float32(2.5)))
    self.assertIn("not positive: -1.0", checked(jnp.float32(1))[0].get())


def test_debug_check_stays_inert_without_checkify():
  def f(x):
    checkify.debug_check(x > 0, "not positive")
    return step(x)

  assert_close(jax.grad(scanned(f))(1.), -4.)
  assert "not positive" in report(jax.grad(scanned(f)), 1.)
