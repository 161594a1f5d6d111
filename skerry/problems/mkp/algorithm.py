"""A genetic algorithm for the multidimensional knapsack problem, with restarts.

References:
    Chu and Beasley (1998), "A Genetic Algorithm for the Multidimensional Knapsack Problem".
"""

import functools
from dataclasses import dataclass

from skerry.coordinator.algorithms.mu_plus_lambda import MuPlusLambdaStrategy
from skerry.coordinator.algorithms.restarts import RestartInfo, RestartStrategy
from skerry.coordinator.selection.parents import Tournament
from skerry.shared.algorithm import Algorithm
from skerry.shared.algorithm_task import Task
from skerry.workers.operators.mating import Mating

DEFAULT_POPULATION_SIZE = 300
MAX_DOUBLING_COUNT = 3
"""Each restart doubles the population. After this many doublings, it returns to its first size."""
MAX_STALL_GENERATIONS = 200
"""The generations without improvement that trigger a restart."""


@dataclass(frozen=True)
class ChuBeasley:
    """A (mu + lambda) variant of Chu and Beasley's algorithm, with uniform parent selection.

    Attributes:
        mating: The crossover, mutation and repair. The repair must make every genome feasible.
    """

    storage_name = "ChuBeasley"

    mating: Mating

    def get_stored_fields(self) -> dict[str, object]:
        return {"breeding": self.mating}

    def build(self, task: Task) -> Algorithm:
        size = task.resolve_population_size(DEFAULT_POPULATION_SIZE)
        return RestartStrategy(size, self.mating, functools.partial(self._create_strategy, size))

    def _create_strategy(self, initial_size: int, restart: RestartInfo) -> MuPlusLambdaStrategy:
        doubling_count = restart.restart_index % (MAX_DOUBLING_COUNT + 1)
        return MuPlusLambdaStrategy(
            initial_size << doubling_count,
            self.mating,
            Tournament(1),
            elite_count=0,
            max_stall_generations=MAX_STALL_GENERATIONS,
        )
