"""These tests spend their time compiling, so only the sweep has XLA optimize."""

import jax
import pytest


@pytest.fixture(autouse=True)
def quick_compilation(request):
  name = "jax_disable_most_optimizations"
  before = jax.config.read(name)
  jax.config.update(name, not request.node.get_closest_marker("sweep"))
  yield
  jax.config.update(name, before)
