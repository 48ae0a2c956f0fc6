"""Hands pip, uv and `python -m build` over to the assembler in build/.

The pyproject.toml of the folder that they build, this one or bases/newest, names the base.
"""

import sys

if sys.version_info < (3, 12):
  sys.exit(
      "error: this fork of JAX needs Python 3.12 or newer, as upstream does, but "
      "this is Python %d.%d. Create an environment with a newer Python, such as "
      "`python3.12 -m venv .venv`, and install there." % sys.version_info[:2])

import gc
import pathlib

import setuptools
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.editable_wheel import editable_wheel
from setuptools.command.sdist import sdist as sdist_command

sys.path.insert(0, str(pathlib.Path(__file__).resolve().parent / "build"))

import assemble
import project
import sdist
import upstream

# By default setuptools writes into build/, and leaves a jax.egg-info here that
# Python would take for an installed JAX.
SCRATCH = pathlib.Path(".work", "setuptools")
PYPROJECT = pathlib.Path("pyproject.toml")


class AssembleWheel(bdist_wheel):
  def run(self) -> None:
    gc.disable()  # As in `assemble.main`.
    with project.reporting_errors():
      assemble.build_wheel(release, pathlib.Path(self.dist_dir or "dist"))


class PackSources(sdist_command):
  def run(self) -> None:
    sdist.write(release, PYPROJECT, pathlib.Path(self.dist_dir or "dist"))


class RefuseEditable(editable_wheel):
  def run(self) -> None:
    sys.exit(
        "error: an editable install cannot work, because the checkout holds only "
        "the fork's changes and not JAX itself. Run `pip install .`, or use "
        "`make test`, which rebuilds and reinstalls the wheel after each change.")


with project.reporting_errors():
  release = upstream.find(sys.path)
  base = project.required_base(PYPROJECT)
  if release.version != base:
    raise project.BuildError(
        "this folder builds the fork of jax %s, but the installed jax is %s. Build with "
        "isolation, the default of pip and uv, or first run `pip install jax===%s`."
        % (base, release.version, base))

SCRATCH.mkdir(parents=True, exist_ok=True)
setuptools.setup(
    name="jax",
    version=project.fork_version(base),
    description=project.SUMMARY,
    python_requires=release.metadata["Requires-Python"],
    install_requires=release.metadata.get_all("Requires-Dist"),
    extras_require={name: [] for name in release.metadata.get_all("Provides-Extra", [])},
    packages=[],
    cmdclass={"bdist_wheel": AssembleWheel, "sdist": PackSources, "editable_wheel": RefuseEditable},
    options={
        "build": {"build_base": str(SCRATCH)},
        "egg_info": {"egg_base": str(SCRATCH)},
    },
)
