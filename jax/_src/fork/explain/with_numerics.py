"""Recognises the fork's formulas for `jax.scipy` in a traceback."""

import os
import types

from jax._src import scipy
from jax._src.fork.numerics import distributions, kernels, special
from jax._src.fork.numerics.kernels import selection

_SCIPY_FOLDERS = tuple(package.__path__[0] + os.sep
                       for package in (scipy, distributions, kernels, special))


def is_in_scipy(code: types.CodeType) -> bool:
  return code.co_filename.startswith(_SCIPY_FOLDERS)


def writes_nan(code: types.CodeType) -> bool:
  """Whether this is the inf - inf by which a function returns NaN where it is undefined."""
  return code in (selection.nan_or_zero.__code__, selection.nan_where.__code__)
