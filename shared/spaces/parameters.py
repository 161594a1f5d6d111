"""The scalar parameters of a dict space: `Real`, `Integer`, `Choice` and `Ordinal`.

Each is one real gene.
"""

import dataclasses
import functools
import math
import numbers
import reprlib
from collections import deque
from collections.abc import Sequence
from decimal import Decimal
from types import MappingProxyType, ModuleType, SimpleNamespace
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field

from skerry.shared.errors import InputError
from skerry.shared.json_utils import to_jsonable
from skerry.shared.pickling import PortablePickle
from skerry.shared.population import Array
from skerry.shared.spaces.base import ActiveIf, Space, validate_active_if
from skerry.shared.spaces.log_scale import decode_logarithm, decode_logarithms
from skerry.shared.spaces.numeric import MAX_INTEGER, MAX_REAL
from skerry.shared.storage_names import is_skerry_definition
from skerry.shared.validation import (
    FiniteFloat,
    PositiveFloat,
    StrictBool,
    StrictInt,
    error_context,
    format_value,
    report_expected,
    validated_dataclass,
)

_IntegerBound = Annotated[
    StrictInt, Field(ge=-MAX_INTEGER, le=MAX_INTEGER), report_expected("an integer within ±1e15")
]
_MAX_STEP_COUNT = 4e15
"""Below 2**52, so that a float64 gene resolves every step."""
_MIN_VECTORIZED_COUNT = 40
"""The number of genes from which NumPy decodes them faster than a Python loop."""
_LEAF_TYPES = (str, int, float, type, ModuleType)


class Parameter:
    """A mapping between the values of one parameter and a real gene."""

    active_if: ActiveIf = None

    def get_gene_bounds(self) -> tuple[float, float]:
        """Return the lower and upper bound of the gene."""
        raise NotImplementedError

    def decode_genes(self, genes: list[float]) -> Sequence[object]:
        """Return the value of each of `genes`."""
        raise NotImplementedError

    def encode_value(self, value: object, clip: bool) -> float:
        """Return the gene of `value`. With `clip`, a number outside the range is accepted."""
        raise NotImplementedError

    def get_cardinality(self) -> float:
        """Return the number of distinct values, which may be infinite."""
        raise NotImplementedError

    def quantize_genes(self, genes: Array) -> Array:
        """Map genes that decode to the same value onto the same gene."""
        raise NotImplementedError

    def get_instance_data(self) -> object:
        """Return what a store's fingerprint digests if a fitness function captures this object."""
        return self.describe()

    def describe(self) -> dict[str, Any]:
        """Return JSON that identifies this parameter and suffices to decode its gene."""
        # The space describes the conditions.
        fields = {name: value for name, value in vars(self).items() if name != "active_if"}
        return {"type": type(self).__name__} | fields


class IndexedParameter(Parameter):
    """A parameter whose values are numbered from 0, provided that its cardinality is finite."""

    def compute_indices(self, genes: Array) -> Array:
        """Return the index of the value of each of `genes`, as floats."""
        raise NotImplementedError

    def compute_genes(self, indices: Array) -> Array:
        """Invert `compute_indices`."""
        raise NotImplementedError

    def find_indices(self, value: object) -> list[int]:
        """Return every index that has `value`, or raise `InputError` if there is none."""
        return [int(self.compute_indices(np.array(self.encode_value(value, clip=False))))]


class _RangeParameter(IndexedParameter):
    """A number between two bounds. Its gene is the value, or with `log` the value's logarithm."""

    low: float
    high: float
    log: bool
    step: float | None

    def __post_init__(self) -> None:
        if not -MAX_REAL <= self.low <= self.high <= MAX_REAL:
            raise InputError(f"expected low <= high, within ±1e300; got {self.low} and {self.high}")
        if self.log and self.low <= 0:
            raise InputError(f"low: expected a number above 0 with log=True, got {self.low}")
        if self.step and self.get_cardinality() > _MAX_STEP_COUNT:
            raise InputError(
                f"step: expected at most {_MAX_STEP_COUNT:g} steps from low to high, "
                f"got a step of {self.step}"
            )

    @classmethod
    def from_description(cls, description: dict[str, Any]) -> Self:
        """Invert `describe`."""
        return cls(**{name: value for name, value in description.items() if name != "type"})

    def describe(self) -> dict[str, Any]:
        if not is_skerry_definition(type(self)):  # a user's subclass may have more attributes
            return super().describe()
        return {
            "type": type(self).__name__,
            "low": self.low,
            "high": self.high,
            "log": self.log,
            "step": self.step,
        }

    def get_cardinality(self) -> float:
        if not self.step:
            return 1 if self.low == self.high else math.inf
        return 1 + int((_to_decimal(self.high) - _to_decimal(self.low)) / _to_decimal(self.step))

    def get_gene_bounds(self) -> tuple[float, float]:
        low, high = self.low, self.high
        if self.step:
            # Half a step beyond each end makes the end values as likely as their neighbors.
            last_value = _add_steps(low, self.step, int(self.get_cardinality()) - 1)
            low, high = low - self.step / 2, last_value + self.step / 2
        if self.log:
            return math.log(max(low, self.low / 2)), math.log(high)
        return low, high

    def decode_genes(self, genes: list[float]) -> list[float]:
        low, high, step = self.low, self.high, self.step
        is_vectorized = len(genes) >= _MIN_VECTORIZED_COUNT
        if self.log and is_vectorized:
            genes = decode_logarithms(np.array(genes)).tolist()
        elif self.log:
            genes = list(map(decode_logarithm, genes))
        if is_vectorized and isinstance(low, int) and step:
            steps = np.rint((np.array(genes) - low) / step).clip(0, (high - low) // step)
            integers: list[float] = (low + steps.astype(np.int64) * step).tolist()
            return integers
        # This is per-genome code, and the comparisons are faster than calls of min and max.
        values = [low if gene < low else high if gene > high else gene for gene in genes]
        if not step:
            return values
        indices = [round((value - low) / step) for value in values]
        last_index = int(self.get_cardinality()) - 1
        values_by_index = {
            index: _add_steps(low, step, min(index, last_index)) for index in set(indices)
        }
        return [values_by_index[index] for index in indices]

    def quantize_genes(self, genes: Array) -> Array:
        return self.compute_genes(self.compute_indices(genes)) if self.step else genes

    def compute_indices(self, genes: Array) -> Array:
        values = np.exp(genes) if self.log else genes
        indices: Array = np.rint((values - self.low) / (self.step or 1))
        return indices.clip(0, self.get_cardinality() - 1)

    def compute_genes(self, indices: Array) -> Array:
        values: Array = self.low + indices * (self.step or 0)
        return np.log(values) if self.log else values

    def encode_value(self, value: object, clip: bool) -> float:
        if not isinstance(value, (float, numbers.Real)) or math.isnan(value):
            raise InputError(f"expected a number, got {format_value(value)}")
        clipped = min(max(float(value), self.low), self.high)
        min_gene, max_gene = self.get_gene_bounds()
        gene = float(min(max(math.log(clipped) if self.log else clipped, min_gene), max_gene))
        if not (clip or math.isclose(self.decode_genes([gene])[0], value, rel_tol=1e-9)):
            raise InputError(f"expected a value of {self}, got {value}")
        return gene + 0.0  # never -0.0


def _add_steps(start: float, step: float, count: int) -> float:
    """Return `start + count * step`, in decimal arithmetic so that 3 steps of 0.1 give 0.3."""
    if isinstance(start, int):
        return start + count * step
    return float(_to_decimal(start) + count * _to_decimal(step))


def _to_decimal(number: float) -> Decimal:
    return Decimal(repr(number))


@validated_dataclass
class Real(_RangeParameter):
    """A real-valued parameter of a dict space, as in `{"rate": Real(1e-5, 0.1, log=True)}`.

    The fitness function receives a `float` under the parameter's name.

    Args:
        low: The inclusive lower bound.
        high: The inclusive upper bound.
        log: Whether to sample and search on a logarithmic scale. It requires `low` > 0.
        step: If set, the only values are `low`, `low + step`, `low + 2 * step` and so on.
        active_if: The [condition](../search-spaces.md#conditional-parameters) under which the
            parameter exists, such as `{"model": ["svm"]}`.

    Raises:
        InputError: If a bound is not a number within ±1e300, `low` exceeds `high`, `low` is not
            positive with `log`, or `step` is not positive or too small for the range.
    """

    low: FiniteFloat
    high: FiniteFloat
    log: StrictBool = False
    step: PositiveFloat | None = None
    active_if: ActiveIf = dataclasses.field(default=None, kw_only=True, repr=False, hash=False)


@validated_dataclass
class Integer(_RangeParameter):
    """An integer parameter of a dict space, as in `{"layers": Integer(1, 8)}`.

    The fitness function receives an `int` under the parameter's name.

    Args:
        low: The inclusive lower bound.
        high: The inclusive upper bound.
        log: Whether to sample and search on a logarithmic scale. It requires `low` > 0.
        step: The distance between values, which are `low`, `low + step` and so on.
        active_if: The [condition](../search-spaces.md#conditional-parameters) under which the
            parameter exists, such as `{"model": ["svm"]}`.

    Raises:
        InputError: If a bound is not an integer within ±1e15, `low` exceeds `high`, `low` is not
            positive with `log`, or `step` is not a positive integer.
    """

    low: _IntegerBound
    high: _IntegerBound
    log: StrictBool = False
    step: Annotated[_IntegerBound, Field(ge=1), report_expected("an integer of at least 1")] = 1
    active_if: ActiveIf = dataclasses.field(default=None, kw_only=True, repr=False, hash=False)


class Choice(IndexedParameter, PortablePickle):
    """A categorical parameter of a dict space, as in `{"kernel": Choice("linear", "rbf")}`.

    The fitness function receives one of the values under the parameter's name. The values have no
    order; see `Ordinal` for values that do.

    Args:
        *values: The categories, which can be any objects. Pass them as separate arguments, or as
            one list, tuple, range or array.
        active_if: The [condition](../search-spaces.md#conditional-parameters) under which the
            parameter exists, such as `{"model": ["svm"]}`.

    Attributes:
        values: The categories, as a list.

    Raises:
        InputError: If there are no values, the only argument is a set or a dict, or a value
            contains a parameter or a space.
    """

    _type_name = "Choice"

    def __init__(self, *values: Any, active_if: ActiveIf = None) -> None:
        with error_context(f"{self._type_name}: active_if"):
            self.active_if = validate_active_if(active_if)
        only_argument = values[0] if len(values) == 1 else None
        is_sequence = isinstance(only_argument, list | tuple | range | np.ndarray)
        self.values = list(values[0] if is_sequence else values)
        if not self.values or isinstance(only_argument, set | dict):
            raise InputError(
                f"{self._type_name}: expected a list of at least one value, "
                f"got {format_value(values)}"
            )
        nested_parameter = _find_nested_parameter(self.values)
        if nested_parameter is not None:
            raise InputError(
                f"{self._type_name}: expected fixed values, got one that contains "
                f"{nested_parameter!r}, which would not be searched; make it a separate entry of "
                "the space's dict, with active_if"
            )

    @classmethod
    def from_description(cls, description: dict[str, Any]) -> Self:
        """Invert `describe`. The values of the result are the JSON forms of the original ones."""
        return cls(description["values"])

    def describe(self) -> dict[str, Any]:
        return {"type": self._type_name, "values": list(map(to_jsonable, self.values))}

    def __repr__(self) -> str:
        return f"{self._type_name}({reprlib.repr(self.values)})"

    def get_cardinality(self) -> float:
        return len(self.values)

    def get_gene_bounds(self) -> tuple[float, float]:
        return -0.5, len(self.values) - 0.5

    def quantize_genes(self, genes: Array) -> Array:
        indices: Array = genes.round().clip(0, len(self.values) - 1) + 0.0  # never -0.0
        return indices

    def compute_indices(self, genes: Array) -> Array:
        return self.quantize_genes(genes)

    def compute_genes(self, indices: Array) -> Array:
        return indices

    def find_indices(self, value: object) -> list[int]:
        match = self.values[int(self.encode_value(value, clip=False))]
        is_scalar = isinstance(match, str | int | float)  # a repeated one need not be identical
        return [
            index
            for index, other in enumerate(self.values)
            if other is match or (is_scalar and type(other) is type(match) and other == match)
        ]

    def decode_genes(self, genes: list[float]) -> list[object]:
        values, last_index = self.values, len(self.values) - 1
        if len(genes) >= _MIN_VECTORIZED_COUNT:
            indices = np.minimum(np.rint(genes), last_index).astype(np.int64).tolist()
            return [values[index] for index in indices]
        return [values[last_index if gene > last_index else round(gene)] for gene in genes]

    def encode_value(self, value: Any, clip: bool) -> float:
        for index, candidate in enumerate(self.values):
            if candidate is value:
                return index
        if type(value) in (str, int):  # the JSON comparison selects the same value, but is slow
            for index, candidate in enumerate(self.values):
                if type(candidate) is type(value) and candidate == value:
                    return index
        matches = self._find_json_matches(value)
        if not matches:
            raise InputError(f"expected a value of {self}, got {format_value(value)}")
        for index in matches:
            if len(matches) == 1 or np.array_equal(self.values[index], value):
                return index
        raise InputError(
            f"{format_value(value)} is a copy that matches several values of {self}; "
            "pass the original object"
        )

    def _find_json_matches(self, value: object) -> list[int]:
        """Return the indices of the values with the same JSON form as `value`, best match first."""
        target = to_jsonable(value)
        candidates = list(map(to_jsonable, self.values))
        # Compare the text first, which distinguishes 1, 1.0 and True, and finds NaN.
        matches = [i for i, candidate in enumerate(candidates) if repr(candidate) == repr(target)]
        if matches:
            return sorted(matches, key=lambda i: type(self.values[i]) is not type(value))
        # Bools go last, so that 1.0 matches 1 rather than True.
        matches = [i for i, candidate in enumerate(candidates) if candidate == target]
        return sorted(matches, key=lambda i: isinstance(candidates[i], bool))


class Ordinal(Choice):
    """An ordered choice of a dict space, as in `{"size": Ordinal("small", "medium", "large")}`.

    The fitness function receives one of the values under the parameter's name. Algorithms treat
    values that are adjacent in the list as similar, and as equally far apart.

    Args:
        *values: The values in order, which can be any objects. Pass them as separate arguments, or
            as one list, tuple, range or array.
        active_if: The [condition](../search-spaces.md#conditional-parameters) under which the
            parameter exists, such as `{"model": ["svm"]}`.

    Attributes:
        values: The values, as a list.

    Raises:
        InputError: If there are no values, the only argument is a set or a dict, or a value
            contains a parameter or a space.
    """

    _type_name = "Ordinal"


def is_categorical(component: object) -> bool:
    """Return whether `component` is a parameter whose values have no order."""
    return isinstance(component, Choice) and not isinstance(component, Ordinal)


def _find_nested_parameter(values: object) -> Parameter | Space | None:
    """Return a parameter or space at any depth of `values`, or None.

    An instance of an ordinary class may have a space, as `Knapsack` does. Inside such an instance,
    only an attribute that is itself a parameter counts, as in `SVC(C=Real(1, 2))`.
    """
    stack: list[tuple[object, bool]] = [(values, True)]
    visited: set[tuple[int, bool]] = set()
    while stack:
        value, is_data = stack.pop()
        if isinstance(value, Parameter | Space):
            if is_data:
                return value
        elif not isinstance(value, _LEAF_TYPES) and (id(value), is_data) not in visited:
            visited.add((id(value), is_data))
            is_record = dataclasses.is_dataclass(value) or isinstance(value, SimpleNamespace)
            for attribute in _list_attributes(value):
                stack.append(
                    (attribute, (is_data and is_record) or isinstance(attribute, Parameter))
                )
            stack += [(item, is_data) for item in _list_items(value)]
    return None


def _list_attributes(instance: object) -> list[object]:
    if dataclasses.is_dataclass(instance):  # which may have slots
        return [getattr(instance, field.name, None) for field in dataclasses.fields(instance)]
    return list(getattr(instance, "__dict__", {}).values())


def _list_items(container: object) -> list[object]:
    if isinstance(container, dict | MappingProxyType):  # another mapping may load its values lazily
        return [*container, *container.values()]
    if isinstance(container, functools.partial):
        return [*container.args, *container.keywords.values()]
    if isinstance(container, np.ndarray) and container.dtype == object:
        return list(container.flat)
    return list(container) if isinstance(container, list | tuple | set | frozenset | deque) else []
