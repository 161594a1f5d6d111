"""Arrays of unordered values, encoded as indices: uint8 for up to 256 values, and else int32."""

import contextlib
import reprlib
from collections.abc import Iterable, Mapping, Sequence, Set
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from skerry.shared.errors import InputError
from skerry.shared.jit import kernel
from skerry.shared.population import Array
from skerry.shared.random_streams import SAMPLE, Stream, derive_substream, random_int
from skerry.shared.spaces.base import MAX_CARDINALITY, ActiveIf, VectorSpace, validate_size
from skerry.shared.spaces.parameters import Choice
from skerry.shared.validation import error_context, format_value


class _GeneChoice(Choice):
    """A `Choice` whose description and error messages have the name of the space."""

    _type_name = "Categories"


class Categories(VectorSpace):
    """The space of arrays whose elements are each one of `values`, which have no order.

    The fitness function receives an array of shape (size,), or (n, size) if it is vectorized. Its
    dtype is str, bool, int64 or float64 if that holds every value, and otherwise object.

    Args:
        values: The distinct categories, which can be any objects: a list, tuple, range, array or
            `Enum` class. A string stands for its characters.
        size: The number of genes, from 1 to 100,000,000.
        active_if: In a dict space, the [condition](../search-spaces.md#conditional-parameters)
            under which this array exists.

    Attributes:
        values: The categories, as a list.
        value_count: The number of categories.

    Raises:
        InputError: If `values` is empty, has no defined order, repeats a value or contains a
            parameter or a space, or `size` is not an integer in that range.
    """

    def __init__(self, values: Iterable[Any], size: int, *, active_if: ActiveIf = None) -> None:
        with error_context("Categories"):
            values, size = _validate_values(values), validate_size(size)
        self._initialize(values, size, active_if)

    def _initialize(self, values: list[Any], size: int, active_if: ActiveIf) -> None:
        self.choice = _GeneChoice(values, active_if=active_if)
        self.active_if = self.choice.active_if
        self.values = self.choice.values
        self.value_count = len(values)
        self._size = size
        self._table = _create_table(values)

    @classmethod
    def from_description(cls, description: dict[str, Any]) -> Self:
        """Invert `describe`. The values become their JSON forms, which need not be distinct."""
        space = cls.__new__(cls)
        space._initialize(description["values"], description["size"], active_if=None)
        return space

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"values": self.choice.describe()["values"]}

    def __getstate__(self) -> dict[str, object]:
        # The standard pickler rejects a lambda, so only `choice` may hold the values.
        derived_names = ("values", "active_if", "_table", "_indices_by_key")
        return {name: value for name, value in vars(self).items() if name not in derived_names}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.values, self.active_if = self.choice.values, self.choice.active_if
        self._table = _create_table(self.values)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({reprlib.repr(self.values)}, size={self.size})"

    @property
    def size(self) -> int:
        """The number of genes."""
        return self._size

    @property
    def has_numbers(self) -> bool:
        return self._table.dtype.kind in "biuf"

    def allocate_genomes(self, count: int) -> Array:
        dtype: DTypeLike = np.uint8 if self.value_count <= 256 else np.int32
        return np.empty((count, self._size), dtype)

    def sample(self, stream: Stream, out: Array) -> None:
        _sample_indices(out, self.value_count, stream.derive_key(SAMPLE))

    def decode(self, genomes: Array) -> Array:
        return self._table.take(genomes)

    def get_cardinality(self) -> float:
        exponent = min(self._size, MAX_CARDINALITY.bit_length())
        return float(min(self.value_count**exponent, MAX_CARDINALITY))

    def encode(self, genomes: object, *, clip: bool = False) -> Array:
        if not _is_sequence(genomes) or isinstance(genomes, str):
            raise InputError(f"expected a list of genomes, got {reprlib.repr(genomes)}")
        rows: Any = genomes
        indices, encoded = self._indices_by_key, self.allocate_genomes(len(rows))
        for row, genome in enumerate(rows):
            if not _is_sequence(genome) or len(genome) != self._size:
                raise InputError(
                    f"expected a list of genomes of {self._size} values each, "
                    f"got the genome {reprlib.repr(genome)}"
                )
            values = genome.tolist() if isinstance(genome, np.ndarray) else genome
            for gene, value in enumerate(values):
                index = indices.get(_get_key(value))
                encoded[row, gene] = self._find_index(gene, value) if index is None else index
        return encoded

    @cached_property
    def _indices_by_key(self) -> dict[tuple[type, object], int]:
        # A decoded value can have another type, as 1.0 for 1.
        pairs = [*enumerate(self._table.tolist()), *enumerate(self.values)]
        return {_get_key(value): index for index, value in pairs}

    def _encode(self, values: Array, clip: bool) -> Array:
        return self.encode(values, clip=clip)

    def _find_index(self, gene: int, value: object) -> int:
        """Return the index of a copy of one of `values`, or of its JSON form."""
        with error_context(f"gene {gene}"):
            return int(self.choice.encode_value(value, clip=False))


def _is_sequence(value: object) -> bool:
    return isinstance(value, Sequence) or (isinstance(value, np.ndarray) and value.ndim > 0)


def _validate_values(values: Any) -> list[Any]:
    is_unordered = isinstance(values, Set | Mapping) or getattr(values, "ndim", 1) == 0
    items = [] if is_unordered or not isinstance(values, Iterable) else list(values)
    if not items:
        expected = "values in a defined order" if is_unordered else "at least one value"
        raise InputError(f"values: expected a list of {expected}, got {format_value(values)}")
    items = [
        item.item() if isinstance(item, np.number | np.bool_ | np.str_) else item for item in items
    ]
    table, keys = _create_table(items), set()
    for value in table.tolist():
        if _get_key(value) in keys:
            raise InputError(f"values: expected distinct values, got {format_value(value)} twice")
        keys.add(_get_key(value))
    return items


def _get_key(value: object) -> tuple[type, object]:
    """Return a dict key that distinguishes 1, 1.0 and True, and an unhashable value by identity."""
    try:
        hash(value)
    except TypeError:
        return type(value), id(value)
    return type(value), value


def _create_table(values: list[Any]) -> Array:
    """Return `values` as a (value_count,) array, of objects unless another dtype is lossless."""
    value_types = set(map(type, values))
    if value_types in ({str}, {bool}, {int}, {float}, {int, float}):
        with contextlib.suppress(OverflowError):
            table: Array = np.array(values, float if float in value_types else value_types.pop())
            if table.tolist() == values:
                return table
    return np.fromiter(values, object, len(values))


@kernel
def _sample_indices(out: Array, value_count: int, key: int) -> None:
    """Fill `out`, (n, size) uint8 or int32, with uniformly random indices."""
    for row in range(len(out)):
        stream = derive_substream(key, row)
        for gene in range(out.shape[1]):
            out[row, gene] = random_int(stream, gene, value_count)
