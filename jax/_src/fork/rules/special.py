"""The slopes that three primitives lack are those of the same functions in `jax.scipy.special`.

  jax.grad(lax.zeta)(2., 1.)
  jax.hessian(lax.igamma)(2., 1.)
"""

from collections.abc import Callable

from jax._src import api
from jax._src.interpreters import ad
from jax._src.lax import lax, special
from jax._src.typing import Array

Formula = Callable[..., Array]


def _along(formula: Formula, i: int) -> Formula:
  """The rule for the tangent of operand `i`."""
  def rule(tangent: Array, *args: Array) -> Array:
    return api.jvp(lambda x: formula(*args[:i], x, *args[i + 1:]), (args[i],), (tangent,))[1]

  return rule


def _scipy(name: str) -> Formula:
  def formula(*args: Array) -> Array:
    from jax._src.scipy import special  # It imports this module's importer.

    return getattr(special, name)(*args)

  return formula


def _gammainc_slope_in_shape(a: Array, x: Array) -> Array:
  return _along(_scipy("gammainc"), 0)(lax._ones(a), a, x)


def _along_first_two(formula: Formula) -> list[Formula]:
  return [_along(formula, 0), _along(formula, 1)]


ad.defjvp(special.zeta_p, *_along_first_two(_scipy("zeta")))
ad.defjvp(special.igamma_grad_a_p, *_along_first_two(_gammainc_slope_in_shape))
ad.defjvp(special.regularized_incomplete_beta_p, *_along_first_two(_scipy("betainc")),
          special.betainc_gradx)
