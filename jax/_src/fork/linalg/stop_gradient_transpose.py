"""The transpose of `stop_gradient`, which on a tangent is the identity.

vmap puts one on the operands of a `cond`, so without it reverse mode cannot pass a derivative
rule that holds a `cond`, as that of `det` does.
"""

from typing import Any

from jax._src import ad_util
from jax._src.interpreters import ad


def _transpose(cotangent: Any, _: Any) -> list[Any]:
  is_zero = isinstance(cotangent, ad_util.Zero)
  return [cotangent if is_zero else ad_util.stop_gradient_p.bind(cotangent)]


ad.primitive_transposes[ad_util.stop_gradient_p] = _transpose
