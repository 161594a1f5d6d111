"""The interfaces of operators, and their shared helpers.

An operator modifies one batch of encoded genomes, (n, ...), in place. Its `space` is an instance of
one of its `supported_spaces`.
"""

import functools
import math
from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np

from skerry.shared.jit import kernel
from skerry.shared.population import Array
from skerry.shared.random_streams import Stream, random_int
from skerry.shared.spaces.base import Space


class Operator:
    supported_spaces: ClassVar[tuple[type[Space], ...]] = (Space,)
    """The classes of the spaces that the operator accepts."""


class Crossover(Operator, ABC):
    @abstractmethod
    def cross(self, space: Any, genomes: Array, rows: Array, stream: Stream) -> None:
        """For each `row` in `rows`, replace the genomes `row` and `row + 1` by their offspring."""


class Mutation(Operator, ABC):
    @abstractmethod
    def mutate(self, space: Any, genomes: Array, stream: Stream) -> None:
        """Mutate the encoded `genomes` in place."""


class Repair(Operator, ABC):
    @abstractmethod
    def repair(self, space: Any, genomes: Array, stream: Stream) -> None:
        """Repair the encoded `genomes` in place, before their evaluation."""


class NoOpOperator(Crossover, Mutation):
    """Substitutes for an operator that the user disabled, or omitted where it has no default."""

    def cross(self, space: Space, genomes: Array, rows: Array, stream: Stream) -> None:
        pass

    def mutate(self, space: Space, genomes: Array, stream: Stream) -> None:
        pass


@functools.lru_cache
def compute_log_miss_probability(rate: float | None, size: int) -> float:
    """Return log(1 - rate) for `sample_next_position`. None means 1 / size, and at most 0.5."""
    if rate is None:
        rate = min(1 / size, 0.5)
    return math.log1p(-rate) if rate < 1 else -math.inf


@kernel
def sample_two_indices(stream: np.uint64, draw: int, limit: int) -> tuple[int, int]:
    """Return two distinct indices below `limit` in ascending order, or zeros if `limit` is 1.

    It consumes `draw` and `draw + 1`.
    """
    first = random_int(stream, draw, limit)
    second = random_int(stream, draw + 1, limit - 1)
    second += second >= first and limit > 1  # skips `first`
    return min(first, second), max(first, second)
