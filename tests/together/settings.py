"""The dtypes, shapes and options that the fixes are crossed with."""

import contextlib
import dataclasses

import jax
import jax.numpy as jnp
import numpy as np

STRICT = dict(numpy_dtype_promotion="strict", numpy_rank_promotion="raise")


@contextlib.contextmanager
def configured(**options):
  """Sets options for all threads, since a callback runs on another."""
  before = {name: jax.config.values[f"jax_{name}"] for name in options}
  try:
    for name, value in options.items():
      jax.config.update(f"jax_{name}", value)
    yield
  finally:
    for name, value in before.items():
      jax.config.update(f"jax_{name}", value)


@dataclasses.dataclass(frozen=True)
class Setting:
  dtype: type = np.float32
  rtol: float = 1e-4
  options: dict = dataclasses.field(default_factory=dict)
  is_empty: bool = False

  def inputs(self, spoilt):
    """w, and an x for two devices. If `spoilt`, the second device's first lane is negative."""
    x = [] if self.is_empty else [.25, .625, -1 if spoilt else .375, .875]
    return jnp.asarray(1.5, self.dtype), jnp.asarray(x, self.dtype)

  def assert_close(self, got, want):
    assert (got.dtype, got.shape) == (self.dtype, np.shape(want))
    np.testing.assert_allclose(np.asarray(got, np.float64), want, rtol=self.rtol)


SETTINGS = {
    "float32": Setting(options=dict(disable_most_optimizations=False)),
    "float64": Setting(np.float64, 1e-8, dict(enable_x64=True, **STRICT)),
    "bfloat16": Setting(jnp.bfloat16, 4e-2, STRICT),
    # With x64 on, a float32 that is widened by accident shows in the result's dtype.
    "pedantic": Setting(options=dict(enable_x64=True, enable_checks=True, **STRICT)),
    "disable_jit": Setting(options=dict(disable_jit=True)),
    "empty": Setting(options=STRICT, is_empty=True),
}
