"""Copies of the project and of stock JAX that a test may damage."""

import email
import importlib.metadata
import os
import shutil
import subprocess
import sys

import project
import upstream

BASE = importlib.metadata.version("jax").partition("+")[0]  # The one that the tests run on.
# The folder that a user installs, for each base.
FOLDERS = {project.required_base(project.ROOT / folder / "pyproject.toml"): folder
           for folder in ("", "bases/newest")}


def copy_project(folder):
  for source in project.sources():
    copy = folder / source.relative_to(project.ROOT)
    copy.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, copy)
  return folder


def copy_stock(stock, folder):
  return shutil.copytree(stock, folder, ignore=shutil.ignore_patterns("__pycache__"))


def release(version, files):
  return upstream.Release(email.message_from_string(f"Version: {version}"), files, {})


def rewrite(path, old, new):
  text = path.read_text()
  assert old in text
  path.write_text(text.replace(old, new, 1))


def run(*command, cwd=None, **variables):
  """Runs a command, and returns it with stdout and stderr together in `.stdout`."""
  return subprocess.run(list(map(str, command)), cwd=cwd, text=True, stdout=subprocess.PIPE,
                        stderr=subprocess.STDOUT,
                        env={**os.environ, "PYTHONPATH": "", **variables})


def succeed(*command, **options):
  done = run(*command, **options)
  assert done.returncode == 0, done.stdout
  return done.stdout


def assemble(checkout, stock):
  return run(sys.executable, checkout / "build/assemble.py", stock, checkout / "dist")
