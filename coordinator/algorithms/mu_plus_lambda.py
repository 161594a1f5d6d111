"""The (mu + lambda) scheme: parents and offspring compete together, for any number of objectives.

References:
    Beyer and Schwefel (2002), "Evolution strategies - a comprehensive introduction".
"""

from dataclasses import dataclass

from skerry.coordinator.algorithms.genetic import GenerationalStrategy
from skerry.coordinator.algorithms.stall import StallCounter
from skerry.coordinator.selection import ranking
from skerry.coordinator.selection.survival import (
    Survival,
    select_distinct_survivors,
    select_survivors,
)
from skerry.shared.algorithm import Proposal, State, StoredMemory
from skerry.shared.population import Population


@dataclass(frozen=True)
class MuPlusLambdaStrategy(GenerationalStrategy):
    """Selects parents as a GA does, and eliminates duplicates, which would destroy diversity."""

    max_stall_generations: int = 0
    """The generations without a better genome after which `has_converged` is true."""
    survival: Survival = select_survivors

    def start(self, empty: Population) -> State[StallCounter]:
        return State(empty, StallCounter())

    def restore_memory(self, stored: StoredMemory) -> StallCounter:
        return StallCounter.from_stored(stored)

    def accept(
        self, state: State[StallCounter], proposal: Proposal, offspring: Population
    ) -> State[StallCounter]:
        return self.accept_batch(state, offspring)

    def accept_batch(
        self, state: State[StallCounter], offspring: Population
    ) -> State[StallCounter]:
        candidates = Population.join([offspring, state.population])  # ties go to the offspring
        survivors = select_distinct_survivors(candidates, self.size, self.survival)
        best_parent_score = ranking.find_best_score(state.population.scores)
        has_improved = ranking.find_best_score(offspring.scores) < best_parent_score
        return State(survivors, state.memory.record_generation(has_improved))

    def has_converged(self, state: State[StallCounter]) -> bool:
        return state.memory.has_reached(self.max_stall_generations)
