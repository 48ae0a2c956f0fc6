"""What the types need from the rules of differentiation."""

from jax._src import core


def is_linear(jaxpr: core.Jaxpr) -> bool:
  from jax._src.fork.autodiff import linearity  # Not importable yet when custom rules are.

  return linearity.first_fault(jaxpr, [True] * len(jaxpr.invars)) is None
