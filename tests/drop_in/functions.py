"""Every function of `jax.numpy` and `jax.nn` that can be called with a float matrix or two."""

import warnings

import jax
import jax.numpy as jnp

from drop_in import programs


def lowerings():
  """By name, StableHLO of the function, and then of its gradient if it has one."""
  found = {}
  for module in (jnp, jnp.linalg, jax.nn):
    for name in dir(module):
      f = getattr(module, name)
      if callable(f) and not isinstance(f, type) and f.__module__.startswith("jax"):
        found[f"{module.__name__}.{name}"] = _lower(f)
  return {name: texts for name, texts in found.items() if texts}


def _lower(f):
  texts = []
  for call in (lambda x: f(x), lambda x: f(x, x)):
    try:
      with warnings.catch_warnings(action="ignore"):
        for g in (call, programs.grad(call)):
          texts.append(jax.jit(g).lower(programs.X).as_text())
    except Exception:
      pass
    if texts:
      break
  return texts
