"""What stock does changes only with the tests and the environment, so runs on it are kept."""

import hashlib
import importlib.metadata
import os
import pathlib
import sys

TESTS = pathlib.Path(__file__).parent


def folder(config, stock, *areas):
  """A folder in pytest's cache that is new whenever a file of `areas`, or a package, changes."""
  packages = sorted(f"{found.name} {found.version}" for found in importlib.metadata.distributions())
  flags = sorted(item for item in os.environ.items() if item[0].startswith(("JAX_", "XLA_")))
  digest = hashlib.sha256(repr((sys.version, stock.resolve(), packages, flags)).encode())
  for pattern in ("*.py", *(f"{area}/**/*.py" for area in areas)):
    for path in sorted(TESTS.glob(pattern)):
      digest.update(path.read_bytes())
  return config.cache.mkdir(f"stock-{digest.hexdigest()[:16]}")
