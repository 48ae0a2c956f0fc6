"""Conforms the rules of `jax_custom_jvp3` and `jax_custom_vjp3`, as `custom_rules` does."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from jax._src import flattree as ft
from jax._src.fork.base import vma
from jax._src.fork.base.hooks import Function
from jax._src.fork.varying import custom_rules


def conforming_jvp_rule(stock: Function) -> Function:
  @functools.wraps(stock)
  def _custom_jvp_rule(traced: Any, rule: Function, *args: Any) -> Function:
    if vma.automatic():
      rule = functools.wraps(rule)(functools.partial(custom_rules.conform_jvp_rule, rule))
    return stock(traced, rule, *args)
  return _custom_jvp_rule


def conforming_bwd_rule(stock: Function) -> Function:
  @functools.wraps(stock)
  def _custom_vjp_bwd(traced: Any, rule: Function, in_avals: Sequence[Any], paths: Any,
                      symbolic_zeros: bool, with_logs: bool, accumulating: Any = None) -> Function:
    plain = stock(traced, rule, in_avals, paths, symbolic_zeros, with_logs, accumulating)
    if accumulating or not vma.automatic():
      return plain
    tree = ft.pack(tuple(x for x in paths.unpack() if not isinstance(x, ft.FTStatic))).tree

    def at_types(conformed: Function, avals: Sequence[Any]) -> Function:
      return stock(traced, conformed, (*in_avals[:2], *avals), paths, symbolic_zeros, with_logs)

    return functools.wraps(plain)(custom_rules.conforming_bwd(
        rule, plain.__name__, tree, in_avals[2:], with_logs, at_types))
  return _custom_vjp_bwd
