"""Differential evolution (DE) with binomial crossover and one-to-one survival.

A trial vector crosses its target with the mutant `base + F * (r1 - r2)`. For current-to-pbest, the
mutant starts at the target and moves toward the base. Unlike in the papers, each trial can draw its
F and CR from a range, and current-to-pbest has no archive.

References:
    Storn and Price (1997), "Differential evolution - a simple and efficient heuristic for global
    optimization over continuous spaces".
    Zhang and Sanderson (2009), "JADE: adaptive differential evolution with optional external
    archive".
"""

from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np

from skerry.coordinator.selection import ranking
from skerry.coordinator.selection.survival import select_one_to_one
from skerry.shared.algorithm import Algorithm, Proposal, State, Variation
from skerry.shared.algorithm_task import Task
from skerry.shared.jit import kernel
from skerry.shared.population import Array, Population
from skerry.shared.random_streams import SELECT, Stream, derive_substream, random_int
from skerry.shared.spaces.numeric import Integers, Reals
from skerry.shared.validation import (
    PositiveFloat,
    Probability,
    report_expected,
    validated_dataclass,
)
from skerry.workers.operators.differential import DifferentialVariation


@validated_dataclass
class DE:
    """Differential evolution with binomial crossover, for `Reals`, `Integers` and dicts.

    It takes one objective, and a population of at least 4. The classic DE/rand/1/bin is
    `DE("rand", 0.5, 0.9)`.

    Args:
        strategy: The base vector of a mutant: a random genome (`"rand"`), the best genome
            (`"best"`), or the target moved toward one of the best fifth (`"current-to-pbest"`).
        scale: F, the factor of the difference vector. It is a number, or a range `(low, high)`
            from which each trial vector draws a value.
        crossover_rate: CR, the probability that a gene comes from the mutant. It is a number or a
            range, as `scale` is.

    Raises:
        InputError: If an argument is invalid.
    """

    strategy: Annotated[
        Literal["current-to-pbest", "rand", "best"],
        report_expected('"current-to-pbest", "rand" or "best"'),
    ] = "current-to-pbest"
    scale: Annotated[
        PositiveFloat | tuple[PositiveFloat, PositiveFloat],
        report_expected("a number above 0, or a pair of them"),
    ] = (0.4, 1.0)
    crossover_rate: Annotated[
        Probability | tuple[Probability, Probability],
        report_expected("a number from 0 to 1, or a pair of them"),
    ] = (0.1, 1.0)

    def build(self, task: Task) -> Algorithm:
        """Return the strategy for one island, or raise `InputError` if `task` is unsupported."""
        task.require(self, Reals, Integers, least=4)
        size = task.resolve_population_size(task.compute_default_population_size())
        base_candidate_counts = {"rand": size, "best": 1, "current-to-pbest": max(2, size // 5)}
        variation = DifferentialVariation(
            scale_range=_to_range(self.scale),
            crossover_rate_range=_to_range(self.crossover_rate),
            starts_from_target=self.strategy == "current-to-pbest",
        )
        return DEStrategy(size, variation, base_candidate_counts[self.strategy])


def _to_range(value: float | tuple[float, float]) -> tuple[float, float]:
    return value if isinstance(value, tuple) else (value, value)


@dataclass(frozen=True)
class DEStrategy:
    """Proposes one trial vector per row, whose mates are (target, base, r1, r2)."""

    size: int
    variation: Variation
    base_candidate_count: int
    """The number of best genomes from which a base is drawn."""

    def start(self, empty: Population) -> State:
        return State(empty)

    def propose(self, state: State, stream: Stream) -> Proposal:
        population = state.population
        if len(population.scores) < self.size:
            return Proposal.fresh(self.size - len(population))
        base_rows = ranking.select_best_with_ties(population.scores, self.base_candidate_count)
        mates = np.empty((self.size, 4), np.int64)
        _sample_mates(base_rows, stream.derive_key(SELECT), mates)
        return Proposal(population.genomes, mates)

    def rivals(self, state: State, proposal: Proposal) -> Array:
        return proposal.mates[:, 0]

    def accept(self, state: State, proposal: Proposal, offspring: Population) -> State:
        return State(select_one_to_one(state.population, proposal, offspring))


@kernel
def _sample_mates(base_rows: Array, key: int, mates: Array) -> None:
    """Fill the (n, 4) `mates`, n >= 4, with distinct rows, unless the target is the only base."""
    size = len(mates)
    for target in range(size):
        stream = derive_substream(key, target)
        base = base_rows[random_int(stream, 0, len(base_rows))]
        while base == target and len(base_rows) > 1:
            stream += np.uint64(1)
            base = base_rows[random_int(stream, 0, len(base_rows))]
        r1 = r2 = target
        draw = 1
        while r1 == target or r1 == base:
            r1 = random_int(stream, draw, size)
            draw += 1
        while r2 == target or r2 == base or r2 == r1:
            r2 = random_int(stream, draw, size)
            draw += 1
        mates[target, 0], mates[target, 1] = target, base
        mates[target, 2], mates[target, 3] = r1, r2
