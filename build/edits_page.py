"""Writes docs/edits.md, the manifest as a page."""

import re
from collections.abc import Sequence

import manifest
import project
from manifest import Edit

PATH = project.ROOT / "docs" / "edits.md"

_INTRODUCTION = """\
<!-- Generated from build/edits/ by `make lock`. -->
# Edits to upstream

The fork makes {counts}. It leaves the other files as they are.

Each edit is an entry in [`build/edits/`](../build/edits), which names a test that fails
on stock. [Contributing](../CONTRIBUTING.md#add-a-fix) explains the kinds. Paths are below `jax/`,
and each edit links to the module that it brings in.
"""


def render(edits: Sequence[Edit]) -> str:
  counts = [_count([edit for edit in edits if edit.applies_to(base)], base)
            for base in project.bases()]
  lines = [_INTRODUCTION.format(counts=", and ".join(counts))]
  for area, title in manifest.titles().items():
    lines += [f"## {title}", "", "| Edit | Upstream code | Why |", "|---|---|---|",
              *(_row(edit) for edit in edits if edit.area == area), ""]
  return "\n".join(lines)


def _count(edits: Sequence[Edit], base: str) -> str:
  return f"{len(edits)} edits to {len({edit.target.file for edit in edits})} files of JAX {base}"


def _row(edit: Edit) -> str:
  file = f"`{edit.target.file.removeprefix('jax/')}`"
  action = {"append": f"appends to {file}", "distribution": f"rewrites {file}"}.get(
      edit.kind, f"{edit.kind}s `{edit.target.name}` in {file}")
  module = edit.module.replace(".", "/")
  if not (project.ROOT / module).is_dir():
    module += ".py"
  why = re.sub(r"([|*<])", r"\\\1", " ".join(edit.why.split()))
  if edit.bases:
    why += f" **Only on {' and '.join(edit.bases)}.**"
  if edit.upstream:
    why += f" Upstream: {edit.upstream}"
  return f"| [{edit.name}](../{module}) | {action} | {why} |"


def main() -> None:
  with project.reporting_errors():
    PATH.write_text(render(manifest.load()), encoding="utf-8")


if __name__ == "__main__":
  main()
