"""Reading a spec: a TOML file whose keys are the arguments of `evolve`.

Paths in a spec are relative to its directory.
"""

import copy
import dataclasses
import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from skerry.api import spec_objects
from skerry.api.import_reference import import_reference
from skerry.api.objective_parsing import parse_objectives
from skerry.api.spec_keys import (
    REQUIRED_KEY_EXAMPLES,
    TOP_LEVEL_KEYS,
    normalize_name,
    validate_keys,
)
from skerry.coordinator.engine.migration import Islands
from skerry.shared.errors import InputError
from skerry.shared.text_files import read_text
from skerry.shared.validation import error_context

MAX_CHARACTERS = 16_000_000

# The time and memory that tomllib needs are quadratic in the number of dots in a key.
_DEEP_KEY = re.compile(r"""(\.[ \t]*+([\w-]++|"([^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){31}""")
_PATH_KEYS = ("store", "files", "prior_evaluations")


def read_spec_text(path: Path) -> str:
    with error_context(path):
        return read_text(path, MAX_CHARACTERS)


def parse_spec(path: Path, text: str) -> dict[str, Any]:
    """Return the spec's top-level table with its keys validated, without running its code."""
    with error_context(path):
        spec = _parse_toml(text)
        validate_keys(spec, TOP_LEVEL_KEYS)
        for key, example in REQUIRED_KEY_EXAMPLES.items():
            if key not in spec:
                raise InputError(f"{key}: missing; expected {example}")
    objectives = spec["objectives"]
    if isinstance(objectives, dict):
        spec["objectives"] = {name: normalize_name(value) for name, value in objectives.items()}
    return spec


def read_spec(path: Path, text: str) -> dict[str, Any]:
    """Return the arguments of `evolve`. This imports the code that the spec references."""
    spec = parse_spec(path, text)
    directory = path.absolute().parent
    for key, build in _BUILDERS.items():
        if key in spec:
            with error_context(path), error_context(key):
                spec[key] = build(spec[key], directory)
    return spec


def validate_spec_statically(spec: Mapping[str, object], directory: Path) -> None:
    """Raise `InputError` for the mistakes that can be found without importing the spec's code."""
    parse_objectives(spec["objectives"])
    for key in _BUILDERS:
        if key in spec and key not in _PATH_KEYS:
            with error_context(key):
                _validate_value_statically(key, spec[key], directory)


def apply_overrides(arguments: Mapping[str, object], flags: Mapping[str, Any]) -> dict[str, Any]:
    """Return `arguments` updated with `flags`. An island count keeps the spec's migration."""
    merged = {**arguments, **flags}
    islands = arguments.get("islands")
    if "islands" in flags and isinstance(islands, Islands):
        merged["islands"] = dataclasses.replace(islands, count=flags["islands"])
    return merged


def iterate_strings(value: object) -> Iterator[str]:
    """Yield every string value in nested lists and tables."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        for item in items:
            yield from iterate_strings(item)


def resolve_paths(value: object, directory: Path) -> object:
    """Resolve a list of paths against `directory`. Any other value is left to validation."""
    if isinstance(value, list):
        return [_resolve_path(item, directory) for item in value]
    return value


def _resolve_path(value: object, directory: Path) -> object:
    return directory / value if isinstance(value, str) and value else value


def _resolve_prior_paths(value: object, directory: Path) -> object:
    if isinstance(value, list):
        return [_resolve_prior_paths(item, directory) for item in value]
    if isinstance(value, dict) and "source" in value:
        return value | {"source": _resolve_path(value["source"], directory)}
    return _resolve_path(value, directory)


def _parse_toml(text: str) -> dict[str, object]:
    if _DEEP_KEY.search(text):
        raise InputError("a key is nested too deeply; the limit is 30 dots")
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"expected TOML: {error}") from None
    except (RecursionError, ValueError):
        raise InputError("a value is nested too deeply, or has too many digits") from None


def _validate_value_statically(key: str, value: object, directory: Path) -> None:
    """Build a value that references no code. Otherwise, check only that its files exist."""
    if key == "fitness" and "function" not in spec_objects.validate_fitness_table(value):
        return  # a command's program may exist only where the run executes
    sources = [text.rpartition(":")[0] for text in iterate_strings(value) if ":" in text]
    for source in sources:
        # Unlike Path.is_file, this accepts any string without raising.
        if source.endswith(".py") and not os.path.isfile(directory / source):  # noqa: PTH113
            raise InputError(f"there is no file {source}")
    if not sources:
        _BUILDERS[key](copy.deepcopy(value), directory)


_BUILDERS: Mapping[str, spec_objects.Builder] = {
    "space": spec_objects.build_space,
    "store": _resolve_path,
    "files": resolve_paths,
    "prior_evaluations": _resolve_prior_paths,
    "islands": spec_objects.build_islands,
    "fidelity": spec_objects.build_fidelity,
    "algorithm": spec_objects.build_algorithm,
    "constraints": spec_objects.build_constraints,
    "fitness": spec_objects.build_fitness,
    "callback": import_reference,
}
CONSTRUCTED_KEYS = ("objectives", *_BUILDERS)
"""The value of any other key is passed to `evolve` unchanged."""
