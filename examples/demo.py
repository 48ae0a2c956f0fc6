"""Runs every example on stock JAX and on the fork, and prints what each did.

An example checks its own result, prints it, and fails if it is wrong. The first
line of its docstring describes it. Exits 1 if one fails on the fork.
"""

import argparse
import ast
import concurrent.futures
import os
import pathlib
import re
import subprocess
import sys
import textwrap

COLUMN = 36


def run(example: pathlib.Path, jax_path: str) -> tuple[bool, str]:
  """Whether the example succeeded, and its output or its exception."""
  done = subprocess.run([sys.executable, str(example)], capture_output=True, text=True,
                        env={**os.environ, "PYTHONPATH": jax_path})
  if done.returncode == 0:
    return True, f"right: {done.stdout.strip()}"
  errors = re.findall(r"(?m)^(?:\w+\.)*(\w+(?:Error|Exception)\b.*)", done.stderr)
  message = errors[-1] if errors else done.stderr.strip().rpartition("\n")[2]
  return False, f"FAILS: {message.removeprefix('AssertionError: ')}"


def print_row(*cells: str) -> None:
  columns = [textwrap.wrap(cell, COLUMN, max_lines=5, placeholder=" ...") for cell in cells]
  for i in range(max(map(len, columns))):
    print(" | ".join("".join(lines[i:i + 1]).ljust(COLUMN) for lines in columns).rstrip())
  print("-+-".join(["-" * COLUMN] * len(cells)), flush=True)


def main() -> None:
  parser = argparse.ArgumentParser(description=__doc__)
  parser.add_argument("stock", type=pathlib.Path, help="a folder that holds stock JAX")
  stock = parser.parse_args().stock.absolute()
  if not (stock / "jax" / "__init__.py").is_file():
    parser.error(f"{stock} holds no JAX. `make demo` puts one in .work/.")

  # Silently wrong gradients matter most, so shard_map leads.
  examples = sorted(pathlib.Path(__file__).parent.glob("*/*.py"),
                    key=lambda path: (path.parent.name != "shard_map", path))
  print_row("program", "stock JAX", "this fork")
  all_right = True
  with concurrent.futures.ThreadPoolExecutor(2) as pool:
    for example in examples:
      (_, on_stock), (right, on_fork) = pool.map(run, [example] * 2, [str(stock), ""])
      title = (ast.get_docstring(ast.parse(example.read_text())) or "").partition("\n")[0]
      print_row(f"{example.parent.name}/{example.name}".ljust(COLUMN) + f" {title}",
                on_stock, on_fork)
      all_right &= right
  sys.exit(not all_right)


if __name__ == "__main__":
  main()
