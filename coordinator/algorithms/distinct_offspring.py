"""Replacement of repeated offspring, for the default GA, GP and NSGA2 of a parallel run.

The evaluation cache resolves a repeated genome, so its worker is idle until the next generation.
Nearly all repeats equal a parent or a sibling, so no record of earlier generations is kept.
"""

from dataclasses import dataclass, replace

import numpy as np

from skerry.coordinator.algorithms.genetic import GA, GenerationalStrategy
from skerry.coordinator.algorithms.genetic_programming import GP
from skerry.coordinator.algorithms.mu_plus_lambda import MuPlusLambdaStrategy
from skerry.coordinator.algorithms.nsga2 import NSGA2
from skerry.shared.algorithm import Algorithm, AlgorithmConfig, Proposal, Variation
from skerry.shared.algorithm_task import Task
from skerry.shared.population import Array
from skerry.shared.random_streams import MUTATE, Stream
from skerry.shared.spaces.base import Space
from skerry.shared.spaces.bits import Bits
from skerry.shared.spaces.categories import Categories
from skerry.shared.spaces.permutation import Permutation
from skerry.shared.spaces.subset import Subset
from skerry.shared.spaces.trees import Trees
from skerry.workers.operators.trees import SubtreeVariation

BASE_ALGORITHMS: tuple[AlgorithmConfig, ...] = (GA(), GP(), NSGA2())
MAX_STEPS = 250
"""The limit on the budget, in multiples of the concurrency. The comparisons take a few
microseconds per offspring, which would slow down a long run of an inexpensive fitness function."""
MAX_RETRIES = 10


@dataclass(frozen=True)
class DistinctOffspring:
    """One of `BASE_ALGORITHMS`, with `DistinctVariation`. A store tells it from that algorithm."""

    storage_name = "DistinctOffspring"

    algorithm: AlgorithmConfig

    def get_stored_fields(self) -> dict[str, object]:
        return {"algorithm": self.algorithm}

    def build(self, task: Task) -> Algorithm:
        strategy = self.algorithm.build(task)
        assert isinstance(strategy, GenerationalStrategy)
        variation = retry_variation = strategy.variation
        if isinstance(self.algorithm, GA):
            # Good parents survived as their repeats, so they now compete with the offspring.
            size = strategy.initial_size or strategy.size
            strategy = MuPlusLambdaStrategy(size, variation, strategy.selection, elite_count=0)
        if isinstance(task.space, Trees):  # crossover of small or equal trees has few outcomes
            retry_variation = SubtreeVariation(crossover_count=0)
        return replace(strategy, variation=DistinctVariation(variation, retry_variation))


def avoid_repeated_offspring(algorithm: AlgorithmConfig, task: Task) -> AlgorithmConfig:
    """Return a default `algorithm` as `DistinctOffspring`, if repeats would leave workers idle."""
    is_affected = (
        task.concurrency > 1
        and task.budget <= MAX_STEPS * task.concurrency
        and isinstance(task.space, Bits | Categories | Permutation | Subset | Trees)
        and not (task.asynchronous or task.noisy)
        and algorithm in BASE_ALGORITHMS
    )
    return DistinctOffspring(algorithm) if is_affected else algorithm


@dataclass(frozen=True)
class DistinctVariation(Variation):
    """Breeds an offspring again while it equals a parent or another offspring of its batch.

    Neither variation may have a repair, which would run after the comparison.
    """

    variation: Variation
    retry_variation: Variation

    def breed(self, space: Space, proposal: Proposal, stream: Stream, out: Array) -> None:
        self.variation.breed(space, proposal, stream, out)
        # A worker receives only the parents in use, so the others must not affect the result.
        parents = proposal.parents[np.unique(proposal.mates)]
        known_keys = set(map(space.get_cache_key, parents))
        rows, offspring = np.arange(len(out)), out
        for _ in range(MAX_RETRIES):
            repeated_indices = []
            for index, key in enumerate(map(space.get_cache_key, offspring)):
                if key in known_keys:
                    repeated_indices.append(index)
                known_keys.add(key)
            if not repeated_indices:
                return
            rows, stream = rows[repeated_indices], Stream(stream.derive_key(MUTATE))
            offspring = space.allocate_genomes(len(rows))
            retry_proposal = Proposal(proposal.parents, proposal.mates[rows])
            self.retry_variation.breed(space, retry_proposal, stream, offspring)
            out[rows] = offspring
