"""Import, tracing, lowering and eager dispatch take at most 5% more Python calls than on stock."""

import pytest


@pytest.mark.parametrize("step", ["import", "trace", "lower", "run"])
def test_calls(sides, step):
  stock, fork = sides
  ratios = {name: fork.calls[name] / calls for name, calls in stock.calls.items()
            if name.startswith(step)}
  assert ratios
  assert {name: ratio for name, ratio in ratios.items() if ratio > 1.05} == {}


def test_import_loads_no_other_package(sides):
  stock, fork = sides
  assert {name for name in fork.imported - stock.imported if not name.startswith("jax.")} == set()
