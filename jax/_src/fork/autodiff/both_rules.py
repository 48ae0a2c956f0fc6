"""`custom_vjp.defjvp`: a forward rule beside the backward one.

Forward mode transposes the backward rule. While it does, that rule is run as a `linear_call`,
whose declared transpose is the forward rule. At all other times it is called as it is.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from jax._src import ad_util, config, core, custom_derivatives, dtypes, tree_util, util
from jax._src.fork.base import vma
from jax._src.fork.base.hooks import Function

# In the trace context, because a backward rule may call jitted functions.
transposing = config.State[bool]("transposing_backward_rule", False, "Internal to custom_vjp.",
                                 include_in_trace_context=True)


def defjvp[F: Callable[..., Any]](self: Any, jvp: F) -> F:
  """Gives the function a rule for forward mode, beside those of :meth:`defvjp`.

  Without one, forward mode transposes the backward rule, which must then be linear in its
  cotangent. Reverse mode never uses this rule.

  Args:
    jvp: as for :meth:`jax.custom_jvp.defjvp`. It takes the ``nondiff_argnums`` arguments, a
      tuple of primals and a tuple of tangents, and returns the output and its tangent. Only the
      tangent is used, since the output comes from the forward rule of :meth:`defvjp`.

  Returns:
    ``jvp``, so that this can be a decorator.

  Examples:
    >>> @jax.custom_vjp
    ... def clip_gradient(x):
    ...   return x
    >>> clip_gradient.defvjp(lambda x: (x, None), lambda _, g: (jnp.clip(g, -1, 1),))
    >>> _ = clip_gradient.defjvp(lambda primals, tangents: (primals[0], tangents[0]))
    >>> print(jax.jvp(clip_gradient, (1.0,), (5.0,))[1])
    5.0
  """
  if not callable(jvp):
    raise TypeError(f"defjvp takes the forward rule, a function, but got {jvp!r}.")
  # With the function, because another custom_vjp around this one copies its attributes.
  self._forward_rule = self.fun, jvp
  if self.bwd and not isinstance(self.bwd, _Backward):
    self.fwd, self.bwd = _saving_primals(self, self.fwd), _Backward(self, self.bwd)
  return jvp


def with_defjvp(stock: Any) -> Any:
  """Stock passes `defjvp` on to a `custom_jvp` that it wraps, and that goes on."""
  defvjp = stock.defvjp

  @functools.wraps(defvjp)
  def combining_defvjp(self: Any, *args: Any, **kwargs: Any) -> None:
    defvjp(self, *args, **kwargs)
    fun, jvp = vars(self).get("_forward_rule", (None, None))
    if fun is self.fun:
      defjvp(self, jvp)

  @functools.wraps(defjvp)
  def forwarding_defjvp(self: Any, jvp: Function, *args: Any, **kwargs: Any) -> Any:
    if hasattr(self.fun, "defjvp") and not isinstance(self.fun, stock):
      return self.fun.defjvp(jvp, *args, **kwargs)
    return defjvp(self, jvp, *args, **kwargs)

  stock.defvjp, stock.defjvp = combining_defvjp, forwarding_defjvp
  return stock


def _saving_primals(owner: Any, fwd: Function) -> Function:
  @functools.wraps(fwd)
  def saving(*args: Any) -> Any:
    pair = fwd(*args)
    if not isinstance(pair, (list, tuple)) or len(pair) != 2:
      return pair  # Stock has the error message.
    primals = tuple(x for i, x in enumerate(args) if i not in owner.nondiff_argnums)
    if owner.symbolic_zeros:
      primals = custom_derivatives.custom_vjp_primal_tree_values(primals)
    return pair[0], (pair[1], primals)
  return saving


class _Backward:
  """A backward rule, for residuals that `_saving_primals` has extended."""

  def __init__(self, owner: Any, bwd: Function):
    functools.update_wrapper(self, bwd, updated=())
    self._owner, self._bwd = owner, bwd

  def __call__(self, *args: Any) -> Any:
    owner = self._owner
    static, ((residuals, primals), cotangent, *accumulators) = util.split_list(
        args, [len(owner.nondiff_argnums)])
    if not transposing.value:
      return self._bwd(*static, residuals, cotangent, *accumulators)
    if owner.with_accums:
      raise TypeError("defjvp cannot be combined with defvjp_with_accums. Use defvjp.")

    def pull_back(saved: Any, cotangent: Any) -> Any:
      result = self._bwd(*static, saved[0], cotangent)
      return result[0] if owner.with_logs else result

    def push_forward(saved: Any, tangents: Any) -> Any:
      pair = owner._forward_rule[1](*static, saved[1], tangents)
      if not isinstance(pair, (list, tuple)) or len(pair) != 2:
        raise TypeError("The rule of defjvp must return a pair, the output and its tangent, but "
                        f"it returned {pair}.")
      return pair[1]

    result = declaring_transpose(pull_back, push_forward, (residuals, primals), primals, cotangent)
    return (result, None) if owner.with_logs else result


def declaring_transpose(pull_back: Function, push_forward: Function, saved: Any, primals: Any,
                        cotangent: Any) -> Any:
  """`pull_back(saved, cotangent)`, whose transpose is `push_forward(saved, tangents)`."""
  inputs, outputs = _Floats(primals), _Floats(cotangent)

  def backward(saved: Any, cotangents: Sequence[Any]) -> list[Any]:
    found = tuple(pull_back(saved, outputs.fill(cotangents)))
    # None stands for a whole subtree of zeros.
    return inputs.pick(tree_util.tree_map(
        lambda ct, part: tree_util.tree_map(lambda _: ct, part), found, primals,
        is_leaf=lambda x: x is None), "The backward rule's result", check=False)

  def forward(saved: Any, tangents: Sequence[Any]) -> list[Any]:
    return outputs.pick(push_forward(saved, inputs.fill(tangents)), "The tangent of defjvp's rule")

  return inputs.fill(custom_derivatives.linear_call(
      backward, forward, saved, outputs.pick(cotangent, "The cotangent")))


class _Floats:
  """Converts between a pytree and those of its leaves that have a derivative."""

  def __init__(self, like: Any):
    self._tree: Any = tree_util.tree_structure(like)
    self._types: list[Any] = [x.aval if isinstance(x, ad_util.SymbolicZero) else core.typeof(x)
                              for x in tree_util.tree_leaves(like)]
    self._is_float = [dtypes.issubdtype(aval.dtype, np.inexact) for aval in self._types]

  def fill(self, floats: Sequence[Any]) -> Any:
    others = [np.zeros(aval.shape, dtypes.float0)
              for aval in util.partition_list(self._is_float, self._types)[0]]
    return self._tree.unflatten(util.merge_lists(self._is_float, others, floats))

  def pick(self, tree: Any, name: str, check: bool = True) -> list[Any]:
    from jax._src.lax import lax  # Not importable yet when custom_vjp is defined.

    leaves, structure = tree_util.tree_flatten(tree)
    if not check:  # It may hold None.
      leaves = self._tree.flatten_up_to(tree)
    elif self._tree != structure:
      raise TypeError(f"{name} must have the structure {self._tree}, but has {structure}.")
    found = []
    for x, aval, is_float in zip(leaves, self._types, self._is_float):
      if not is_float:
        continue
      if x is None or isinstance(x, ad_util.SymbolicZero):
        x = ad_util.zeros_like_aval(aval)
      if check and (np.shape(x), dtypes.result_type(x, aval.dtype)) != (aval.shape, aval.dtype):
        raise TypeError(f"{name} must have the type {aval.str_short()}, but has "
                        f"{core.typeof(x).str_short()}.")
      found.append(vma.vary(lax.convert_element_type(x, aval.dtype), vma.of_type(aval)))
    return found
