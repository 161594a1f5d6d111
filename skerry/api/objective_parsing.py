"""Validation and conversion of the arguments `objectives` and `constraints`."""

import math
import reprlib
from collections.abc import Callable, Mapping

from skerry.shared.errors import InputError
from skerry.shared.objectives import ObjectiveSpec, OutputConstraint
from skerry.shared.validation import (
    FiniteFloat,
    construct_instance,
    error_context,
    format_value,
    validated_dataclass,
)

MAX_OBJECTIVES = 30


@validated_dataclass
class _Bounds:
    min: FiniteFloat | None = None
    max: FiniteFloat | None = None


def parse_objectives(objectives: object, constraints: object = None) -> ObjectiveSpec:
    """Return the objectives and the output constraints, or raise `InputError`."""
    if not (
        isinstance(objectives, Mapping)
        and 1 <= len(objectives) <= MAX_OBJECTIVES
        and all(_is_objective(name, direction) for name, direction in objectives.items())
    ):
        raise InputError(
            f'objectives: expected from 1 to {MAX_OBJECTIVES} names, each with "min" or "max"; '
            f"got {reprlib.repr(objectives)}"
        )
    with error_context("constraints"):
        output_constraints = tuple(
            _parse_output_constraint(name, bounds)
            for constraint in _list_constraints(constraints)
            if isinstance(constraint, Mapping)
            for name, bounds in constraint.items()
        )
    return ObjectiveSpec(dict(objectives), output_constraints)


def list_constraint_functions(constraints: object) -> list[Callable[..., object]]:
    """Return the constraints that are functions of the genome."""
    return [constraint for constraint in _list_constraints(constraints) if callable(constraint)]


def _is_objective(name: object, direction: object) -> bool:
    return isinstance(name, str) and isinstance(direction, str) and direction in ("min", "max")


def _list_constraints(constraints: object) -> list[object]:
    items = list(constraints) if isinstance(constraints, list | tuple) else [constraints]
    for item in items:
        if not (item is None or callable(item) or isinstance(item, Mapping)):
            raise InputError(
                'expected bounds such as {"stress": {"max": 250}}, a function of the genome, or a '
                f"list of these; got {format_value(item)}"
            )
    return items


def _parse_output_constraint(name: object, raw_bounds: object) -> OutputConstraint:
    with error_context(name):
        if not (isinstance(name, str) and isinstance(raw_bounds, Mapping) and raw_bounds):
            raise InputError(
                'expected a name with "min", "max" or both, such as {"min": -1e-4, "max": 1e-4}, '
                f"got {format_value(raw_bounds)}"
            )
        arguments = {str(key): value for key, value in raw_bounds.items()}
        bounds = construct_instance(_Bounds, **arguments)
        low = -math.inf if bounds.min is None else bounds.min
        high = math.inf if bounds.max is None else bounds.max
        if low > high:
            raise InputError(f"expected min <= max, got {low:g} and {high:g}")
        return OutputConstraint(name=name, low=low, high=high)
