"""The archive of a quality-diversity search: the best feasible genome of each cell of a grid."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from skerry.shared.descriptors import DescriptorGrid
from skerry.shared.jit import inline_kernel_helper, kernel
from skerry.shared.population import OBJECTIVE, VIOLATION, Array, Population, allocate_scores
from skerry.shared.tasks import TaskResult, pack_outputs


@dataclass(slots=True)
class _Storage:
    """Append-only arrays that successive archives share, so that an insertion copies no elite.

    Attributes:
        genomes: (capacity, ...) encoded genomes.
        descriptors: (capacity, descriptor_count) float64.
        numbers_by_cell: (cell_count,) int32: 1 plus the index of the cell's elite, or 0.
        version: The version of the only archive that may append.
    """

    genomes: Array
    descriptors: Array
    numbers_by_cell: Array
    version: int = 0


@dataclass(frozen=True, slots=True)
class EliteArchive:
    """An immutable set of elites, indexed in the order in which their cells were first filled.

    Attributes:
        grid: The descriptors and their bins.
        cells: (n,) int64 cell of each elite.
        objectives: (n,) float64 minimized objective of each elite.
        visit_counts: (n,) int64 number of feasible evaluations in each elite's cell.
        rows: (n,) int64 row of each elite in `genome_buffer`.
    """

    grid: DescriptorGrid
    cells: Array
    objectives: Array
    visit_counts: Array
    rows: Array
    _storage: _Storage
    _used_row_count: int
    _version: int = 0

    @classmethod
    def create(cls, grid: DescriptorGrid, no_genomes: Array) -> "EliteArchive":
        """Return an empty archive. `no_genomes` has the encoding's dtype and no rows."""
        no_integers = np.empty(0, np.int64)
        stored = {
            "genomes": no_genomes,
            "descriptors": np.empty((0, len(grid.names))),
            "cells": no_integers,
            "objectives": np.empty(0),
            "visit_counts": no_integers,
        }
        return cls.from_stored(grid, stored)

    @classmethod
    def from_stored(cls, grid: DescriptorGrid, stored: Mapping[str, Array]) -> "EliteArchive":
        """Invert `to_stored`."""
        cells = np.array(stored["cells"])  # a copy is writable, as the kernels' signatures need
        rows = np.arange(len(cells))
        storage = _Storage(stored["genomes"], stored["descriptors"], _number_cells(grid, cells))
        objectives, visit_counts = np.array(stored["objectives"]), np.array(stored["visit_counts"])
        return cls(grid, cells, objectives, visit_counts, rows, storage, len(rows))

    def to_stored(self) -> dict[str, Array]:
        """Return the elites under literal keys, which are part of the store format."""
        return {
            "genomes": self.genome_buffer.take(self.rows, axis=0),
            "descriptors": self._storage.descriptors.take(self.rows, axis=0),
            "cells": self.cells,
            "objectives": self.objectives,
            "visit_counts": self.visit_counts,
        }

    def __reduce__(self) -> tuple[object, ...]:
        return self.from_stored, (self.grid, self.to_stored())

    def __len__(self) -> int:
        return len(self.cells)

    @property
    def genome_buffer(self) -> Array:
        """Encoded genomes, of which only `rows` are elites."""
        return self._storage.genomes

    @property
    def numbers_by_cell(self) -> Array:
        """1 plus the index of each cell's elite. 0, or any value above `len(self)`, means empty."""
        return self._storage.numbers_by_cell

    def take_population(self, indices: Array) -> Population:
        """Copy the elites with these indices."""
        scores = allocate_scores(len(indices), 1)
        scores[:, OBJECTIVE] = self.objectives[indices]
        return Population(self.genome_buffer.take(self.rows[indices], axis=0), scores)

    def take_result(self, indices: Array) -> TaskResult:
        """Copy the elites with these indices, with their descriptors as outputs."""
        population = self.take_population(indices)
        descriptors = self._storage.descriptors[self.rows[indices]]
        outputs = pack_outputs(descriptors, self.grid.names)
        return TaskResult(population.genomes, population.scores, outputs=outputs)

    def find_indices(self, result: TaskResult) -> Array:
        """Return the index of the elite in each row's cell, or `len(self)` if that is empty."""
        return self._find_indices(self._locate_cells(result.read_outputs(self.grid.names)))

    def improves_on(self, earlier: "EliteArchive") -> bool:
        """Return whether a cell was filled or improved since the archive `earlier`."""
        return len(self) > len(earlier) or bool((self.objectives < earlier.objectives).any())

    def add_result(self, result: TaskResult) -> "EliteArchive":
        """Return the archive after evaluations. A tie replaces an elite, to cross plateaus."""
        objectives = compute_feasible_objectives(result.population.scores)
        return self._insert(result.genomes, objectives, result.read_outputs(self.grid.names))

    def add_archive(self, other: "EliteArchive") -> "EliteArchive":
        """Return the archive with the elites of `other` that are better, or fill an empty cell."""
        indices = self._find_indices(other.cells)
        own_objectives = np.append(self.objectives, np.inf)[indices]
        better = np.flatnonzero(other.objectives < own_objectives)
        rows = other.rows[better]
        genomes, descriptors = other.genome_buffer[rows], other._storage.descriptors[rows]
        merged = self._insert(genomes, other.objectives[better], descriptors)
        visit_counts, indices = merged.visit_counts, merged._find_indices(other.cells)
        visit_counts[indices] = np.maximum(visit_counts[indices], other.visit_counts)
        return merged

    def replace_objectives(self, samples: TaskResult) -> "EliteArchive":
        """Return the archive in which each elite among `samples` has its new, unbiased fitness."""
        sampled = compute_feasible_objectives(samples.population.scores)
        objectives, indices = self.objectives.copy(), self.find_indices(samples)
        for row in np.flatnonzero((sampled < np.inf) & (indices < len(self))):
            if np.array_equal(samples.genomes[row], self.genome_buffer[self.rows[indices[row]]]):
                objectives[indices[row]] = sampled[row]
        return replace(self, objectives=objectives)

    def _locate_cells(self, descriptors: Array) -> Array:
        cells = np.empty(len(descriptors), np.int64)
        _fill_cells(descriptors, self.grid.axis_table, cells)
        return cells

    def _find_indices(self, cells: Array) -> Array:
        """Return the index of each cell's elite, or `len(self)` for an empty cell."""
        numbers = self.numbers_by_cell[cells]
        return np.where(numbers == 0, len(self), np.minimum(numbers - 1, len(self)))

    def _insert(self, genomes: Array, objectives: Array, descriptors: Array) -> "EliteArchive":
        """Insert the rows whose objective is finite."""
        count = len(objectives)
        storage, rows, start = self._claim_storage(count)
        padding = np.zeros(count, np.int64)
        cells = np.concatenate([self.cells, padding])
        best_objectives = np.concatenate([self.objectives, np.full(count, np.inf)])
        visit_counts = np.concatenate([self.visit_counts, padding])
        rows = np.concatenate([rows, padding])
        elites = storage.numbers_by_cell, cells, best_objectives, visit_counts, rows
        winners = np.empty(count, np.int64)
        size, winner_count = _insert_rows(
            self._locate_cells(descriptors), objectives, elites, start, winners
        )
        stop, winners = start + winner_count, winners[:winner_count]
        storage.genomes[start:stop] = genomes.take(winners, axis=0)
        storage.descriptors[start:stop] = descriptors.take(winners, axis=0)
        arrays = cells[:size], best_objectives[:size], visit_counts[:size], rows[:size]
        return EliteArchive(self.grid, *arrays, storage, stop, storage.version)

    def _claim_storage(self, count: int) -> tuple[_Storage, Array, int]:
        """Return storage with `count` free rows, the elites' rows in it, and the first free row."""
        storage, size, start = self._storage, len(self), self._used_row_count
        # Unpickled storage is full, and can be read-only.
        if storage.version == self._version and start + count < len(storage.genomes):
            storage.version += 1
            return storage, self.rows, start
        capacity = 2 * (size + count)
        compacted = _Storage(
            _copy_rows(storage.genomes, self.rows, capacity),
            _copy_rows(storage.descriptors, self.rows, capacity),
            _number_cells(self.grid, self.cells),
        )
        return compacted, np.arange(size), size


def compute_feasible_objectives(scores: Array) -> Array:
    """Return the (n,) objectives, with infinity for a failed or infeasible row."""
    return np.where(scores[:, VIOLATION] == 0, scores[:, OBJECTIVE], np.inf)


def merge_archives(archives: Sequence[EliteArchive]) -> EliteArchive:
    """Return the best elite of each cell. Of equal ones, that of the earlier archive is kept."""
    merged = archives[0]
    if len(archives) > 1:  # an insertion would take the storage from an island that still runs
        merged = EliteArchive.from_stored(merged.grid, merged.to_stored())
    for archive in archives[1:]:
        merged = merged.add_archive(archive)
    return merged


def _copy_rows(array: Array, rows: Array, capacity: int) -> Array:
    copy = np.empty((capacity, *array.shape[1:]), array.dtype)
    array.take(rows, axis=0, out=copy[: len(rows)], mode="clip")  # "raise" would buffer `out`
    return copy


def _number_cells(grid: DescriptorGrid, cells: Array) -> Array:
    numbers = np.zeros(grid.cell_count, np.int32)
    numbers[cells] = np.arange(1, len(cells) + 1)
    return numbers


@inline_kernel_helper
def clip_to_bin(position: float, bin_count: float) -> int:
    """Return the bin at `position`, in bin widths, or else the nearest one. NaN gives 0."""
    return int(min(position, bin_count - 1)) if position > 0 else 0


@kernel
def _fill_cells(descriptors: Array, axis_table: Array, cells: Array) -> None:
    """Fill the (n,) int64 `cells` of (n, descriptor_count) float64 `descriptors`."""
    for row in range(len(cells)):
        cells[row] = 0
        for axis in range(len(axis_table)):
            low, high, bin_count = axis_table[axis, 0], axis_table[axis, 1], axis_table[axis, 2]
            position = (descriptors[row, axis] - low) * bin_count / (high - low)
            cells[row] = cells[row] * int(bin_count) + clip_to_bin(position, bin_count)


@kernel
def _insert_rows(
    new_cells: Array,
    new_objectives: Array,
    elites: tuple[Array, ...],
    first_free_row: int,
    winners: Array,
) -> tuple[int, int]:
    """Insert n genomes in order. Return the number of elites, and that of the `winners`.

    new_cells, new_objectives: (n,)
    elites:     `numbers_by_cell`, and the archive's arrays with n spare rows; updated in place
    winners:    (n,) int64 output: the genomes to copy to the buffer, from `first_free_row` on
    """
    numbers_by_cell, cells, objectives, visit_counts, rows = elites
    size, winner_count = len(cells) - len(new_cells), 0
    for row in range(len(new_cells)):
        if new_objectives[row] < np.inf:
            cell = new_cells[row]
            if not numbers_by_cell[cell]:
                cells[size] = cell
                size += 1
                numbers_by_cell[cell] = size
            index = numbers_by_cell[cell] - 1
            visit_counts[index] += 1
            if new_objectives[row] <= objectives[index]:
                objectives[index], rows[index] = new_objectives[row], first_free_row + winner_count
                winners[winner_count] = row
                winner_count += 1
    return size, winner_count
