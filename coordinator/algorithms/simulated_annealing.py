"""Simulated annealing for permutations and subsets, with adaptive moves that a model screens.

A generation holds several moves from the current genome. The accepted moves that do not interfere
are combined, and the combination is evaluated with the next generation, which is already bred from
it. If it is worse than expected, the search falls back to the best single move.

References:
    Kirkpatrick, Gelatt and Vecchi (1983), "Optimization by simulated annealing".
"""

import copy
import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from skerry.coordinator.annealing import acceptance, move_model, neighbors
from skerry.coordinator.annealing.cooling import CoolingSchedule, get_typical_magnitude
from skerry.coordinator.annealing.memory import AnnealingMemory
from skerry.coordinator.annealing.move_classes import allocate_class_statistics
from skerry.coordinator.annealing.moves import (
    IS_SCREENED,
    KIND,
    MOVE_COLUMN_COUNT,
    NO_MOVE,
    PARENT,
    identify_move,
)
from skerry.coordinator.selection import ranking
from skerry.coordinator.selection.survival import select_best_distinct
from skerry.shared.algorithm import AS_GIVEN, Algorithm, Proposal, State, StoredMemory, Variation
from skerry.shared.algorithm_task import Task
from skerry.shared.population import VIOLATION, Array, Population
from skerry.shared.random_streams import MUTATE, Stream
from skerry.shared.spaces.permutation import Permutation
from skerry.shared.spaces.subset import Subset
from skerry.shared.validation import validated_dataclass

MIN_SIZE, MAX_SIZE = 4, 64
"""The range of the default generation size. Small generations need fewer evaluations, and large
ones less time for each."""
SIZE_FACTOR = 1 / 3
"""The default generation size, relative to the square root of the budget."""
MAX_DEFAULT_POPULATION = 256
"""A larger `population` is more moves than one genome can use."""
SCREENING_RATE = 0.9
"""The other moves are random, and measure the scale of the differences."""
MIN_MAGNITUDE_COUNT, MAX_MAGNITUDE_COUNT = 12, 96
SCALE_QUANTILE = 0.45
MIN_COMBINATION_LIMIT = 1.5
MAX_TRAIL_LENGTH = 12
"""The number of recent genomes from whose late results an asynchronous run still learns."""


@validated_dataclass
class SimulatedAnnealing:
    """Simulated annealing that selects its own moves, for `Permutation` and `Subset`.

    For a permutation, it measures which of swaps, insertions, inversions and block moves suit the
    fitness function. A linear model that is learned during the run selects the most promising
    moves, and recent genomes are not evaluated again. The temperature follows from the measured
    differences and from `evaluations`.

    It takes one objective. `population` is the number of moves in a generation, and the reported
    population holds the best distinct genomes.
    """

    def build(self, task: Task) -> Algorithm:
        """Return the strategy for one island, or raise `InputError` if `task` is unsupported."""
        task.require(self, Permutation, Subset)
        space, item_count = task.space, task.space.size
        gene_count, move_count = item_count, item_count**2 / 2
        if isinstance(space, Subset):
            gene_count, move_count = space.count, space.count * (item_count - space.count)
        default_size = round(min(max(SIZE_FACTOR * math.sqrt(task.budget), MIN_SIZE), MAX_SIZE))
        if task.counts_generations:
            default_size = min(task.compute_default_population_size(), MAX_SIZE)
        width = task.resolve_population_size(default_size)
        size = task.fit_initial_genomes(width)
        return AnnealingStrategy(
            size=size,
            width=size if task.asynchronous else width,  # the engine slices `size` offspring
            item_count=item_count,
            gene_count=gene_count,
            has_moves=space.get_cardinality() > 1,
            schedule=CoolingSchedule(task.budget, move_count),
        )


def suits_annealing(task: Task) -> bool:
    """Return whether `SimulatedAnnealing` is better than `GA` for a task with one objective."""
    is_narrow = (task.population or 0) <= MAX_DEFAULT_POPULATION
    return isinstance(task.space, Permutation | Subset) and is_narrow and not task.noisy


@dataclass(frozen=True)
class AnnealingStrategy:
    """The population is only a record: the search continues from its best row when that is new."""

    variation: ClassVar[Variation] = AS_GIVEN

    size: int
    width: int
    """The number of moves in a generation."""
    item_count: int
    gene_count: int
    has_moves: bool
    schedule: CoolingSchedule

    @property
    def _is_subset(self) -> bool:
        return self.gene_count < self.item_count

    def start(self, empty: Population) -> State[AnnealingMemory]:
        return State(empty, self._create_memory(evaluation_count=0))

    def restore_memory(self, stored: StoredMemory) -> AnnealingMemory:
        return AnnealingMemory.from_stored(stored)

    def propose(self, state: State[AnnealingMemory], stream: Stream) -> Proposal:
        if not (len(state.population) and self.has_moves):
            return Proposal.fresh(self.size)
        memory = self._follow_population(state)
        slots, statistics = memory.trail[0], memory.class_statistics
        genomes = np.empty((self.width, self.gene_count), np.int32)
        moves = np.zeros((self.width, MOVE_COLUMN_COUNT), np.int64)
        neighbors.create_neighbors(
            slots,
            np.sort(slots) if self._is_subset else slots,
            self.item_count,
            memory.model,
            memory.drift,
            statistics,
            SCREENING_RATE if memory.magnitude_count >= MIN_MAGNITUDE_COUNT else 0.0,
            memory.is_combination,
            stream.derive_key(MUTATE),
            memory.visited.copy(),
            self._allocate_keys(),
            np.empty(neighbors.CANDIDATE_COUNT + statistics.shape[0] * statistics.shape[1]),
            genomes,
            moves,
        )
        return Proposal.given(genomes, self.width, local_state=(memory, moves))

    def accept(
        self, state: State[AnnealingMemory], proposal: Proposal, offspring: Population
    ) -> State[AnnealingMemory]:
        if proposal.local_state is None:
            return self.accept_batch(state, offspring)
        memory, moves = proposal.local_state
        memory = self._copy_memory(memory)
        energies = acceptance.compute_energies(offspring.scores, not memory.best_score[VIOLATION])
        is_expected = True
        if moves[0, KIND] == PARENT:
            is_expected = self._verify_combination(memory, float(energies[0]))
        else:
            memory.combination_limit = max(
                memory.combination_limit, min(memory.combination_limit + 0.1, 2.0)
            )
        self._learn_differences(memory, 0, energies, moves)
        if not is_expected:
            memory.trail, memory.trail_energies = memory.trail[1:], memory.trail_energies[1:]
            moves = np.where(moves == PARENT, PARENT, NO_MOVE)
        max_move_count = int(memory.combination_limit)
        self._accept_moves(memory, offspring.genomes, energies, moves, max_move_count)
        return self._finish_step(state.population, memory, offspring)

    def accept_batch(
        self, state: State[AnnealingMemory], offspring: Population
    ) -> State[AnnealingMemory]:
        """Take results of unknown origin, whose moves are recovered from their genomes."""
        if not (len(state.population) and self.has_moves):
            memory = copy.copy(state.memory)
            memory.evaluation_count += len(offspring)
            return State(self._select_population(state.population, offspring), memory)
        memory = self._copy_memory(self._follow_population(state))
        if memory.is_combination:  # an external result in a synchronous run
            memory.trail, memory.trail_energies = memory.trail[1:], memory.trail_energies[1:]
        energies = acceptance.compute_energies(offspring.scores, not memory.best_score[VIOLATION])
        for row, genome in enumerate(offspring.genomes):
            moves = np.zeros((1, MOVE_COLUMN_COUNT), np.int64)
            moves[0, KIND] = NO_MOVE
            for age, slots in enumerate(memory.trail):
                if move := identify_move(slots, genome, self._is_subset):
                    moves[0, :IS_SCREENED] = move
                    self._learn_differences(memory, age, energies[row : row + 1], moves)
                    moves[0, KIND] = NO_MOVE if age else move[KIND]
                    break
            self._accept_moves(memory, genome[None].copy(), energies[row : row + 1], moves, 1)
        return self._finish_step(state.population, memory, offspring)

    def _create_memory(self, evaluation_count: int) -> AnnealingMemory:
        return AnnealingMemory(
            trail=np.empty((0, self.gene_count), np.int32),
            trail_energies=np.empty(0),
            is_combination=False,
            combination_limit=max(4.0, self.width / 8),
            best_score=ranking.NO_SCORE,
            evaluation_count=evaluation_count,
            next_return=0.0,
            model=move_model.allocate_model(self.item_count, self.gene_count),
            drift=0.0,
            class_statistics=allocate_class_statistics(self.item_count, self._is_subset),
            magnitudes=np.zeros(MAX_MAGNITUDE_COUNT),
            magnitude_count=0,
            visited=np.zeros(neighbors.VISITED_TABLE_SIZE, np.uint32),
        )

    def _copy_memory(self, memory: AnnealingMemory) -> AnnealingMemory:
        """Return a copy with its own instances of the arrays that kernels modify."""
        memory = copy.copy(memory)
        memory.model, memory.visited = memory.model.copy(), memory.visited.copy()
        memory.class_statistics = memory.class_statistics.copy()
        memory.magnitudes = memory.magnitudes.copy()
        return memory

    def _allocate_keys(self) -> Array:
        return np.empty(self.gene_count + move_model.MAX_FIXED_FEATURE_COUNT, np.int64)

    def _follow_population(self, state: State[AnnealingMemory]) -> AnnealingMemory:
        """Return the memory, moved to the best genome if that is new or the schedule says so."""
        memory, population = state.memory, state.population
        best_score = ranking.find_best_score(population.scores)
        if best_score >= memory.best_score and memory.evaluation_count < memory.next_return:
            return memory
        is_feasible = not best_score[VIOLATION]
        if is_feasible != (not memory.best_score[VIOLATION]):  # energies change their meaning
            memory = self._create_memory(memory.evaluation_count)
        memory = copy.copy(memory)
        best = population.take(ranking.best(population.scores, 1))
        memory.trail = best.genomes
        memory.trail_energies = acceptance.compute_energies(best.scores, is_feasible)
        memory.is_combination, memory.best_score = False, best_score
        memory.next_return = self.schedule.find_next_return(memory.evaluation_count)
        return memory

    def _verify_combination(self, memory: AnnealingMemory, energy: float) -> bool:
        """Record the combination's measured `energy`, and return whether the search keeps it."""
        tolerated_energy = max(memory.trail_energies[:2].tolist()) + self._get_temperature(memory)
        is_expected = energy <= tolerated_energy and energy < math.inf
        if is_expected:
            limit = min(memory.combination_limit + max(0.3, self.width / 32), self.width)
        else:
            limit = max(memory.combination_limit / 2, MIN_COMBINATION_LIMIT)
        memory.combination_limit = float(limit)
        memory.trail_energies = np.append(energy, memory.trail_energies[1:])
        return is_expected

    def _get_sorted_magnitudes(self, memory: AnnealingMemory) -> Array:
        magnitudes = memory.magnitudes[: memory.magnitude_count].copy()
        magnitudes.sort()
        return magnitudes

    def _get_temperature(self, memory: AnnealingMemory) -> float:
        if not memory.magnitude_count:
            return 0.0
        magnitudes = self._get_sorted_magnitudes(memory)
        return self.schedule.compute_temperature(memory.evaluation_count, magnitudes)

    def _learn_differences(
        self, memory: AnnealingMemory, age: int, energies: Array, moves: Array
    ) -> None:
        """Learn from `moves`, whose parent is the row `age` of the trail."""
        parent_energy = float(memory.trail_energies[age])
        memory.magnitude_count = acceptance.sample_differences(
            parent_energy, energies, moves, memory.magnitudes, memory.magnitude_count
        )
        if memory.magnitude_count and math.isfinite(parent_energy):
            magnitudes = self._get_sorted_magnitudes(memory)
            acceptance.learn_differences(
                memory.trail[age],
                self.item_count,
                parent_energy,
                energies,
                moves,
                get_typical_magnitude(magnitudes, SCALE_QUANTILE),
                memory.drift,
                self._allocate_keys(),
                memory.model,
                memory.class_statistics,
            )

    def _accept_moves(
        self,
        memory: AnnealingMemory,
        genomes: Array,
        energies: Array,
        moves: Array,
        max_move_count: int,
    ) -> None:
        """Advance the trail by the accepted `moves` from the current genome."""
        parent_energy = float(memory.trail_energies[0])
        result = np.empty((3, self.gene_count), np.int32)
        best_row, move_count, difference = acceptance.accept_moves(
            memory.trail[0],
            self.item_count,
            parent_energy,
            genomes,
            energies,
            moves,
            self._get_temperature(memory),
            max_move_count,
            memory.evaluation_count,
            memory.visited,
            self._allocate_keys(),
            np.empty(len(genomes)),
            result,
        )
        memory.is_combination = move_count > 1
        if not move_count:
            return
        memory.drift += move_count * move_model.PROCESS_NOISE / self.gene_count
        if memory.is_combination:
            memory.trail = result[:2]
            memory.trail_energies = np.array([parent_energy + difference, energies[best_row]])
        else:
            memory.trail = np.concatenate([result[:1], memory.trail[: MAX_TRAIL_LENGTH - 1]])
            earlier_energies = memory.trail_energies[: MAX_TRAIL_LENGTH - 1]
            memory.trail_energies = np.concatenate([energies[best_row, None], earlier_energies])

    def _select_population(self, population: Population, offspring: Population) -> Population:
        candidates = Population.join([population, offspring])
        return select_best_distinct(candidates, self.size)

    def _finish_step(
        self, population: Population, memory: AnnealingMemory, offspring: Population
    ) -> State[AnnealingMemory]:
        memory.evaluation_count += len(offspring)
        best_score = ranking.find_best_score(offspring.scores)
        # The last row is the worst, unless an immigrant has replaced it.
        if len(population) < self.size or best_score < tuple(population.scores[-1].tolist()):
            population = self._select_population(population, offspring)
        # The first feasible genome is left for `_follow_population`, which resets the memory.
        if best_score[VIOLATION] or not memory.best_score[VIOLATION]:
            memory.best_score = min(memory.best_score, best_score)
        return State(population, memory)
