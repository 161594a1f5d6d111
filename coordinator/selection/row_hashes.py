"""The hashing and comparison of genomes as rows of machine words. -0.0 equals 0.0."""

import functools

import numpy as np

from skerry.shared.jit import inline_kernel_helper
from skerry.shared.population import Array

_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_NEGATIVE_ZERO_BITS = np.float64(-0.0).view(np.uint64)
_ZERO_BITS = np.uint64(0)


def view_as_words(genomes: Array) -> tuple[Array, np.uint64, Array]:
    """Return the arguments of `hash_row` for (n, gene_count) `genomes`.

    Returns:
        words: (n, word_count) unsigned integers.
        zero_bits: A word that is treated as 0.
        multipliers: (word_count,) uint64.
    """
    genome_bytes = np.ascontiguousarray(genomes).view(np.uint8)
    words = genome_bytes.view(np.uint64 if genome_bytes.shape[1] % 8 == 0 else np.uint8)
    zero_bits = _NEGATIVE_ZERO_BITS if genomes.dtype == np.float64 else _ZERO_BITS
    return words, zero_bits, _compute_multipliers(words.shape[1])


@functools.lru_cache(maxsize=4)
def _compute_multipliers(word_count: int) -> Array:
    return np.full(word_count, _MULTIPLIER).cumprod()


@inline_kernel_helper
def hash_row(
    words: Array, zero_bits: np.uint64, multipliers: Array, row: int, bit_count: int
) -> np.int64:
    """Return an integer below 2**bit_count, which is equal for equal rows."""
    total = np.uint64(0)
    for column in range(words.shape[1]):  # a sum of independent terms vectorizes
        word = _normalize_word(words[row, column], zero_bits)
        total += (word ^ (word >> np.uint64(32))) * multipliers[column]
    return np.int64(total >> np.uint64(64 - bit_count))


@inline_kernel_helper
def are_rows_equal(words: Array, zero_bits: np.uint64, row: int, other_row: int) -> bool:
    are_equal = True
    for column in range(words.shape[1]):
        other_word = _normalize_word(words[other_row, column], zero_bits)
        are_equal &= _normalize_word(words[row, column], zero_bits) == other_word
    return are_equal


@inline_kernel_helper
def _normalize_word(word: np.uint64, zero_bits: np.uint64) -> np.uint64:
    return np.uint64(0) if np.uint64(word) == zero_bits else np.uint64(word)
