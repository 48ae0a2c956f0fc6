"""The one place where distributions handle supports, bad parameters and infinities.

Invariant: a formula sees only valid parameters and a point inside the support. Other
inputs are swapped for a stand-in before it runs, and the right answer is selected
afterwards. Selecting alone is too late, because the NaN has been made:

  with jax.debug_nans(True):
    jnp.where(x > 0, jnp.log(x), -jnp.inf)  # raises for x = -1.
"""

from jax._src.fork.numerics.distributions.support.continuous import CLOSED as CLOSED
from jax._src.fork.numerics.distributions.support.continuous import SMOOTH as SMOOTH
from jax._src.fork.numerics.distributions.support.continuous import Continuous as Continuous
from jax._src.fork.numerics.distributions.support.continuous import (
    from_lower_half as from_lower_half,
)
from jax._src.fork.numerics.distributions.support.continuous import mirror as mirror
from jax._src.fork.numerics.distributions.support.continuous import negated as negated
from jax._src.fork.numerics.distributions.support.discrete import Collapse as Collapse
from jax._src.fork.numerics.distributions.support.discrete import Discrete as Discrete
from jax._src.fork.numerics.distributions.support.distribution import Distribution as Distribution
