"""The table of optional dependencies."""

import importlib.metadata
import re
import tomllib
from pathlib import Path

import pytest

from skerry.shared.packages import MODULES_BY_EXTRA

PYPROJECT_PATH = Path(__file__).parents[2] / "pyproject.toml"


def normalize_name(name):
    return re.sub(r"[-_.]+", "-", name).lower()


def list_required_distributions(extra):
    """Return the distributions in an extra, including those of the extras that it requires."""
    extras = tomllib.loads(PYPROJECT_PATH.read_text())["project"]["optional-dependencies"]
    names = set()
    for requirement in extras[extra]:
        if match := re.fullmatch(r"skerry\[(.+)\]", requirement):
            names.update(*map(list_required_distributions, match[1].split(",")))
        else:
            names.add(normalize_name(re.match(r"[\w.-]+", requirement)[0]))
    return names


@pytest.mark.parametrize("extra", MODULES_BY_EXTRA)
def test_modules_by_extra_match_pyproject(extra):
    distributions_by_module = importlib.metadata.packages_distributions()
    checked_distributions = {
        normalize_name(distribution)
        for module in MODULES_BY_EXTRA[extra]
        for distribution in distributions_by_module[module]
    }
    assert checked_distributions == list_required_distributions(extra)
