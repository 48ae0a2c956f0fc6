"""Prints the functions of JAX that run while the subjects are traced, as "file:qualified name"."""

import pathlib
import sys

import jax
import numpy as np

from differential.distribution_subjects import FAMILIES
from differential.source import Source
from differential.subjects import SUBJECTS

CURVATURES = ("special.erfcx",)  # Only their second derivatives change.


def trace(name):
  call = SUBJECTS[name](Source(np.random.default_rng(0), np.dtype(np.float32), (2,), "everyday"))
  operands = [x.values.astype(x.dtype or np.float32) for x in call.operands]
  real = {i: operands[i] for i, x in enumerate(call.operands) if not x.discrete}
  f = lambda real: call.function(*[real.get(i, x) for i, x in enumerate(operands)])
  # Some edits change only a derivative. A distribution's edit is its whole file.
  for _ in range(0 if call.distribution else 2 if name in CURVATURES else 1):
    f = lambda real, f=f: jax.jvp(f, [real], [real])
  jax.eval_shape(f, real)


def main():
  ran, monitoring = set(), sys.monitoring

  def record(code, offset):
    ran.add((code.co_filename, code.co_qualname))  # Code from different files can compare equal.
    return monitoring.DISABLE

  monitoring.use_tool_id(monitoring.PROFILER_ID, "reach")
  monitoring.register_callback(monitoring.PROFILER_ID, monitoring.events.PY_START, record)
  monitoring.set_events(monitoring.PROFILER_ID, monitoring.events.PY_START)
  # The first method of a distribution stands for the others.
  others = {f"stats.{name}.{method}" for name, family in FAMILIES.items()
            for method in family.methods.split()[1:]}
  for name in SUBJECTS.keys() - others:
    trace(name)
  monitoring.set_events(monitoring.PROFILER_ID, 0)

  root = pathlib.Path(jax.__file__).parent.parent
  for file, name in ran:
    if (path := pathlib.Path(file)).is_relative_to(root):
      print(f"{path.relative_to(root)}:{name}")


if __name__ == "__main__":
  main()
