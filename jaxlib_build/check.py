"""Checks this Python's jaxlib and GPU plugins, and any wheels named, against the pins."""

import argparse
import dataclasses
import hashlib
import importlib.metadata
import pathlib
import re
import sys
from collections.abc import Iterator, Mapping

FOLDER = pathlib.Path(__file__).parent


@dataclasses.dataclass(frozen=True)
class Pin:
  name: str
  version: str
  hashes: frozenset[str]
  file: pathlib.Path


def load_pins(folder: pathlib.Path = FOLDER) -> list[Pin]:
  return [Pin(name, version, frozenset(re.findall(r"sha256:(\w+)", hashes)), file)
          for file in sorted(folder.glob("*.txt"))
          for name, version, hashes
          in re.findall(r"(?m)^([\w-]+)==(\S+)((?:.*\\\n)*.*)", file.read_text())]


def installed_versions(pins: list[Pin]) -> dict[str, str]:
  return {pin.name: found.version for pin in pins
          if (found := next(iter(importlib.metadata.distributions(name=pin.name)), None))}


def environment_problems(pins: list[Pin], installed: Mapping[str, str]) -> Iterator[str]:
  gpu_backends = {pin.file.stem for pin in pins if pin.name in installed} - {"cpu"}
  if len(gpu_backends) > 1:
    yield (f"plugins for {' and '.join(sorted(gpu_backends))} are both installed, and "
           "clash. Uninstall the pair that your driver does not need.")
  for pin in pins:
    found = installed.get(pin.name)
    if pin.file.stem in {"cpu", *gpu_backends} and found != pin.version:
      yield (f"{pin.name} is {found or 'missing'}, but the fork runs on {pin.version}. "
             f"Run `pip install --no-deps --require-hashes -r {pin.file}`.")


def wheel_problems(pins: list[Pin], wheels: list[pathlib.Path]) -> Iterator[str]:
  for wheel in wheels:
    if not wheel.is_file():
      yield f"{wheel} is not a file. Name downloaded wheels, or nothing."
      continue
    with wheel.open("rb") as content:
      digest = hashlib.file_digest(content, "sha256").hexdigest()
    if not any(digest in pin.hashes for pin in pins):
      yield (f"{wheel} is none of the pinned wheels. Download it again with "
             f"`pip download --no-deps --require-hashes -r {pins[0].file.parent}/<backend>.txt`.")


def main() -> None:
  parser = argparse.ArgumentParser(description=__doc__)
  parser.add_argument("wheels", nargs="*", type=pathlib.Path)
  parser.add_argument("--pins", type=pathlib.Path, default=FOLDER, help="the folder of the pins")
  args = parser.parse_args()
  wheels, pins = args.wheels, load_pins(args.pins)
  if not pins:
    parser.error(f"{args.pins} holds no pins. Name {FOLDER} or {FOLDER / 'newest'}.")
  installed = installed_versions(pins)
  if problems := [*environment_problems(pins, installed), *wheel_problems(pins, wheels)]:
    sys.exit("\n".join(f"error: {problem}" for problem in problems))
  print("As pinned:", ", ".join([*map(" ".join, installed.items()), *map(str, wheels)]))


if __name__ == "__main__":
  main()
