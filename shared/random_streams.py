"""Counter-based random numbers.

Every draw is a pure function of the seed, island, generation, offspring index, purpose and draw
number. Nothing has state, so a task gives the same result when it is repeated or runs elsewhere.

A kernel receives `key = stream.derive_key(purpose)`, calls `derive_substream(key, row)` for each
row of its batch, and numbers its draws from that substream itself.

The generator is SplitMix64: Steele, Lea and Flood (2014), "Fast Splittable Pseudorandom Number
Generators".
"""

import inspect
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from skerry.shared.jit import kernel

# The purposes. Every seed's result depends on these numbers: append, and never renumber.
SAMPLE, SELECT, PAIR, CROSS, MUTATE, REPAIR, EVALUATE, ROUTE, EMIGRATE, IMMIGRATE = range(10)

_GOLDEN_GAMMA = np.uint64(0x9E3779B97F4A7C15)
"""SplitMix64's increment."""
_MAX_GAP = 10**15
"""A distance between hits that exceeds the length of any batch, and cannot overflow."""


class Stream(NamedTuple):
    """The source of random numbers for one generation of one island.

    Attributes:
        root_key: A hash of the seed, the island and the generation.
        offspring_index: The index, within the generation, of the first offspring of the batch.
    """

    root_key: int
    offspring_index: int = 0

    @classmethod
    def from_seed(cls, seed: int, island: int, generation: int) -> "Stream":
        """Return the stream of an island's generation, at offspring index 0."""
        return tuple.__new__(cls, (_derive_root_key(seed, island, generation), 0))

    def advance(self, count: int) -> "Stream":
        """Return the stream that starts `count` offspring later."""
        return tuple.__new__(Stream, (self.root_key, self.offspring_index + count))

    def derive_key(self, purpose: int) -> int:
        """Return the key for a kernel whose row 0 is at this stream's offspring index."""
        return _derive_key(self.root_key, purpose) + self.offspring_index

    def generator(self, purpose: int = SELECT) -> np.random.Generator:
        """Create a NumPy generator, for code that is not a compiled kernel.

        Its seed depends only on the stream and on `purpose`. Two calls with the same `purpose`
        therefore produce the same numbers: call it once, and reuse the generator.

        Args:
            purpose: A small non-negative integer. Different values give independent generators.

        Returns:
            A new generator.
        """
        return np.random.default_rng(self.derive_key(purpose))


def has_rng_parameter(function: Callable[..., object]) -> bool:
    """Return whether a user's function has a parameter named `rng`."""
    try:
        return "rng" in inspect.signature(function).parameters
    except ValueError:  # some built-in functions have no signature
        return False


@kernel
def _mix_bits(word: np.uint64) -> np.uint64:
    """Apply SplitMix64's output function."""
    word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return word ^ (word >> np.uint64(31))


@kernel
def derive_substream(key: int, row: int) -> np.uint64:
    """Return the substream of one row of a batch, which the `random_*` kernels draw from."""
    return _mix_bits(np.uint64(key + row) * _GOLDEN_GAMMA + _GOLDEN_GAMMA)


@kernel
def random_uint64(stream: np.uint64, draw: int) -> np.uint64:
    """Return 64 random bits. `draw` is the counter: the same value gives the same bits."""
    return _mix_bits(stream + np.uint64(draw) * _GOLDEN_GAMMA)


@kernel
def _derive_key(key: int, index: int) -> int:
    """Return a key of 62 bits, so that adding an offspring index to it cannot overflow."""
    return int(np.int64(random_uint64(derive_substream(key, 0), index) >> np.uint64(2)))


@kernel
def _derive_root_key(seed: int, island: int, generation: int) -> int:
    return _derive_key(_derive_key(seed, island), generation)


@kernel
def random_uniform(stream: np.uint64, draw: int) -> float:
    """Return a uniform variate in [0, 1), with 53 random bits."""
    return float(np.int64(random_uint64(stream, draw) >> np.uint64(11))) * 2.0**-53


@kernel
def random_int(stream: np.uint64, draw: int, limit: int) -> int:
    """Return a uniform integer in [0, limit). `limit` must be far below 2**53."""
    return int(random_uniform(stream, draw) * limit)


@kernel
def random_normal(stream: np.uint64, draw: int) -> float:
    """Return a standard normal variate (Box-Muller). It consumes `draw` and `draw + 1`."""
    radius = math.sqrt(-2.0 * math.log(1.0 - random_uniform(stream, draw)))
    return radius * math.cos(2.0 * math.pi * random_uniform(stream, draw + 1))


@kernel
def sample_next_position(stream: np.uint64, draw: int, previous: int, log_miss: float) -> int:
    """Return the first hit after position `previous`, if every position is hit with probability p.

    `log_miss` is log(1 - p). Sampling the geometric gap costs one draw per hit, not per position.
    """
    gap = math.log(1.0 - random_uniform(stream, draw)) / log_miss
    return previous + 1 + (int(gap) if 0 <= gap < _MAX_GAP else _MAX_GAP)
