"""Each cause is told from the others, and gets its lines."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from explain.tagged import eager_and_jit, explain

both = pytest.mark.parametrize("wrap", eager_and_jit, ids=["eager", "jit"])


@both
def test_harmless_nan_is_not_blamed(wrap):
  def f(x, shift):
    kept = jnp.where(x > 2, jnp.log(x - 2), 1.0)  # harmless
    return jnp.sqrt(kept - shift * x).sum()  # origin

  x = jnp.array([0.5, 1.5])
  assert jax.debug.explain_nan(wrap(f), x, 0.0) is None
  origin = explain("domain", wrap(f), x, shift=1.0).origin
  assert (origin.operation, origin.operands, origin.index) == ("sqrt", (-0.5,), (1,))
  assert not origin.backward


def test_infinite_output_is_no_nan():
  assert jax.debug.explain_nan(lambda x: (jnp.log(x), "text", None, 3), 0.0) is None


@both
@pytest.mark.parametrize("array", [np.array, jnp.array])
def test_nan_in_an_argument(wrap, array):
  def f(w, batch):
    return (batch["x"] @ w).sum()  # origin

  x = np.ones((4, 3), np.float32)
  x[2, 1] = np.nan
  report = explain("input", wrap(f), jnp.ones(3), {"x": array(x), "unused": array([np.nan])})
  assert (report.argument, report.index) == ("batch['x']", (2, 1))


def test_nan_in_a_keyword_scalar():
  f = lambda x, rate: x * rate  # origin
  assert explain("input", f, jnp.ones(2), rate=float("nan")).argument == "rate"


@both
@pytest.mark.parametrize("array", [np.float32, jnp.float32])
def test_nan_in_a_closed_over_array(wrap, array):
  data = array([1, np.nan])
  report = explain("input", wrap(lambda w: w * data), jnp.ones(2))  # origin
  assert (report.argument, report.index) == (None, (1,))


def test_infinite_argument():
  report = explain("input", lambda x: x - x.mean(), jnp.array([1, np.inf]))  # origin infinity
  assert (report.argument, report.index) == ("x", (1,))


def test_function_that_writes_a_nan_when_given_one():
  def f(x):
    roots = jnp.sqrt(x)  # origin
    return jnp.median(roots)
  explain("domain", f, jnp.array([1.0, -1.0, 4.0]))


DOMAIN_ERRORS = {
    "acos": lambda x: jnp.arccos(x),  # origin
    "pow": lambda x: (-x) ** 0.3,  # origin
    "div": lambda x: (x - 2) / (x - 2),  # origin
    "gather": lambda x: jnp.take(x, jnp.array([0, 5])),  # origin
    "cholesky": lambda x: jnp.linalg.cholesky(jnp.stack([jnp.eye(2), -jnp.diag(x)])),  # origin
}


@pytest.mark.parametrize("operation", DOMAIN_ERRORS)
def test_domain_error(operation):
  report = explain("domain", jax.jit(DOMAIN_ERRORS[operation]), jnp.array([1.0, 2.0]))
  assert report.origin.operation == operation


def test_singular_matrix():
  f = lambda a: jnp.linalg.solve(a, jnp.ones(2))  # origin infinity
  assert "singular" in explain("domain", f, jnp.ones((2, 2))).remedy


@both
def test_library_function_outside_its_domain(wrap):
  f = lambda a: jax.scipy.stats.gamma.logpdf(1.0, a)  # origin
  report = explain("domain", wrap(f), jnp.array([2.0, -3.0]))
  assert report.origin.operation == "jax.scipy.stats.gamma.logpdf"
  assert -3 in report.origin.operands and "sqrt" not in str(report)


@pytest.mark.parametrize("name, f", [
    ("special.gammainc", lambda a: jax.scipy.special.gammainc(a, 1.0)),  # origin
    ("special.xlogy", lambda y: jax.scipy.special.xlogy(2.0, y)),  # origin
    ("stats.norm.cdf", lambda scale: jax.scipy.stats.norm.cdf(1.0, 0.0, scale)),  # origin
])
def test_library_function_is_the_one_that_was_called(name, f):
  assert explain("domain", jax.jit(f), -2.0).origin.operation == f"jax.scipy.{name}"


def test_zero_times_a_pole():
  def entropy(p):
    logs = jnp.log(p)  # infinity
    return -(p * logs).sum()  # origin
  assert "xlogy" in explain("domain", entropy, jnp.array([0.0, 1.0])).remedy


def test_infinite_slope_of_a_norm():
  f = lambda x: jnp.linalg.norm(x)  # origin infinity
  report = explain("domain", jax.grad(f), jnp.zeros(3))
  assert report.origin.backward and report.infinity.function == "jax.numpy.linalg.norm"
  assert report.infinity.rule == "the derivative of sqrt"


@both
@pytest.mark.parametrize("dtype", [jnp.float32, jnp.float16, jnp.bfloat16])
def test_overflow(wrap, dtype):
  def softmax(x):
    weights = jnp.exp(x)  # infinity
    return weights / weights.sum()  # origin

  report = explain("overflow", wrap(softmax), jnp.array([1, 200], dtype))
  assert (report.infinity.operation, report.infinity.operands) == ("exp", (200,))


def test_infinities_of_both_signs_in_a_matmul():
  def f(x):
    big = jnp.exp(x)  # infinity
    return big @ jnp.array([1.0, 1.0, -1.0])  # origin
  explain("overflow", f, jnp.array([1.0, 100.0, 100.0]))


def test_underflow_is_no_mask():
  def f(x):
    big = jnp.exp(x)  # origin infinity
    return big * jnp.exp(-x)  # origin
  assert "underflow" in str(explain("overflow", jax.grad(f), 200.0))


def test_logistic_by_hand():
  f = lambda x: 1 / (1 + jnp.exp(-x))  # origin infinity
  explain("overflow", jax.grad(f), -200.0)


def test_row_that_is_all_masked():
  def f(x, keep):
    logits = jnp.where(keep, x, -jnp.inf)  # infinity
    return jax.nn.softmax(logits)  # origin
  explain("overflow", f, jnp.ones((2, 2)), jnp.array([[True, False], [False, False]]))


MASKS = {
    "where": lambda y, x: jnp.where(x > 0, y, 0).sum(),  # mask
    "where on the result": lambda y, x: jnp.where(y > -9, y, 0).sum(),  # mask
    "clip": lambda y, x: jnp.clip(y, -9, 9).sum(),  # mask
    "maximum": lambda y, x: jnp.maximum(y, -9).sum(),  # mask
    "max": lambda y, x: y.max(),  # mask
    "relu": lambda y, x: jax.nn.relu(y).sum(),  # mask
    "slice": lambda y, x: y[1:].sum(),  # mask
    "gather": lambda y, x: y[jnp.array([1, 2])].sum(),  # mask
    "dynamic slice": lambda y, x: lax.dynamic_slice(y, (jnp.int32(1),), (2,)).sum(),  # mask
    "set": lambda y, x: y.at[0].set(0).sum(),  # mask
    "top_k": lambda y, x: lax.top_k(y, 1)[0].sum(),  # mask
    "product": lambda y, x: (y * (x > 0)).sum(),  # mask
    "mean": lambda y, x: y.mean(where=x > 0),  # mask
    "pooling": lambda y, x: lax.reduce_window(y, -np.inf, lax.max, (3,), (1,), "VALID")[0],  # mask
}


@both
@pytest.mark.parametrize("mask", MASKS)
def test_mask(wrap, mask):
  def f(x):
    y = jnp.log(x)  # origin
    return MASKS[mask](y, x)

  report = explain("masked", wrap(jax.grad(f)), jnp.array([0.0, 2.0, 3.0]))
  assert report.mask and report.origin.backward and "strong_zeros" in report.remedy


@pytest.mark.parametrize("shape", [(), (2,)])
def test_branch_that_ignores_its_operand(shape):
  def f(x):
    roots = jnp.sqrt(x)  # origin
    return lax.cond(x.sum() > 0, jnp.sum, lambda _: 0.0, roots)  # mask
  assert explain("masked", jax.grad(f), -jnp.ones(shape)).mask


def test_masked_singular_system():
  def f(a):
    x = jnp.linalg.solve(a, jnp.ones((2, 2, 1)))  # origin infinity
    return x[0].sum()  # mask
  assert explain("masked", jax.grad(f), jnp.stack([jnp.eye(2), jnp.zeros((2, 2))])).mask


def test_zero_that_is_passed_in():
  root = lambda x: jnp.sqrt(x)  # origin infinity
  assert not explain("masked", lambda x: jax.jvp(root, (x,), (0.0,)), 0.0).mask
  assert not explain("masked", lambda x: jax.vjp(root, x)[1](0.0), 0.0).mask


@pytest.mark.parametrize("f, x", [
    (lambda x: jnp.sqrt(x) ** 2, 0.0),  # origin infinity
    (lambda x: jnp.cos(jnp.sqrt(x)), 0.0),  # origin infinity
    (lambda x: (jnp.sqrt(x) + 1 - 1) ** 2, 0.0),  # origin infinity
    (lambda x: jnp.arccos(x) ** 2, 1.0),  # origin infinity
    (lambda x: jnp.where(x > 1, r := jnp.sqrt(x), 0) + r ** 2, 0.0),  # origin infinity
    (lambda x: jax.nn.logsumexp(jnp.log(jnp.array([x, 1]))), 0.0),  # origin infinity
    (lambda x: jnp.tanh(jnp.log(x) / 2), 0.0),  # origin infinity
])
def test_limit_that_strong_zeros_gets_wrong_is_not_masked(f, x):
  assert "no mask" in explain("domain", jax.grad(f), x).remedy


@pytest.mark.parametrize("f, slope", [
    (lambda x: jnp.cos(jnp.sqrt(x)), -0.5), (lambda x: x ** 0.5 * x ** 0.5, 1),
    (lambda x: jnp.sinc(jnp.sqrt(x)), -np.pi ** 2 / 6)])
def test_limit_in_forward_mode_is_not_masked(f, slope):
  tangent = lambda x: jax.jvp(f, (x,), (1.0,))[1]
  with jax.strong_zeros(True):
    assert tangent(0.0) != pytest.approx(slope)
  assert jax.debug.explain_nan(tangent, 0.0).cause == "domain"


@pytest.mark.parametrize("weigh", [lambda w: w, lambda w: 1 - (1 - w)])
def test_weight_of_zero_is_a_mask(weigh):
  def f(x, w):
    roots = jnp.sqrt(x)  # origin infinity
    return (roots * weigh(w)).sum()  # mask
  explain("masked", jax.grad(f), jnp.array([0.0, 1.0]), jnp.array([0.0, 1.0]))


@pytest.mark.parametrize("test", [jnp.equal, jnp.less_equal])
def test_mask_of_one_point_may_stand_for_a_limit(test):
  f = lambda x: jnp.where(test(x, 0), 1.0, jnp.expm1(x) / x)  # origin infinity mask
  assert "series" in explain("masked", jax.grad(f), 0.0).remedy


def through_eigh(a):
  w, v = jnp.linalg.eigh(a)  # origin infinity
  return (v * jnp.log(w)[..., None, :]) @ v.mT


def through_svd(a):
  u, _, vt = jnp.linalg.svd(a)  # origin infinity
  return u @ vt


@pytest.mark.parametrize("f, name", [(through_eigh, "eigenvalue"), (through_svd, "singular value")])
@pytest.mark.parametrize("read", [jnp.sum, lambda y: y[0, 1]], ids=["sum", "element"])
def test_repeated_value_is_named(f, name, read):
  report = explain("domain", jax.jit(jax.grad(lambda a: read(f(a)))), np.diag([1.0, 1.0, 2.0]))
  assert f"repeated {name}" in str(report) and "sqrtm" in report.remedy


@pytest.mark.sweep
def test_repeated_eigenvalue_of_a_matrix_that_is_masked_out():
  f = lambda a: through_eigh(a)[1].sum()  # mask
  a = np.float32([np.eye(2), np.diag([1, 2])])
  explain("masked", jax.jit(jax.grad(f)), a)
  with jax.strong_zeros(True):
    assert not jax.jit(jax.grad(f))(a)[0].any()


@pytest.mark.sweep
def test_nan_by_which_a_library_gives_up_is_no_input():
  f = lambda a: jax.scipy.linalg.expm(a)  # origin
  report = explain("domain", f, jnp.array([[-1e6, 1e6], [1.0, -1.0]]))
  assert report.origin.operation == "jax.scipy.linalg.expm"


def test_comparison_with_a_written_nan():
  explain("input", jax.jit(lambda x: jnp.where(x != jnp.nan, jnp.nan, x)), 1.0)  # origin


def test_nan_that_the_user_wrote_is_input():
  explain("input", lambda x: jnp.where(x > 0, x, jnp.nan), -1.0)  # origin


def test_cotangent_that_is_zero_through_an_underflow():
  def f(x):
    return 1 / (1 / jnp.sqrt(jnp.exp(x)))  # origin infinity
  explain("overflow", jax.grad(f), -200.0)


def test_mask_before_the_singularity():
  def f(x):
    clipped = jnp.maximum(x, 0)  # origin mask
    return jnp.sqrt(clipped)  # infinity
  explain("masked", jax.grad(f), -1.0)


def test_mask_behind_two_slopes():
  def f(x):
    root = jnp.sqrt(x)  # origin
    return jnp.where(x > 0, jnp.log(root), 0)  # mask
  explain("masked", jax.grad(f), -1.0)


def test_padded_row_through_a_matmul():
  def loss(w, x):
    y = jnp.tanh(x @ w)  # origin
    return jnp.where(jnp.isnan(x), 0, y).sum()  # mask

  x = jnp.array([[1.0, 2.0], [np.nan, np.nan]])
  report = explain("masked", jax.jit(jax.grad(loss)), jnp.eye(2), x)
  assert (report.argument, report.index[0]) == ("x", 1)


@pytest.mark.parametrize("activation", [jax.nn.relu, lambda x: jnp.maximum(x, 0)])
def test_nan_that_passes_a_relu_is_live(activation):
  loss = lambda w, x: activation(x @ w).sum()  # origin
  explain("input", jax.grad(loss), jnp.eye(2), jnp.array([[1.0, 2.0], [np.nan, 1.0]]))


def test_nan_that_is_masked_in_one_element_and_live_in_another():
  loss = lambda w, x: jnp.where(jnp.array([False, True]), w * x, 0).sum()  # origin
  explain("input", jax.grad(loss), jnp.ones(2), jnp.nan)


def test_callback_is_opaque():
  def f(x):
    return jax.pure_callback(lambda x: np.float32(np.nan) * x, x, x) + 1  # origin
  explain("opaque", jax.jit(f), jnp.ones(2))


def test_code_that_was_compiled_ahead_of_time_is_opaque():
  compiled = jax.jit(jnp.sqrt).lower(1.0).compile()
  explain("opaque", lambda x: compiled(x) * 2, -1.0)  # origin


def test_nan_from_outside_jax():
  explain("opaque", lambda x: float(jnp.sqrt(x)), -1.0)


def test_nan_that_only_compiled_code_makes():
  f = jax.jit(lambda x, square: jnp.sqrt(x * x - square))
  x = np.linspace(1, 2, 20, dtype=np.float32)
  if not np.isnan(f(x, x * x)).any():
    pytest.skip("This compiler rounds the product before it subtracts.")
  explain("compiled", lambda x: f(x, x * x), x)  # origin


def test_report_prints_in_a_terminal_and_in_a_notebook():
  def f(x):
    return jnp.where(x < 0, jnp.log(x), 0)  # origin

  report = explain("domain", f, -2.0)
  line = f"causes_test.py:{f.__code__.co_firstlineno + 1}"
  text, page = str(report), report._repr_html_()
  assert "log(-2) = nan" in text and line in text and repr(report) == text
  assert f"{' ' * 30}{'^' * len('jnp.log(x)')}\n" in text
  assert line in page and "x &lt; 0" in page


def test_misuse():
  with pytest.raises(TypeError, match="takes a function"):
    jax.debug.explain_nan(jnp.ones(2))
  with pytest.raises(TypeError, match="cannot run under jit"):
    jax.jit(lambda x: jax.debug.explain_nan(jnp.sqrt, x))(1.0)
