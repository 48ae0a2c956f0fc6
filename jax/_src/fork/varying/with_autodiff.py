"""What the types need from the rules of differentiation."""

from jax._src import core


def is_linear(jaxpr: core.Jaxpr, in_inputs: list[bool]) -> bool:
  from jax._src.fork.autodiff import linearity  # Not importable yet when custom rules are.

  return linearity.first_fault(jaxpr, in_inputs) is None
