"""The Poisson probability of ten million events, in float32."""

import numpy as np
import scipy.stats
from jax.scipy.stats import poisson

got, want = poisson.pmf(10_001_000, 1e7), scipy.stats.poisson.pmf(10_001_000, 1e7)
assert np.isclose(got, want, rtol=1e-5, atol=0), f"{got:.4g}, and not {want:.4g}"
print(f"{got:.4g}")
