"""Grid search: one evaluation of every genome of a finite space."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from skerry.coordinator.selection.survival import select_best_distinct
from skerry.shared.algorithm import AS_GIVEN, ModelBasedAlgorithm, Proposal, State, StoredMemory
from skerry.shared.algorithm_task import Task
from skerry.shared.errors import InputError
from skerry.shared.population import Array, Population
from skerry.shared.random_streams import SAMPLE, Stream
from skerry.shared.spaces.base import Space
from skerry.shared.spaces.grids import enumerate_genomes, is_enumerable
from skerry.shared.spaces.numeric import NumericSpace

MAX_GRID_GENES = 2_000_000
"""Limits the memory of a grid: its number of genomes times their size."""
MAX_GRID_SIZE = 100_000
POPULATION_SIZE = 100
MAX_GENERATION_COUNT = 100
_GOLDEN_FRACTION = (math.sqrt(5) - 1) / 2


def suits_grid(space: Space) -> bool:
    """Return whether `space` is finite, and small enough for `Grid`."""
    max_size = min(MAX_GRID_SIZE, MAX_GRID_GENES / space.size)
    return space.get_cardinality() <= max_size and is_enumerable(space)


@dataclass(frozen=True)
class Grid:
    """The default algorithm of a run whose budget covers its space."""

    storage_name = "Grid"

    def get_stored_fields(self) -> dict[str, object]:
        return {}

    def build(self, task: Task) -> ModelBasedAlgorithm:
        if not suits_grid(task.space):
            raise InputError(f"space: expected at most {MAX_GRID_SIZE:,} genomes for a grid")
        genome_count = int(task.space.get_cardinality())
        size = min(genome_count, POPULATION_SIZE)
        step_count = math.ceil(max(size, genome_count / MAX_GENERATION_COUNT) / task.concurrency)
        return GridStrategy(size, step_count * task.concurrency, task.space, task.is_warm_start)


@dataclass(frozen=True, slots=True)
class GridMemory:
    """The evaluated rows of the grid: those below `cursor`, and `later_rows`."""

    cursor: int
    later_rows: frozenset[int]

    def to_stored(self) -> StoredMemory:
        return {"cursor": self.cursor, "later rows": np.array(sorted(self.later_rows), np.int64)}


@dataclass(frozen=True)
class GridStrategy:
    """Proposes the first genomes that are neither evaluated nor pending.

    It is a `ModelBasedAlgorithm` because those learn of both. Its population is the best genomes.
    """

    size: int
    batch_size: int
    space: Space
    is_warm_start: bool

    variation = AS_GIVEN

    @cached_property
    def _genomes(self) -> Array:
        """The grid, in an order in which an interrupted run has varied every parameter."""
        genomes = enumerate_genomes(self.space)
        stride = round(_GOLDEN_FRACTION * len(genomes))
        while math.gcd(stride, len(genomes)) > 1:
            stride += 1
        return genomes[np.arange(len(genomes)) * stride % len(genomes)]

    @cached_property
    def _rows_by_key(self) -> dict[bytes, int]:
        return {key: row for row, key in enumerate(self.compute_keys(self._genomes))}

    def compute_keys(self, genomes: Array) -> list[bytes]:
        """Return keys that are equal for equal decoded genomes, faster than the cache's."""
        if isinstance(self.space, NumericSpace):
            genomes = self.space.quantize_genes(genomes) + 0.0  # never -0.0
        return [genome.tobytes() for genome in genomes]

    def _find_rows(self, genomes: Array) -> set[int]:
        return {self._rows_by_key[key] for key in self.compute_keys(genomes)}

    def start(self, empty: Population) -> State[GridMemory]:
        return State(empty, GridMemory(0, frozenset()))

    def restore_memory(self, stored: StoredMemory) -> GridMemory:
        return GridMemory(stored["cursor"], frozenset(stored["later rows"].tolist()))

    def propose_batch(
        self, state: State[GridMemory], stream: Stream, count: int, pending: Array
    ) -> tuple[State[GridMemory], Proposal]:
        if self.is_warm_start and not (len(state.population) or len(pending)):
            count = 1  # `initial` replaces this batch, and further rows could repeat its genomes
        start, excluded_rows = state.memory.cursor, self._find_rows(pending)
        excluded_rows |= state.memory.later_rows
        stop = min(start + count + len(excluded_rows), len(self._genomes))
        rows = [row for row in range(start, stop) if row not in excluded_rows][:count]
        if not rows:  # the fitness has proved random, so the best genomes are sampled again
            genomes = state.population.genomes if len(state.population) else self._genomes
            indices = stream.generator(SAMPLE).integers(len(genomes), size=count)
            return state, Proposal.given(genomes[indices], count)
        return state, Proposal.given(self._genomes[rows], len(rows))

    def observe(
        self, state: State[GridMemory], offspring: Population, constraint_values: Array
    ) -> State[GridMemory]:
        cursor, rows = state.memory.cursor, self._find_rows(offspring.genomes)
        rows |= state.memory.later_rows
        while cursor in rows:
            cursor += 1
        candidates = Population.join([state.population, offspring])
        population = select_best_distinct(candidates, self.size)
        return State(population, GridMemory(cursor, frozenset(r for r in rows if r > cursor)))
