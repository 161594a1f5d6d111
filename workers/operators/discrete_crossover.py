"""Crossovers that exchange genes between two parents, for bits, numbers and categories."""

from typing import ClassVar

import numpy as np

from skerry.shared.jit import kernel
from skerry.shared.population import Array
from skerry.shared.random_streams import CROSS, Stream, derive_substream, random_int, random_uint64
from skerry.shared.spaces.base import Space
from skerry.shared.spaces.bits import ALL_ONES, ONE, Bits
from skerry.shared.spaces.categories import Categories
from skerry.shared.spaces.numeric import Integers, Reals
from skerry.shared.validation import validated_dataclass
from skerry.workers.operators.base import Crossover, sample_two_indices


class _DiscreteCrossover(Crossover):
    supported_spaces = (Bits, Reals, Integers, Categories)
    _cut_count: ClassVar[int]
    """The number of cut points, or 0 for uniform crossover."""

    def cross(self, space: Space, genomes: Array, rows: Array, stream: Stream) -> None:
        exchange_genes = _exchange_bits if isinstance(space, Bits) else _exchange_numbers
        exchange_genes(genomes, rows, space.size, self._cut_count, stream.derive_key(CROSS))


@validated_dataclass
class OnePoint(_DiscreteCrossover):
    """One-point crossover for `Bits`, `Reals`, `Integers`, `Categories` and dict spaces.

    The parents exchange all genes after a uniformly random cut point.
    """

    _cut_count = 1


@validated_dataclass
class TwoPoint(_DiscreteCrossover):
    """Two-point crossover for `Bits`, `Reals`, `Integers`, `Categories` and dict spaces.

    The parents exchange all genes between two distinct, uniformly random cut points. With fewer
    than three genes, it equals `OnePoint`.
    """

    _cut_count = 2


@validated_dataclass
class Uniform(_DiscreteCrossover):
    """Uniform crossover for `Bits`, `Reals`, `Integers`, `Categories` and dict spaces.

    The parents exchange every gene independently with probability 0.5.

    Syswerda (1989), "Uniform Crossover in Genetic Algorithms".
    """

    _cut_count = 0


@kernel
def _sample_segment(stream: np.uint64, size: int, cut_count: int) -> tuple[int, int]:
    """Return the start and stop of the genes that may be exchanged. Cuts lie between genes."""
    if cut_count == 0:
        return 0, size
    if cut_count == 1 or size < 3:
        return 1 + random_int(stream, 0, size - 1), size
    first, second = sample_two_indices(stream, 0, size - 1)
    return first + 1, second + 1


@kernel
def _exchange_bits(genomes: Array, rows: Array, size: int, cut_count: int, key: int) -> None:
    """Cross the pairs that start at `rows` of `genomes`, (n, word_count) uint64."""
    for row in rows:
        stream = derive_substream(key, row)
        start, stop = _sample_segment(stream, size, cut_count)
        for word in range(start >> 6, (stop + 63) >> 6):
            mask = ALL_ONES if cut_count else random_uint64(stream, word)
            if word == start >> 6:
                mask &= ALL_ONES << np.uint64(start & 63)
            if word == stop >> 6:
                mask &= ~(ALL_ONES << np.uint64(stop & 63))
            # Flipping the bits that differ, in both parents, exchanges them.
            mask &= genomes[row, word] ^ genomes[row + 1, word]
            genomes[row, word] ^= mask
            genomes[row + 1, word] ^= mask


@kernel
def _exchange_numbers(genomes: Array, rows: Array, size: int, cut_count: int, key: int) -> None:
    """Cross the pairs that start at `rows` of `genomes`, (n, size) numbers."""
    for row in rows:
        stream = derive_substream(key, row)
        start, stop = _sample_segment(stream, size, cut_count)
        for block_start in range(start, stop, 64):
            mask = ALL_ONES if cut_count else random_uint64(stream, block_start)
            block_stop = min(block_start + 64, stop)
            a, b = genomes[row, block_start:block_stop], genomes[row + 1, block_start:block_stop]
            for gene in range(len(a)):  # it compiles to masked SIMD moves
                is_exchanged = (mask >> np.uint64(gene)) & ONE
                first, second = a[gene], b[gene]
                a[gene] = second if is_exchanged else first
                b[gene] = first if is_exchanged else second
