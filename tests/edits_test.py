"""Every edit must earn its place with a test that fails on stock JAX."""

import collections
import hashlib

import jax
import pytest

import manifest
import outcomes
import project
import stock_cache

TESTS = collections.defaultdict(list)
for edit in manifest.load(base=jax.__version__):
  TESTS[edit.test.split("/")[1].partition(".")[0]].append(edit.test)


@pytest.mark.parametrize("area", TESTS)
def test_each_edits_test_fails_on_stock(area, stock, pytestconfig):
  tests = TESTS[area]
  passed = (stock_cache.folder(pytestconfig, stock, area)
            / hashlib.sha256(repr(tests).encode()).hexdigest())
  if not passed.exists():
    on_stock = outcomes.run_pytest(tests, cwd=project.ROOT, jax_path=stock)
    found = {test: outcomes.summarise(test, on_stock).status for test in tests}
    assert found == dict.fromkeys(tests, "failed")
    passed.touch()
