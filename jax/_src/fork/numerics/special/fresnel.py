"""The Fresnel integrals near 0 and far out, where stock's approximations overflow to NaN.

There the power series, or two terms of the asymptotic one, take their place.
"""

import math
from typing import Any

from jax._src import api, lax
from jax._src import numpy as jnp
from jax._src.custom_derivatives import custom_jvp
from jax._src.fork.numerics.kernels.selection import where
from jax._src.fork.numerics.kernels.series import horner
from jax._src.fork.numerics.kernels.wrapping import with_stock_rule
from jax._src.third_party.scipy import special as third_party
from jax._src.typing import Array


def fresnel_with_series(stock: custom_jvp[Any]) -> custom_jvp[Any]:
  @api.jit
  def fresnel(x: Array) -> tuple[Array, Array]:
    near, far, endless = jnp.abs(x) < .25, jnp.abs(x) > 1e4, jnp.isinf(x)
    middle = stock.fun(where(near | far, 1, x))

    small = where(near, x, 0)
    phase = math.pi / 2 * small * small
    series = [[(-1) ** k / math.factorial(n) / (2 * n + 1) for k, n in enumerate(range(odd, 12, 2))]
              for odd in (1, 0)]
    sine, cosine = (small * horner(phase * phase, terms) for terms in series)

    large = where(far & ~endless, x, 1)
    sin, cos = third_party.sincospisquaredhalf(large)
    reach = where(endless, 0, 1 / math.pi / large)
    lag, half = reach / large, lax.sign(x) / 2
    outer = half - reach * (cos + lag * sin), half + reach * (sin - lag * cos)
    s, c = (where(near, *pair) for pair in zip((phase * sine, cosine), middle))
    return where(far, outer[0], s), where(far, outer[1], c)

  return with_stock_rule(stock, lambda x: fresnel(x))
