import jax
import numpy as np
from jax import P, lax
from jax.experimental import checkify

from helpers import mesh, report


def positive(x):
  checkify.check(x > 0, "not positive")
  return x


def user_report(f, w, x):
  sharded = jax.shard_map(f, mesh=mesh(i=2), in_specs=(P(), P("i")), out_specs=P("i"))
  return report(sharded, w, np.float32(x), errors=checkify.user_checks)


def test_check_in_a_loop_inside_shard_map():
  f = lambda w, x: lax.map(lambda v: positive(w * v), x)
  assert user_report(f, 1., [1, 2, 3, 4]) is None
  assert user_report(f, 1., [1, 2, 3, -4]).startswith("at mapped index 1: not positive")


def test_check_in_a_branch_that_one_device_takes():
  f = lambda w, x: lax.cond(x[0] > 0, lambda: positive(w) * x, lambda: x)
  assert user_report(f, -1., [-1, -1]) is None
  assert user_report(f, -1., [-1, 1]).startswith("at mapped index 1: not positive")
