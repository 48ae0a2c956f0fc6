"""The values that a shape parameter may take. NaN meets no constraint that has a bound."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from jax._src.typing import Array


class Constraint(NamedTuple):
  holds: Callable[[Array], Any]
  stand_in: float = 1.  # An ordinary value, which formulas get in place of an invalid one.


real = Constraint(lambda x: True)
positive = Constraint(lambda x: x > 0)
nonnegative = Constraint(lambda x: x >= 0)
finite_positive = Constraint(lambda x: (x > 0) & (x < np.inf))
finite_nonnegative = Constraint(lambda x: (x >= 0) & (x < np.inf))
probability = Constraint(lambda p: (p >= 0) & (p <= 1), stand_in=.5)
positive_probability = Constraint(lambda p: (p > 0) & (p <= 1), stand_in=.5)
open_unit_interval = Constraint(lambda x: (x > 0) & (x < 1), stand_in=.5)
