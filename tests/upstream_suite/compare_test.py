import textwrap

import pytest

from upstream_suite import compare

SUITE = textwrap.dedent('''\
    import jax
    FORK = hasattr(jax, "__fork_version__")
    def test_same(): assert True
    def test_broken(): assert False
    def test_lost(): assert not FORK
    def test_listed(): assert not FORK
    def test_gained(): assert FORK
    def test_stale(): assert True
    ''')


def test_differences_between_stock_and_fork(stock, tmp_path):
  # Like a real checkout, this one has a jax/ that must not be imported.
  for name, text in {"tests/a_test.py": SUITE, "conftest.py": "",
                     "jax/__init__.py": "raise ImportError"}.items():
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text(text)
  file, prefix = tmp_path / "tests/a_test.py", "tests/a_test.py::test_"
  found = compare.differences(compare.run(file, 1, stock), compare.run(file, 1),
                              {prefix + "listed", prefix + "stale"})
  assert {test.removeprefix(prefix): kind for test, kind in found.items()} == {
      "lost": "lost", "listed": "expected", "gained": "gained", "stale": "stale"}


def test_only_the_accepted_reasons_excuse_a_test(tmp_path):
  compare.load_expected()
  (tmp_path / "list.toml").write_text('[a]\nreason = "flaky"\ndetail = "Sometimes."')
  with pytest.raises(SystemExit, match="pins a wrong result"):
    compare.load_expected(tmp_path / "list.toml")
