"""Copies of the project and of stock JAX that a test may damage."""

import email
import os
import shutil
import subprocess
import sys

import project
import upstream

_SOURCES = ["build", "jax", "tests", "setup.py", "pyproject.toml", "MANIFEST.in",
            "README.md", "LICENSE", "NOTICE"]


def copy_project(folder):
  folder.mkdir()
  for name in _SOURCES:
    source = project.ROOT / name
    if source.is_dir():
      shutil.copytree(source, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    else:
      shutil.copy(source, folder / name)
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
