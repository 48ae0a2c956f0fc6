"""Elementwise primitives that our formulas for `jax.scipy` and `jax.nn` use, and the fuser lacks.

  fuser.pull_block_spec(lambda x: jax.vjp(jax.nn.silu, x)[1](x)[0], ...)  # It holds a `neg`.
"""

from __future__ import annotations

import functools
import itertools
from typing import Any

from jax._src import ad_util, core, lax, pjit
from jax._src.interpreters import partial_eval as pe
from jax._src.pallas.core import no_block_spec
from jax._src.pallas.fuser import block_spec

for _primitive in (ad_util.stop_gradient_p, lax.ceil_p, lax.digamma_p, lax.expm1_p, lax.floor_p,
                   lax.is_finite_p, lax.lgamma_p, lax.log1p_p, lax.neg_p, lax.not_p, lax.sign_p):
  block_spec.register_eltwise_rule(_primitive)


def _require_scalar_coefficients(ctx: Any) -> None:
  if any(aval.shape for aval in ctx.avals_in[1:]):
    raise NotImplementedError("Only a polynomial with scalar coefficients can be fused. "
                              "Write this one out in products and sums.")


@block_spec.register_pull_block_spec_rule(lax.polynomial_p)
def _pull_polynomial(ctx: Any, block: Any, **_: Any) -> list[Any]:
  _require_scalar_coefficients(ctx)
  return [block if aval.shape else None for aval in ctx.avals_in]


@block_spec.register_push_block_spec_rule(lax.polynomial_p)
def _push_polynomial(ctx: Any, block: Any, *_: Any, **__: Any) -> Any:
  _require_scalar_coefficients(ctx)
  return block


@block_spec.register_eval_rule(lax.polynomial_p)
def _evaluate_polynomial(ctx: Any, *operands: Any, **params: Any) -> Any:
  return lax.polynomial_p.bind(*operands, **params)


def _push_call(stock: Any, ctx: Any, *blocks: Any, jaxpr: core.Jaxpr, **params: Any) -> list[Any]:
  """Stock refuses a result that needs no block, such as a residual of a constant parameter."""
  blocked = [block is not no_block_spec for block in blocks]
  _, _, reached, _ = pe.partial_eval_jaxpr_nounits(jaxpr, blocked, instantiate=False)
  pruned = jaxpr.replace(outvars=list(itertools.compress(jaxpr.outvars, reached)))
  pushed = iter(stock(ctx, *blocks, jaxpr=pruned, **params))
  return [next(pushed) if is_reached else no_block_spec for is_reached in reached]


_push_rules: dict[core.Primitive, Any] = block_spec.push_block_spec_rules
_push_rules[pjit.jit_p] = functools.partial(_push_call, _push_rules[pjit.jit_p])
