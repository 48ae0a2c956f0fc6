"""The suites of suites.toml, each at the folder that holds its source."""

import dataclasses
import pathlib
import sys
import tomllib
from collections.abc import Mapping, Sequence

TABLE = tomllib.loads(pathlib.Path(__file__).with_name("suites.toml").read_text())


@dataclasses.dataclass(frozen=True)
class Suite:
  name: str
  root: pathlib.Path
  folder: str  # Of the tests, within the root.
  files: Sequence[str]  # Patterns, without ".py".
  env: Mapping[str, str] = dataclasses.field(default_factory=dict)
  arguments: Sequence[str] = ()

  def find(self, patterns: Sequence[str] = ()) -> list[pathlib.Path]:
    found = []
    for pattern in patterns or self.files:
      if not (matches := sorted((self.root / self.folder).glob(f"{pattern}.py"))):
        sys.exit(f"error: {self.root / self.folder} has no {pattern}.py. Name a file in it, "
                 f"and the root of {self.name}'s source.")
      found += matches
    return list(dict.fromkeys(found))


def load(name: str, root: pathlib.Path) -> Suite:
  return Suite(name, root.absolute(), **TABLE[name])
