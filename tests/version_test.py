import importlib.metadata

import jax

import project


def test_fork_version_is_exported():
  assert jax.__fork_version__ == project.fork_version(jax.__version__)


def test_fork_version_is_the_wheels_version():
  assert jax.__fork_version__ == importlib.metadata.version("jax")


def test_version_stays_upstreams():
  base = importlib.metadata.version("jax").partition("+")[0]
  assert jax.__version__ == base
  assert jax.__version_info__ == tuple(map(int, base.split(".")))
