"""The rebase report, on releases made up from stock."""

import dataclasses
import sys

import manifest
import patching
import project
import pytest
import rebase
import upstream
from outcomes import Outcome

SPECIAL = "jax/_src/scipy/special.py"
EDITS = {edit.name: edit for edit in manifest.load()}


def test_report_on_a_release_that_moved_on(stock):
  old = upstream.find([stock])
  # Upstream has fixed xlog1py as we did, touched xlogy, and renamed a helper.
  files = patching.apply([EDITS["xlog1py-guard"]], old.files, {
      path: text for path, text in project.modules().items() if path not in old.files})
  files[SPECIAL] = files[SPECIAL].replace(b"xlogy.defjvp(", b"xlogy.defjvp(  # New.\n")
  files["jax/_src/checkify.py"] = files["jax/_src/checkify.py"].replace(
      b"nan_primitives", b"nan_makers")
  files = {path: text for path, text in files.items()
           if path in old.files or path == "jax/_src/scipy/xlogy.py"}
  files["jax/_src/scipy/their_xlogy.py"] = files.pop("jax/_src/scipy/xlogy.py")
  files[SPECIAL] = files[SPECIAL].replace(b"scipy.xlogy import", b"scipy.their_xlogy import")

  names = ["xlog1py-guard", "xlogy-guard", "checkify-nans", "gamma-guard"]
  findings = rebase.examine([EDITS[name] for name in names], old,
                            dataclasses.replace(old, files=files), sys.executable)
  assert [found.verdict[0] for found in findings] == ["drop", "review", "rewrite", "keep"]
  report = rebase.report(findings, "9.9")
  assert "+xlogy.defjvp(  # New." in report
  assert "9.9 lacks jax/_src/checkify.py:nan_primitives" in report


@pytest.mark.parametrize("on_stock, on_fork, verdict", [
    ("failed", "failed", "mend"), ("failed", "error", "mend"), ("error", "passed", "review"),
    ("skipped", "passed", "review")])
def test_a_test_that_proves_nothing_never_means_keep(on_stock, on_fork, verdict):
  finding = rebase.Finding(EDITS["xlogy-guard"], [], "", Outcome(on_stock), Outcome(on_fork))
  assert finding.verdict[0] == verdict
