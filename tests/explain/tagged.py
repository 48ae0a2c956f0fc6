"""Tests tag the lines that a report should name with a comment, such as `# origin`."""

import jax
import pytest


def tag(event):
  return event.line.text.rpartition("# ")[2]


def explain(cause, fun, *args, **kwargs):
  """The report, which must have `cause`, and name the tagged line for each of its events."""
  report = jax.debug.explain_nan(fun, *args, **kwargs)
  assert report is not None and report.cause == cause, report
  for role in ("origin", "infinity", "mask"):
    if (event := getattr(report, role)) and event.line:
      assert role in tag(event).split(), report
  assert "# harmless" not in str(report)
  return report


def explain_inf(cause, fun, *args, **kwargs):
  report = jax.debug.explain_inf(fun, *args, **kwargs)
  assert report is not None and report.cause == cause, report
  assert not report.origin.line or "origin" in tag(report.origin).split(), report
  assert "# harmless" not in str(report)
  return report


def raised(fun, *args, match=None, name="explain_nan"):
  """The report that the exception carries, if any."""
  with pytest.raises(Exception, match=match) as caught:
    getattr(jax.debug, name)(fun, *args)
  report = getattr(caught.value, "report", None)
  notes = [note for note in getattr(caught.value, "__notes__", ()) if "JAX has removed" not in note]
  assert notes == ([f"\n{report}"] if report else [])
  assert not report or "origin" in tag(report.origin).split(), report
  return report


eager_and_jit = [lambda f: f, jax.jit]
