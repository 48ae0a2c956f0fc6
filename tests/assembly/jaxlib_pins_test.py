import dataclasses
import hashlib

import pytest

import check
import project

PINS = check.load_pins()
BASE, NEWEST = project.bases()


def test_pins_have_the_base_version_and_hashes():
  assert {"jaxlib", "jax-cuda12-plugin", "jax-cuda13-pjrt"} <= {pin.name for pin in PINS}
  assert all(pin.version == BASE and pin.hashes for pin in PINS)


def test_the_newest_base_has_its_own_pins():
  pins = check.load_pins(check.FOLDER / "newest")
  assert "jaxlib" in {pin.name for pin in pins}
  assert all(pin.version == NEWEST and pin.hashes for pin in pins)


@pytest.mark.parametrize("installed, problems", [
    ({"jaxlib": BASE}, []),
    ({"jaxlib": BASE, "jax-cuda13-plugin": BASE, "jax-cuda13-pjrt": BASE}, []),
    ({}, ["jaxlib is missing"]),
    ({"jaxlib": "0.4.1"}, ["jaxlib is 0.4.1"]),
    ({"jaxlib": BASE, "jax-cuda12-plugin": BASE}, ["jax-cuda12-pjrt is missing"]),
    ({pin.name: BASE for pin in PINS}, ["cuda12 and cuda13 are both installed"]),
])
def test_environment(installed, problems):
  found = list(check.environment_problems(PINS, installed))
  assert len(found) == len(problems)
  assert all(part in text for part, text in zip(problems, found))


def test_wheels_are_known_by_their_hash(tmp_path):
  wheel = tmp_path / "jaxlib.whl"
  wheel.write_bytes(b"content")
  assert "none of the pinned wheels" in next(check.wheel_problems(PINS, [wheel]))
  pin = dataclasses.replace(PINS[0], hashes={hashlib.sha256(b"content").hexdigest()})
  assert not list(check.wheel_problems([pin], [wheel]))
