"""Every route by which a user installs the fork. These need a package index."""

import os
import pathlib
import shutil
import sys

import pytest

import assemble
import project
import upstream
import wheel_writer
from assembly import scratch

pytestmark = pytest.mark.install

UV = [sys.executable, "-m", "uv"]
BASE, FOLDER = scratch.BASE, scratch.FOLDERS[scratch.BASE]
STOCK = f"jax==={BASE}"
PROBE = """
import jax, jax.scipy.special
print(getattr(jax, "__fork_version__", "stock"),
      jax.grad(jax.scipy.special.xlogy, 1)(0., 0.))
"""
ON_FORK, ON_STOCK = f"{project.fork_version(BASE)} 0.0", "stock nan"


class Environment:
  """A new virtual environment, and the installer that fills it."""

  def __init__(self, folder, installer, python=sys.executable):
    self.folder, self.python = folder, folder / "bin" / "python"
    scratch.succeed(python, "-m", "venv", folder)
    self.pip = [self.python, "-m", "pip"] if installer == "pip" else [*UV, "pip"]
    self.options = ["--no-compile"] if installer == "pip" else ["--python", self.python]

  def command(self, *requirements):
    return [*self.pip, "install", *self.options, *requirements]

  def install(self, *requirements):
    scratch.succeed(*self.command(*requirements), cwd=self.folder)

  def probe(self):
    return scratch.succeed(self.python, "-c", PROBE, cwd=self.folder).splitlines()[-1]

  def files(self):
    package, = self.folder.glob("lib/*/site-packages/jax")
    return {path.relative_to(package) for path in package.rglob("*.py")}


@pytest.fixture
def checkout(tmp_path):
  return scratch.copy_project(tmp_path / "checkout")


@pytest.fixture(params=["pip", "uv"])
def environment(request, tmp_path):
  yield Environment(tmp_path / "env", request.param)
  shutil.rmtree(tmp_path / "env")  # Most of a gigabyte each.


@pytest.fixture(scope="module")
def wheel(stock, tmp_path_factory):
  return assemble.build_wheel(upstream.find([stock]), tmp_path_factory.mktemp("dist"))


def test_from_the_checkout_over_stock_and_back(environment, checkout):
  environment.install(STOCK)
  stock_files = environment.files()
  environment.install(f"{checkout / FOLDER}[cpu]")
  assert environment.probe() == ON_FORK
  environment.install(STOCK)
  assert environment.probe() == ON_STOCK
  assert environment.files() == stock_files


def git_urls(checkout):
  """Commits the checkout, and returns the URL of each base at that commit."""
  git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com"]
  for step in (["init"], ["add", "."], ["commit", "-m", "Test"]):
    scratch.succeed(*git, *step, cwd=checkout)
  commit = scratch.succeed("git", "rev-parse", "HEAD", cwd=checkout).strip()  # pip caches by it.
  # An older pip takes `jax @ URL` only if the URL has a host.
  return {base: f"git+file://localhost{checkout}@{commit}" + (folder and f"#subdirectory={folder}")
          for base, folder in scratch.FOLDERS.items()}


def test_each_route_gives_its_own_base_and_survives_an_upgrade(environment, checkout, tmp_path):
  urls, (other,) = git_urls(checkout), scratch.FOLDERS.keys() - {BASE}
  (tmp_path / "requirements.txt").write_text(f"jax @ {urls[other]}\n")
  # The bases alternate, so that each finds the other's wheel in the cache.
  for base, route in [(other, [checkout / scratch.FOLDERS[other]]), (BASE, [urls[BASE]]),
                      (other, ["-r", tmp_path / "requirements.txt"]), (BASE, [urls[BASE]])]:
    environment.install(*route)
    assert environment.probe() == f"{project.fork_version(base)} 0.0"
    scratch.succeed(environment.python, "-m", "pip", "check")

  # The constraint of docs/switching.md, against a made-up later release.
  wheel_writer.write(tmp_path / "later", "99", {},
                     {"METADATA": b"Metadata-Version: 2.1\nName: jax\nVersion: 99\n"})
  upgrade = ["--upgrade", "--no-deps", "--find-links", tmp_path / "later", "jax"]
  (tmp_path / "constraints.txt").write_text(f"jax=={project.fork_version(BASE)}\n")
  environment.install(*upgrade, "-c", tmp_path / "constraints.txt")
  assert environment.probe() == ON_FORK
  environment.install(*upgrade)
  assert list(environment.folder.glob("lib/*/site-packages/jax-99.dist-info"))


def test_a_uv_project_takes_either_base(checkout, tmp_path):
  app = tmp_path / "app"
  scratch.succeed(*UV, "init", "--bare", "--python", sys.executable, app)
  for base, url in git_urls(checkout).items():
    scratch.succeed(*UV, "add", "--python", sys.executable, f"jax @ {url}", cwd=app)
    printed = scratch.succeed(*UV, "run", "python", "-c", PROBE, cwd=app)
    assert printed.splitlines()[-1] == f"{project.fork_version(base)} 0.0"
  shutil.rmtree(app)


@pytest.mark.parametrize("builder", [[sys.executable, "-m", "build"], [*UV, "build"]])
def test_wheel_from_the_sdist_has_the_same_bytes(builder, checkout, wheel):
  scratch.succeed(*builder, cwd=checkout / FOLDER)  # Each builds the sdist, then the wheel from it.
  assert (checkout / FOLDER / "dist" / wheel.name).read_bytes() == wheel.read_bytes()


def test_wheel_over_stock_survives_libraries_that_need_jax(environment, wheel):
  environment.install(STOCK)
  environment.install(wheel)
  environment.install("flax", "optax", "numpyro")
  scratch.succeed(environment.python, "-m", "pip", "check")
  scratch.succeed(environment.python, "-c", "import flax, numpyro, optax")
  assert environment.probe() == ON_FORK


def test_editable_install_is_refused(environment, checkout):
  done = scratch.run(*environment.command("-e", checkout / FOLDER))
  assert done.returncode != 0
  assert "an editable install cannot work" in " ".join(done.stdout.split())


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_older_python_is_told_what_it_needs(installer, checkout, tmp_path):
  pyenv = pathlib.Path(os.environ.get("PYENV_ROOT", tmp_path))
  found = [*pyenv.glob("versions/3.11*/bin/python"), *pathlib.Path("/usr/bin").glob("python3.11")]
  if not found:
    pytest.skip("no Python 3.11 here")
  environment = Environment(tmp_path / "env", installer, found[0])
  done = scratch.run(*environment.command(checkout / FOLDER))
  assert done.returncode != 0
  assert "needs Python 3.12 or newer" in " ".join(done.stdout.split())
