"""Writes docs/edits.md, the manifest as a page."""

import collections
import re
from collections.abc import Sequence

import manifest
import project
from manifest import Edit

PATH = project.ROOT / "docs" / "edits.md"

# By the folder of an edit's test. Any other goes under `_OTHER`.
_TITLES = {
    "shard_map": "shard_map",
    "callback": "Callbacks",
    "numerics": "Numerics",
    "checkify": "checkify",
    "strong_zeros": "Strong zeros",
    "explain_nan": "explain_nan",
}
_DISTRIBUTIONS, _OTHER = "Distributions", "Other"
_INTRODUCTION = """\
<!-- Generated from build/edits.toml by `make lock`. -->
# Edits to upstream

The fork makes {edits} edits to {files} files of JAX {version}, and leaves the others as they are.

Each edit is an entry of [`build/edits.toml`](../build/edits.toml), which names a test that fails
on stock. [Contributing](../CONTRIBUTING.md#add-a-fix) explains the kinds. Paths are below `jax/`,
and each edit links to the module that it brings in.
"""


def render(edits: Sequence[Edit]) -> str:
  sections = collections.defaultdict(list)
  for edit in edits:
    sections[_title(edit)].append(edit)
  titles = [*_TITLES.values(), _OTHER]
  titles.insert(titles.index(_TITLES["numerics"]) + 1, _DISTRIBUTIONS)

  lines = [_INTRODUCTION.format(edits=len(edits), version=project.base_version(),
                                files=len({edit.target.file for edit in edits}))]
  for title in filter(sections.__contains__, titles):
    lines += [f"## {title}", "", "| Edit | Upstream code | Why |", "|---|---|---|",
              *map(_row, sections[title]), ""]
  return "\n".join(lines)


def _title(edit: Edit) -> str:
  return _DISTRIBUTIONS if "/scipy/stats/" in edit.target.file else _TITLES.get(edit.area, _OTHER)


def _row(edit: Edit) -> str:
  file = f"`{edit.target.file.removeprefix('jax/')}`"
  action = {"append": f"appends to {file}", "overwrite": f"overwrites {file}"}.get(
      edit.kind, f"{edit.kind}s `{edit.target.name}` in {file}")
  module = edit.module.replace(".", "/")
  if not (project.ROOT / module).is_dir():
    module += ".py"
  why = re.sub(r"([|*<])", r"\\\1", " ".join(edit.why.split()))
  return f"| [{edit.name}](../{module}) | {action} | {why} |"


def main() -> None:
  with project.reporting_errors():
    PATH.write_text(render(manifest.load()), encoding="utf-8")


if __name__ == "__main__":
  main()
