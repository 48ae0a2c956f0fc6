"""Runs files of upstream's test suite on stock and on the fork, and lists differences.

Exits 1 if the fork loses a test that expected_differences.toml does not list.
"""

import argparse
import collections
import dataclasses
import hashlib
import json
import pathlib
import sys
import tomllib
from collections.abc import Mapping

import outcomes
import project
from outcomes import Outcome

EXPECTED = pathlib.Path(__file__).with_name("expected_differences.toml")
REASONS = ("asserts an error for something that now works", "pins a wrong result")
DEFAULT_FILES = [
    "python_callback_test", "checkify_test", "scipy_stats_test", "lax_scipy_test",
    "lax_scipy_special_functions_test", "shard_map_test", "lax_control_flow_test",
    "custom_api_test", "pmap_test", "nn_test", "scipy_spatial_test", "debug_nans_test",
]
ENVIRONMENT = {"JAX_NUM_GENERATED_CASES": "3", "JAX_PLATFORMS": "cpu"}
STOCK_CACHE = project.ROOT / ".work" / "upstream-results"

Results = Mapping[str, Outcome]


def load_expected(path: pathlib.Path = EXPECTED) -> set[str]:
  entries = tomllib.loads(path.read_text())
  for test, entry in entries.items():
    if entry.get("reason") not in REASONS or not entry.get("detail"):
      sys.exit(f"error: {test} in {path} needs a detail, and as its reason one of {REASONS}.")
  return set(entries)


def differences(stock: Results, fork: Results, expected: set[str]) -> dict[str, str]:
  """Maps each test that needs a word to "lost", "expected", "gained" or "stale"."""
  def passed(results: Results, test: str) -> bool:
    return results.get(test, Outcome("absent")).status == "passed"

  found = {}
  for test in sorted({*stock, *fork}):
    if passed(stock, test) and not passed(fork, test):
      found[test] = "expected" if test in expected else "lost"
    elif passed(fork, test) and not passed(stock, test):
      found[test] = "gained"
    elif passed(fork, test) and test in expected:
      found[test] = "stale"
  return found


def run(file: pathlib.Path, jobs: int, jax_path: pathlib.Path | None = None) -> Results:
  # The checkout's own jax/ must stay off sys.path, where its conftest.py or running
  # from its root would put it. With xdist, a test that crashes costs only itself.
  arguments = ["--noconftest", f"-n={jobs}", f"--rootdir={file.parent.parent}", str(file)]
  return outcomes.run_pytest(arguments, cwd=file.parent, jax_path=jax_path, env=ENVIRONMENT)


def run_on_stock(file: pathlib.Path, jobs: int, stock: pathlib.Path) -> Results:
  """Stock does not change, so its results are kept."""
  key = hashlib.sha256(file.read_bytes() + bytes(stock.absolute())).hexdigest()[:16]
  cache = STOCK_CACHE / f"{file.stem}-{key}.json"
  if cache.exists():
    return {test: Outcome(*fields) for test, fields in json.loads(cache.read_text()).items()}
  results = run(file, jobs, stock)
  if not any(outcome.status == "passed" for outcome in results.values()):
    cause = next(iter(results.values()), Outcome("", "no tests found")).message
    sys.exit(f"error: no test of {file.name} passes on stock, so there is nothing to "
             f"compare ({cause}). Use a checkout near {project.base_version()}, and "
             "install what its tests import.")
  cache.parent.mkdir(parents=True, exist_ok=True)
  cache.write_text(json.dumps({t: dataclasses.astuple(o) for t, o in results.items()}))
  return results


def main() -> None:
  parser = argparse.ArgumentParser(description=__doc__)
  parser.add_argument("stock", type=pathlib.Path, help="a folder that holds stock JAX")
  parser.add_argument("checkout", type=pathlib.Path, help="upstream's repository")
  parser.add_argument("files", nargs="*", default=DEFAULT_FILES, help="such as api_test")
  parser.add_argument("--jobs", type=int, default=2)
  args = parser.parse_args()
  files = [(args.checkout / "tests" / name).with_suffix(".py").absolute()
           for name in args.files]
  if absent := [file for file in files if not file.is_file()]:
    sys.exit(f"error: {absent[0]} does not exist. Name files in the checkout's tests/.")

  expected, totals = load_expected(), collections.Counter[str]()
  for file in files:
    stock, fork = run_on_stock(file, args.jobs, args.stock), run(file, args.jobs)
    passes = [sum(o.status == "passed" for o in results.values()) for results in (stock, fork)]
    print(f"{file.stem}: of {len(stock)}, stock passes {passes[0]} and the fork {passes[1]}")
    for test, kind in differences(stock, fork, expected).items():
      totals[kind] += 1
      print(f"  {kind:9}{test}  {fork.get(test, Outcome('', 'not run')).message[:120]}")
    sys.stdout.flush()
  print(", ".join(f"{totals[kind]} {kind}" for kind in ("lost", "expected", "gained", "stale")))
  sys.exit(bool(totals["lost"] or totals["stale"]))


if __name__ == "__main__":
  main()
