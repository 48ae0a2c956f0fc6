"""The fork's version: the upstream release, then our release number.

`jax.__version__` stays upstream's, because JAX and optax would read
"0.12.1+fork.7" as (0, 12, 7).
"""

from jax import version

RELEASE = 6  # The build reads this line.

__fork_version__ = f"{version.__version__}+fork.{RELEASE}"
