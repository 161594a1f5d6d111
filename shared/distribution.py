"""The search distribution of one generation, from which any process rebuilds its samples."""

import hashlib
import struct
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from skerry.shared.perturbations import MEAN_INDEX, fill_sample, get_noise_tables
from skerry.shared.population import Array

DIGEST_BYTES = 8

_HEADER = struct.Struct("<5q")
"""The key, `is_antithetic`, and the lengths of `mean`, `scale` and `low`. Stores hold it."""


@dataclass(frozen=True, eq=False)
class Distribution:
    """A Gaussian with independent genes, whose samples are clipped to the bounds.

    Attributes:
        mean: (n,) float64.
        scale: (n,) float64 standard deviations, or (1,) for all genes.
        bounds: (2, n) float64 lower and upper bounds, or (2, 1) for all genes.
        key: The key of the noise vectors.
        is_antithetic: Whether samples 2i and 2i + 1 have noise vector i, with opposite signs.
    """

    mean: Array
    scale: Array
    bounds: Array
    key: int
    is_antithetic: bool = False

    @classmethod
    def from_genome(cls, genome: Array) -> Self:
        """Return a distribution whose sample `MEAN_INDEX` is a copy of `genome`."""
        return cls(genome.copy(), np.zeros(1), np.array([[-np.inf], [np.inf]]), key=0)

    @classmethod
    def from_bytes(cls, data: bytes | memoryview) -> Self:
        """Invert `to_bytes`."""
        key, is_antithetic, mean_length, scale_length, _ = _HEADER.unpack_from(data)
        values = np.frombuffer(data, offset=_HEADER.size).copy()
        mean, scale, bounds = np.split(values, [mean_length, mean_length + scale_length])
        return cls(mean, scale, bounds.reshape(2, -1), key, bool(is_antithetic))

    def to_bytes(self) -> bytes:
        return b"".join(self._list_buffers())

    @cached_property
    def digest(self) -> bytes:
        """`DIGEST_BYTES` bytes that identify the distribution, in cache keys and in a store."""
        hasher = hashlib.sha256()
        for buffer in self._list_buffers():
            hasher.update(buffer)
        return hasher.digest()[:DIGEST_BYTES]

    def fill_sample(self, index: int, out: Array) -> None:
        """Fill the (n,) array `out` with the sample that has this index."""
        noise_index, is_negated = divmod(index, 2) if self.is_antithetic else (index, 0)
        sign = 0.0 if index == MEAN_INDEX else 1.0 - 2 * is_negated
        low, high = self.bounds
        tables = get_noise_tables()
        fill_sample(tables, self.key, noise_index, sign, self.mean, self.scale, low, high, out)

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.mean, self.scale, self.bounds, self.key, self.is_antithetic)

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def _list_buffers(self) -> list[bytes | memoryview]:
        lengths = len(self.mean), len(self.scale), self.bounds.shape[1]
        header = _HEADER.pack(self.key, self.is_antithetic, *lengths)
        return [header, self.mean.data, self.scale.data, self.bounds.data]


def compact_genes(values: Array) -> Array:
    """Return (..., n) values as a new (..., 1) array if all genes have the same, or else as is."""
    first = values[..., :1]
    return first.copy() if (values == first).all() else values
