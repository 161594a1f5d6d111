"""The configuration fingerprint: the settings that must be equal on resume, as JSON."""

import dataclasses
import json
import math
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from skerry.shared.json_utils import to_jsonable
from skerry.shared.objectives import ObjectiveSpec
from skerry.shared.population import Array
from skerry.shared.spaces.base import Space
from skerry.shared.storage_names import get_storage_name, is_skerry_definition
from skerry.storage import format_v1
from skerry.workers.inspection.digests import digest_bytes

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

REQUIRED_KEYS = (
    "space",
    "objectives",
    "constraints",
    "planned",
    "warm",
    "algorithm",
    "islands",
    "population",
    "chosen population",
    "seed",
    "vectorized",
    "batch_size",
    "asynchronous",
    "noisy",
    "initial",
)
"""The keys of every fingerprint in store format 1, in stored order.

Any later keyword is omitted while it has its default value, so that older stores still resume.
"""

_MAX_DISPLAYED_CHARACTERS = 200


def build_config_fingerprint(
    space: Space,
    objective_spec: ObjectiveSpec,
    *,
    planned_budget: float,
    initial_count: int,
    population_size: int,
    keywords: Mapping[str, object],
) -> dict[str, object]:
    """Return the fingerprint. `keywords` has the JSON value of each fixed keyword by stored key."""
    objectives = objective_spec.objectives
    entries = {
        # The round trip converts tuples to lists, as they are read from a store.
        "space": json.loads(json.dumps(space.describe())),
        "objectives": [f"{direction} {name}" for name, direction in objectives.items()],
        "planned": None if planned_budget == math.inf else planned_budget,
        "warm": initial_count,
        "population": population_size,
        **keywords,
    }
    if objective_spec.grid:
        entries[format_v1.DESCRIPTORS_KEY] = objective_spec.grid.to_stored()
    return {key: entries[key] for key in REQUIRED_KEYS} | entries


def describe_constraints(objective_spec: ObjectiveSpec, function_count: int) -> list[str]:
    """Return an entry for each output constraint, and then one for each constraint function."""
    output_constraints = [
        format_v1.format_output_constraint(constraint.name, constraint.low, constraint.high)
        for constraint in objective_spec.output_constraints
    ]
    return output_constraints + [format_v1.CONSTRAINTS_FUNCTION] * function_count


def digest_genomes(genomes_by_island: Sequence[Array]) -> str:
    return digest_bytes(b"".join(genomes.tobytes() for genomes in genomes_by_island))


def describe_difference(stored: object, current: object) -> str | None:
    """Describe the first difference between two JSON values, or return None if they are equal."""
    if stored == current:
        return None
    if isinstance(stored, dict) and isinstance(current, dict):
        for key in stored | current:
            difference = describe_difference(stored.get(key), current.get(key))
            if difference:
                return f"{key}: {difference}"
    stored_text = textwrap.shorten(repr(stored), _MAX_DISPLAYED_CHARACTERS)
    current_text = textwrap.shorten(repr(current), _MAX_DISPLAYED_CHARACTERS)
    return f"it was {stored_text}, and is now {current_text}"


def format_setting(setting: object) -> str:
    """Return the stored text of an algorithm, an operator or one of their arguments.

    A dataclass appears as a constructor call. Its default values are omitted, so that a later
    release can add a field.
    """
    if dataclasses.is_dataclass(setting) and not isinstance(setting, type):
        fields = _get_stored_fields(setting)
        arguments = ", ".join(f"{name}={format_setting(value)}" for name, value in fields.items())
        return f"{get_storage_name(setting)}({arguments})"
    if isinstance(setting, list | dict | np.ndarray):
        return digest_bytes(repr(to_jsonable(setting)).encode())
    if setting is None or isinstance(setting, int | float | str | tuple | Path):
        return repr(setting)
    return str(getattr(setting, "__name__", get_storage_name(setting)))


def _get_stored_fields(setting: "DataclassInstance") -> dict[str, object]:
    """Return the fields of a dataclass that differ from their defaults, by stored name."""
    if is_skerry_definition(type(setting)) and hasattr(setting, "get_stored_fields"):
        return dict(setting.get_stored_fields())
    return {
        field.name: getattr(setting, field.name)
        for field in dataclasses.fields(setting)
        if format_setting(getattr(setting, field.name)) != format_setting(field.default)
    }
