"""Runs the checkout's setup.py, which builds on the base that this folder names."""

import pathlib
import runpy

runpy.run_path(str(pathlib.Path(__file__).resolve().parents[2] / "setup.py"))
