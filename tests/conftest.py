"""Tests run on JAX's default back end, which is a GPU when there is one."""

import os
import pathlib

import hypothesis
import pytest

# Workers share a GPU, so none may claim most of its memory.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

import jax

jax.config.update("jax_num_cpu_devices", 8)
jax.config.update("jax_default_matmul_precision", "highest")

hypothesis.settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=30,
    suppress_health_check=[hypothesis.HealthCheck.too_slow])
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session")
def stock():
  """The folder that holds stock JAX."""
  if "STOCK_JAX" not in os.environ:
    pytest.fail("Set STOCK_JAX to a folder that holds stock JAX, or run `make test`.")
  return pathlib.Path(os.environ["STOCK_JAX"])
