"""Runs drawn programs on stock and on the fork, and prints those on which the fork is worse."""

import argparse
import collections
import concurrent.futures
import contextlib
import hashlib
import importlib.metadata
import multiprocessing
import pathlib
import sys
import textwrap

from differential import judge, programs, sides, subjects

SECONDS_TO_JUDGE = 60


def outcomes(keys, stock, fork):
  """Yields stock's and the fork's outcome for each key. Neither side waits for the judge."""
  with contextlib.ExitStack() as stack:
    streams = []
    for side in (stock, fork):
      pool = concurrent.futures.ThreadPoolExecutor(1)
      stack.callback(side.close)
      stack.callback(pool.shutdown, cancel_futures=True)
      streams.append(pool.map(side.run, keys))
    yield from zip(*streams)


def _verdict(key, stock, fork):
  return judge.verdict(programs.draw(key), stock, fork)


def verdicts(keys, stock, fork):
  """Judges in a child process, since SciPy can loop for ever where no signal reaches it."""
  with contextlib.ExitStack() as stack:
    start = lambda: stack.enter_context(multiprocessing.get_context("spawn").Pool(1))
    pool = start()
    for key, (theirs, ours) in zip(keys, outcomes(keys, stock, fork)):
      try:
        verdict = pool.apply_async(_verdict, (key, theirs, ours)).get(SECONDS_TO_JUDGE)
      except multiprocessing.TimeoutError:
        print(f"The oracle hangs on {key}\n", flush=True)
        pool.terminate()
        pool, verdict = start(), judge.Verdict(unknown=judge.ELEMENTS)
      yield key, theirs, ours, verdict


def cache_folder(root, stock):
  """Stock's outcomes change only with the code that draws and runs the programs."""
  digest = hashlib.sha256(str(stock.resolve()).encode())
  for package in ("jaxlib", "numpy"):
    digest.update(importlib.metadata.version(package).encode())
  for path in sorted(sides.TESTS.glob("differential/*.py")) + sorted(
      sides.TESTS.glob("numerics/*.py")):
    if not path.stem.endswith(("_test", "judge", "oracle", "reach", "sweep")):
      digest.update(path.read_bytes())
  folder = root / digest.hexdigest()[:16]
  folder.mkdir(parents=True, exist_ok=True)
  return folder


def sweep(keys, stock, fork):
  """Prints each failure as it comes, and then a summary. Returns the number of failures."""
  tally, failures = collections.Counter(), collections.Counter()
  for n, (key, theirs, ours, verdict) in enumerate(verdicts(keys, stock, fork), 1):
    tally.update(judged=verdict.judged, unknown=verdict.unknown,
                 both_raise=bool(theirs.error and ours.error), stock_died=theirs.died)
    if verdict.fault:
      failures[f"{key.partition(':')[0]}: {verdict.fault}"] += 1
      report = f"{programs.draw(key)}\n{verdict.details}\nmake test-differential PROGRAM='{key}'"
      print(f"FAILED {key}: {verdict.fault}\n{textwrap.indent(report, '  ')}\n", flush=True)
    if n % 200 == 0:
      print(f"{n} of {len(keys)} programs, {failures.total()} failed\n", flush=True)
  for what, n in sorted(failures.items()):
    print(f"{n:4} {what}")
  print(f"{failures.total()} of {len(keys)} programs failed. {tally['both_raise']} raise on both "
        f"sides, and {tally['stock_died']} hang or crash stock. Where the sides differ, the oracle "
        f"judged {tally['judged']} elements and had no answer for {tally['unknown']}.")
  return failures.total()


def main():
  parser = argparse.ArgumentParser(description=__doc__)
  parser.add_argument("stock", type=pathlib.Path, help="the folder that holds stock JAX")
  parser.add_argument("--fork", type=pathlib.Path, help="a build to test, if not the installed one")
  parser.add_argument("--count", type=int, default=2000)
  parser.add_argument("--seed", type=int, default=0)
  parser.add_argument("--only", default="", help="a regular expression for the functions' names")
  parser.add_argument("--programs", nargs="+", help="the keys to run, in place of drawing some")
  parser.add_argument("--cache", type=pathlib.Path, help="a folder to keep stock's outcomes in")
  args = parser.parse_args()
  keys = args.programs or subjects.keys(args.count, args.seed, args.only)
  if not keys:
    parser.error(f"no programs to run. The functions are: {', '.join(subjects.SUBJECTS)}")
  cache = args.cache and cache_folder(args.cache, args.stock)
  stock, fork = sides.Side(args.stock, False, cache), sides.Side(args.fork, True)
  sys.exit(sweep(keys, stock, fork) > 0)


if __name__ == "__main__":
  main()
