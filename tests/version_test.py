import importlib.metadata
import re
import sys

import jax

import project
from assembly import scratch


def test_fork_version_is_exported():
  assert jax.__fork_version__ == project.fork_version(jax.__version__)


def test_fork_version_is_the_wheels_version():
  assert jax.__fork_version__ == importlib.metadata.version("jax")


def test_version_stays_upstreams():
  base = importlib.metadata.version("jax").partition("+")[0]
  assert jax.__version__ == base
  assert jax.__version_info__ == tuple(map(int, base.split(".")))


def test_the_readmes_check_stops_stock_and_passes_the_fork(stock):
  check, = re.findall(r"(?s)```python\n(.*?)```", (project.ROOT / "README.md").read_text())
  exec(check)
  on_stock = scratch.run(sys.executable, "-P", "-c", check, PYTHONPATH=str(stock))
  assert "ImportError: Stock JAX has replaced the fork." in on_stock.stdout
