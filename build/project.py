"""What the checkout says about itself, and the error that stops a build."""

import contextlib
import pathlib
import re
import sys
from collections.abc import Iterator

# Not resolved: under Bazel the sandbox's links are the declared inputs.
ROOT = pathlib.Path(__file__).absolute().parent.parent
SUMMARY = "An unofficial drop-in fork of JAX with fixed transformation rules."
LOCKS = ROOT / "build" / "locks"
# What a source archive holds: all that it takes to build, test and read about the fork.
_SOURCES = [".bazelignore", ".bazelrc", "BUILD.bazel", "LICENSE", "Makefile", "NOTICE", "WORKSPACE",
            "*.md", "pyproject.toml", "requirements-dev.txt", "setup.py", "bases/*/pyproject.toml",
            "bases/*/setup.py", "benchmarks/**/*", "build/**/*", "docs/**/*", "examples/**/*",
            "jax/**/*", "jaxlib_build/**/*", "tests/**/*"]


class BuildError(Exception):
  """A fault that the person building can mend. Its text says how."""


@contextlib.contextmanager
def reporting_errors() -> Iterator[None]:
  """Ends the program on a BuildError, with its message and no traceback."""
  try:
    yield
  except BuildError as error:
    sys.exit(f"error: {error}")


def bases() -> list[str]:
  """The upstream releases that the fork is built from, oldest first. Each has a lock."""
  return sorted((path.stem for path in LOCKS.glob("*.lock")),
                key=lambda version: list(map(int, re.findall(r"\d+", version))))


def required_base(pyproject: pathlib.Path) -> str:
  """The base that pip and uv download, to build the folder of `pyproject`."""
  return _find(r'"jax===(\S+) ;', pyproject)


def fork_version(base: str) -> str:
  release = _find(r"(?m)^RELEASE = (\d+)\b", ROOT / "jax/_src/fork/version.py")
  return f"{base}+fork.{release}"


def _find(pattern: str, path: pathlib.Path) -> str:
  if not (found := re.search(pattern, read(path).decode())):
    raise BuildError(f"{path} has no line that matches {pattern}. Restore it.")
  return found[1]


def sources() -> list[pathlib.Path]:
  found = {path for pattern in _SOURCES for path in ROOT.glob(pattern) if path.is_file()}
  return sorted(path for path in found if not any(
      folder.name.startswith((".", "__pycache__")) for folder in path.relative_to(ROOT).parents))


def modules() -> dict[str, bytes]:
  """Our own modules, by their path in the wheel."""
  found = {path.relative_to(ROOT).as_posix(): read(path)
           for path in sorted(ROOT.glob("jax/**/*.py"))}
  for name, source in found.items():
    try:
      compile(source, name, "exec")
    except SyntaxError as error:
      raise BuildError(f"{name} is not valid Python: {error}. Mend it.") from None
  return found


def read(path: pathlib.Path) -> bytes:
  """A text file with Unix line ends, however git checked it out."""
  return path.read_text(encoding="utf-8").encode()
