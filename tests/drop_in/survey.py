"""Records what one JAX, stock or fork, does. It runs in a new process, so that caches are cold.

  python -m drop_in.survey OUTPUT [OUTPUT OF THE OTHER SIDE]
"""

import cProfile
import gc
import importlib
import pathlib
import pickle
import sys


def counting_calls(f, *args):
  """`f(*args)`, and the number of Python calls that it took."""
  profile = cProfile.Profile(builtins=False)
  return profile.runcall(f, *args), sum(entry.callcount for entry in profile.getstats())


def survey(theirs):
  calls, lowered = {}, {}
  jax, calls["import jax"] = counting_calls(importlib.import_module, "jax")
  imported = set(sys.modules)
  jax.config.update("jax_num_cpu_devices", 2)
  jax.config.update("jax_disable_most_optimizations", True)  # Compiles faster.
  from drop_in import artefacts, functions, names, pickles, programs

  for name, (f, args) in programs.PROGRAMS.items():
    traced, calls[f"trace {name}"] = counting_calls(jax.jit(f).trace, *args)
    module, calls[f"lower {name}"] = counting_calls(traced.lower)
    lowered[name] = module.as_text()
  for name in programs.EAGER:
    f, args = programs.PROGRAMS[name]
    f(*(args := jax.device_put(args)))
    _, calls[f"run {name}"] = counting_calls(f, *args)

  lowerings, public = functions.lowerings(), names.public()
  return dict(
      is_fork=hasattr(jax, "__fork_version__"), calls=calls, imported=imported, programs=lowered,
      functions=lowerings, names=names.describe_all(public), written=artefacts.write_all(),
      read=theirs and artefacts.read_all(theirs["written"]),
      pickled_by_name=pickles.by_name(public), pickles=pickles.write_all(public),
      unreadable=theirs and pickles.unreadable(theirs["pickles"]))


if __name__ == "__main__":
  gc.disable()  # A collection runs callbacks, which would be counted.
  output, *other = map(pathlib.Path, sys.argv[1:])
  output.write_bytes(pickle.dumps(survey(other and pickle.loads(other[0].read_bytes()))))
  gc.freeze()  # Spares a last, long collection.
