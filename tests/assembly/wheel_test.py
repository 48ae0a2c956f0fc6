"""What the wheel holds, and the builds that must stop."""

import hashlib
import os
import re
import sys
import tarfile
import zipfile
from base64 import urlsafe_b64encode
from email import message_from_bytes

import pytest

import assemble
import manifest
import notes
import project
import upstream
from assembly import scratch


@pytest.fixture(scope="module")
def release(stock):
  return upstream.find([stock])


@pytest.fixture(scope="module")
def wheel(release, tmp_path_factory):
  return assemble.build_wheel(release, tmp_path_factory.mktemp("dist"))


@pytest.fixture(scope="module")
def contents(wheel):
  with zipfile.ZipFile(wheel) as archive:
    return {name.rpartition(".dist-info/")[2]: archive.read(name) for name in archive.namelist()}


@pytest.fixture
def checkout(tmp_path):
  return scratch.copy_project(tmp_path / "checkout")


def test_only_listed_files_differ_from_upstream(release, contents):
  changed = {path for path, content in release.files.items() if contents[path] != content}
  edits = manifest.load(base=release.version)
  exports = {edit.behind[1].file for edit in edits if edit.kind == "distribution"}
  methods = {b"cdf", b"logcdf", b"sf", b"logsf", b"ppf", b"isf"}
  complete = {path for path in exports if methods <= set(release.files[path].split())}
  assert changed == (exports - complete) | {
      place.file for place in (*(edit.target for edit in edits), *notes.load(release.version))}
  assert all(contents[path].startswith(b"# Modified by") for path in changed)
  assert {"jax/py.typed", "jax/numpy/__init__.pyi", "licenses/LICENSE", "licenses/AUTHORS",
          "licenses/NOTICE"} <= contents.keys()


def test_metadata_keeps_dependencies_and_extras(release, contents):
  metadata = message_from_bytes(contents["METADATA"])
  for field in ("Name", "Requires-Python", "Requires-Dist", "Provides-Extra"):
    assert metadata.get_all(field) == release.metadata.get_all(field)
  assert metadata["Version"].startswith(f"{release.version}+fork.")
  assert "unofficial" in metadata["Summary"]


def test_record_lists_every_file(contents):
  rows = [line.split(",") for line in contents["RECORD"].decode().splitlines()]
  assert len(rows) == len(contents)
  for path, digest, size in rows[:-1]:
    content = contents[path.rpartition(".dist-info/")[2]]
    want = urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
    assert (digest, size) == (f"sha256={want}", str(len(content)))


def test_bytes_ignore_paths_times_modes_and_line_ends(wheel, checkout, stock):
  for path in checkout.glob("jax/**/*.py"):
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    path.chmod(0o700)
    os.utime(path, (1e9, 1e9))
  folder = checkout / scratch.FOLDERS[scratch.BASE]
  scratch.succeed(sys.executable, "setup.py", "bdist_wheel", cwd=folder, PYTHONPATH=str(stock))
  assert (folder / "dist" / wheel.name).read_bytes() == wheel.read_bytes()


def test_sdist_has_the_wheels_metadata_and_only_sources(contents, checkout, stock):
  for stray in (".work/setuptools/notes.md", "tests/.hypothesis/a", "build/__pycache__/a.pyc"):
    (checkout / stray).parent.mkdir(parents=True, exist_ok=True)
    (checkout / stray).touch()
  folder = checkout / scratch.FOLDERS[scratch.BASE]
  scratch.succeed(sys.executable, "setup.py", "sdist", cwd=folder, PYTHONPATH=str(stock))
  with tarfile.open(folder / f"dist/jax-{project.fork_version(scratch.BASE)}.tar.gz") as archive:
    files = {entry.name.partition("/")[2]: archive.extractfile(entry).read() for entry in archive}
  assert files["PKG-INFO"] == contents["METADATA"]
  assert set(message_from_bytes(files["PKG-INFO"]).get_all("License-File")) <= files.keys()
  assert f'"jax==={scratch.BASE} ;'.encode() in files["pyproject.toml"]
  assert [name for name in files if re.search(r"\.work|\.hypothesis|\.pyc|egg-info", name)] == []


def assert_stopped(done, checkout, *words):
  assert done.returncode != 0
  assert "Traceback" not in done.stdout
  for word in words:
    assert word in done.stdout
  assert not list(checkout.glob("dist/*"))


@pytest.mark.parametrize("file, old, new, words", [
    ("jax/_src/scipy/special.py", "xlogy.defjvp(", "xlogy.defjvp( ", ["[xlogy-gradient]"]),
    ("jax/_src/scipy/stats/t.py", "def pdf(", "def pdf( ", ["[stats-t]"]),
    ("jax/scipy/stats/t.py", "pdf as pdf", "pdf as  pdf", ["[stats-t]"]),
    ("jax/_src/ffi.py", "def ffi_batching_rule(", "def ffi_batching_rule( ",
     ["[callback-broadcasting]"]),
    ("jax/_src/checkify.py", "def scatter_error_check(", "def renamed(",
     ["[checkify-indexing]"]),
    ("jax/_src/checkify.py", "def scatter_error_check(", "def (", ["[checkify-indexing]"]),
    ("jax/_src/core.py", "class JaxprEqn:", "class JaxprEqn :",
     ["jax/_src/core.py:JaxprEqn, which our modules use"]),
    ("jax/_src/api.py", "import", "import ", ["outside the edits"]),
])
def test_changed_upstream_text_stops_the_build(checkout, stock, tmp_path, file, old, new, words):
  changed = scratch.copy_stock(stock, tmp_path / "stock")
  scratch.rewrite(changed / file, old, new)
  assert_stopped(scratch.assemble(checkout, changed), checkout,
                 "differs from its lock", "make rebase", *words)


@pytest.mark.parametrize("file, old, new, words", [
    ("build/edits/numerics.toml", 'wrap = "xlogy"', 'wrap = "xlogz"',
     ["[xlogy-gradient]", "xlogz"]),
    ("build/edits/numerics.toml", 'wrap = "xlogy"', "wrap = 3",
     ["[xlogy-gradient]", "should read like"]),
    ("build/edits/numerics.toml", "::test_xlogy_is", "::test_xlogy_was", ["does not exist"]),
    ("build/edits/numerics.toml", "[xlogy-gradient]", "[renamed]", ["renamed", "make lock"]),
    ("build/notes.toml", '["det"]', '["dot"]', ["notes.toml", "linalg.py:dot"]),
    ("build/notes.toml", "text =", "txet =", ["notes.toml", "needs functions and text"]),
    (f"build/locks/{scratch.BASE}.lock", "[edits]", "", ["cannot read", "make lock"]),
    ("jax/_src/fork/checks/nans.py", "import functools", "def (", ["nans.py is not valid"]),
    ("jax/_src/fork/version.py", "RELEASE = ", "RELEASE = -", ["version.py has no line"]),
    ("build/edits/backends.toml", 'bases = ["0.', 'bases = ["9.', ["[triton-rules]", "some of"]),
])
def test_faults_in_the_checkout_stop_the_build(checkout, stock, file, old, new, words):
  scratch.rewrite(checkout / file, old, new)
  assert_stopped(scratch.assemble(checkout, stock), checkout, *words)


def test_the_fork_is_not_patched_twice(checkout, wheel):
  assert_stopped(scratch.assemble(checkout, wheel), checkout, "already this fork", "jax===")


def test_missing_input(checkout, tmp_path):
  assert_stopped(scratch.assemble(checkout, tmp_path), checkout, "no stock JAX", "jax===")


def test_a_release_that_is_no_base_stops_the_build(checkout, stock, tmp_path):
  other = scratch.copy_stock(stock, tmp_path / "stock")
  metadata, = other.glob("*.dist-info/METADATA")
  scratch.rewrite(metadata, f"Version: {scratch.BASE}", "Version: 9")
  assert_stopped(scratch.assemble(checkout, other), checkout, "input is jax 9", *project.bases())


def test_a_folder_builds_only_its_own_base(checkout, stock):
  folder, = (checkout / name for base, name in scratch.FOLDERS.items() if base != scratch.BASE)
  done = scratch.run(sys.executable, "setup.py", "bdist_wheel", cwd=folder, PYTHONPATH=str(stock))
  assert_stopped(done, folder, f"the installed jax is {scratch.BASE}", "pip install jax===")


def test_each_base_has_a_folder_and_a_lock_and_the_first_stays():
  assert list(scratch.FOLDERS) == project.bases()
  assert scratch.FOLDERS["0.12.1"] == ""
