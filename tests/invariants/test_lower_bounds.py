"""requirements-lowest.txt, on which CI runs core tests, holds the declared lower bounds."""

import tomllib
from pathlib import Path

from packaging.requirements import Requirement
from packaging.version import Version

ROOT = Path(__file__).parents[2]


def parse_versions(lines, operator):
    """Return the version after `operator` in each requirement, or None if there is none."""
    return {
        requirement.name: next(
            (Version(each.version) for each in requirement.specifier if each.operator == operator),
            None,
        )
        for requirement in map(Requirement, lines)
        if requirement.name != "skerry"
    }


def test_lowest_requirements_equal_declared_lower_bounds():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [line for lines in project["optional-dependencies"].values() for line in lines]
    bounds = parse_versions([*project["dependencies"], *extras], ">=")
    pins = parse_versions((ROOT / "requirements-lowest.txt").read_text().splitlines(), "==")
    assert {name: pins.get(name, "absent") for name in bounds} == bounds
