import inspect
import pickle

from jax._src.fork.base import hooks
from jax._src.interpreters import ad


def depth(*_):
  return len(inspect.stack(0))


def test_only_a_wrapper_that_applies_takes_a_frame():
  applies = []
  switch = hooks.Switch(lambda: bool(applies), lambda *args: depth(*args), depth)
  method = type("Owner", (), {"method": switch})().method
  assert switch() == method() == depth()
  applies.append(True)
  assert switch() == method() == depth() + 1


def test_pickled_by_name():
  rule = ad._custom_lin_transpose_fancy
  assert isinstance(rule, hooks.Switch) and pickle.loads(pickle.dumps(rule)) is rule
