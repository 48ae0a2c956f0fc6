"""Reverse mode through `while_loop`, with no bound on its steps.

  jax.grad(lambda a: lax.while_loop(lambda x: abs(x * x - a) > 1e-6, lambda x: (x + a / x) / 2, a))

Stock's JVP makes a loop that carries primals and tangents, and only its transpose is missing.
The primal pass counts its steps, and the linear loop takes just as many, since a second test
of the same predicate might round differently.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
from jax._src import ad_util, core
from jax._src import numpy as jnp
from jax._src.fork.autodiff import batch_history, replay
from jax._src.fork.autodiff.budget import while_loop_grad_bytes as while_loop_grad_bytes
from jax._src.fork.base import hooks, jaxprs, structure, vma
from jax._src.interpreters import ad
from jax._src.lax.control_flow import loops


def _linearize(is_vjp: bool, nonzeros: Sequence[bool], *args: Any, **params: Any) -> Any:
  loop = structure.of_while(params)
  if not is_vjp or _refusal(loop):  # Only an error if the loop is ever transposed.
    return ad.fallback_linearize_rule(loops.while_p, is_vjp, nonzeros, *args, **params)
  assert loop.test
  predicate, = loop.test.out_avals
  zero = ad_util.zeros_like_aval(predicate.update(dtype=np.dtype(np.int32), weak_type=False))
  counted = _with_counter(loop, core.typeof(zero))
  (*outs, count), (*nonzeros_out, _), *_ = ad.fallback_linearize_rule(
      loops.while_p, is_vjp, [*nonzeros, False], *args, zero, **params | loop.with_jaxprs(*counted))

  def linearized(residuals: Any, _: Any, *tangents: Any) -> list[Any]:
    count, inputs = residuals
    out = _repeat_jvp(loop, counted[0], count, inputs, tangents[loop.counts[0]:])
    return [t if nonzero else ad.Zero(aval.to_tangent_aval())
            for t, nonzero, aval in zip(out, nonzeros_out, loop.body.out_avals)]

  return outs, nonzeros_out, (count, args[loop.counts[0]:]), None, linearized


def _with_counter(loop: structure.Loop, counter: core.AbstractValue) -> list[core.Jaxpr]:
  """The body and the test, with one more carry."""
  body, test = map(replay.without_refs, loop.jaxprs)
  run = core.jaxpr_as_fun
  return [jaxprs.trace_like(body, lambda *xs: [*run(body)(*xs[:-1]), xs[-1] + 1],
                            [*body.in_avals, counter]),
          jaxprs.trace_like(test, lambda *xs: run(test)(*xs[:-1]), [*test.in_avals, counter])]


def _repeat_jvp(loop: structure.Loop, body: core.Jaxpr, count: Any, inputs: Sequence[Any],
                tangents: Sequence[Any]) -> list[Any]:
  """The tangents after `count` steps of `body`, whose last carry is a counter."""
  from jax._src.fork.autodiff import batches, walk_back, with_varying  # Kept out of `import jax`.

  assert loop.test
  if axes := vma.of(count):
    # Cast ahead of the loop, so that cotangents are summed after it, where all devices arrive.
    body = with_varying.uniformly(body, axes, walk_back.divergent_axes(loop))
    inputs = [vma.vary(x, axes) for x in inputs]
    tangents = [ad.Zero(core.typeof(x).to_tangent_aval()) if type(t) is ad.Zero
                else vma.vary(t, axes) for x, t in zip(inputs, tangents)]
  test = jaxprs.trace_like(loop.test, lambda count, *carry: [carry[-1] < count],
                           [core.typeof(count), *body.out_avals])
  test = test.replace(debug_info=test.debug_info._replace(traced_for=walk_back.COUNTED))
  body = replay.silenced(body)
  batch_history.inherit(loop.body, body)
  count = batches.checked_count(loop.test, count)
  zero = jnp.zeros_like(count)
  no_tangent = ad_util.p2tz(count)
  return ad.primitive_jvps[loops.while_p](
      [count, *inputs, zero], [no_tangent, *tangents, no_tangent], cond_jaxpr=test, cond_nconsts=1,
      body_jaxpr=body, body_nconsts=loop.counts[1])[1]


def _transpose(cotangents: Sequence[Any], *args: Any, **params: Any) -> list[Any]:
  from jax._src.fork.autodiff import walk_back

  if all(type(ct) is ad.Zero for ct in cotangents) and not replay.lasting_effects(
      *structure.of_while(params).jaxprs):
    return [None] * len(args)
  loop = structure.of_while(params)
  if refusal := _refusal(loop):
    raise ValueError(f"{replay.REFUSAL} {refusal}")
  return walk_back.transpose(loop, args, cotangents)


def _refusal(loop: structure.Loop) -> str | None:
  from jax._src.fork.autodiff import batches

  where = loop.body.debug_info.func_src_info
  if lasting := replay.lasting_effects(*loop.jaxprs):
    names = ", ".join(sorted({type(effect).__name__ for effect in lasting}))
    return (f"if it has effects that cannot be repeated. The backward pass runs {where} again, "
            f"and that loop has: {names}. Carry values in place of refs, use jax.debug.callback "
            "or jax.pure_callback in place of io_callback, or use lax.scan.")
  if not all(isinstance(aval, core.ShapedArray) for aval in loop.body.in_avals):
    return f"if it takes anything but arrays, as {where} does. Use lax.scan."
  if loop.test and loop.test.out_avals[0].shape and batch_history.had_collectives(loop.test):
    return batches.RESTARTS
  if all(map(_is_iteration_of_jax, loop.jaxprs)):
    return (f"inside {where}. That is one of JAX's own iterations, and the derivative of its steps "
            "need not be that of its answer. Differentiate the equation that it solves, with "
            "lax.custom_root or jax.custom_vjp, or apply lax.stop_gradient to its inputs.")
  return None


def _is_iteration_of_jax(jaxpr: core.Jaxpr) -> bool:
  """Its library bisects, and stops as soon as a value is right, so these loops keep refusing.

  The others are loops with a count, and those that only carry out a loop of the user's.
  """
  file = jaxpr.debug_info.func_filename or ""
  carriers = (loops.__file__, os.path.dirname(__file__),
              os.path.join(os.path.dirname(os.path.dirname(__file__)), "checks"))
  return file.startswith(hooks.JAX_FOLDER) and not file.startswith(carriers)


ad.primitive_linearizations[loops.while_p] = _linearize
ad.primitive_transposes[loops.while_p] = _transpose
