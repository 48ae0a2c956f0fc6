"""What to do about each cause."""

from jax._src import core, lax
from jax._src.lax import linalg

_EARLIER = "If it holds parameters or other state, an earlier step wrote this: explain that step."
INPUT = ("If this is data, clean it before it reaches the function. Replace entries that it marks "
         "as missing, as in jnp.where(jnp.isnan(x), 0, x), and mask the result as well. "
         + _EARLIER)
INFINITE_INPUT = f"If this is data, clip or drop the element first. {_EARLIER}"
STATE = ("The state was spoilt before this call, by an earlier step or when it was made. Keep the "
         "last finite state, and explain the step that follows it.")
PLACEHOLDER = ("A package fills in NaN where it has no result. Look at the status that it returns, "
               "and use only the elements that it has computed.")
CONSTANT = "Use a finite placeholder, or mask these elements with jnp.where before they are used."
MASKED = ("The mask hides the value, but not its slope. Differentiate under "
          "jax.strong_zeros(True), or make the operand safe as well, as in "
          "jnp.where(ok, f(jnp.where(ok, x, 1.0)), 0.0).")
SINGLE_POINT = (" At the mask's edge, both give the slope of the replacement. If that stands for a "
                "limit, as 1 does for expm1(x) / x, use a few terms of the series.")
ZERO_COTANGENT = ("The result does not depend on this element, but its slope is not finite. "
                  "Differentiate under jax.strong_zeros(True), or keep the operand off this point.")
VANISHING = ("The zero is no mask, so the true derivative may be anything: that of sqrt(x) ** 2 at "
             "0 is 1, where jax.strong_zeros gives 0. Cancel the two by hand, as in "
             "(x ** 2).sum() for norm(x) ** 2, or keep the operand off this point.")
REPEATED = ("The vectors of a repeated {0} are not unique, and have no derivative. For a function "
            "of the matrix, call expm, sqrtm, logm, fractional_matrix_power, funm or polar of "
            "jax.scipy.linalg, or jnp.linalg.lstsq or pinv, whose derivatives are right here. If "
            "the {0}s are enough, do not ask for the vectors. jax.strong_zeros can give a finite "
            "but wrong gradient.")
OVERFLOW = ("An intermediate value left the range of its dtype. Compute in log space (logsumexp, "
            "log_softmax, softplus, gammaln, log_gammainc), rescale, or use a wider dtype. If the "
            "value grew step by step, the iteration diverges.")
OVERFLOW_IN_DERIVATIVE = OVERFLOW + " jax.strong_zeros would only hide this."
WRITTEN_INFINITY = ("An infinity cannot be cancelled or multiplied by zero. Use a large finite "
                    "number such as jnp.finfo(dtype).min, or leave these elements out with "
                    "jnp.where. A row whose entries are all masked needs a case of its own.")
GROWTH = ("The iteration diverges, and the operation that overflowed is only where that showed. "
          "In training or in a solver, lower the learning rate or the step size, or clip the "
          "updates. Otherwise normalise the carry at each step, or carry its logarithm.")
CHOSEN_INFINITY = ("If the infinity is a mask, the result depends on an element that is masked "
                   "out: check the mask against the labels or indices, and for rows that are all "
                   "masked. If it marks an impossible value, correct or leave out that value.")
CONSTANT_INFINITY = ("Leave out the elements that hold it, or use a finite number. A constant that "
                     "is too large for its dtype is infinite too, as 1e9 is in float16.")
IMPOSSIBLE = ("The density is 0 or has a pole at this value. Correct or drop the observation, or "
              "choose a distribution or parameters whose support holds it.")
NO_FINITE_RESULT = ("The function has no finite result for these arguments. Its test shows which "
                    "condition they fail.")
AT_POLE = ("Keep the operand away from the pole, or select another value there with jnp.where. For "
           "the log of a probability, use log_sigmoid, log_softmax or the logpdf.")
STEEP = ("The slope is infinite at this point. Keep the operand away from it, as in "
         "jnp.sqrt(x + eps).")
INFINITE_SLOPE = (f"{STEEP} jax.strong_zeros(True) would give 0, which is right only if the "
                  "derivative should be zero here.")
POLE = ("Keep the operand away from the pole, or select another value there with jnp.where, "
        "since a product with zero does not remove an infinity. For p * log(p), use "
        "jax.scipy.special.xlogy, and for the log of a probability, log_sigmoid or log_softmax.")
UNDEFINED = "Keep its arguments inside the domain that its documentation gives."
COMPILED = ("XLA may fuse and reorder arithmetic, which changes rounding and where a value "
            "overflows. Return intermediate values to narrow it down, keep them apart with "
            "jax.lax.optimization_barrier, or use a wider dtype.")
OPAQUE = "Check its operands and its results directly, for example with jax.debug.print."
UNRECORDED = "Call the jitted function itself, rather than what .lower().compile() returns."
DELETED = "Leave out the delete(), or the donation to a function that was compiled ahead of time."
OUTSIDE = "Return JAX arrays from the function, and convert them afterwards."

_POSITIVE = ("Keep the operand of {} from going negative: parametrise it with exp or softplus, or, "
             "if it is rounding, clip it with jnp.maximum.")
_UNIT = "Keep the operand of {} within [-1, 1]. If it leaves by rounding, use jnp.clip."
_SINGULAR = "The matrix is singular. Add a multiple of the identity, or use jnp.linalg.lstsq."

_DOMAINS = {
    **{p: _POSITIVE.format(p) for p in (lax.sqrt_p, lax.rsqrt_p, lax.log_p, lax.log2_p)},
    **{p: _UNIT.format(p) for p in (lax.asin_p, lax.acos_p, lax.atanh_p, lax.erf_inv_p)},
    lax.acosh_p: "Keep the operand of acosh at 1 or above.",
    lax.log1p_p: "Keep the operand of log1p above -1.",
    lax.pow_p: ("A negative number has no real fractional power. Use its absolute value, or "
                "clip it."),
    lax.div_p: ("Keep the denominator away from zero, as in x / jnp.maximum(y, eps), or give this "
                "case a value of its own."),
    linalg.cholesky_p: ("The matrix is not positive definite in this precision. Add a small "
                        "multiple of the identity, or use float64."),
    linalg.triangular_solve_p: _SINGULAR,
    linalg.tridiagonal_solve_p: _SINGULAR,
    lax.gather_p: ("An index is out of bounds, and such reads are filled with NaN. Correct the "
                   'index, or pass mode="clip" or a fill_value.'),
}


def for_domain(operation: core.Primitive) -> str:
  return _DOMAINS.get(operation, f"Keep the operands of {operation} inside its domain.")
