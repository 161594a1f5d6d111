"""A generated problem instance, and the baseline's settings for it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from benchmarks.discrete.moves import Move

TUNING, HELD_OUT = "tuning", "held-out"


@dataclass(frozen=True)
class CompiledFitness:
    """A fitness function to minimize: a compiled `function(genome, *data)` and its data."""

    function: Callable[..., float]
    data: tuple[Any, ...]

    def __call__(self, genome: np.ndarray) -> float:
        return self.function(genome, *self.data)


@dataclass(frozen=True)
class Instance:
    """A problem to minimize.

    Attributes:
        name: The family and the size.
        half: `TUNING` or `HELD_OUT`.
        space: The skerry search space.
        fitness: A function of one decoded genome.
        move: The neighborhood that suits the problem. Only simulated annealing is given it.
        temperatures: Annealing's first and last temperature, as multiples of the mean absolute
            difference that `move` makes to a random genome. `python -m benchmarks.discrete`
            compares them with a grid of others.
    """

    name: str
    half: str
    space: Any
    fitness: Callable[[np.ndarray], float]
    move: Move
    temperatures: tuple[float, float]
