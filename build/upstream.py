"""Reads a release of stock JAX, from a wheel or from where one is installed."""

import dataclasses
import email
import email.message
import importlib.metadata
import os
from collections.abc import Iterable

import project


@dataclasses.dataclass(frozen=True)
class Release:
  metadata: email.message.Message
  files: dict[str, bytes]     # The package, by path: "jax/_src/api.py".
  licenses: dict[str, bytes]  # By file name.

  @property
  def version(self) -> str:
    return self.metadata["Version"]


def find(places: Iterable[str | os.PathLike[str]]) -> Release:
  """Returns the first JAX in `places`, which are folders or wheels."""
  remedy = (
      "Build with isolation, the default of pip and uv, or first run "
      f"{' or '.join(f'`pip install jax==={base}`' for base in project.bases())}.")
  search_path = [os.fspath(place) for place in places]
  for found in importlib.metadata.distributions(name="jax", path=search_path):
    if found.read_text("RECORD") is None:  # The egg-info of an earlier build.
      continue
    if "+fork" in found.version:
      raise project.BuildError(
          f"the input, jax {found.version} in {found.locate_file('')}, is already "
          f"this fork, and would be patched twice. {remedy}")
    return _read(found)
  raise project.BuildError(f"found no stock JAX to build from. {remedy}")


def _read(distribution: importlib.metadata.Distribution) -> Release:
  files, licenses = {}, {}
  for path in distribution.files or ():
    if path.parts[0] == "jax" and path.suffix != ".pyc":
      files[path.as_posix()] = path.read_binary()
    elif path.parent.name == "licenses":
      licenses[path.name] = path.read_binary()
  metadata = email.message_from_string(distribution.read_text("METADATA") or "")
  return Release(metadata, files, licenses)
