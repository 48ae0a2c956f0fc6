"""The docs' snippets run and give what they say, their links resolve, and edits.md is current.

A page's Python blocks form one program. A trailing comment states a result if it
follows a `print`, or starts with a number. A text block states what the program prints.
"""

import ast
import os
import re
import runpy
import subprocess
import sys

import numpy as np
import pytest

import edits_page
import manifest
import project

PAGES = sorted(path.relative_to(project.ROOT).as_posix()
               for pattern in ("*.md", "docs/*.md", "jaxlib_build/*.md")
               for path in project.ROOT.glob(pattern))
# Its blocks are excerpts of an example, which explain/guide_test.py runs.
GUIDE = "docs/nan_gradients.md"
NUMBER = r"(nan|-?inf|-?\d+(?:\.(\d+))?)(?=[,:;]|$)"


def read(page):
  return (project.ROOT / page).read_text(encoding="utf-8")


def blocks(page, language):
  return re.findall(rf"(?ms)^```{language}\n(.*?)^```", read(page))


def prose(page):
  return re.sub(r"(?ms)^```.*?^```", "", read(page))


def with_results_printed(program):
  """Returns a program that prints each stated result, and the statements in order."""
  lines, stated = program.splitlines(), []
  statements = [node for node in ast.walk(ast.parse(program)) if isinstance(node, ast.Expr)]
  for node in sorted(statements, key=lambda node: node.lineno):
    code, _, comment = lines[node.end_lineno - 1].partition("  # ")
    prints = ast.unparse(node).startswith("print(")
    if comment and (prints or re.match(NUMBER, comment)):
      stated.append(comment)
      lines[node.end_lineno - 1] = code if prints else f"{code})"
      first, indent = lines[node.lineno - 1], node.col_offset
      opening = "print('Result:', end=' '); " if prints else "print('Result:', "
      lines[node.lineno - 1] = first[:indent] + opening + first[indent:]
  return "\n".join(lines), stated


def output_of_own_process(path):
  done = subprocess.run([sys.executable, "-W", "error::UserWarning", path], cwd=path.parent,
                        env={**os.environ, "JAX_PLATFORMS": "cpu"}, capture_output=True, text=True)
  assert done.returncode == 0, done.stderr
  return done.stdout


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python") and p != GUIDE])
def test_snippets_give_what_the_page_says(page, tmp_path, capsys):
  program, stated = with_results_printed("\n".join(blocks(page, "python")))
  (tmp_path / "model.py").write_text(program, encoding="utf-8")
  # Options are global, and a printed report would name this test among its callers.
  if "jax.config.update" in program or blocks(page, "text"):
    output = output_of_own_process(tmp_path / "model.py")
  else:
    runpy.run_path(str(tmp_path / "model.py"))
    output = capsys.readouterr().out

  for got, comment in zip(re.findall("(?m)^Result: (.*)", output), stated, strict=True):
    if number := re.match(NUMBER, comment):
      np.testing.assert_allclose(float(got), float(number[1]), rtol=0,
                                 atol=0.5 * 10.0 ** -len(number[2] or ""))
    else:
      assert got == comment
  for text in blocks(page, "text"):
    assert " ".join(text.split()) in " ".join(output.split())


def anchors(page):
  """As GitHub derives them from the headings."""
  return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
          for heading in re.findall(r"(?m)^#+ (.*)", prose(page))}


def links(page):
  """The relative links of `page`, as paths from the root and anchors."""
  for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page))):
    path, _, anchor = link.partition("#")
    yield os.path.normpath(os.path.join(os.path.dirname(page), path)) if path else page, anchor


def test_links_resolve():
  broken = [(page, target, anchor) for page in PAGES for target, anchor in links(page)
            if not (project.ROOT / target).exists() or (anchor and anchor not in anchors(target))]
  assert not broken


def test_readme_links_to_every_page():
  assert set(PAGES) - {target for target, _ in links("README.md")} <= {"README.md"}


def test_list_of_edits_is_current():
  assert read("docs/edits.md") == edits_page.render(manifest.load()), "Run `make lock`."
