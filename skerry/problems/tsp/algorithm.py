"""The genetic algorithm with edge assembly crossover (EAX) for the traveling salesman problem.

Each tour is crossed with its neighbor in a random cyclic order, and is replaced by the shortest
child. Unlike in the paper, survival compares only tour lengths and not edge entropy, and a
converged population restarts with twice the size.

References:
    Nagata and Kobayashi (2013), "A powerful genetic algorithm using edge assembly crossover for
    the traveling salesman problem".
"""

import functools
from dataclasses import dataclass

import numpy as np

from skerry.coordinator.algorithms.restarts import RestartInfo, RestartStrategy
from skerry.coordinator.algorithms.stall import StallCounter
from skerry.coordinator.selection.survival import select_one_to_one
from skerry.problems.tsp.distances import to_distance_matrix
from skerry.problems.tsp.eax import EdgeAssemblyCrossover
from skerry.shared.algorithm import Algorithm, Proposal, State, StoredMemory, Variation
from skerry.shared.algorithm_task import Task
from skerry.shared.population import OBJECTIVE, Population
from skerry.shared.random_streams import SELECT, Stream
from skerry.shared.spaces.permutation import Permutation
from skerry.shared.validation import PositiveInt, validated_dataclass

MAX_DEFAULT_POPULATION_SIZE = 64
MAX_POPULATION_DOUBLINGS = 4
MAX_STALL_GENERATIONS = 8
"""The generations in which no tour improves, after which the population restarts."""


@validated_dataclass
class EAX:
    """A genetic algorithm with edge assembly crossover, for tours as a `Permutation`.

    The initial tours are shortened by 2-opt. After convergence, it restarts with twice the
    population size. It takes one objective, and a population of at least 2.

    Args:
        distances: (city_count, city_count) array-like, in which `distances[a][b]` is the distance
            from city `a` to city `b`.
        children: The number of children that are generated per pair of parents. Only the shortest
            is evaluated.

    Raises:
        InputError: If an argument is invalid or, when the run starts, does not fit the space.
    """

    distances: object
    children: PositiveInt = 30

    def __post_init__(self) -> None:
        object.__setattr__(self, "distances", to_distance_matrix(self.distances))

    def build(self, task: Task) -> Algorithm:
        """Return the strategy for one island, or raise `InputError` if `task` is unsupported."""
        task.require(self, Permutation, least=2)
        distance_matrix = to_distance_matrix(self.distances)
        distance_matrix.check_size(task.space.size)
        default_size = task.compute_default_population_size(MAX_DEFAULT_POPULATION_SIZE)
        size = task.resolve_population_size(default_size)
        variation = EdgeAssemblyCrossover(distance_matrix, self.children)
        return RestartStrategy(size, variation, functools.partial(_create_stage, size, variation))


def _create_stage(base_size: int, variation: Variation, restart_info: RestartInfo) -> "EAXStrategy":
    doubling_count = min(restart_info.restart_index, MAX_POPULATION_DOUBLINGS)
    return EAXStrategy(base_size * 2**doubling_count, variation)


@dataclass(frozen=True)
class EAXStrategy:
    """Proposes one offspring per row, whose mates are that row and its neighbor."""

    size: int
    variation: Variation

    def start(self, empty: Population) -> State[StallCounter]:
        return State(empty, StallCounter())

    def restore_memory(self, stored: StoredMemory) -> StallCounter:
        return StallCounter.from_stored(stored)

    def propose(self, state: State[StallCounter], stream: Stream) -> Proposal:
        count = len(state.population)
        if count < self.size:
            return Proposal.fresh(self.size - count)
        cyclic_order = stream.generator(SELECT).permutation(count)
        mates = np.empty((count, 2), np.int64)
        mates[cyclic_order, 0] = cyclic_order
        mates[cyclic_order, 1] = np.roll(cyclic_order, 1)
        return Proposal(state.population.genomes, mates)

    def accept(
        self, state: State[StallCounter], proposal: Proposal, offspring: Population
    ) -> State[StallCounter]:
        survivors = select_one_to_one(state.population, proposal, offspring)
        has_improved = proposal.is_initial or not np.allclose(
            state.population.scores[:, OBJECTIVE],
            survivors.scores[:, OBJECTIVE],
            rtol=1e-13,
            atol=0,
        )
        return State(survivors, state.memory.record_generation(has_improved))

    def has_converged(self, state: State[StallCounter]) -> bool:
        return state.memory.has_reached(MAX_STALL_GENERATIONS)
