"""The default for equality constraints in the runs that `Surrogate` does not serve."""

from dataclasses import dataclass

import numpy as np

from skerry.coordinator.algorithms.equality_search import EqualitySearch, create_equality_search
from skerry.coordinator.equalities.bands import MIN_SAMPLE_COUNT
from skerry.coordinator.equalities.memory import EqualityMemory
from skerry.coordinator.selection.survival import select_best_distinct
from skerry.shared.algorithm import AS_GIVEN, ModelBasedAlgorithm, Proposal, State, StoredMemory
from skerry.shared.algorithm_task import Task
from skerry.shared.errors import InputError
from skerry.shared.objectives import OutputConstraint
from skerry.shared.population import Array, Population, allocate_scores
from skerry.shared.random_streams import Stream

MAX_TOLERANCE = 0.01
"""A limit is a possible equality up to this tolerance, relative to its magnitude or to 1."""


@dataclass(frozen=True)
class EqualityEvolution:
    """`EqualitySearch` alone. Until it detects an equality, it is L-SHADE or NSGA-II."""

    storage_name = "EqualityEvolution"

    def get_stored_fields(self) -> dict[str, object]:
        return {}

    def build(self, task: Task) -> ModelBasedAlgorithm:
        search = create_equality_search(task)
        if search is None:
            raise InputError("algorithm: expected constraints and real genes for EqualityEvolution")
        task.require(self, type(task.space), least=2, supports_multi_objective=True)
        import scipy.optimize  # noqa: F401  # its BLAS must be loaded before threads are limited

        return EqualityStrategy(task.resolve_population_size(search.evolution.size), search)


@dataclass(frozen=True)
class EqualityStrategy:
    """Its population is the best evaluations."""

    size: int
    search: EqualitySearch

    variation = AS_GIVEN

    @property
    def batch_size(self) -> int:
        return self.size

    def start(self, empty: Population) -> State[EqualityMemory]:
        return State(empty, self.search.start(empty))

    def restore_memory(self, stored: StoredMemory) -> EqualityMemory:
        memory = EqualityMemory.from_stored(stored)
        assert memory
        return memory

    def propose_batch(
        self, state: State[EqualityMemory], stream: Stream, count: int, pending: Array
    ) -> tuple[State[EqualityMemory], Proposal]:
        genomes, memory = self.search.propose_genomes(
            state.memory, state.population, stream, count, pending
        )
        return State(state.population, memory), Proposal.given(genomes, len(genomes))

    def observe(
        self, state: State[EqualityMemory], offspring: Population, constraint_values: Array
    ) -> State[EqualityMemory]:
        candidates = Population.join([state.population, offspring])
        population = select_best_distinct(candidates, self.size)
        return State(population, self.search.observe(state.memory, offspring, constraint_values))


def may_have_equality(task: Task) -> bool:
    """Return whether a limit has the form of a tolerance, or a constraint function is an equality.

    It calls the constraint functions, and never the fitness function.
    """
    search = create_equality_search(task)
    if search is None:
        return False
    return any(map(_is_tolerance, task.output_constraints)) or _has_equality_function(search)


def _is_tolerance(limit: OutputConstraint) -> bool:
    if np.isinf(limit.low):
        return 0 < limit.high <= MAX_TOLERANCE
    return limit.high - limit.low <= 2 * MAX_TOLERANCE * max(abs(limit.low), 1)


def _has_equality_function(search: EqualitySearch) -> bool:
    task, stream = search.task, Stream(0)
    if task.compute_rejections is None:
        return False
    genomes = task.space.allocate_genomes(MIN_SAMPLE_COUNT)
    task.space.sample(stream, genomes)
    if any(task.compute_rejections(genome[None])[0] == 0 for genome in genomes):
        return False
    empty = Population(genomes[:0], allocate_scores(0, task.objectives))
    memory = search.start(empty)
    return len(search.propose_if_detected(memory, empty, stream, len(genomes), genomes[:0])[0]) > 0
