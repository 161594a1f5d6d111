"""Subsets of a fixed number of items, encoded as ascending int32 indices."""

import dataclasses
import math
import reprlib
from functools import cached_property
from typing import Any, Self

import numpy as np

from skerry.shared.errors import InputError
from skerry.shared.jit import kernel
from skerry.shared.population import Array
from skerry.shared.random_streams import SAMPLE, Stream, derive_substream, random_int
from skerry.shared.spaces.base import (
    MAX_CARDINALITY,
    ActiveIf,
    GenomeSize,
    VectorSpace,
    reject_invalid_genes,
)
from skerry.shared.validation import validated_dataclass


@validated_dataclass
class Subset(VectorSpace):
    """The space of selections of exactly `count` of `size` items.

    The fitness function receives an int64 array of shape (count,) that contains distinct indices
    from 0 to size - 1 in ascending order, or (n, count) if it is vectorized.

    Args:
        size: The number of items, from 1 to 100,000,000.
        count: The number of selected items, from 1 to `size`.
        active_if: In a dict space, the [condition](../search-spaces.md#conditional-parameters)
            under which this array exists.

    Raises:
        InputError: If `size` or `count` is not an integer in its range.
    """

    size: GenomeSize
    count: GenomeSize
    active_if: ActiveIf = dataclasses.field(default=None, kw_only=True, repr=False, hash=False)

    def __post_init__(self) -> None:
        if self.count > self.size:
            raise InputError(f"count: expected at most the size of {self.size}, got {self.count}")

    @classmethod
    def from_description(cls, description: dict[str, Any]) -> Self:
        """Invert `describe`."""
        return cls(description["size"], description["count"])

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"count": self.count}

    @cached_property
    def gene_count(self) -> int:
        return self.count

    def allocate_genomes(self, count: int) -> Array:
        return np.empty((count, self.count), np.int32)

    def sample(self, stream: Stream, out: Array) -> None:
        _sample_subsets(out, self.size, stream.derive_key(SAMPLE))

    def decode(self, genomes: Array) -> Array:
        return genomes.astype(np.int64)

    def get_cardinality(self) -> float:
        smaller_count = min(self.count, self.size - self.count, MAX_CARDINALITY.bit_length())
        return min(math.comb(self.size, smaller_count), MAX_CARDINALITY)

    def compute_mean_distance(self, first: Array, second: Array) -> float:
        items = np.sort(np.hstack([first, second]), axis=1)
        common_counts = (items[:, 1:] == items[:, :-1]).sum(axis=1)
        return float(1 - common_counts.mean() / self.count)

    def encode(self, genomes: object, *, clip: bool = False) -> Array:
        if isinstance(genomes, list | tuple):
            genomes = [list(row) if isinstance(row, set | frozenset) else row for row in genomes]
        return super().encode(genomes, clip=clip)

    def _encode(self, values: Array, clip: bool) -> Array:
        is_index = (values >= 0) & (values < self.size) & (values == np.floor(values))
        reject_invalid_genes(~is_index, values, f"an index from 0 to {self.size - 1}")
        genomes = np.sort(values.astype(np.int32, order="C"), axis=1)
        has_repeats = (genomes[:, 1:] == genomes[:, :-1]).any(axis=1)
        if has_repeats.any():
            genome = reprlib.repr(values[has_repeats.argmax()].tolist())
            raise InputError(f"expected {self.count} distinct indices, got {genome}")
        return genomes


@kernel
def find_absent_item(genome: Array, length: int, rank: int) -> int:
    """Return the item at index `rank` among those that the sorted `genome[:length]` lacks."""
    gene = 0
    while gene < length and genome[gene] <= rank + gene:
        gene += 1
    return rank + gene


@kernel
def replace_item(genome: Array, length: int, gene: int, item: int) -> None:
    """Replace `genome[gene]` by `item`, and restore the order of the int32 `genome[:length]`."""
    while gene > 0 and genome[gene - 1] > item:
        genome[gene] = genome[gene - 1]
        gene -= 1
    while gene + 1 < length and genome[gene + 1] < item:
        genome[gene] = genome[gene + 1]
        gene += 1
    genome[gene] = item


@kernel
def _sample_subsets(out: Array, size: int, key: int) -> None:
    """Fill `out`, (n, count) int32, with uniformly random subsets, in O(min(size, count**2))."""
    count = out.shape[1]
    for row in range(len(out)):
        stream, genome = derive_substream(key, row), out[row]
        if count * count < size:
            for gene in range(count):
                item = find_absent_item(genome, gene, random_int(stream, gene, size - gene))
                replace_item(genome, gene + 1, gene, item)
        else:  # selection sampling
            gene = 0
            for item in range(size):
                if random_int(stream, item, size - item) < count - gene:
                    genome[gene] = item
                    gene += 1
