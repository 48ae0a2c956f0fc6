import importlib.metadata

import jax


def test_fork_version_is_the_wheels_version():
  assert jax.__fork_version__ == importlib.metadata.version("jax")


def test_version_stays_upstreams():
  base = importlib.metadata.version("jax").partition("+")[0]
  assert jax.__version__ == base
  assert jax.__version_info__ == tuple(map(int, base.split(".")))
