"""What tests of several areas share."""

import math
import re

import jax
import numpy as np
import pytest
from jax._src import tree_util
from jax.experimental import checkify

needs_nnx = pytest.mark.skipif(
    not hasattr(tree_util, "_registry"),
    reason="flax.nnx imports jax._src.tree_util._registry, which this release of JAX lacks")


def mesh(*, explicit=False, **axes):
  """A mesh of the default devices if there are enough, else of virtual CPUs."""
  size = math.prod(axes.values())
  devices = jax.devices() if len(jax.devices()) >= size else jax.devices("cpu")
  kind = jax.sharding.AxisType.Explicit if explicit else jax.sharding.AxisType.Auto
  return jax.make_mesh(tuple(axes.values()), tuple(axes), (kind,) * len(axes),
                       devices=devices[:size])


def data(*shape, seed=0):
  """Reproducible float32 values between 1 and 2."""
  return np.random.default_rng([seed, *shape]).uniform(1, 2, shape).astype(np.float32)


def assert_close(got, want, rtol=1e-5, atol=1e-6):
  """Compares pytrees, shapes included."""
  def compare(got, want):
    assert np.shape(got) == np.shape(want)
    np.testing.assert_allclose(got, want, rtol=rtol, atol=atol)

  jax.tree.map(compare, got, want)


def report(f, *args, errors=checkify.all_checks):
  """checkify's message for `f(*args)`, or None."""
  return jax.jit(checkify.checkify(f, errors))(*args)[0].get()


def without_steps(message):
  """For tests that put one fault in many places, of which some are loops."""
  return message and re.sub(r"(?m) At step \d+ of the loop.*$", "", message)


def without_making_nan(f, *args):
  """Returns `f(*args)`, and fails if any step on the way makes a NaN."""
  assert report(f, *args, errors=checkify.nan_checks) is None
  with jax.debug_nans(True):
    return f(*args)
