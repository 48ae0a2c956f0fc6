"""The guide "My gradient is NaN" shows the code of an example, which checks itself."""

import pathlib
import re
import runpy

ROOT = pathlib.Path(__file__).parents[2]
EXAMPLE = ROOT / "examples" / "nan_gradients" / "lifetimes.py"


def test_example_finds_and_repairs_the_nan(capsys):
  runpy.run_path(str(EXAMPLE), run_name="__main__")
  assert capsys.readouterr().out.startswith("6 NaN rows, an overflow")


def test_guide_quotes_the_example():
  blocks = re.findall(r"(?s)```python\n(.*?)```", (ROOT / "docs" / "nan_gradients.md").read_text())
  quoted = {line.strip() for block in blocks for line in block.splitlines()}
  assert blocks and quoted <= {line.strip() for line in EXAMPLE.read_text().splitlines()}
