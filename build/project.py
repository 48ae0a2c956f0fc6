"""What the checkout says about itself, and the error that stops a build."""

import contextlib
import pathlib
import runpy
import sys
from collections.abc import Iterator

# Not resolved: under Bazel the sandbox's links are the declared inputs.
ROOT = pathlib.Path(__file__).absolute().parent.parent
SUMMARY = "An unofficial drop-in fork of JAX with fixed transformation rules."


class BuildError(Exception):
  """A fault that the person building can mend. Its text says how."""


@contextlib.contextmanager
def reporting_errors() -> Iterator[None]:
  """Ends the program on a BuildError, with its message and no traceback."""
  try:
    yield
  except BuildError as error:
    sys.exit(f"error: {error}")


def fork_version() -> str:
  return runpy.run_path(str(ROOT / "jax/_src/fork/version.py"))["__fork_version__"]


def base_version() -> str:
  """The upstream release that the fork is built from."""
  return fork_version().partition("+")[0]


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
