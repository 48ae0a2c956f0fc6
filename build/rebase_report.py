"""Words the findings of a rebase. Each cause is said once, with the edits that share it."""

import collections
import difflib
import textwrap
from collections.abc import Iterator, Sequence

import patching
from manifest import Place
from rebase_trial import Finding
from upstream import Release
from uses import Change

# In the order in which to act: an edit that is left out can fail the tests of others.
VERDICTS = {
    "blocked": "Code that they need cannot be imported. Mend the line that is named.",
    "rewrite": "Left out, since upstream lacks something that they name.",
    "mend": "Their tests fail, perhaps only for want of an edit that is blocked or left out.",
    "drop": "Their tests pass on stock. Remove each if the area's other tests pass without it.",
    "review": "Nothing failed, but they may be out of date.",
    "keep": "Still needed, and they work as they are.",
}
_WIDTH = 100


def render(findings: Sequence[Finding], old: Release, new: Release, diff_path: str) -> str:
  lines = [f"Edits for jax {old.version}, tried on {new.version}", "", *_summary(findings)]
  for verdict, meaning in VERDICTS.items():
    if its := [found for found in findings if found.verdict == verdict]:
      lines += ["", f"{verdict} ({len(its)}): {meaning}"]
      if verdict != "keep":
        lines += _by_cause(its)
  if changes := _changes(findings):
    lines += ["", f"The code behind edits changed in {len(changes)} places. See {diff_path}."]
  return "\n".join(lines)


def diff(findings: Sequence[Finding], old: Release, new: Release,
         used: Sequence[Change] = ()) -> str:
  """The change to each definition behind an edit or in use, under the names of what needs it."""
  def text(place: Place, release: Release) -> list[str]:
    return (patching.text_at(place, release.files) or "").splitlines(keepends=True)

  headings = {(change.old, change.new): f"Used in {', '.join(change.users)}"
              for change in used if change.new}
  headings |= {(place, place): f"Behind {', '.join(names)}"
               for place, names in _changes(findings).items()}
  lines = []
  for (before, after), heading in headings.items():
    lines += [f"{heading}:\n",
              *difflib.unified_diff(text(before, old), text(after, new),
                                    f"{old.version} {before}", f"{new.version} {after}", n=2), "\n"]
  return "".join(lines)


def _changes(findings: Sequence[Finding]) -> dict[Place, list[str]]:
  changes = collections.defaultdict(list)
  for found in findings:
    for place in found.changed:
      changes[place].append(found.edit.name)
  return changes


def _summary(findings: Sequence[Finding]) -> Iterator[str]:
  counts = collections.Counter((area, found.verdict) for found in findings
                               for area in (found.edit.area, "all"))
  areas = [*sorted({found.edit.area for found in findings}), "all"]
  width = max(map(len, areas))
  yield " " * width + "".join(f"{verdict:>9}" for verdict in VERDICTS)
  for area in areas:
    yield area.ljust(width) + "".join(f"{counts[area, v] or '-':>9}" for v in VERDICTS)


def _by_cause(findings: Sequence[Finding]) -> Iterator[str]:
  groups = collections.defaultdict(list)
  for found in findings:
    groups[_cause(found)].append(found)
  for cause, group in sorted(groups.items(), key=lambda item: -len(item[1])):
    names = ", ".join(found.edit.name for found in group)
    places = sorted({f"{failure.file}:{failure.line}" for found in group
                     if (failure := found.import_failure) and failure.file
                     and found.verdict == "blocked"})
    if cause:
      yield f"  {cause}"
    yield from (f"    at {place}" for place in places)
    yield textwrap.fill(names, _WIDTH, initial_indent="      ", subsequent_indent="      ",
                        break_on_hyphens=False)


def _cause(found: Finding) -> str:
  match found.verdict:
    case "blocked" if found.import_failure:
      return found.import_failure.message
    case "rewrite":
      return f"No {', '.join(map(str, found.missing))}"
    case "mend" if found.on_fork:
      return _shorten(found.on_fork.message or found.on_fork.status)
    case "review" if found.on_fork and found.on_fork.status == "skipped":
      return _shorten(found.on_fork.message)
    case "review" if found.on_stock.status != "failed":
      return _shorten(f"The test did not run on stock: {found.on_stock.message}")
    case "review":
      return "The code behind them changed."
  return ""


def _shorten(message: str) -> str:
  return textwrap.shorten(message, 2 * _WIDTH, placeholder=" ...")
