"""Pickles of all of JAX's public functions and classes."""

import contextlib
import pickle

import cloudpickle


def _round_trips(values, dumps):
  for name, value in values.items():
    if callable(value):
      with contextlib.suppress(pickle.PickleError, AttributeError, TypeError, ValueError):
        yield name, (blob := dumps(value)), pickle.loads(blob)


def by_name(values):
  return {name for name, _, copy in _round_trips(values, pickle.dumps) if copy is values[name]}


def write_all(values):
  """Those that cloudpickle can write, and this JAX can read."""
  return {name: blob for name, blob, _ in _round_trips(values, cloudpickle.dumps)}


def unreadable(blobs):
  errors = {}
  for name, blob in blobs.items():
    try:
      pickle.loads(blob)
    except (ImportError, AttributeError) as error:
      errors[name] = str(error)
  return errors
