"""The default for bits and categories: `coordinator/linkage/` on the engine's interface."""

from dataclasses import dataclass

import numpy as np

from skerry.coordinator.linkage.allocation import Allocation
from skerry.coordinator.linkage.costs import scalarize_scores
from skerry.coordinator.linkage.memory import SearchMemory, restore_search_memory
from skerry.coordinator.linkage.schedule import Generation, Schedule
from skerry.coordinator.selection import ranking
from skerry.coordinator.selection.survival import find_distinct_rows
from skerry.shared.algorithm import AS_GIVEN, Algorithm, Proposal, State, StoredMemory
from skerry.shared.algorithm_task import Task
from skerry.shared.errors import InputError
from skerry.shared.population import Array, Population
from skerry.shared.random_streams import MUTATE, Stream
from skerry.shared.spaces.base import Space
from skerry.shared.spaces.bits import Bits, pack_bits
from skerry.shared.spaces.categories import Categories
from skerry.shared.validation import validated_dataclass

MAX_VALUE_COUNT = 256
MAX_MOVE_COUNT = 1_000_000
MAX_DEFAULT_MOVE_COUNT = 20_000
"""Above this, the search's tables take more time than an inexpensive fitness function."""
MIN_DEFAULT_BUDGET_PER_MOVE = 0.5
"""With fewer evaluations, crossover gains more than single moves, as it changes many genes."""
MAX_CONSTRAINED_BUDGET_PER_MOVE = 10
"""With more, crossover is better at exchanging genes along the edge of the feasible region."""


@validated_dataclass
class LinkageSearch:
    """The default for `Bits` and `Categories`: a local search that learns which genes interact.

    It starts as a tabu search. When that stalls, it finds the interactions by group testing, and
    minimizes the resulting model. If the fitness has no such model, it adds optimal mixing
    (GOMEA). Its population is the best distinct genomes so far.

    It takes one objective and a synchronous run, with up to 256 values for a gene, and up to
    1,000,000 ways to change one gene.
    """

    def build(self, task: Task) -> Algorithm:
        """Return the strategy for one island, or raise `InputError` if `task` is unsupported."""
        task.require(self, Bits, Categories)
        value_count = _get_value_count(task.space)
        if value_count > MAX_VALUE_COUNT or _count_moves(task.space) > MAX_MOVE_COUNT:
            raise InputError(
                f"algorithm: expected at most {MAX_VALUE_COUNT} values and {MAX_MOVE_COUNT:,} "
                f"ways to change one gene for LinkageSearch, got {task.space!r}; use GA"
            )
        return create_linkage_strategy(task, np.full(task.space.size, value_count))


def suits_linkage_search(task: Task) -> bool:
    """Return whether `LinkageSearch` is better than `GA` for a task with one objective."""
    space = task.space
    if not isinstance(space, Bits | Categories) or _get_value_count(space) > MAX_VALUE_COUNT:
        return False
    if task.asynchronous or task.noisy or task.population:
        return False
    move_count = _count_moves(space)
    if task.constrained and task.budget > MAX_CONSTRAINED_BUDGET_PER_MOVE * move_count:
        return False
    return move_count <= min(MAX_DEFAULT_MOVE_COUNT, task.budget / MIN_DEFAULT_BUDGET_PER_MOVE)


def _get_value_count(space: Space) -> int:
    return space.value_count if isinstance(space, Categories) else 2


def _count_moves(space: Space) -> int:
    return space.size * (_get_value_count(space) - 1)


@dataclass(frozen=True)
class LinkageStrategy:
    """Generation 0 is random, and the search starts from its best genome."""

    size: int
    space: Space
    schedule: Schedule
    variation = AS_GIVEN

    def start(self, empty: Population) -> State:
        return State(empty)

    def restore_memory(self, stored: StoredMemory) -> SearchMemory | StoredMemory:
        return restore_search_memory(stored) if stored else stored

    def propose(self, state: State, stream: Stream) -> Proposal:
        if not state.memory:
            return Proposal.fresh(self.size)
        memory, population = state.memory, state.population
        costs = scalarize_scores(population.scores)
        best_row = costs.argmin()
        if costs[best_row] < memory.local.best_cost:  # a migrant
            labels = self._decode_labels(population.genomes[best_row])
            memory = self.schedule.adopt_genome(memory, labels, costs.item(best_row))
        generation = self.schedule.propose_generation(memory, stream.derive_key(MUTATE))
        genomes = generation.genomes
        if isinstance(self.space, Bits):
            genomes = pack_bits(genomes)
        max_cost = costs.item(costs.argmax()) if len(costs) >= self.size else np.inf
        return Proposal.given(genomes, len(genomes), (generation, max_cost))

    def accept(self, state: State, proposal: Proposal, offspring: Population) -> State:
        costs = scalarize_scores(offspring.scores)
        best_row = costs.argmin()
        if not state.memory:
            labels = self._decode_labels(offspring.genomes[best_row])
            memory = self.schedule.start_search(labels, costs.item(best_row), len(costs))
            return State(self._select_survivors(state.population, offspring), memory)
        generation: Generation
        generation, max_cost = proposal.local_state
        population = state.population
        if generation.memory.probabilities is not None:  # the best samples would be the luckiest
            population = offspring
        elif costs[best_row] < max_cost:
            candidates = offspring.take((costs < max_cost).nonzero()[0])
            population = self._select_survivors(population, candidates)
        return State(population, self.schedule.accept_generation(generation, costs))

    def _decode_labels(self, genome: Array) -> Array:
        if isinstance(self.space, Bits):
            genome = self.space.decode(genome[None])[0]
        return genome.astype(np.uint8)

    def _select_survivors(self, population: Population, offspring: Population) -> Population:
        """Return the best distinct genomes."""
        joined = Population.join([population, offspring])
        rows = ranking.best(joined.scores, len(joined))
        distinct_rows = find_distinct_rows(joined.genomes.take(rows, axis=0))
        return joined.take(rows.take(distinct_rows[: self.size]))


def create_linkage_strategy(task: Task, value_counts: Array) -> LinkageStrategy:
    """Return the strategy for a space of bits or of uint8 labels below (size,) `value_counts`."""
    size = task.resolve_population_size(task.compute_default_population_size())
    min_width = size if task.population or task.counts_generations else task.concurrency
    move_count = max(int(value_counts.sum()) - len(value_counts), 1)
    allocation = Allocation(move_count, task.budget, min_width, task.concurrency)
    schedule = Schedule(value_counts.astype(np.int64), size, allocation)
    return LinkageStrategy(task.fit_initial_genomes(size), task.space, schedule)
