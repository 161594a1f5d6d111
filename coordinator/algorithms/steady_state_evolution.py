"""L-SHADE, or NSGA-II for several objectives, whose offspring return changed and in any order."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from skerry.coordinator.algorithms import lshade
from skerry.coordinator.algorithms.mu_plus_lambda import MuPlusLambdaStrategy
from skerry.coordinator.algorithms.nsga2 import NSGA2
from skerry.coordinator.selection import ranking
from skerry.coordinator.selection.survival import select_distinct_survivors, select_survivors
from skerry.shared.algorithm import Proposal, State
from skerry.shared.algorithm_task import Task
from skerry.shared.population import Array, Population
from skerry.shared.random_streams import Stream

NO_TARGET = -1
_UNLIMITED_SIZE = 50
"""The population size of L-SHADE in a run without a budget."""
_OFFSPRING_PER_EVALUATION = 0.4
"""L-SHADE's population is sized for this share of the budget, because a repair takes several."""

EvolutionState = State[lshade.LSHADEMemory]


@dataclass(frozen=True)
class SteadyStateEvolution:
    """Breeds offspring in the coordinator. Each has a record: its target's row, F and CR."""

    task: Task

    @cached_property
    def _lshade(self) -> lshade.LSHADEStrategy:
        task = replace(self.task, concurrency=1)
        if task.population or math.isinf(task.budget):
            size = max(task.population or _UNLIMITED_SIZE, lshade.MIN_POPULATION_SIZE)
            return replace(
                lshade.create_shrinking_lshade(task, math.inf), size=size, final_size=size
            )
        strategy = lshade.create_shrinking_lshade(task, _OFFSPRING_PER_EVALUATION * task.budget)
        return replace(strategy, budget=task.budget)

    @cached_property
    def _nsga2(self) -> MuPlusLambdaStrategy:
        strategy = NSGA2().build(replace(self.task, concurrency=1))
        assert isinstance(strategy, MuPlusLambdaStrategy)
        return strategy

    @property
    def size(self) -> int:
        """The initial population size."""
        return (self._nsga2 if self.task.objectives > 1 else self._lshade).size

    def start(self, empty: Population) -> EvolutionState:
        return self._lshade.start(empty)

    def breed_offspring(
        self, state: EvolutionState, count: int, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        """Return `count` genomes, and their (count, 3) records."""
        space, population = self.task.space, state.population
        stream = Stream(int(rng.integers(2**62)))
        genomes, records = space.allocate_genomes(count), np.full((count, 3), float(NO_TARGET))
        if len(population) < self._get_size(state):
            space.sample(stream, genomes)
            return genomes, records
        strategy = self._nsga2 if self.task.objectives > 1 else self._lshade
        proposal = strategy.propose(state, stream)
        offspring = space.allocate_genomes(len(proposal))
        strategy.variation.breed(space, proposal, stream, offspring)
        rows = rng.permutation(len(offspring))[:count]
        genomes[: len(rows)] = offspring[rows]
        if self.task.objectives == 1:
            parameters = proposal.context["control_parameters"][rows]
            records[: len(rows)] = np.column_stack([rows, parameters])
        if len(rows) < count:
            rest = self.breed_offspring(state, count - len(rows), rng)
            genomes[len(rows) :], records[len(rows) :] = rest
        return genomes, records

    def accept_offspring(
        self, state: EvolutionState, offspring: Population, records: Array, evaluation_count: int
    ) -> EvolutionState:
        """Apply survival. `evaluation_count` is the number of evaluations since the last call."""
        total_count = state.memory.evaluation_count + evaluation_count
        size, targets = self._get_size(state), records[:, 0].astype(np.int64)
        # A target's row is out of range if the population has since shrunk or restarted.
        is_trial = (targets != NO_TARGET) & (targets < len(state.population))
        if len(state.population) >= size and is_trial.any():
            rows = np.flatnonzero(is_trial)
            rows = rows[ranking.best(offspring.scores[rows], len(rows))[::-1]]  # the best one wins
            state = self._accept_trials(state, offspring.take(rows), records[rows])
            if self._lshade.has_converged(state):
                return self.start(offspring[:0])
        population = state.population
        if len(rows := np.flatnonzero(targets == NO_TARGET)):
            population = Population.join([offspring.take(rows), population])
            count = min(size, len(population))
            population = select_distinct_survivors(population, count, select_survivors)
        return State(population, replace(state.memory, evaluation_count=total_count))

    def _accept_trials(
        self, state: EvolutionState, trials: Population, records: Array
    ) -> EvolutionState:
        """Complete `trials` to a generation with copies of the other targets, which cannot win."""
        population, targets = state.population, records[:, 0].astype(np.int64)
        generation = population.take(np.arange(len(population)))
        generation.genomes[targets], generation.scores[targets] = trials.genomes, trials.scores
        parameters = np.zeros((len(population), 2))
        parameters[targets] = records[:, 1:]
        mates = np.empty((len(population), 4), np.int64)
        proposal = Proposal(population.genomes, mates, {"control_parameters": parameters})
        return self._lshade.accept(state, proposal, generation)

    def _get_size(self, state: EvolutionState) -> int:
        if self.task.objectives > 1:
            return self.size
        return self._lshade.compute_size(state.memory.evaluation_count + self.size)
