"""What a rule is given beside its operands, and what it returns."""

from __future__ import annotations

import enum
from typing import Any

from jax._src import checkify
from jax._src.fork.checks import nan_flow

Result = tuple["checkify.Error", Any]


class Mode(enum.Flag):
  EXACT = 0
  SCREEN = enum.auto()  # Find which kinds of check fail, but not exactly where or on what.
  REPEAT = enum.auto()  # The code also runs elsewhere, so it must not print.
  DELEGATE = enum.auto()  # Exact here, but each jit may screen and replay itself.


class Context(checkify.CheckifyContext):
  """The state of one jaxpr's evaluation."""

  def __init__(self, mode: Mode):
    super().__init__()
    self.mode = mode
    self.screening = Mode.SCREEN in mode
    self.flow = nan_flow.Flow(self.screening)
