"""Permutations of 0..size-1, encoded as int32."""

import dataclasses
import math
import reprlib
from typing import Any, Self

import numpy as np

from skerry.shared.errors import InputError
from skerry.shared.jit import kernel
from skerry.shared.population import Array
from skerry.shared.random_streams import SAMPLE, Stream, derive_substream, random_int
from skerry.shared.spaces.base import ActiveIf, GenomeSize, VectorSpace
from skerry.shared.validation import validated_dataclass

_MAX_COUNTED_SIZE = 30
"""No run exhausts 30! genomes, and a much larger factorial would overflow a float."""


@validated_dataclass
class Permutation(VectorSpace):
    """The space of orderings of `size` elements.

    The fitness function receives an int64 array of shape (size,) that contains every integer from
    0 to size - 1 once, or (n, size) with one permutation per row if it is vectorized.

    Args:
        size: The number of elements, from 1 to 100,000,000.
        active_if: In a dict space, the [condition](../search-spaces.md#conditional-parameters)
            under which this array exists.

    Raises:
        InputError: If `size` is not an integer in that range.
    """

    size: GenomeSize
    active_if: ActiveIf = dataclasses.field(default=None, kw_only=True, repr=False, hash=False)

    @classmethod
    def from_description(cls, description: dict[str, Any]) -> Self:
        """Invert `describe`."""
        return cls(description["size"])

    def allocate_genomes(self, count: int) -> Array:
        return np.empty((count, self.size), np.int32)

    def sample(self, stream: Stream, out: Array) -> None:
        _sample_permutations(out, stream.derive_key(SAMPLE))

    def decode(self, genomes: Array) -> Array:
        return genomes.astype(np.int64)

    def get_cardinality(self) -> float:
        return math.factorial(min(self.size, _MAX_COUNTED_SIZE))

    def _encode(self, values: Array, clip: bool) -> Array:
        is_invalid = (np.sort(values, axis=1) != np.arange(self.size)).any(axis=1)
        if is_invalid.any():
            genome = reprlib.repr(values[is_invalid.argmax()].tolist())
            raise InputError(f"expected a permutation of 0..{self.size - 1}, got {genome}")
        return values.astype(np.int32, order="C")


@kernel
def shuffle_segment(
    genome: Array, start: int, stop: int, stream: np.uint64, first_draw: int
) -> None:
    """Shuffle `genome[start:stop]` in place (Fisher-Yates). `genome` is (size,) int32."""
    for length in range(stop - start, 1, -1):
        last = start + length - 1
        other = start + random_int(stream, first_draw + length, length)
        genome[last], genome[other] = genome[other], genome[last]


@kernel
def _sample_permutations(out: Array, key: int) -> None:
    """Fill `out`, (n, size) int32, with uniformly random permutations."""
    size = out.shape[1]
    for row in range(len(out)):
        for gene in range(size):
            out[row, gene] = gene
        shuffle_segment(out[row], 0, size, derive_substream(key, row), 0)
