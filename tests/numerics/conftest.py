"""These tests spend their time compiling, so XLA optimizes only those that are marked."""

import jax
import pytest


@pytest.fixture(autouse=True)
def quick_compilation(request):
  name = "jax_disable_most_optimizations"
  before = jax.config.read(name)
  jax.config.update(name, not any(map(request.node.get_closest_marker, ("sweep", "optimized"))))
  yield
  jax.config.update(name, before)
