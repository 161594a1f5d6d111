"""Vectors of real numbers or integers, with inclusive bounds for every gene."""

from __future__ import annotations  # keeps `ArrayLike` short in `help()`

import math
import reprlib
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from skerry.shared.errors import InputError
from skerry.shared.jit import kernel
from skerry.shared.population import Array
from skerry.shared.random_streams import SAMPLE, Stream, derive_substream, random_uniform
from skerry.shared.spaces.base import (
    ActiveIf,
    VectorSpace,
    reject_invalid_genes,
    validate_active_if,
    validate_size,
)
from skerry.shared.validation import error_context

MAX_REAL = 1e300
"""The largest magnitude of a real bound. Operators can add and subtract genes without overflow."""
MAX_INTEGER = 10**15
"""The largest magnitude of an integer bound. A float64 holds genes and differences exactly."""
MIN_RANGE = 1e-300
"""Replaces a range `high - low` of zero as a divisor."""


class NumericSpace(VectorSpace):
    """The base of `Reals` and `Integers`. Both are encoded as float64, and share every operator.

    Attributes:
        low: (size,) float64 lower bounds.
        high: (size,) float64 upper bounds.
        category_counts: (size,) the number of categories of each categorical gene, and 0 for the
            other genes. None if the space cannot have categorical genes.
    """

    is_integer: ClassVar[bool]
    _max_magnitude: ClassVar[float]

    def __init__(
        self,
        low: ArrayLike,
        high: ArrayLike,
        size: int | None = None,
        *,
        active_if: ActiveIf = None,
    ) -> None:
        with error_context(type(self).__name__):
            with error_context("active_if"):
                self.active_if = validate_active_if(active_if)
            low = self._validate_bound("low", low)
            high = self._validate_bound("high", high)
            self._size = _infer_size(low, high, size)
            self.low = np.full(self._size, low)
            self.high = np.full(self._size, high)
            self.category_counts: Array | None = None
            is_reversed = self.low > self.high
            if is_reversed.any():
                gene = is_reversed.argmax()
                raise InputError(
                    f"low: expected at most high, got {self.low[gene]} > {self.high[gene]} "
                    f"at gene {gene}"
                )

    @classmethod
    def from_description(cls, description: dict[str, Any]) -> Self:
        """Invert `describe`."""
        return cls(description["low"], description["high"], description["size"])

    def _validate_bound(self, name: str, bound: ArrayLike) -> Array:
        """Return `bound` as a float64 array of 0 or 1 dimensions, or raise `InputError`."""
        values = np.asarray(bound, dtype=object)
        value_types = set(map(type, values.flat))
        is_valid = (
            values.ndim <= 1
            and all(np.dtype(value_type).kind in "iuf" for value_type in value_types)
            and all(abs(np.asarray(value).item()) <= self._max_magnitude for value in values.flat)
            and not (self.is_integer and np.any(values % 1))
        )
        if not is_valid:
            expected = "an integer" if self.is_integer else "a number"
            raise InputError(
                f"{name}: expected {expected} within ±{self._max_magnitude:g}, or a list of them, "
                f"got {reprlib.repr(bound)}"
            )
        return values.astype(np.float64) + 0.0  # never -0.0

    @property
    def size(self) -> int:
        """The number of genes."""
        return self._size

    def __repr__(self) -> str:
        bounds = self.decode(np.stack([self.low, self.high]))
        low, high = (reprlib.repr(_compact_bound(bound)) for bound in bounds)
        return f"{type(self).__name__}({low}, {high}, size={self.size})"

    def allocate_genomes(self, count: int) -> Array:
        return np.empty((count, self._size))

    def sample(self, stream: Stream, out: Array) -> None:
        _sample_uniform(out, self.low, self.high, self.is_integer, stream.derive_key(SAMPLE))

    def decode(self, genomes: Array) -> Array:
        return genomes.astype(np.int64 if self.is_integer else np.float64)

    def get_cache_key(self, genome: Array) -> bytes:
        return (genome + 0.0).tobytes()  # the addition turns -0.0 into 0.0

    def list_cache_keys(self, genomes: Array) -> list[bytes]:
        data, width = self.get_cache_key(genomes), genomes.itemsize * genomes.shape[1]
        return [data[start : start + width] for start in range(0, len(data), width)]

    def get_cardinality(self) -> float:
        if self.is_integer:
            value_counts = self.high - self.low + 1
        else:
            value_counts = np.where(self.high > self.low, np.inf, 1)
        return math.prod(value_counts.tolist())

    def clip_genomes(self, genomes: Array) -> Array:
        """Return the valid encoded genomes that are nearest to (n, size) `genomes`."""
        return np.clip(np.rint(genomes) if self.is_integer else genomes, self.low, self.high)

    def quantize_genes(self, genomes: Array) -> Array:
        """Map (n, size) encoded genomes that decode to the same value onto equal rows."""
        return genomes.round() + 0.0 if self.is_integer else genomes

    def compute_mean_distance(self, first: Array, second: Array) -> float:
        return float((np.abs(first - second) / np.maximum(self.high - self.low, MIN_RANGE)).mean())

    def describe(self) -> dict[str, Any]:
        bounds = {"low": _compact_bound(self.low), "high": _compact_bound(self.high)}
        return super().describe() | bounds

    def _encode(self, values: Array, clip: bool) -> Array:
        genomes = values.astype(np.float64, order="C")
        if clip:
            genomes = self.clip_genomes(genomes)
        is_in_bounds = (self.low <= genomes) & (genomes <= self.high)
        reject_invalid_genes(~is_in_bounds, values, "a number within the bounds")
        if self.is_integer:
            reject_invalid_genes(genomes != np.rint(genomes), values, "an integer")
        genomes += 0.0  # never -0.0
        return genomes


class Reals(NumericSpace):
    """The space of real vectors within bounds.

    The fitness function receives a float64 array of shape (size,), or (n, size) if it is
    vectorized.

    Args:
        low: The inclusive lower bound: one number for all genes, or a sequence with one per gene.
        high: The inclusive upper bound, in the same form.
        size: The number of genes. It is optional if `low` or `high` is a sequence.
        active_if: In a dict space, the [condition](../search-spaces.md#conditional-parameters)
            under which this array exists.

    Attributes:
        low: (size,) float64 lower bounds.
        high: (size,) float64 upper bounds.

    Raises:
        InputError: If a bound is not a number within ±1e300, `low` exceeds `high`, or the number
            of genes is missing or inconsistent.
    """

    is_integer = False
    _max_magnitude = MAX_REAL


class Integers(NumericSpace):
    """The space of integer vectors within bounds.

    The fitness function receives an int64 array of shape (size,), or (n, size) if it is vectorized.

    Args:
        low: The inclusive lower bound: one integer for all genes, or a sequence with one per gene.
        high: The inclusive upper bound, in the same form.
        size: The number of genes. It is optional if `low` or `high` is a sequence.
        active_if: In a dict space, the [condition](../search-spaces.md#conditional-parameters)
            under which this array exists.

    Attributes:
        low: (size,) float64 lower bounds.
        high: (size,) float64 upper bounds.

    Raises:
        InputError: If a bound is not an integer within ±1e15, `low` exceeds `high`, or the number
            of genes is missing or inconsistent.
    """

    is_integer = True
    _max_magnitude = MAX_INTEGER


def _compact_bound(bound: Array) -> object:
    """Return a (size,) bound as one number if all genes share it, and otherwise as a list."""
    return bound[0].item() if (bound == bound[0]).all() else bound.tolist()


def _infer_size(low: Array, high: Array, size: int | None) -> int:
    """Return the number of genes, on which all arguments that imply one must agree."""
    sizes = {name: len(bound) for name, bound in (("low", low), ("high", high)) if bound.ndim}
    if size is not None:
        sizes["size"] = size
    if not sizes:
        raise InputError("size: missing; it is required unless low or high is a list")
    distinct_sizes = set(map(validate_size, sizes.values()))
    if len(distinct_sizes) > 1:
        actual = " and ".join(f"{length} from {name}" for name, length in sizes.items())
        raise InputError(f"expected a consistent number of genes, got {actual}")
    return distinct_sizes.pop()


@kernel
def clip_to_bounds(value: float, low: float, high: float, is_integer: bool) -> float:
    """Return the valid value of a gene that is nearest to `value`."""
    return min(max(np.rint(value) if is_integer else value, low), high)


@kernel
def scale_to_bounds(u: float, low: float, high: float, is_integer: bool) -> float:
    """Map `u` in [0, 1) uniformly onto the valid values of a gene."""
    offset = np.floor(u * (high - low + 1)) if is_integer else u * (high - low)
    return float(min(low + offset, high))


@kernel
def _sample_uniform(out: Array, low: Array, high: Array, is_integer: bool, key: int) -> None:
    """Fill `out`, (n, size) float64, uniformly between the (size,) bounds."""
    for row in range(len(out)):
        stream = derive_substream(key, row)
        for gene in range(len(low)):
            u = random_uniform(stream, gene)
            out[row, gene] = scale_to_bounds(u, low[gene], high[gene], is_integer)
