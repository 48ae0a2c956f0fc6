"""Packs files into a wheel whose bytes depend on nothing but those files.

setuptools' writer also records its own version, file modes and times, so a
build through pip, make and Bazel would give three different wheels.
"""

import base64
import hashlib
import io
import pathlib
import zipfile
from collections.abc import Mapping

_TAG = "py3-none-any"
_WHEEL = f"Wheel-Version: 1.0\nGenerator: jax-fork\nRoot-Is-Purelib: true\nTag: {_TAG}\n"


def write(folder: pathlib.Path, version: str, package: Mapping[str, bytes],
          dist_info: Mapping[str, bytes]) -> pathlib.Path:
  info = f"jax-{version}.dist-info"
  files = dict(sorted(package.items()))
  for name, content in sorted({**dist_info, "WHEEL": _WHEEL.encode()}.items()):
    files[f"{info}/{name}"] = content
  record = [f"{path},sha256={_digest(content)},{len(content)}\n"
            for path, content in files.items()]
  files[f"{info}/RECORD"] = "".join([*record, f"{info}/RECORD,,\n"]).encode()

  packed = io.BytesIO()
  with zipfile.ZipFile(packed, "w") as archive:
    for path, content in files.items():
      entry = zipfile.ZipInfo(path)  # Dated 1980.
      entry.create_system, entry.external_attr = 3, 0o100644 << 16  # Unix, rw-r--r--
      archive.writestr(entry, content, zipfile.ZIP_DEFLATED)

  folder.mkdir(parents=True, exist_ok=True)
  wheel = folder / f"jax-{version}-{_TAG}.whl"
  partial = wheel.with_suffix(".partial")
  try:
    partial.write_bytes(packed.getvalue())
    return partial.replace(wheel)
  finally:
    partial.unlink(missing_ok=True)


def _digest(content: bytes) -> str:
  return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
