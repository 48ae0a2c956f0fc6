"""Runs another project's tests on stock and on the fork, and lists the differences.

Exits 1 if the fork loses a test that expected_differences.toml does not list. An
interrupted run resumes at the test where it stopped.
"""

import argparse
import collections
import concurrent.futures
import importlib.util
import pathlib
import sys
import tomllib
from collections.abc import Iterator, Mapping, Sequence

import project
import suites
from outcomes import Outcome
from runner import Run

EXPECTED = pathlib.Path(__file__).with_name("expected_differences.toml")
REASONS = ("asserts an error for something that now works", "pins a wrong result")
SECONDS_BETWEEN_REPORTS = 30

Results = Mapping[str, Outcome]
Pair = tuple[Run, Run]  # One file, on stock and on the fork.


def load_expected(path: pathlib.Path) -> set[str]:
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


def run_all(pairs: Sequence[Pair], jobs: int) -> Iterator[tuple[Pair, Results, Results]]:
  """Yields each file's results in order, and reports progress while it waits."""
  pool = concurrent.futures.ThreadPoolExecutor(jobs)
  try:
    # The fork follows stock, whose compiled programs it can use.
    futures = {pool.submit(lambda p: (p[0].results(), p[1].results()), pair): index
               for index, pair in enumerate(pairs)}
    for future, index in futures.items():
      while concurrent.futures.wait([future], SECONDS_BETWEEN_REPORTS).not_done:
        running = [_progress(pairs[i]) for other, i in futures.items() if other.running()]
        print(f"[{sum(other.done() for other in futures)} of {len(pairs)} files] "
              + "; ".join(running), file=sys.stderr)
      yield pairs[index], *future.result()
  finally:
    pool.shutdown(wait=False, cancel_futures=True)


def _progress(pair: Pair) -> str:
  side, run = ("the fork", pair[1]) if pair[1].journal.path.exists() else ("stock", pair[0])
  return (f"{run.file.stem} on {side}, test {len(run.journal.outcomes())} of "
          f"{len(run.journal.planned() or ())}")


def _installed_jax() -> pathlib.Path:
  spec = importlib.util.find_spec("jax")
  return pathlib.Path(str(spec and spec.origin)).parent.parent


def main() -> None:
  parser = argparse.ArgumentParser(description=__doc__)
  parser.add_argument("stock", type=pathlib.Path, help="a folder that holds stock JAX")
  parser.add_argument("suite", choices=suites.TABLE)
  parser.add_argument("source", type=pathlib.Path, help="its checkout or unpacked sdist")
  parser.add_argument("files", nargs="*", help="such as api_test; by default, suites.toml's")
  parser.add_argument("--fork", type=pathlib.Path, default=_installed_jax())
  parser.add_argument("--work", type=pathlib.Path, default=project.ROOT / ".work" / "suites")
  parser.add_argument("--expected", type=pathlib.Path, default=EXPECTED)
  parser.add_argument("--jobs", type=int, default=2)
  args = parser.parse_args()
  suite, work = suites.load(args.suite, args.source), args.work.absolute()
  pairs = [(Run(suite, file, args.stock, work), Run(suite, file, args.fork, work))
           for file in suite.find(args.files)]

  expected, totals = load_expected(args.expected), collections.Counter[str]()
  for (run, _), stock, fork in run_all(pairs, args.jobs):
    passes = [sum(o.status == "passed" for o in results.values()) for results in (stock, fork)]
    totals.update({"tests": len(stock), "pass on stock": passes[0], "pass on the fork": passes[1]})
    name = run.file.relative_to(suite.root / suite.folder)
    print(f"{name}: of {len(stock)}, stock passes {passes[0]} and the fork {passes[1]}")
    if not passes[0]:
      totals["files with nothing to compare"] += 1
      print(f"  nothing to compare: {next(iter(stock.values()), Outcome('', 'no tests')).message}")
    for test, kind in differences(stock, fork, expected).items():
      totals[kind] += 1
      print(f"  {kind:9}{test}  {fork.get(test, Outcome('', 'not run')).message[:120]}")
    sys.stdout.flush()
  totals.update(dict.fromkeys(("lost", "expected", "gained", "stale"), 0))
  print(f"{suite.name}: " + ", ".join(f"{count} {kind}" for kind, count in totals.items()))
  sys.exit(bool(totals["lost"] or totals["stale"] or not totals["pass on stock"]))


if __name__ == "__main__":
  main()
