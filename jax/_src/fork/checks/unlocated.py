"""The reports of `checkify(f, errors, locate=False)`, which has only the screening's word.

A screening tests a NaN where it could vanish, not where it was made, and it looks for no index.
"""

from __future__ import annotations

from typing import Any

from jax._src import checkify, tree_util
from jax._src.fork.checks import blame, errors, indexing, strict


class UnlocatedNaNError(checkify.NaNError):
  def __str__(self) -> str:
    return ("nan generated. To find where, give the function and its arguments to "
            "jax.debug.explain_nan, or check again without locate=False.")


class UnlocatedOOBError(indexing.UnplacedOOBError):
  def __str__(self) -> str:
    return (f"out-of-bounds indexing for array of shape {self.operand_shape}. For the index, "
            "check again without locate=False.")


class UnlocatedCastError(strict.UnplacedCastError):
  def __str__(self) -> str:
    return (f"invalid cast: {self.dtype} cannot hold a value. For the value, check again without "
            "locate=False.")


_REWORDED: dict[type, Any] = {
    blame.UnplacedNaNError: UnlocatedNaNError, indexing.UnplacedOOBError: UnlocatedOOBError,
    strict.UnplacedCastError: UnlocatedCastError}


def reworded(error: checkify.Error) -> checkify.Error:
  """A screening's reports assume that a second run has failed to confirm them."""
  def reword(tree: Any) -> Any:
    exception = tree.unflatten([0] * tree.num_leaves)
    if isinstance(exception, errors.DeviceErrors):
      exception.errors = reworded(exception.errors)
    elif cls := _REWORDED.get(type(exception)):
      exception = cls.tree_unflatten(*exception.tree_flatten()[::-1])
    return tree_util.tree_structure(exception)

  return error._replace(_metadata={code: reword(tree) for code, tree in error._metadata.items()})
