"""The rebase report, on releases made up from stock."""

import dataclasses
import sys

import pytest

import manifest
import rebase
import upstream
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

  verdicts = {"checkify-autodiff": "drop", "xlogy-guard": "review", "checkify-nans": "rewrite",
              "checkify-indexing": "mend", "gamma-guard": "keep"}
  findings = rebase.examine([EDITS[name] for name in verdicts], old,
                            dataclasses.replace(old, files=files), sys.executable)
  assert {found.edit.name: found.verdict[0] for found in findings} == verdicts
  report = rebase.report(findings, "9.9")
  assert "+xlogy.defjvp(  # New." in report
  assert "9.9 lacks jax/_src/checkify.py:nan_primitives" in report
  assert "error: AttributeError: partially initialized module" in report


@pytest.mark.parametrize("on_stock, on_fork, verdict", [
    ("failed", "failed", "mend"), ("failed", "error", "mend"), ("error", "passed", "review"),
    ("skipped", "passed", "review")])
def test_a_test_that_proves_nothing_never_means_keep(on_stock, on_fork, verdict):
  finding = rebase.Finding(EDITS["xlogy-guard"], [], "", Outcome(on_stock), Outcome(on_fork))
  assert finding.verdict[0] == verdict
