"""Tests run on JAX's default back end, which is a GPU when there is one."""

import os
import pathlib

import hypothesis
import pytest

# Workers share a GPU, so none may claim most of its memory.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

import jax

import manifest

jax.config.update("jax_num_cpu_devices", 8)
jax.config.update("jax_default_matmul_precision", "highest")

hypothesis.settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=30,
    suppress_health_check=[hypothesis.HealthCheck.too_slow])
hypothesis.settings.load_profile("seeded")


def pytest_addoption(parser):
  parser.addoption("--only-edits", action="store_true", help="run the tests that edits name")


def pytest_collection_modifyitems(config, items):
  if config.getoption("--only-edits"):
    named = {edit.test for edit in manifest.load(base=jax.__version__)}
    items[:] = [item for item in items if named & {item.nodeid, item.nodeid.partition("[")[0]}]


@pytest.fixture(scope="session")
def stock():
  """The folder that holds stock JAX."""
  if "STOCK_JAX" not in os.environ:
    pytest.fail("Set STOCK_JAX to a folder that holds stock JAX, or run `make test`.")
  return pathlib.Path(os.environ["STOCK_JAX"])
