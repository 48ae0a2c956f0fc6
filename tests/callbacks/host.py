"""A callback that records what reaches the host."""

import functools

import jax
import numpy as np


def floats(*shape):
  return jax.ShapeDtypeStruct(shape, np.float32)


def matvec(a, x):
  return np.einsum("...ij,...j->...i", a, x)


def recording(function, result, **options):
  """Returns `function` as a pure_callback, and the list of each call's operand shapes."""
  calls = []

  @functools.wraps(function)
  def host(*args, **kwargs):
    args, kwargs = jax.tree.map(np.asarray, (args, kwargs))
    calls.append([x.shape for x in jax.tree.leaves((args, kwargs))])
    return function(*args, **kwargs)

  return functools.partial(jax.pure_callback, host, result, **options), calls
