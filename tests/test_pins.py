"""constraints.txt keeps up with pyproject.toml."""

import tomllib
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]


def test_every_dependency_is_pinned_within_its_bounds():
    pins = {}
    for line in (ROOT / "constraints.txt").read_text(encoding="utf-8").splitlines():
        if not line.startswith("#"):
            pin = Requirement(line)  # which refuses an option, such as an index's address
            (exact,) = pin.specifier
            pins.setdefault(pin.name, []).append(exact.version)
    extras = [line for extra in PROJECT["optional-dependencies"].values() for line in extra]
    for needed in map(Requirement, PROJECT["dependencies"] + extras):
        versions = pins.get(canonicalize_name(needed.name))
        assert versions, f"{needed.name} has no pin. Run make pin."
        assert all(version in needed.specifier for version in versions), f"{needed} contradicts its pin. Run make pin."


def test_every_dependency_has_a_lower_bound():
    assert [line for line in PROJECT["dependencies"] if ">=" not in line] == []


def test_the_classifiers_name_every_python_that_pip_may_install_on():
    """`make pythons` checks the Pythons that the classifiers name."""
    allowed = SpecifierSet(PROJECT["requires-python"]).filter(f"3.{minor}" for minor in range(30))
    assert [line.split(" :: ")[-1] for line in PROJECT["classifiers"] if ":: Python :: 3." in line] == list(allowed)
