"""Bit strings, packed into uint64 words. Bit i is bit i % 64 of word i // 64; padding is zero."""

import dataclasses
from typing import Any, Self

import numpy as np

from skerry.shared.jit import count_trailing_zeros, kernel
from skerry.shared.population import Array
from skerry.shared.random_streams import SAMPLE, Stream, derive_substream, random_uint64
from skerry.shared.spaces.base import ActiveIf, GenomeSize, VectorSpace, reject_invalid_genes
from skerry.shared.validation import validated_dataclass

ONE = np.uint64(1)
ALL_ONES = np.uint64(2**64 - 1)

_MAX_COUNTED_SIZE = 99
"""No run exhausts 2**99 genomes, and a much larger power would overflow a float."""


@validated_dataclass
class Bits(VectorSpace):
    """The space of bit strings of a fixed length.

    The fitness function receives a bool array of shape (size,), or (n, size) if it is vectorized.

    Args:
        size: The number of bits, from 1 to 100,000,000.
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
        word_count = (self.size + 63) // 64
        return np.empty((count, word_count), np.uint64)

    def sample(self, stream: Stream, out: Array) -> None:
        _sample_bits(out, self.size, stream.derive_key(SAMPLE))

    def decode(self, genomes: Array) -> Array:
        packed = genomes.view(np.uint8)
        return np.unpackbits(packed, axis=1, count=self.size, bitorder="little").view(np.bool_)

    def get_cardinality(self) -> float:
        return 2.0 ** min(self.size, _MAX_COUNTED_SIZE)

    def compute_mean_distance(self, first: Array, second: Array) -> float:
        return float(np.bitwise_count(first ^ second).mean())

    def _encode(self, values: Array, clip: bool) -> Array:
        reject_invalid_genes((values != 0) & (values != 1), values, "0 or 1")
        return pack_bits(values.astype(bool))


def pack_bits(bits: Array) -> Array:
    """Encode (n, size) bools or integers of 0 and 1, without validation."""
    packed = np.packbits(bits, axis=1, bitorder="little")
    genomes = np.zeros((len(bits), (bits.shape[1] + 63) // 64), np.uint64)
    genomes.view(np.uint8)[:, : packed.shape[1]] = packed
    return genomes


@kernel
def flip_bit(words: Array, bit: int) -> None:
    """Invert one bit of a (word_count,) uint64 genome."""
    words[bit >> 6] ^= ONE << np.uint64(bit & 63)


@kernel
def is_bit_set(words: Array, bit: int) -> bool:
    """Return one bit of a (word_count,) uint64 genome."""
    return bool((words[bit >> 6] >> np.uint64(bit & 63)) & ONE)


@kernel
def find_lowest_set_bit(word: np.uint64) -> int:
    """Return the index of the least significant 1 bit."""
    return int(np.int64(count_trailing_zeros(word)))


@kernel
def _sample_bits(out: Array, size: int, key: int) -> None:
    """Fill `out`, (n, word_count) uint64, with uniformly random bit strings."""
    padding_bit_count = np.uint64(-size % 64)
    for row in range(len(out)):
        stream = derive_substream(key, row)
        for word in range(out.shape[1]):
            out[row, word] = random_uint64(stream, word)
        out[row, -1] &= ALL_ONES >> padding_bit_count
