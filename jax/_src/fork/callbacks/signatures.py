"""Reads the signature of a NumPy generalised ufunc, such as `(n?,k),(k,m?)->(n?,m?)`.

A dimension is a name or a fixed size. With a `?` it is optional: an operand that has too
few axes lacks it, and then so does every other operand and result.
"""

from __future__ import annotations

import re
from typing import NamedTuple

Dims = tuple[str, ...]  # The core dimensions of one operand or result.


def _list_of(item: str) -> str:
  return rf"\s*(?:{item}\s*(?:,\s*{item}\s*)*)?"

_ARGUMENTS = _list_of(r"\(" + _list_of(r"\w+(?:\s*\?)?") + r"\)")


class Signature(NamedTuple):
  operands: list[Dims]
  results: list[Dims]


def is_optional(dim: str) -> bool:
  return dim.endswith("?")


def fixed_size(dim: str) -> int | None:
  name = dim.removesuffix("?")
  return int(name) if name.isdecimal() else None


def parse(text: str) -> Signature:
  if not re.fullmatch(f"{_ARGUMENTS}->{_ARGUMENTS}", text):
    raise ValueError("not a valid signature. Name the core dimensions of each "
                     "operand and result, as in '(n,k),(k)->(n)'")
  operands, results = (
      [tuple(re.findall(r"[^,]+", dims)) for dims in re.findall(r"\((.*?)\)", side)]
      for side in "".join(text.split()).split("->"))
  used = [dim for dims in (*operands, *results) for dim in dims]
  for dim in used:
    if f"{dim}?" in used:
      raise ValueError(f"dimension {dim!r} is optional in one place and not in another. "
                       f"Write '{dim}?' everywhere or nowhere")
  return Signature(operands, results)
