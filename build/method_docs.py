"""The docstrings of the methods that the fork adds to a distribution, in upstream's form."""

import math
import textwrap
from typing import NamedTuple

from manifest import Example

NOTE = """\
The result keeps its relative accuracy in the tails, and makes no NaN on the edge of the
support. It is NaN for a NaN argument or an invalid parameter. Derivatives are 0 there, and
outside the support."""

_SUMMARIES = {
    "logpdf": "Log probability density function", "pdf": "Probability density function",
    "logpmf": "Log probability mass function", "pmf": "Probability mass function",
    "logcdf": "Log cumulative distribution function", "cdf": "Cumulative distribution function",
    "logsf": "Log survival function", "sf": "Survival function",
    "ppf": "Percent point function", "isf": "Inverse survival function",
}
_ARGUMENTS = {"x": "value at which to evaluate it", "k": "value at which to evaluate it",
              "q": "probability, from 0 to 1", "loc": "distribution offset parameter",
              "scale": "distribution scale parameter"}
_DOCSTRING = """\
{summary} of the ``{name}`` distribution.

JAX implementation of :obj:`scipy.stats.{name}` ``{method}``.

{about}

{note}

Args:
{arguments}

Returns:
  array of {method} values, with the broadcast shape of the arguments.

Examples:
  >>> from jax.scipy.stats import {name}
  >>> print(f"{{{call}:.3f}}")
  {result:.3f}

See Also:
  - :func:`jax.scipy.stats.{name}.{related}`"""


class Distribution(NamedTuple):
  name: str
  is_discrete: bool
  shapes: list[str]
  about: str

  @property
  def defaults(self) -> dict[str, str]:
    return {"loc": "0"} if self.is_discrete else {"loc": "0", "scale": "1"}

  def parameters(self, method: str) -> list[str]:
    variate = "q" if method in ("ppf", "isf") else "k" if self.is_discrete else "x"
    return [variate, *self.shapes, *self.defaults]


def docstring(distribution: Distribution, method: str, example: Example) -> str:
  arguments = [f"  {name}: arraylike, {_ARGUMENTS.get(name, 'distribution shape parameter')}"
               for name in distribution.parameters(method)]
  call, result = _example(distribution, method, example)
  text = _DOCSTRING.format(
      summary=_SUMMARIES[method], name=distribution.name, method=method, about=distribution.about,
      note=NOTE, arguments="\n".join(arguments), call=call, result=result,
      related="ppf" if method == "cdf" else "cdf")
  return textwrap.indent(text, "  ").lstrip()


def _example(distribution: Distribution, method: str, example: Example) -> tuple[str, float]:
  """A call and its result. Those of all methods follow from the density and the cdf at a point."""
  arguments, density, cdf = example
  point, comma, shapes = arguments.partition(",")
  # A discrete quantile is constant between two steps, so it takes a probability from there.
  below = cdf - density / 2 if distribution.is_discrete else cdf
  argument, result = {
      "pdf": (point, density), "pmf": (point, density), "cdf": (point, cdf), "sf": (point, 1 - cdf),
      "ppf": (f"{below:.5g}", float(point)), "isf": (f"{1 - below:.5g}", float(point)),
  }[method.removeprefix("log")]
  return (f"{distribution.name}.{method}({argument}{comma}{shapes})",
          math.log(result) if method.startswith("log") else result)
