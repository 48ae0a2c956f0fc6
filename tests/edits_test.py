"""Every edit must earn its place with a test that fails on stock JAX."""

import pytest

import manifest
import outcomes
import project

EDITS = manifest.load()


@pytest.fixture(scope="module")
def on_stock(stock):
  return outcomes.run_pytest([edit.test for edit in EDITS], cwd=project.ROOT, jax_path=stock)


def test_each_edits_test_fails_on_stock(on_stock):
  found = {edit.name: outcomes.summarise(edit.test, on_stock).status for edit in EDITS}
  assert found == dict.fromkeys(found, "failed")
