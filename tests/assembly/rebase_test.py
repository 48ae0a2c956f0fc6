"""The rebase report, on releases made up from stock."""

import dataclasses
import sys

import pytest

import manifest
import project
import rebase
import rebase_report
import rebase_trial
import upstream
from assembly.scratch import release
from outcomes import Outcome

SPECIAL = "jax/_src/scipy/special.py"
CHECKIFY = "jax/_src/checkify.py"
EDITS = {edit.name: edit for edit in manifest.load()}


def test_report_on_a_release_that_moved_on(stock):
  old = upstream.find([stock])
  files = dict(old.files)
  # Upstream has made one fix, touched xlogy, and renamed a watched and an unwatched name.
  files["jax/_src/effects.py"] += b"partial_eval_kept_effects.add_type(ErrorEffect)\n"
  files[SPECIAL] = files[SPECIAL].replace(b"xlogy.defjvp(", b"xlogy.defjvp(  # New.\n")
  files[CHECKIFY] = (files[CHECKIFY].replace(b"nan_primitives", b"nan_makers")
                     .replace(b"error_checks", b"rules"))

  verdicts = {"checkify-autodiff": "drop", "xlogy-gradient": "review", "checkify-nans": "rewrite",
              "checkify-indexing": "blocked", "stats-gamma": "keep"}
  edits, new = [EDITS[name] for name in verdicts], dataclasses.replace(old, files=files)
  findings = rebase_trial.examine(edits, edits, old, new, sys.executable)
  assert {found.edit.name: found.verdict for found in findings} == verdicts
  assert "+xlogy.defjvp(  # New." in rebase_report.diff(findings, old, new)
  report = rebase_report.render(findings, old, new, "changes.diff")
  assert "No jax/_src/checkify.py:nan_primitives" in report
  assert "AttributeError: partially initialized module" in report
  assert "at jax/_src/fork/checks/" in report


def finding(name, on_stock="failed", on_fork="passed", changed=(), failure=None):
  return rebase_trial.Finding(EDITS[name], [], changed, failure, Outcome(on_stock),
                              on_fork and Outcome(on_fork))


@pytest.mark.parametrize("on_stock, on_fork, verdict", [
    ("failed", "failed", "mend"), ("failed", "error", "mend"), ("error", "passed", "review"),
    ("skipped", "passed", "review"), ("failed", "skipped", "review")])
def test_a_test_that_proves_nothing_never_means_keep(on_stock, on_fork, verdict):
  assert finding("xlogy-gradient", on_stock, on_fork).verdict == verdict


def test_a_shared_cause_and_a_shared_diff_are_given_once():
  old, new = (release(n, {"jax/a.py": b"limit = %d\n" % n}) for n in (1, 2))
  findings = [finding(name, on_fork=None, changed=[manifest.Place("jax/a.py", "limit")],
                      failure=rebase_trial.ImportFailure("TypeError: no", file=file, line=3))
              for name, file in [("gammainc", "jax/b.py"), ("betainc", "jax/c.py")]]
  report = rebase_report.render([*findings, finding("poch")], old, new, "changes.diff")
  assert "TypeError: no at jax/b.py:3 at jax/c.py:3 gammainc, betainc" in " ".join(report.split())
  assert report.count("TypeError: no") == 1
  assert "all 2 - - - - 1" in " ".join(report.split())
  diff = rebase_report.diff(findings, old, new)
  assert diff.startswith("Behind gammainc, betainc:") and diff.count("+limit = 2") == 1


@pytest.mark.parametrize("second, blocked", [
    ("import absent\ndef wrap(f): return f", {"b"}),  # Our module fails,
    ("def wrap(f): return f.absent", {"b"}),          # or its wrapper,
    ("def wrap(f): return None", {"a", "b"}),         # or upstream's code after both.
])
def test_a_failed_import_blocks_only_its_culprits(second, blocked, monkeypatch):
  assert blocked_by(second, "AssertionError", monkeypatch) == blocked


def test_a_test_that_meets_the_same_error_is_blocked_too(monkeypatch):
  message = "ModuleNotFoundError: No module named 'absent'"
  assert blocked_by("import absent\ndef wrap(f): return f", message, monkeypatch) == {"a", "b", "c"}


def blocked_by(second, test_message, monkeypatch):
  """Tries three edits on a tiny JAX. `second` is the module of the edit named b."""
  stock = release(1, {"jax/__init__.py": b"def a(): pass\ndef b(): pass\npass\nb()\n",
                      "jax/other.py": b"def c(): pass\n"})
  ours = {"jax/sound.py": b"def wrap(f): return f", "jax/broken.py": second.encode()}
  edits = [dataclasses.replace(EDITS["poch"], name=name, target=manifest.Place(file, name),
                               module=module, imports=("wrap",), behind=())
           for name, file, module in [("a", "jax/__init__.py", "jax.sound"),
                                      ("b", "jax/__init__.py", "jax.broken"),
                                      ("c", "jax/other.py", "jax.sound")]]
  monkeypatch.setattr(project, "modules", lambda: ours)
  monkeypatch.setattr(rebase_trial, "_run_tests",
                      lambda edits, *_: dict.fromkeys(edits, Outcome("failed", test_message)))
  findings = rebase_trial.examine(edits, edits, stock, stock, sys.executable)
  return {found.edit.name for found in findings if found.verdict == "blocked"}


def test_edits_are_chosen_by_name_or_area():
  edits = list(EDITS.values())
  chosen = rebase.choose(edits, ["callbacks", "poch"])
  assert {edit.name for edit in chosen} == {"callback-broadcasting", "poch"}
  assert rebase.choose(edits, []) == edits
  with pytest.raises(project.BuildError, match="no edit or area named pooch"):
    rebase.choose(edits, ["pooch"])
