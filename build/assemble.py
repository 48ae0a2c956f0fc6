"""Builds the fork's wheel from stock JAX, our modules and the manifest."""

import argparse
import gc
import pathlib

import definitions
import lock
import manifest
import notes
import patching
import project
import upstream
import wheel_writer

# Upstream's team does not answer for this wheel; AUTHORS keeps their credit.
_DROPPED_FIELDS = {"Author-email", "Home-page"}


def build_wheel(release: upstream.Release, folder: pathlib.Path) -> pathlib.Path:
  """Writes the wheel into `folder`, once every check has passed."""
  if release.version not in project.bases():
    raise project.BuildError(
        f"the input is jax {release.version}, but the fork is built from "
        f"{' or '.join(project.bases())}. Build from one of those, or see 'Follow a new "
        "release' in CONTRIBUTING.md.")
  edits = manifest.load(base=release.version)
  lock.check_release(edits, release)
  package = patching.apply(edits, release.files, project.modules())
  package = notes.apply(notes.load(release.version), package)
  _check_tests_exist(edits)
  lock.check_edits(edits, release)

  dist_info = {f"licenses/{name}": text for name, text in licenses(release).items()}
  dist_info |= {"METADATA": metadata(release), "top_level.txt": b"jax\n"}
  return wheel_writer.write(folder, project.fork_version(release.version), package, dist_info)


def _check_tests_exist(edits: list[manifest.Edit]) -> None:
  for edit in edits:
    file, *names = edit.test.partition("[")[0].split("::")
    path = project.ROOT / file
    if not (path.is_file() and definitions.spans(project.read(path), ".".join(names))):
      raise manifest.bad_entry(edit.name, f"names the test {edit.test}, which does not exist")


def licenses(release: upstream.Release) -> dict[str, bytes]:
  return {**release.licenses, "NOTICE": project.read(project.ROOT / "NOTICE")}


def metadata(release: upstream.Release) -> bytes:
  """Upstream's metadata, dependencies and extras included, under our version."""
  ours = {"Version": project.fork_version(release.version), "Summary": project.SUMMARY,
          "Author": "The JAX Authors; modified by the authors of this fork"}
  fields = [f"{key}: {ours.get(key, value)}\n" for key, value in release.metadata.items()
            if key not in _DROPPED_FIELDS]
  header = "".join([*fields, "License-File: NOTICE\n", "\n"])
  return header.encode() + project.read(project.ROOT / "README.md")


def main() -> None:
  parser = argparse.ArgumentParser(description=__doc__)
  parser.add_argument("stock", type=pathlib.Path, help="stock JAX: a wheel or a folder")
  parser.add_argument("out", type=pathlib.Path, help="the folder for the wheel")
  args = parser.parse_args()
  gc.disable()  # Every syntax tree is kept, and searching them for garbage doubles the time.
  with project.reporting_errors():
    print(build_wheel(upstream.find([args.stock]), args.out))


if __name__ == "__main__":
  main()
