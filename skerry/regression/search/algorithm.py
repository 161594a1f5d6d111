"""The search strategy of symbolic regression: survival by non-dominated fronts of size and error.

The first front holds the best formula of each size that has a lower error than all smaller ones,
and each later front holds the same among the remaining formulas. A front has at most one formula
of each size, so no size can displace the others, and the parsimony pressure needs no parameter.

When the errors stop improving, the first fronts are archived and the search restarts.
"""

from dataclasses import dataclass

import numpy as np

from skerry.coordinator.algorithms.stall import StallCounter
from skerry.coordinator.selection import ranking
from skerry.regression.search.space import ExpressionSpace
from skerry.shared.algorithm import Proposal, State, StoredMemory, Variation
from skerry.shared.jit import kernel
from skerry.shared.population import Array, Population
from skerry.shared.random_streams import SELECT, Stream, derive_substream, random_int

DUPLICATE_TOLERANCE = 1e-4
"""The relative difference of errors below which two formulas count as equivalent."""

MIN_LOG_ERROR_DECREASE = 0.03
"""The decrease of the mean log error that counts as an improvement."""
MAX_STALL_GENERATIONS = 20
"""The search restarts after this many, or after a quarter of its generations if that is more."""
ARCHIVED_FRONT_COUNT = 4
"""With noise, a law can have a slightly higher error than other trees of its size."""

# The size limit grows after each restart, so that large formulas are built from small ones.
INITIAL_SIZE_LIMIT = 12
SIZE_LIMIT_GROWTH_PER_GENERATION = 0.25


@dataclass(slots=True)
class SizeErrorParetoMemory:
    archive_size: int = 0
    """The number of leading rows of the population that are archived, and are never parents."""
    generation_count: int = 0
    """Since the last restart."""
    reference_log_error: float = np.inf
    """The mean log error of the active rows at the last improvement."""
    stall: StallCounter = StallCounter()

    def to_stored(self) -> StoredMemory:
        last_generation = max(self.generation_count - 1, 0)
        return {
            "retired": self.archive_size,
            "age": self.generation_count,
            "mark": self.reference_log_error,
            "marked": last_generation - self.stall.generation_count,  # of the last improvement
        }

    @classmethod
    def from_stored(cls, stored: StoredMemory) -> "SizeErrorParetoMemory":
        last_generation = max(stored["age"] - 1, 0)
        return cls(
            archive_size=stored["retired"],
            generation_count=stored["age"],
            reference_log_error=stored["mark"],
            stall=StallCounter(last_generation - stored["marked"]),
        )


@dataclass(frozen=True)
class SizeErrorParetoStrategy:
    """Its population is the archived formulas, followed by the active ones in order of front."""

    size: int
    variation: Variation
    space: ExpressionSpace
    first_size_limit: int = 0
    """Before the first restart, the size limit is at least this."""

    def start(self, empty: Population) -> State[SizeErrorParetoMemory]:
        return State(empty, SizeErrorParetoMemory())

    def restore_memory(self, stored: StoredMemory) -> SizeErrorParetoMemory:
        return SizeErrorParetoMemory.from_stored(stored)

    def propose(self, state: State[SizeErrorParetoMemory], stream: Stream) -> Proposal:
        population, memory = state.population, state.memory
        if len(population) == memory.archive_size:
            return Proposal.fresh(self.size)
        mates = np.empty((self.size, 2), np.int64)
        key = stream.derive_key(SELECT)
        _run_binary_tournaments(memory.archive_size, len(population), key, mates.ravel())
        growth = int(SIZE_LIMIT_GROWTH_PER_GENERATION * memory.generation_count)
        min_size_limit = 0 if memory.archive_size else self.first_size_limit
        # The costliest function must fit within the limit from the start.
        size_limit = INITIAL_SIZE_LIMIT + self.space.constraints.max_extra_cost + growth
        size_limit = min(self.space.max_size, max(size_limit, min_size_limit))
        min_errors = self._compute_min_errors(population[memory.archive_size :])
        return Proposal(
            population.genomes, mates, {"min_error_by_size": min_errors[: size_limit + 1]}
        )

    def accept(
        self, state: State[SizeErrorParetoMemory], proposal: Proposal, offspring: Population
    ) -> State[SizeErrorParetoMemory]:
        memory, archive_size = state.memory, state.memory.archive_size
        candidates = Population.join([state.population, offspring])
        sorted_rows, _ = self._sort_population(candidates[archive_size:])
        active_rows = archive_size + sorted_rows[: self.size]
        population = candidates.take(np.append(np.arange(archive_size), active_rows))

        min_errors = self._compute_min_errors(population[archive_size:])[1:]
        log_error = float(np.log(np.clip(min_errors, 1e-300, 1e300)).mean())
        has_improved = log_error < memory.reference_log_error - MIN_LOG_ERROR_DECREASE
        stall = memory.stall.record_generation(has_improved)
        if stall.has_reached(max(MAX_STALL_GENERATIONS, memory.generation_count / 4)):
            sorted_rows, front_indices = self._sort_population(population)
            archive = population.take(sorted_rows[front_indices < ARCHIVED_FRONT_COUNT])
            return State(archive, SizeErrorParetoMemory(archive_size=len(archive)))
        updated = SizeErrorParetoMemory(
            archive_size=archive_size,
            generation_count=memory.generation_count + 1,
            reference_log_error=log_error if has_improved else memory.reference_log_error,
            stall=stall,
        )
        return State(population, updated)

    def _compute_min_errors(self, population: Population) -> Array:
        """Return, for each size from 0 to the maximum, the lowest error at that size or below."""
        errors = np.full(self.space.max_size + 1, np.inf)
        sizes = self.space.compute_sizes(population.genomes)
        np.minimum.at(errors, sizes, ranking.compute_sort_keys(population.scores))
        return np.minimum.accumulate(errors)

    def _sort_population(self, population: Population) -> tuple[Array, Array]:
        sizes = self.space.compute_sizes(population.genomes)
        return sort_by_front(sizes, ranking.compute_sort_keys(population.scores))


def sort_by_front(sizes: Array, errors: Array) -> tuple[Array, Array]:
    """Return the rows without duplicates in order of front, and the front of each, from 0."""
    sort_order = errors.argsort(kind="stable")
    sizes, errors = sizes.take(sort_order), errors.take(sort_order)
    front_indices = np.empty(len(sort_order), np.int64)
    _assign_fronts(errors, sizes, np.empty_like(front_indices), front_indices)
    distinct_count = np.count_nonzero(front_indices < len(front_indices))
    front_order = front_indices.argsort(kind="stable")[:distinct_count]
    return sort_order.take(front_order), front_indices.take(front_order)


@kernel
def _assign_fronts(errors: Array, sizes: Array, min_sizes: Array, front_indices: Array) -> None:
    """Fill `front_indices`. Of equivalent formulas, all but the smallest get the index n.

    All arrays are (n,), and `errors` is ascending. `min_sizes` is scratch, for the size of the
    smallest formula in each front.
    """
    front_count = start = 0
    while start < len(errors):
        max_equivalent_error = errors[start] + DUPLICATE_TOLERANCE * abs(errors[start])
        smallest, stop = start, start + 1
        while stop < len(errors) and errors[stop] <= max_equivalent_error:
            if sizes[stop] < sizes[smallest]:
                smallest = stop
            stop += 1
        for row in range(start, stop):
            front_indices[row] = len(front_indices)
        # The last formula of each front is its smallest, and has a lower error than this one.
        front = np.searchsorted(min_sizes[:front_count], sizes[smallest], side="right")
        front_indices[smallest] = front
        min_sizes[front] = sizes[smallest]
        front_count = max(front_count, front + 1)
        start = stop


@kernel
def _run_binary_tournaments(start: int, stop: int, key: int, winners: Array) -> None:
    """Fill the (count,) `winners` with rows in `start:stop`. The earlier of two rows wins."""
    for index in range(len(winners)):
        stream = derive_substream(key, index)
        first, second = random_int(stream, 0, stop - start), random_int(stream, 1, stop - start)
        winners[index] = start + min(first, second)
