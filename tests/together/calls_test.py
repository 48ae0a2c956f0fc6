"""explain_nan, on a callback inside shard_map. tests/base/ has every other kind of call."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import P

from helpers import mesh

X = np.float32([4, -1])


@pytest.mark.parametrize("option", [dict(vectorized=True), dict(vmap_method="expand_dims"), {}],
                         ids=["vectorized", "expand_dims", "none"])
def test_explain_nan_calls_the_host_as_each_device_did(option):
  seen = set()

  def host(a, x):
    seen.add((a.shape, x.shape))
    return np.asarray(a) @ np.asarray(x)

  def f(x):
    product = jax.pure_callback(host, jax.ShapeDtypeStruct((1,), x.dtype), jnp.ones((1, 3)) * x[0],
                                jnp.ones(3), **option)
    return jnp.sqrt(product)

  found = jax.debug.explain_nan(
      jax.shard_map(f, mesh=mesh(i=2), in_specs=P("i"), out_specs=P("i")), X)
  assert (found.cause, found.origin.operands) == ("domain", (-3,))
  assert seen == {((1, 3), (3,))}
