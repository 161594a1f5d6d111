"""The interface of a search space."""

import math
import reprlib
from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, Protocol

import numpy as np
from pydantic import Field, PlainValidator, TypeAdapter

from skerry.shared.errors import InputError
from skerry.shared.population import Array
from skerry.shared.random_streams import Stream
from skerry.shared.tensors import convert_tensors
from skerry.shared.validation import (
    PYDANTIC_CONFIG,
    StrictInt,
    error_context,
    format_value,
    report_expected,
    translate_errors,
)

MAX_SIZE = 100_000_000
GenomeSize = Annotated[
    StrictInt, Field(ge=1, le=MAX_SIZE), report_expected(f"an integer from 1 to {MAX_SIZE:,}")
]
MAX_CARDINALITY = 2**99
"""No run exhausts so many genomes, and a much larger number would overflow a float."""
_NUMERIC_DTYPE_KINDS = "biuf"
_SIZE_ADAPTER: TypeAdapter[int] = TypeAdapter(GenomeSize, config=PYDANTIC_CONFIG)


def validate_size(size: object) -> int:
    """Return the argument `size` as an int, or raise `InputError`."""
    with error_context("size"), translate_errors([]):
        return _SIZE_ADAPTER.validate_python(size)


def validate_active_if(active_if: object) -> dict[str, Any] | None:
    """Return a copy of the argument `active_if`, or None if it has no condition."""
    if active_if is None:
        return None
    if not isinstance(active_if, Mapping) or not all(isinstance(key, str) for key in active_if):
        raise InputError(
            'expected a dict of parameter names and values, such as {"model": ["svm"]}, '
            f"got {format_value(active_if)}"
        )
    return dict(active_if) or None


ActiveIf = Annotated[Mapping[str, Any] | None, PlainValidator(validate_active_if)]


class Space(ABC):
    """A set of genomes of `size` genes.

    The engine holds genomes encoded, as the rows of one array. Users' functions see them decoded.
    """

    if TYPE_CHECKING:

        @property
        def size(self) -> int: ...

    @cached_property  # which, unlike `property`, lets a user's subclass assign this name
    def gene_count(self) -> int:
        """The length of a genome. It is `size`, except for `Subset`."""
        return self.size

    @abstractmethod
    def allocate_genomes(self, count: int) -> Array:
        """Return a (count, ...) array for encoded genomes, with unspecified contents."""

    @abstractmethod
    def sample(self, stream: Stream, out: Array) -> None:
        """Fill the (n, ...) array `out` with random encoded genomes."""

    @abstractmethod
    def decode(self, genomes: Array) -> Array:
        """Convert encoded genomes to the form that the fitness function receives.

        Args:
            genomes: (n, ...) encoded genomes.

        Returns:
            A new array, which the caller may modify: (n, size) for a space of vectors, and (n,)
            objects for any other space.
        """

    @abstractmethod
    def encode(self, genomes: object, *, clip: bool = False) -> Array:
        """Validate and encode genomes.

        Args:
            genomes: A sequence of n genomes, in the form that the fitness function receives.
            clip: Whether to round numbers and clip them to their bounds, instead of raising.

        Returns:
            (n, ...) encoded genomes.

        Raises:
            InputError: If a genome is not in the space.
        """

    def get_cache_key(self, genome: Array) -> bytes:
        """Return bytes that are equal for encoded genomes that decode to the same value."""
        return genome.tobytes()

    def list_cache_keys(self, genomes: Array) -> list[bytes]:
        """Return `get_cache_key` of each of the (n, ...) encoded `genomes`."""
        return [self.get_cache_key(genomes[row]) for row in range(len(genomes))]

    def get_cardinality(self) -> float:
        """Return the number of distinct genomes. A count too large to enumerate may be inexact."""
        return math.inf

    def compute_mean_distance(self, first: Array, second: Array) -> float:
        """Return the mean distance between corresponding encoded genomes, in any fixed unit."""
        return float((first != second).mean())

    def get_instance_data(self) -> object:
        """Return what a store's fingerprint digests if a fitness function captures this object."""
        return self.describe()

    def describe(self) -> dict[str, Any]:
        """Return JSON that identifies this space and suffices to decode its genomes.

        Stores hold it. Every built-in space inverts it in a class method `from_description`, which
        `skerry/storage/space_codec.py` finds by the entry "type".
        """
        return {"type": type(self).__name__, "size": self.size}


class GenomeDecoder(Protocol):
    """The part of `Space` that reading a store requires. It must run none of the user's code."""

    def allocate_genomes(self, count: int) -> Array: ...

    def decode(self, genomes: Array) -> Array: ...


class VectorSpace(Space):
    """A space whose decoded genomes are (gene_count,) arrays."""

    @property
    def has_numbers(self) -> bool:
        """Whether decoded genomes have a numeric dtype."""
        return True

    def encode(self, genomes: object, *, clip: bool = False) -> Array:
        try:
            values = np.asarray(convert_tensors(genomes))
        except ValueError:  # a ragged sequence
            values = np.asarray(None)
        if values.dtype.kind not in _NUMERIC_DTYPE_KINDS or values.shape[1:] != (self.gene_count,):
            raise InputError(
                f"expected a list of genomes of {self.gene_count} numbers each, "
                f"got {_describe_invalid_genomes(genomes, values)}"
            )
        return self._encode(values, clip)

    @abstractmethod
    def _encode(self, values: Array, clip: bool) -> Array:
        """Encode an (n, gene_count) array of numbers, or raise `InputError`."""


def _describe_invalid_genomes(genomes: object, values: Array) -> str:
    is_numeric = values.dtype.kind in _NUMERIC_DTYPE_KINDS
    if is_numeric and values.ndim == 2:
        return f"genomes of {values.shape[1]}"
    if is_numeric and values.ndim == 1:
        return "a flat list of numbers; for a single genome, pass [genome]"
    return reprlib.repr(genomes)


def reject_invalid_genes(is_invalid: Array, values: Array, expected: str) -> None:
    """Raise `InputError` for the first invalid gene, if any. Both arrays are (n, size)."""
    if is_invalid.any():
        row, gene = np.argwhere(is_invalid)[0]
        raise InputError(f"gene {gene}: expected {expected}, got {values[row, gene]}")
