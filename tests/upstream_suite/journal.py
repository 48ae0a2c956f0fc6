"""A record of how each test ended, written as it ends, so that a run can resume.

It is also the pytest plugin that keeps the record: `-p journal --journal=PATH`.
"""

import dataclasses
import json
import pathlib
from collections.abc import Iterator

import pytest

from outcomes import Outcome, add_report


@dataclasses.dataclass(frozen=True)
class Journal:
  path: pathlib.Path

  def _entries(self) -> Iterator[dict[str, list[str]]]:
    for line in self.path.read_text().splitlines() if self.path.exists() else ():
      try:
        yield json.loads(line)
      except json.JSONDecodeError:  # Cut short by an interruption.
        continue

  def _add(self, **entry: object) -> None:
    self.path.parent.mkdir(parents=True, exist_ok=True)
    with self.path.open("a") as file:
      file.write(f"\n{json.dumps(entry)}")

  def plan(self, tests: list[str]) -> None:
    self._add(plan=tests)

  def start(self, test: str) -> None:
    self._add(start=[test])

  def unfinished(self) -> str | None:
    """The test that was running when the last process ended."""
    *_, last = {}, *self._entries()
    return last["start"][0] if "start" in last else None

  def record(self, test: str, outcome: Outcome) -> None:
    self._add(test=[test, outcome.status, outcome.message])

  def planned(self) -> list[str] | None:
    """The tests to run, or None before they have been collected."""
    return next((entry["plan"] for entry in self._entries() if "plan" in entry), None)

  def outcomes(self) -> dict[str, Outcome]:
    records = (entry["test"] for entry in self._entries() if "test" in entry)
    return {test: Outcome(*fields) for test, *fields in records}

  def is_complete(self) -> bool:
    planned = self.planned()
    return planned is not None and self.outcomes().keys() >= set(planned)


class _Recorder:
  def __init__(self, config: pytest.Config):
    self.config, self.journal = config, Journal(config.getoption("--journal"))
    self.running: dict[str, Outcome] = {}

  def pytest_collectreport(self, report: pytest.CollectReport) -> None:
    if report.failed:
      self.pytest_runtest_logreport(report)
      self.pytest_runtest_logfinish(report.nodeid)

  @pytest.hookimpl(trylast=True)
  def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
    if (planned := self.journal.planned()) is None:
      self.journal.plan(planned := [item.nodeid for item in items])
    for absent in set(planned) - {item.nodeid for item in items}:
      self.journal.record(absent, Outcome("error", "pytest did not collect it"))
    left = set(planned) - self.journal.outcomes().keys()
    items[:] = [item for item in items if item.nodeid in left]

  def pytest_runtest_logstart(self, nodeid: str) -> None:
    self.journal.start(nodeid)

  def pytest_runtest_logreport(self, report: pytest.CollectReport | pytest.TestReport) -> None:
    add_report(self.running, self.config.hook.pytest_report_to_serializable(
        config=self.config, report=report))

  def pytest_runtest_logfinish(self, nodeid: str) -> None:
    self.journal.record(nodeid, self.running.pop(nodeid))


def pytest_addoption(parser: pytest.Parser) -> None:
  parser.addoption("--journal", type=pathlib.Path, required=True)


def pytest_configure(config: pytest.Config) -> None:
  config.pluginmanager.register(_Recorder(config))
