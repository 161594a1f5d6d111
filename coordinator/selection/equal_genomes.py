"""The rows of a population that equal given genomes. -0.0 equals 0.0."""

import numpy as np

from skerry.coordinator.selection.row_hashes import hash_row, view_as_words
from skerry.shared.jit import kernel
from skerry.shared.lazy_genomes import is_lazy
from skerry.shared.population import Array

_FILTER_BITS = 16


def find_equal_rows(genomes: Array, genome: Array) -> Array:
    """Return the indices of the rows of `genomes` that equal `genome`."""
    if is_lazy(genomes):
        return np.flatnonzero([np.array_equal(row, genome) for row in genomes])
    return (genomes == genome).all(axis=1).nonzero()[0]  # type: ignore[no-any-return]


class GenomeIndex:
    """For each of the (k, ...) `offspring`, the rows of the (n, ...) `genomes` that equal it.

    It takes one pass over `genomes`, and stays valid while offspring replace rows.
    """

    def __init__(self, genomes: Array, offspring: Array) -> None:
        if len(offspring) == 1:
            rows = find_equal_rows(genomes, offspring[0])
            self._offspring_keys, keys = [b""], [b""] * len(rows)
        else:
            is_used = np.zeros(2**_FILTER_BITS, np.bool_)
            is_used[_compute_hashes(offspring)] = True
            rows = is_used[_compute_hashes(genomes)].nonzero()[0]
            self._offspring_keys, keys = _list_keys(offspring), _list_keys(genomes[rows])
        self._keys_by_row: dict[int, bytes] = dict(zip(rows.tolist(), keys, strict=True))
        self._rows_by_key: dict[bytes, list[int]] = {}
        for row, key in self._keys_by_row.items():
            self._rows_by_key.setdefault(key, []).append(row)

    def get_equal_rows(self, offspring_row: int) -> list[int] | None:
        return self._rows_by_key.get(self._offspring_keys[offspring_row])

    def replace_row(self, row: int, offspring_row: int) -> None:
        """Record that `row`, which may be new, now holds an offspring that equals no other row."""
        if row in self._keys_by_row:
            self._rows_by_key[self._keys_by_row[row]].remove(row)
        key = self._keys_by_row[row] = self._offspring_keys[offspring_row]
        self._rows_by_key[key] = [row]


def _list_keys(genomes: Array) -> list[bytes]:
    if genomes.dtype.kind == "f":
        genomes = genomes + 0.0
    return [genome.tobytes() for genome in genomes]


def _compute_hashes(genomes: Array) -> Array:
    """Return (n,) integers below 2**_FILTER_BITS, which are equal for equal genomes."""
    hashes = np.empty(len(genomes), np.int64)
    _hash_rows(*view_as_words(genomes), hashes)
    return hashes


@kernel
def _hash_rows(words: Array, zero_bits: np.uint64, multipliers: Array, hashes: Array) -> None:
    """Fill the (n,) `hashes` from the result of `view_as_words`."""
    for row in range(len(words)):
        hashes[row] = hash_row(words, zero_bits, multipliers, row, _FILTER_BITS)
