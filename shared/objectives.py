"""A run's objectives and output constraints, and their extraction from a returned fitness."""

import contextlib
import math
import numbers
import reprlib
from collections.abc import Generator, Mapping
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from skerry.shared.descriptors import DescriptorGrid
from skerry.shared.errors import InputError
from skerry.shared.population import Array
from skerry.shared.tensors import convert_tensors

VIOLATIONS_KEY = "skerry.violations"
"""The key, among a genome's extra values, of its violations of the constraint functions."""

_REAL_TYPES = (float, int, np.integer, np.floating, np.bool_, numbers.Real, Decimal)
"""Ordered so that `isinstance` performs the fastest checks first."""

_MAX_EXCESS = 1e308
"""Caps an infinite excess, so that NaN can rank as worse."""


class InvalidFitnessError(Exception):
    """A return value is not a valid fitness. It fails one evaluation, and its text is the cause."""

    def to_input_error(self) -> InputError:
        """Return the error for a value that the user supplied, and that no function returned."""
        return InputError(str(self).replace("It returned", "got", 1))


class OutputConstraint(NamedTuple):
    """Inclusive bounds on a returned value, or on each element of a returned vector."""

    name: str
    low: float = -math.inf
    high: float = math.inf

    def compute_excess(self, values: Array) -> Array:
        """Return each value's distance from the bounds, which is 0 within them."""
        with np.errstate(invalid="ignore"):  # an infinite value minus an infinite bound
            excess: Array = np.fmax(np.fmax(self.low - values, values - self.high), 0.0)
        return excess

    def select_worst(self, values: Array) -> Array:
        """Reduce (n, k) values to (n,): NaN if a row has one, else its largest-excess value."""
        if hasattr(values, "filled"):  # a masked array
            values = np.ma.filled(values.astype(np.float64), np.nan)
        vectors = np.asarray(values, np.float64).reshape(len(values), -1)
        if not vectors.size:  # an empty vector satisfies the constraint
            return np.full(len(vectors), min(max(0.0, self.low), self.high))
        excess = self.compute_excess(vectors).clip(max=_MAX_EXCESS)
        excess = np.where(np.isnan(vectors), np.inf, excess)
        worst: Array = vectors[np.arange(len(vectors)), excess.argmax(axis=1)]
        return worst


@dataclass(frozen=True)
class ObjectiveSpec:
    """The values that a fitness function must return, and how they are ranked.

    Attributes:
        objectives: The direction, "min" or "max", by objective name.
        output_constraints: Bounds on returned values.
        grid: The descriptors of a quality-diversity run, which must be returned too.
    """

    objectives: Mapping[str, str]
    output_constraints: tuple[OutputConstraint, ...] = ()
    grid: DescriptorGrid | None = None

    @cached_property
    def descriptor_names(self) -> tuple[str, ...]:
        return self.grid.names if self.grid else ()

    @cached_property
    def requires_dict(self) -> bool:
        """Whether the fitness function must return more than its objectives."""
        return bool(self.output_constraints or self.grid)

    @cached_property
    def signs(self) -> Array:
        """(objective_count,) factors that convert fitness to minimized objectives, and back."""
        directions = self.objectives.values()
        return np.array([-1.0 if direction == "max" else 1.0 for direction in directions])

    @cached_property
    def constraint_bounds(self) -> Array:
        """(constraint_count, 2) lower and upper bounds, and infinite ones for each descriptor."""
        bounds = [(constraint.low, constraint.high) for constraint in self.output_constraints]
        bounds += [(-math.inf, math.inf)] * len(self.descriptor_names)
        return np.array(bounds, np.float64).reshape(-1, 2)

    @cached_property
    def first_objective_name(self) -> str:
        return next(iter(self.objectives))

    @cached_property
    def first_objective_sign(self) -> float:
        return float(self.signs[0])

    @cached_property
    def value_names(self) -> tuple[str, ...]:
        """The names of the objectives, then of the output constraints, then of the descriptors."""
        constraint_names = (constraint.name for constraint in self.output_constraints)
        return (*self.objectives, *constraint_names, *self.descriptor_names)

    @cached_property
    def _sequence_length(self) -> int | None:
        """The length of a valid returned sequence, or None if only a dict is valid."""
        return None if self.requires_dict else len(self.objectives)

    @cached_property
    def is_multi_objective(self) -> bool:
        return len(self.objectives) > 1

    def extract_values(self, returned: Any) -> list[Any]:
        """Split a return value into one unconverted item for each of `value_names`.

        Args:
            returned: A dict, a single value, or a sequence in the order of the objectives.

        Raises:
            InvalidFitnessError: If a key is missing, or a sequence has the wrong length.
        """
        if isinstance(returned, Mapping):
            for name in self.value_names:
                if name not in returned:
                    keys = reprlib.repr(list(returned))
                    # `is_programming_error` recognizes this text.
                    raise InvalidFitnessError(
                        f"It returned a dict with the keys {keys}; expected {name!r}."
                    )
            return [returned[name] for name in self.value_names]
        if len(self.value_names) == 1:
            return [returned[0] if isinstance(returned, tuple) and len(returned) == 1 else returned]
        is_sequence = isinstance(returned, list | tuple) or getattr(returned, "ndim", 0) > 0
        if not is_sequence or len(returned) != len(self.objectives) or self.requires_dict:
            raise self._make_invalid_fitness_error(returned)
        return list(returned if isinstance(returned, list | tuple) else convert_tensors(returned))

    def parse_values(self, returned: Any) -> float | list[float]:
        """Convert one genome's return value to a float, or to a list for several `value_names`.

        Raises:
            InvalidFitnessError: If `returned` does not hold one real number for each name.
        """
        try:
            if len(self.value_names) > 1:
                is_sequence = type(returned) is list or type(returned) is tuple
                if is_sequence and len(returned) == self._sequence_length:
                    for value in returned:
                        if not isinstance(value, float):
                            return list(map(_to_float, returned))
                    return [*returned]
                values = self.extract_values(returned)
                for index, constraint in enumerate(self.output_constraints, len(self.objectives)):
                    if not isinstance(values[index], _REAL_TYPES):
                        vector = np.asanyarray(convert_tensors(values[index]))
                        if vector.ndim:
                            values[index] = constraint.select_worst(vector[None])[0]
                return list(map(_to_float, values))
            if isinstance(returned, _REAL_TYPES):
                return _to_float(returned)
            return _to_float(self.extract_values(returned)[0])
        except (ValueError, TypeError, OverflowError, RuntimeError):
            # For example an array of several numbers, or an integer too large for a float.
            raise self._make_invalid_fitness_error(returned) from None

    def convert_descriptors(self, extras: dict[str, object]) -> None:
        """Replace each descriptor in `extras` by a float, unless JSON holds it as a number."""
        for name in self.descriptor_names:
            if not isinstance(extras.get(name, 0), float | int | np.integer):
                with contextlib.suppress(ValueError, TypeError, OverflowError, RuntimeError):
                    extras[name] = _to_float(extras[name])

    def find_violations(self, values: Mapping[str, object]) -> dict[str, float]:
        """Return the unscaled excess of each violated output constraint, by name."""
        violations: dict[str, float] = {}
        for constraint in self.output_constraints:
            # An extra value that was too long to record is missing, or is a description.
            with contextlib.suppress(KeyError, ValueError):
                excess = constraint.compute_excess(np.asarray(values[constraint.name], np.float64))
                violations |= label_violations(constraint.name, excess)
        return violations

    def _make_invalid_fitness_error(self, returned: object) -> InvalidFitnessError:
        if isinstance(returned, Generator):
            expected = "a value, or the keyword fidelity=Fidelity(low, high) to run it in steps"
            return InvalidFitnessError(f"It returned a generator; expected {expected}.")
        if len(self.value_names) == 1:
            expected = "one number"
        else:
            container = "a dict" if self.requires_dict else "a dict or a sequence"
            names = ", ".join(dict.fromkeys(self.value_names))
            expected = f"{container} of one number for each of {names}"
        return InvalidFitnessError(f"It returned {reprlib.repr(returned)}; expected {expected}.")


def label_violations(name: str, excess: Array) -> dict[str, float]:
    """Return the positive entries of `excess`, as `name` for a single one or else `name[index]`."""
    amounts = excess.ravel().tolist()
    return {
        name if len(amounts) == 1 else f"{name}[{index}]": float(amount)
        for index, amount in enumerate(amounts)
        if amount > 0
    }


def _to_float(value: Any) -> float:
    """Convert a real number, or an array or tensor that holds exactly one."""
    if not isinstance(value, _REAL_TYPES):
        if hasattr(value, "filled"):  # item() of a masked value returns the data under the mask
            value = value.astype(np.float64).filled(np.nan)
        value = (value if hasattr(value, "item") else np.asarray(convert_tensors(value))).item()
        if not isinstance(value, _REAL_TYPES):
            raise ValueError
    return float(value)
