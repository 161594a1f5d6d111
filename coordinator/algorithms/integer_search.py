"""The default for `Integers`: a test of which genes are ordered, and the search that suits them."""

import functools
import math
from dataclasses import dataclass, replace

import numpy as np

from skerry.coordinator.algorithms.integers import order_probe
from skerry.coordinator.algorithms.integers.order_probe import OrderProbe
from skerry.coordinator.algorithms.integers.schedule import create_search
from skerry.coordinator.algorithms.integers.subspace_stage import SubspaceStage
from skerry.coordinator.algorithms.restarts import RestartStrategy
from skerry.coordinator.selection import ranking
from skerry.shared.algorithm import AS_GIVEN, Algorithm, Proposal, State, StoredMemory, TypedMemory
from skerry.shared.algorithm_task import Task, round_to_concurrency
from skerry.shared.errors import InputError
from skerry.shared.population import Array, Population
from skerry.shared.random_streams import MUTATE, Stream
from skerry.shared.spaces.numeric import Integers
from skerry.shared.validation import validated_dataclass

INITIAL_SIZE = 8
UNPLANNED_INITIAL_SIZE = 16
"""Without a budget. The default limits on generations are inversely proportional to it."""
SMALL_CARDINALITY = 1000
"""The wide generations of `GA` exhaust such a space sooner."""
MIN_DEFAULT_BUDGET = 200
MIN_DEFAULT_BUDGET_PER_GENE = 6
"""Each iteration of the Newton method costs two evaluations per gene."""
SMALL_BUDGET, SMALL_BUDGET_FOR_FEW_VALUES = 1000, 400
FEW_VALUES = 8
"""Genes with so few values are often labels, on which `Surrogate` falls behind sooner."""
FEW_STEPS = 30
STALL_LIMIT_WIDTH = 300
"""With `patience`. It improves in fewer generations than `GA`, so it would stop much sooner."""
MIN_WIDENED_GENERATIONS = 100
"""That width is reduced until the budget covers this many generations."""


@validated_dataclass
class IntegerSearch:
    """The default for `Integers`, whether their values are quantities or labels.

    A few dozen evaluations test whether adjacent values have a similar fitness. Labels are then
    searched by `LinkageSearch`. Ordered genes are searched by a Newton method with finite
    differences, by CMA-ES with restarts, and by `LinkageSearch` near the best genome, in turn.

    It takes one objective and a synchronous run, and chooses its own population sizes.
    """

    def build(self, task: Task) -> Algorithm:
        """Return the strategy for one island, or raise `InputError` if `task` is unsupported."""
        task.require(self, Integers)
        assert isinstance(task.space, Integers)
        if task.population:
            raise InputError(
                f"population: expected none for IntegerSearch, got {task.population}; "
                "pass concurrency to widen its generations"
            )
        size = INITIAL_SIZE if task.budget < math.inf else UNPLANNED_INITIAL_SIZE
        size = round_to_concurrency(size, task.concurrency)
        width = _compute_min_width(task)
        # Every stage fills its generations to a multiple of the concurrency.
        stage_task = replace(task, concurrency=width, initial_count=0)
        probe = OrderProbe(task.space, width)
        return IntegerSearchStrategy(task.fit_initial_genomes(size), stage_task, probe)


def _compute_min_width(task: Task) -> int:
    """Return the evaluations of the narrowest generation after generation 0."""
    if not (task.has_generation_limit or task.has_stall_limit):
        return task.concurrency
    width = task.compute_default_population_size()
    if task.has_stall_limit:
        width = max(width, int(min(STALL_LIMIT_WIDTH, task.budget / MIN_WIDENED_GENERATIONS)))
    return round_to_concurrency(width, task.concurrency)


def suits_integer_search(task: Task) -> bool:
    """Return whether `IntegerSearch` is better than `GA` for a task."""
    if not isinstance(task.space, Integers) or task.objectives > 1:
        return False
    if task.asynchronous or task.noisy or task.population:
        return False
    if task.space.get_cardinality() <= SMALL_CARDINALITY:
        return False
    return task.budget >= max(MIN_DEFAULT_BUDGET, MIN_DEFAULT_BUDGET_PER_GENE * task.space.size)


def outperforms_surrogate(task: Task) -> bool:
    """Return whether `IntegerSearch` is better than `Surrogate`, which models constraints."""
    space = task.space
    if not (isinstance(space, Integers) and suits_integer_search(task)) or task.constrained:
        return False
    has_few_values = (space.high - space.low).max() < FEW_VALUES
    small_budget = SMALL_BUDGET_FOR_FEW_VALUES if has_few_values else SMALL_BUDGET
    return task.budget > max(small_budget, FEW_STEPS * task.concurrency)


@dataclass(frozen=True, slots=True)
class IntegerSearchMemory:
    round_count: int
    """The completed generations before the search: generation 0, and the rounds of the probe."""
    evidence: Array
    search: TypedMemory | None
    """The memory of the search, or None during the probe."""

    def to_stored(self) -> StoredMemory:
        return {
            **(self.search.to_stored() if self.search else {}),
            "probe rounds": self.round_count,
            "order evidence": self.evidence,
            "is searching": self.search is not None,
        }


@dataclass(frozen=True, eq=False)
class IntegerSearchStrategy:
    """Evaluates the center and random genomes, probes about the best, and starts the search."""

    size: int
    task: Task
    probe: OrderProbe

    variation = AS_GIVEN

    def start(self, empty: Population) -> State[IntegerSearchMemory]:
        return State(empty, IntegerSearchMemory(0, np.zeros(order_probe.GROUP_COUNT), None))

    def restore_memory(self, stored: StoredMemory) -> IntegerSearchMemory:
        evidence = stored["order evidence"]
        search = self._get_search(evidence.tobytes()) if stored["is searching"] else None
        memory = search.restore_memory(stored) if search else None
        return IntegerSearchMemory(stored["probe rounds"], evidence, memory)

    @functools.lru_cache(maxsize=64)  # noqa: B019
    def _get_search(self, evidence: bytes) -> RestartStrategy | SubspaceStage:
        is_ordered = self.probe.find_ordered_genes(np.frombuffer(evidence))
        return create_search(self.task, is_ordered, self.size)

    def propose(self, state: State[IntegerSearchMemory], stream: Stream) -> Proposal:
        memory, population, space = state.memory, state.population, self.probe.space
        if memory.search:
            search: Algorithm = self._get_search(memory.evidence.tobytes())
            return search.propose(State(population, memory.search), stream)
        if memory.round_count == 0:
            return Proposal.given(np.floor((space.low + space.high) / 2)[None], self.size)
        center = population.genomes[ranking.find_best_row(population.scores)]
        genomes, groups = self.probe.create_trials(
            center, memory.evidence, stream.generator(MUTATE)
        )
        return Proposal.given(genomes, len(genomes), groups)

    def accept(
        self, state: State[IntegerSearchMemory], proposal: Proposal, offspring: Population
    ) -> State[IntegerSearchMemory]:
        memory = state.memory
        round_count, evidence = memory.round_count, memory.evidence
        if memory.search:
            search: Algorithm = self._get_search(evidence.tobytes())
            state = search.accept(State(state.population, memory.search), proposal, offspring)
            return State(state.population, IntegerSearchMemory(round_count, evidence, state.memory))
        if round_count:
            evidence = order_probe.update_evidence(evidence, proposal.local_state, offspring.scores)
        joined = Population.join([state.population, offspring])
        population = joined.take(ranking.best(joined.scores, self.size))
        search_memory = None
        if round_count >= order_probe.MAX_ROUNDS or not self.probe.list_undecided_groups(evidence):
            incumbent = population.take(ranking.best(population.scores, 1))
            started = self._get_search(evidence.tobytes()).start_with_incumbent(
                incumbent[:0], incumbent
            )
            population, search_memory = started.population, started.memory
        return State(population, IntegerSearchMemory(round_count + 1, evidence, search_memory))
