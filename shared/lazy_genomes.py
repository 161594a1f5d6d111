"""Genomes that are held as the indices of samples, and computed where their genes are needed.

A `LazyGenomes` stands in for the array of genomes in a proposal, a task, a result or a population.
It has the part of the array interface that selects and joins rows, and those operations cost
nothing for each gene. Any other use converts it to an array.
"""

import struct
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeGuard, cast

import numpy as np

from skerry.shared.distribution import DIGEST_BYTES, Distribution
from skerry.shared.perturbations import MEAN_INDEX
from skerry.shared.population import Array

MIN_LAZY_GENES = 1001
"""Smaller genomes are inexpensive to send, and tables have a column for each of their genes."""
MAX_EXPANDED_BYTES = 200_000_000
"""The limit on the lazy genomes that a result's population or an export converts to arrays."""

_CACHE_KEY = struct.Struct(f"<{DIGEST_BYTES}siI")
"""The distribution's digest, the sample's index, and a checksum of its position in the run."""


class Sample(NamedTuple):
    distribution: Distribution
    sample_index: int

    def compute_cache_key(self, position: tuple[int, ...]) -> bytes:
        """Return a key from which `parse_cache_key` recovers the sample. Stores hold it."""
        checksum = zlib.crc32(" ".join(map(str, position)).encode())
        return _CACHE_KEY.pack(self.distribution.digest, self.sample_index, checksum)

    def compute_genome(self) -> Array:
        genome = np.empty(len(self.distribution.mean))
        self.distribution.fill_sample(self.sample_index, genome)
        return genome


def parse_cache_key(key: bytes) -> tuple[bytes, int]:
    """Return the distribution's digest and the sample's index."""
    digest, sample_index, _ = _CACHE_KEY.unpack(key)
    return digest, sample_index


class LazyGenomes:
    """An (n, gene_count) float64 array, whose rows are `samples`."""

    dtype = np.dtype(np.float64)
    ndim = 2
    strides = (0, dtype.itemsize)
    """A row occupies no memory of its own, as in a broadcast array."""

    def __init__(self, samples: list[Sample], gene_count: int) -> None:
        self.samples = samples
        self.gene_count = gene_count

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.samples), self.gene_count

    @property
    def nbytes(self) -> int:
        """The size after conversion to an array."""
        return len(self.samples) * self.gene_count * self.dtype.itemsize

    def __len__(self) -> int:
        return len(self.samples)

    def __iter__(self) -> Iterator[Array]:
        return map(Sample.compute_genome, self.samples)

    def __getitem__(self, rows: Any) -> Any:
        """Return one row as an array, or several as lazy genomes."""
        if isinstance(rows, slice):
            return LazyGenomes(self.samples[rows], self.gene_count)
        if isinstance(rows, int | np.integer):
            return self.samples[rows].compute_genome()
        if isinstance(rows, tuple):
            return np.asarray(self)[rows]
        return self.take(np.arange(len(self))[rows])

    def __setitem__(self, rows: int | slice | Array, genomes: Array) -> None:
        indices = np.arange(len(self))[rows]
        samples = _list_samples(genomes if indices.ndim else genomes[None])
        for row, sample in zip(np.atleast_1d(indices).tolist(), samples, strict=True):
            self.samples[row] = sample

    def take(self, rows: Array, axis: int = 0) -> "LazyGenomes":
        assert axis == 0
        return LazyGenomes([self.samples[row] for row in rows.tolist()], self.gene_count)

    def repeat(self, count: int, axis: int) -> "LazyGenomes":
        return self.take(np.arange(len(self)).repeat(count), axis)

    def copy(self) -> "LazyGenomes":
        return LazyGenomes(self.samples.copy(), self.gene_count)

    def to_bytes(self) -> bytes:
        """Serialize each distribution once. Checkpoints hold this format."""
        distributions = dict.fromkeys(sample.distribution for sample in self.samples)
        numbers = {distribution: number for number, distribution in enumerate(distributions)}
        blobs = [distribution.to_bytes() for distribution in distributions]
        header = [self.gene_count, len(blobs), len(self), *map(len, blobs)]
        header += [value for source, index in self.samples for value in (numbers[source], index)]
        return b"".join([np.array(header, "<i8").tobytes(), *blobs])

    @classmethod
    def from_bytes(cls, data: bytes) -> "LazyGenomes":
        """Invert `to_bytes`."""
        words = np.frombuffer(data, "<i8")
        gene_count, blob_count, row_count = words[:3].tolist()
        _, lengths, rows, blobs = np.split(words, np.cumsum([3, blob_count, 2 * row_count]))
        parts = np.split(blobs.view(np.uint8), lengths.cumsum())[:-1]
        distributions = [Distribution.from_bytes(part.data) for part in parts]
        pairs = rows.reshape(-1, 2).tolist()
        return cls([Sample(distributions[number], index) for number, index in pairs], gene_count)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        genomes = np.empty(self.shape)
        for (distribution, sample_index), genome in zip(self.samples, genomes, strict=True):
            distribution.fill_sample(sample_index, genome)
        return genomes

    def __array_function__(
        self, function: Callable[..., Any], types: object, args: Sequence[Any], kwargs: Any
    ) -> Any:
        if function is np.concatenate and len(args) == 1 and not kwargs:
            samples = [sample for part in args[0] for sample in _list_samples(part)]
            return LazyGenomes(samples, self.gene_count)
        return function(*map(_expand_argument, args), **kwargs)


def is_lazy(genomes: object) -> TypeGuard[LazyGenomes]:
    return type(genomes) is LazyGenomes


def create_lazy_genomes(distribution: Distribution, sample_indices: Iterable[int]) -> Array:
    """Return samples of `distribution`, typed as the array that they stand in for."""
    samples = [Sample(distribution, index) for index in sample_indices]
    return cast(Array, LazyGenomes(samples, len(distribution.mean)))


def convert_to_lazy(genomes: Array) -> Array:
    """Return (n, gene_count) genomes in a form whose repeated rows share their genes."""
    return cast(Array, LazyGenomes(_list_samples(genomes), genomes.shape[1]))


def count_expandable_rows(genomes: Array | LazyGenomes) -> int:
    """Return how many rows may be converted to an array: all, unless they are lazy and large."""
    if is_lazy(genomes) and genomes.nbytes > MAX_EXPANDED_BYTES:
        return max(len(genomes) * MAX_EXPANDED_BYTES // genomes.nbytes, 1)
    return len(genomes)


def compare_rows(genomes: Array, expected: Array) -> Array:
    """Return an (n,) mask of the rows of `genomes` that equal the same row of `expected`."""
    expected = expected[: len(genomes)]
    if not is_lazy(expected):
        is_equal: Array = (genomes == expected).all(axis=1)
        return is_equal
    if is_lazy(genomes):
        pairs = zip(genomes.samples, expected.samples, strict=True)
        return np.array([first == second for first, second in pairs], bool)
    return np.array(list(map(np.array_equal, genomes, expected)), bool)


def are_equal(genomes: Array, expected: Array) -> bool:
    """Return whether `genomes` are all the rows of `expected`."""
    if type(genomes) is type(expected) is np.ndarray and genomes.tobytes() == expected.tobytes():
        return True  # several times faster for a small generation
    return len(genomes) == len(expected) and bool(compare_rows(genomes, expected).all())


def _list_samples(genomes: Array) -> list[Sample]:
    if is_lazy(genomes):
        return genomes.samples
    return [Sample(Distribution.from_genome(genome), MEAN_INDEX) for genome in genomes]


def _expand_argument(argument: Any) -> Any:
    if isinstance(argument, list | tuple):
        return type(argument)(map(_expand_argument, argument))
    return np.asarray(argument) if is_lazy(argument) else argument
