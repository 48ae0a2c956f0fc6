"""Packs the checkout into a source archive that builds the wheel of one base."""

import io
import pathlib
import tarfile

import assemble
import project
import upstream

_DATE = 315619200  # 2 January 1980, since a zip file cannot hold an earlier year.


def write(release: upstream.Release, pyproject: pathlib.Path, folder: pathlib.Path) -> pathlib.Path:
  """`pyproject` names the base. It goes to the top, where pip and uv look for it."""
  files = {path.relative_to(project.ROOT).as_posix(): path.read_bytes()
           for path in project.sources()}
  files |= assemble.licenses(release)  # The metadata names them.
  files |= {"pyproject.toml": pyproject.read_bytes(), "PKG-INFO": assemble.metadata(release)}

  name = f"jax-{project.fork_version(release.version)}"
  path = folder / f"{name}.tar.gz"
  folder.mkdir(parents=True, exist_ok=True)
  with tarfile.open(path, "w:gz") as archive:
    for file, content in sorted(files.items()):
      entry = tarfile.TarInfo(f"{name}/{file}")
      entry.size, entry.mtime = len(content), _DATE
      archive.addfile(entry, io.BytesIO(content))
  return path
