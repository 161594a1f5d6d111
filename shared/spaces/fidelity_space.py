"""The space of a run with `fidelity`: the user's genes, followed by one that holds the fidelity.

An evaluation is thus identified by its genome alone, as tasks, the cache, the store and the checks
of the fitness function require. Decoding drops the last gene.
"""

from typing import Any

import numpy as np

from skerry.shared.fidelity import Fidelity
from skerry.shared.population import Array
from skerry.shared.random_streams import Stream
from skerry.shared.spaces.base import Space
from skerry.shared.spaces.numeric import NumericSpace

COST_TOLERANCE = 1e-7
"""For the rounding errors in a sum of costs."""


def append_fidelity(genomes: Array, fidelity: float | Array) -> Array:
    """Return (n, size + 1) genomes from (n, size) genomes, and one fidelity or (n,) of them."""
    return np.hstack([genomes, np.full(len(genomes), fidelity, np.float64)[:, None]])


def remove_fidelity(genomes: Array) -> Array:
    """Invert `append_fidelity`."""
    return np.ascontiguousarray(genomes[:, :-1])


def get_fidelities(genomes: Array, fidelity: Fidelity) -> Array:
    """Return the (n,) fidelities, as integers if the fitness function receives integers."""
    return genomes[:, -1].astype(np.int64 if fidelity.is_integer else np.float64)


def compute_costs(genomes: Array, fidelity: Fidelity) -> Array:
    """Return the (n,) costs of the evaluations. The full fidelity costs exactly 1."""
    return genomes[:, -1] / fidelity.high


class FidelitySpace(Space):
    """Pairs of a genome and a fidelity. A genome from the user has the full fidelity."""

    def __init__(self, search_space: NumericSpace, fidelity: Fidelity) -> None:
        self.search_space = search_space
        self.fidelity = fidelity

    @property
    def size(self) -> int:
        return self.search_space.size

    def allocate_genomes(self, count: int) -> Array:
        return append_fidelity(self.search_space.allocate_genomes(count), self.fidelity.high)

    def sample(self, stream: Stream, out: Array) -> None:
        genomes = self.search_space.allocate_genomes(len(out))
        self.search_space.sample(stream, genomes)
        out[:] = append_fidelity(genomes, self.fidelity.high)

    def decode(self, genomes: Array) -> Array:
        return self.search_space.decode(remove_fidelity(genomes))

    def encode(self, genomes: object, *, clip: bool = False) -> Array:
        return append_fidelity(self.search_space.encode(genomes, clip=clip), self.fidelity.high)

    def get_cache_key(self, genome: Array) -> bytes:
        return self.search_space.get_cache_key(genome[:-1]) + genome[-1:].tobytes()

    def list_cache_keys(self, genomes: Array) -> list[bytes]:
        keys = self.search_space.list_cache_keys(remove_fidelity(genomes))
        return [key + genome[-1:].tobytes() for key, genome in zip(keys, genomes, strict=True)]

    def get_cardinality(self) -> float:
        """A run uses at most two fidelities."""
        fidelity_count = 1 if self.fidelity.low == self.fidelity.high else 2
        return fidelity_count * self.search_space.get_cardinality()

    def compute_mean_distance(self, first: Array, second: Array) -> float:
        return self.search_space.compute_mean_distance(first[:, :-1], second[:, :-1])

    def describe(self) -> dict[str, Any]:
        """A store holds the fidelity under a key of its own."""
        return self.search_space.describe()


def get_search_space(space: Space) -> Space:
    """Return the space that the user passed."""
    return space.search_space if isinstance(space, FidelitySpace) else space
