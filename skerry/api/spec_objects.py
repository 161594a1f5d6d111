"""Construction of spaces, algorithms, operators and fitness functions from a spec's values.

Each `build_*` function takes a TOML value and the spec's directory. It returns a value of an
unexpected type unchanged, so that the constructor or keyword that receives it reports the error.
"""

import contextlib
import functools
import inspect
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeGuard

import skerry
from skerry.api.import_reference import import_reference
from skerry.api.spec_keys import (
    REQUIRED_KEY_EXAMPLES,
    normalize_keys,
    normalize_name,
    validate_keys,
)
from skerry.coordinator.engine.migration import Islands
from skerry.shared.algorithm import AlgorithmConfig, Selection
from skerry.shared.errors import InputError
from skerry.shared.fidelity import Fidelity
from skerry.shared.spaces.base import Space, VectorSpace
from skerry.shared.spaces.parameters import Choice, Ordinal, Parameter
from skerry.shared.validation import construct_instance, error_context, make_unknown_name_error
from skerry.workers.evaluation.command import Command
from skerry.workers.operators.base import Crossover, Mutation

Builder = Callable[[object, Path], object]

_COMMAND_KEYS = list(inspect.signature(Command).parameters)
_BUILT_IN_TYPES = {value_type.__name__: value_type for value_type in (bool, int, float, str, list)}


def build_space(value: object, directory: Path) -> object:
    """Return a space from a table with a `type`, or a dict of parameters from a table of tables."""
    if isinstance(value, dict) and not _get_type_name(value):
        has_subtables = any(isinstance(item, dict) for item in value.values())
        if has_subtables:
            return {name: _build_parameter(name, item, directory) for name, item in value.items()}
    return _build_public_class(value, "type", (Space,), directory)


def build_islands(value: object, directory: Path) -> object:
    return _instantiate(Islands, value, directory) if isinstance(value, dict) else value


def build_fidelity(value: object, directory: Path) -> object:
    return _instantiate(Fidelity, value, directory) if isinstance(value, dict) else value


def build_algorithm(value: object, directory: Path) -> object:
    if isinstance(value, list):
        return [build_algorithm(item, directory) for item in value]
    if _is_reference(value):
        return _instantiate(import_reference(value, directory), {}, directory)
    return _build_public_class(value, "name", (AlgorithmConfig,), directory)


def build_constraints(value: object, directory: Path) -> object:
    if isinstance(value, list):
        return [build_constraints(item, directory) for item in value]
    if isinstance(value, str):
        return import_reference(value, directory)
    if isinstance(value, dict):
        for bounds in value.values():
            if isinstance(bounds, dict):
                normalize_keys(bounds, ["min", "max"])
    return value


def build_fitness(value: object, directory: Path) -> object:
    table = validate_fitness_table(value)
    if "function" in table:
        with error_context("function"):
            return import_reference(table["function"], directory)
    with contextlib.chdir(directory):
        return _instantiate(Command, table, directory)


def validate_fitness_table(value: object) -> dict[str, object]:
    """Return the table [fitness], which has either `function` or the arguments of `Command`."""
    if not isinstance(value, dict) or not value:
        raise InputError(f"expected {REQUIRED_KEY_EXAMPLES['fitness']}")
    validate_keys(value, ["function"] if "function" in value else ["function", *_COMMAND_KEYS])
    return value


def _is_reference(value: object) -> TypeGuard[str]:
    return isinstance(value, str) and ":" in value


def _get_type_name(table: Mapping[str, object]) -> str | None:
    for key, value in table.items():
        if normalize_name(key) == "type" and isinstance(value, str):
            return normalize_name(value)
    return None


def _build_parameter(name: str, value: object, directory: Path) -> object:
    with error_context(name):
        type_name = _get_type_name(value) if isinstance(value, dict) else None
        if isinstance(value, dict) and type_name in ("choice", "ordinal"):
            validate_keys(value, ["type", "values", "active_if"])
            if not isinstance(value.get("values"), list):
                raise InputError('values: expected a list, such as ["a", "b"]')
            choice_class = Ordinal if type_name == "ordinal" else Choice
            return choice_class(value["values"], active_if=value.get("active_if"))
        return _build_public_class(value, "type", (Parameter, VectorSpace), directory)


def _build_operator(base_class: type, value: object, directory: Path) -> object:
    if value is False:
        return value
    if _is_reference(value):
        return import_reference(value, directory)
    return _build_public_class(value, "name", (base_class,), directory)


def _build_type(name: object, directory: Path) -> object:
    """Return a built-in type by its name, or a user-defined one by a reference."""
    if _is_reference(name):
        return import_reference(name, directory)
    if not isinstance(name, str) or name not in _BUILT_IN_TYPES:
        raise make_unknown_name_error("type", name, _BUILT_IN_TYPES)
    return _BUILT_IN_TYPES[name]


def _build_tree_functions(value: object, directory: Path) -> object:
    if isinstance(value, list):
        return [import_reference(reference, directory) for reference in value]
    return value


def _build_tree_inputs(value: object, directory: Path) -> object:
    if isinstance(value, dict):
        return {name: _build_type(type_name, directory) for name, type_name in value.items()}
    return value


def _build_tree_constants(value: object, directory: Path) -> object:
    """TOML has no tuples, so a range is a table of `low` and `high`. Other tables are by type."""
    if isinstance(value, str):
        return import_reference(value, directory)
    if not isinstance(value, dict):
        return value
    is_range = any(normalize_name(key) in ("low", "high") for key in value)
    if not is_range and any(isinstance(item, str | list | dict) for item in value.values()):
        return {
            _build_type(type_name, directory): _build_tree_constants(constants, directory)
            for type_name, constants in value.items()
        }
    validate_keys(value, ["low", "high"])
    return value.get("low"), value.get("high")


def _build_public_class(
    value: object, name_key: str, base_classes: tuple[type, ...], directory: Path
) -> object:
    """Instantiate a public class from its name, or from a table of its name and its arguments.

    Args:
        value: The name or the table.
        name_key: The table's key for the name: "type" for spaces and parameters, or else "name".
        base_classes: The classes or protocols of which the class must implement one.
        directory: The spec's directory.
    """
    table: dict[str, object] = dict(value) if isinstance(value, dict) else {name_key: value}
    normalize_keys(table, [name_key])
    name = table.pop(name_key, None)
    if isinstance(name, str):  # only this name is imported, because importing all is slow
        key = normalize_name(name)
        matches = [public_name for public_name in skerry.__all__ if public_name.lower() == key]
        if cls := _find_public_classes(base_classes, matches).get(key):
            return _instantiate(cls, table, directory)
    classes = _find_public_classes(base_classes, skerry.__all__)
    # The manual writes types in lower case, and algorithms and operators as in Python.
    valid_names = (
        list(classes) if name_key == "type" else [cls.__name__ for cls in classes.values()]
    )
    if name is None:
        raise InputError(f"{name_key}: missing; expected one of: {', '.join(valid_names)}")
    raise make_unknown_name_error(name_key, name, valid_names)


def _find_public_classes(base_classes: tuple[type, ...], names: list[str]) -> dict[str, type]:
    """Return the subclasses among these public `names`, by lowercase name."""
    public_objects = {name: getattr(skerry, name) for name in names}
    return {
        name.lower(): value
        for name, value in public_objects.items()
        if isinstance(value, type) and issubclass(value, base_classes)
    }


def _instantiate(
    cls: Callable[..., object], arguments: dict[str, object], directory: Path
) -> object:
    parameters = inspect.signature(cls).parameters
    validate_keys(arguments, parameters)
    for name, parameter in parameters.items():
        if parameter.default is parameter.empty and name not in arguments:
            raise InputError(f"{name}: missing, and it has no default")
        if name in arguments and name in _ARGUMENT_BUILDERS:
            with error_context(name):
                arguments[name] = _ARGUMENT_BUILDERS[name](arguments[name], directory)
    return construct_instance(cls, **arguments)


_ARGUMENT_BUILDERS: Mapping[str, Builder] = {
    "selection": functools.partial(_build_operator, Selection),
    "crossover": functools.partial(_build_operator, Crossover),
    "mutation": functools.partial(_build_operator, Mutation),
    "repair": import_reference,
    "create": import_reference,
    "functions": _build_tree_functions,
    "inputs": _build_tree_inputs,
    "returns": _build_type,
    "constants": _build_tree_constants,
}
"""For the constructor parameters, of any class, whose values TOML cannot express directly."""
