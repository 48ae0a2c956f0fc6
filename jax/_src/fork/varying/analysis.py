"""Predicts the types in a jaxpr whose inputs come to vary over more axes.

For one axis, each variable gets a bit mask of the inputs that would pass the axis
on to it. Masks are cached by jaxpr, so a fixed point costs no tracing, however
deep the loops or long the chain of carries.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence

from jax._src import core, dtypes, source_info_util
from jax._src.fork.base import structure, vma
from jax._src.fork.base.vma import Axes
from jax._src.interpreters import partial_eval as pe
from jax._src.util import weakref_lru_cache

# Primitives that just run a jaxpr, and the parameter that holds it.
CALLS = {name: structure.PARAMETERS[name] for name in ("jit", "remat2", "eval_jaxpr")}
_OPEN = {*CALLS, "scan", "while", "cond", "custom_jvp_call"}
_PLAIN_TYPES = {core.ShapedArray, core.AbstractToken}
_FIXED_TYPES = {"call_hi_primitive", "call_hi_primitive_linearized", "custom_lin",
                "custom_vmap_call"}


def output_axes(jaxpr: core.Jaxpr, inputs: Sequence[Axes]) -> list[Axes]:
  """The axes of the outputs, when the inputs vary over `inputs`."""
  outputs = [vma.of_type(aval) for aval in jaxpr.out_avals]
  for axis in _gained(jaxpr, inputs):
    hits = _through(jaxpr, axis, [int(axis in axes) for axes in inputs])
    outputs = [axes | {axis} if hit else axes for axes, hit in zip(outputs, hits)]
  return outputs


def carry_axes(body: core.Jaxpr, consts: Sequence[Axes], carry: Sequence[Axes],
               xs: Sequence[Axes] = (), test: core.Jaxpr | None = None,
               test_consts: Sequence[Axes] = ()) -> list[Axes]:
  """The least axes of a loop's carry that its body keeps.

  An axis that `test`, the predicate, gains goes to every carry that moves.
  """
  carry = [axes | vma.of_type(aval) for axes, aval in zip(carry, body.out_avals)]
  gained = _gained(body, [*consts, *carry, *xs])
  if test:
    gained |= _gained(test, [*test_consts, *carry])
  for axis in gained:
    has = lambda group, axis=axis: [int(axis in axes) for axes in group]
    hits = _settle(body, axis, has(consts), has(carry), has(xs), test, has(test_consts))
    carry = [axes | {axis} if hit else axes for axes, hit in zip(carry, hits)]
  return carry


def _gained(jaxpr: core.Jaxpr, inputs: Sequence[Axes]) -> Axes:
  """The axes that some input has, and was not traced with. No other can spread."""
  return vma.union(axes - vma.of_type(aval) for axes, aval in zip(inputs, jaxpr.in_avals))


def moving_carries(body: core.Jaxpr) -> list[bool]:
  """Which carries of a while loop are not simply handed on."""
  first = len(body.invars) - len(body.outvars)
  return [source != first + i for i, source in enumerate(pe._jaxpr_forwarding(body))]


def _settle(body: core.Jaxpr, axis: Hashable, consts: list[int], carry: list[int],
            xs: list[int], test: core.Jaxpr | None, test_consts: list[int]) -> list[int]:
  inputs, first = consts + carry + xs, len(consts)
  carried = slice(first, first + len(carry))
  sources = _sources(body, axis)[:len(carry)]
  moving = moving_carries(body) if test else [False] * len(carry)
  order = list(enumerate(sources))
  while True:
    before = inputs[carried]
    predicate = _through(test, axis, test_consts + before)[0] if test else 0
    for i, its_sources in order:
      inputs[first + i] |= predicate if moving[i] else 0
      for source in its_sources:
        inputs[first + i] |= inputs[source]
    if inputs[carried] == before:
      return before
    order.reverse()  # A chain of carries then settles at once, whichever way it runs.


def _through(jaxpr: core.Jaxpr, axis: Hashable, inputs: Sequence[int]) -> list[int]:
  """The masks of the outputs, given those of the inputs."""
  outputs = []
  for sources in _sources(jaxpr, axis):
    mask = 0
    for i in sources:
      mask |= inputs[i]
    outputs.append(mask)
  return outputs


@weakref_lru_cache
def _sources(jaxpr: core.Jaxpr, axis: Hashable) -> list[list[int]]:
  """For each output, the inputs that would pass `axis` on to it."""
  # A variable that already varies cannot gain the axis, and keeps mask 0. That also
  # stops the flow at a psum, whose operand always varies.
  masks: dict[core.Var, int] = {}

  def write(variables: Sequence[core.Var], values: Sequence[int]) -> None:
    for var, mask in zip(variables, values):
      if isinstance(var.aval, core.ShapedArray) and axis not in var.aval.mat.varying:
        masks[var] = mask

  def read(atoms: Sequence[core.Atom]) -> list[int]:
    return [masks.get(atom, 0) if isinstance(atom, core.Var) else 0 for atom in atoms]

  write(jaxpr.invars, [1 << i for i in range(len(jaxpr.invars))])
  for eqn in jaxpr.eqns:
    if any(inputs := read(eqn.invars)):
      write(eqn.outvars, _eqn_masks(eqn, axis, inputs))
  return [[i for i in range(mask.bit_length()) if mask >> i & 1] for mask in read(jaxpr.outvars)]


def _eqn_masks(eqn: core.JaxprEqn, axis: Hashable, inputs: list[int]) -> list[int]:
  name, params = eqn.primitive.name, eqn.params
  if name in CALLS:
    return _through(params[CALLS[name]], axis, inputs)
  if name == "cond":
    outputs = [inputs[0]] * len(eqn.outvars)
    for branch in params["branches"]:
      outputs = [a | b for a, b in zip(outputs, _through(branch, axis, inputs[1:]))]
    return outputs
  if name == "scan":
    consts, carry, xs = split_operands(eqn, inputs)
    carry = _settle(params["jaxpr"], axis, consts, carry, xs, None, [])
    return carry + _through(params["jaxpr"], axis, consts + carry + xs)[len(carry):]
  if name == "while":
    test_consts, consts, carry = split_operands(eqn, inputs)
    return _settle(params["body_jaxpr"], axis, consts, carry, [], params["cond_jaxpr"],
                   test_consts)
  mask = 0
  for each in inputs:
    mask |= each
  return [mask] * len(eqn.outvars)


def split_operands[T](eqn: core.JaxprEqn, operands: list[T]) -> tuple[list[T], list[T], list[T]]:
  """A scan's constants, carry and xs, or a while's two lists of constants and carry."""
  if eqn.primitive.name == "scan":
    first, second, _ = map(len, eqn.params["ft_in"].unpack())
  else:
    first, second = eqn.params["cond_nconsts"], eqn.params["body_nconsts"]
  return operands[:first], operands[first:first + second], operands[first + second:]


def is_cotangent_sum(eqn: core.JaxprEqn) -> bool:
  return (eqn.primitive.name == "psum_invariant"
          and source_info_util.Scope(vma.COTANGENT_SUM) in eqn.source_info.name_stack.stack)


def named_axes(effects: core.Effects) -> Axes:
  names = [effect.name for effect in effects if isinstance(effect, core.NamedAxisEffect)]
  return vma.union(frozenset(name if isinstance(name, tuple) else [name]) for name in names)


def written_collectives(*jaxprs: core.Jaxpr) -> Axes:
  """The axes of collectives that the program itself asks for.

  Devices along such an axis must all take the same branch, or they would hang.
  """
  return _collective_axes(jaxprs, lambda eqn: not is_cotangent_sum(eqn))


def cotangent_sums(*jaxprs: core.Jaxpr) -> Axes:
  return _collective_axes(jaxprs, is_cotangent_sum)


def _collective_axes(jaxprs: Sequence[core.Jaxpr],
                     counts: Callable[[core.JaxprEqn], bool]) -> Axes:
  return vma.union(
      named_axes(eqn.effects) for jaxpr in jaxprs if named_axes(jaxpr.effects)
      for eqn in _equations(jaxpr)
      if eqn.effects and eqn.primitive.name != "axis_index" and not _inner(eqn) and counts(eqn))


def is_opaque(eqn: core.JaxprEqn) -> bool:
  """Whether the equation has its types fixed by a parameter or a ref."""
  name = eqn.primitive.name
  if name in _OPEN or name.startswith("scatter"):  # Scatters run their jaxpr untyped.
    return False
  types = {type(var.aval) for var in (*eqn.invars, *eqn.outvars)}
  return name in _FIXED_TYPES or bool(_inner(eqn)) or not types <= _PLAIN_TYPES


def must_retrace(axes: Axes, *jaxprs: core.Jaxpr) -> bool:
  """Whether the Python behind `jaxprs` may do something else once inputs gain `axes`."""
  return any(_must_retrace(jaxpr, axes) for jaxpr in jaxprs)


@weakref_lru_cache
def _must_retrace(jaxpr: core.Jaxpr, axes: Axes) -> bool:
  for eqn in jaxpr.eqns:
    if _depends_on_types(eqn, axes) or (eqn.primitive.name in _OPEN
                                        and must_retrace(axes, *_inner(eqn))):
      return True
  return False


def _depends_on_types(eqn: core.JaxprEqn, axes: Axes) -> bool:
  name = eqn.primitive.name
  # Whether a gradient is summed over devices depends on the types that it is taken at.
  for scope in eqn.source_info.name_stack.stack:
    if type(scope) is source_info_util.Transform and scope.name in ("jvp", "transpose"):
      return True
  if name == "custom_jvp_call":  # Retyping would promote all of its outputs alike.
    return len(eqn.outvars) > 1
  if name.startswith("random_"):  # Samplers refuse parameters that vary more than their key.
    return any(_is_key(var.aval) and axes - vma.of_type(var.aval) for var in eqn.invars)
  return is_opaque(eqn)


def _is_key(aval: core.AbstractValue) -> bool:
  return isinstance(aval, core.ShapedArray) and dtypes.issubdtype(aval.dtype, dtypes.prng_key)


def _inner(eqn: core.JaxprEqn) -> list[core.Jaxpr]:
  return list(core.jaxprs_in_params(eqn.params)) if eqn.params else []


def _equations(jaxpr: core.Jaxpr) -> Iterator[core.JaxprEqn]:
  """The equations at every depth."""
  pending, seen = [jaxpr], {jaxpr}
  while pending:
    for eqn in pending.pop().eqns:
      yield eqn
      for inner in _inner(eqn):
        if inner not in seen:
          seen.add(inner)
          pending.append(inner)
