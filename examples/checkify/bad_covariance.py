"""NaN checks on the Cholesky factor of an indefinite covariance."""

import jax.numpy as jnp
from jax.experimental import checkify

covariance = jnp.array([[1., 2.], [2., 1.]])
error, factor = checkify.checkify(jnp.linalg.cholesky, checkify.nan_checks)(covariance)

assert error.get(), f"no error reported; factor {factor.tolist()}"
print(error.get())
