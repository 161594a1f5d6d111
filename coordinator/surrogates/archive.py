"""The archive of all evaluations of one island, from which the searches derive their proposals."""

from dataclasses import dataclass

import numpy as np

from skerry.coordinator.selection import ranking
from skerry.shared.population import OBJECTIVE, Array, Population
from skerry.shared.spaces.numeric import NumericSpace


def compute_keys(features: Array) -> list[bytes]:
    """Return a hashable key for each row of (n, gene_count) quantized genomes."""
    rows = np.ascontiguousarray(features + 0.0)  # the addition turns -0.0 into 0.0
    keys: list[bytes] = rows.view(f"V{8 * rows.shape[1]}").ravel().tolist()
    return keys


class _Buffers:
    """Arrays with spare rows. Written rows never change, so successive archives share them."""

    def __init__(self, genomes: Array, features: Array, scores: Array, values: Array) -> None:
        self.arrays = [array[:0] for array in (genomes, features, scores, values)]
        self.row_count = 0
        self.first_rows: dict[bytes, int] = {}
        self.append(genomes, features, scores, values)

    def append(self, genomes: Array, features: Array, scores: Array, values: Array) -> None:
        start, stop = self.row_count, self.row_count + len(genomes)
        if stop > len(self.arrays[0]):
            self.arrays = [np.pad(array[:start], [(0, stop), (0, 0)]) for array in self.arrays]
        for array, rows in zip(self.arrays, (genomes, features, scores, values), strict=True):
            array[start:stop] = rows
        for row, key in enumerate(compute_keys(features), start):
            self.first_rows.setdefault(key, row)
        self.row_count = stop


@dataclass(frozen=True, slots=True)
class Archive:
    """An immutable sequence of evaluations, in the order of their arrival.

    Attributes:
        prior_count: The number of leading rows that are from before the run, and cost no budget.
    """

    space: NumericSpace
    _buffers: _Buffers
    _row_count: int
    prior_count: int

    @classmethod
    def create(
        cls,
        space: NumericSpace,
        evaluations: Population,
        constraint_values: Array,
        prior_count: int = 0,
    ) -> "Archive":
        features = space.quantize_genes(evaluations.genomes)
        buffers = _Buffers(evaluations.genomes, features, evaluations.scores, constraint_values)
        return cls(space, buffers, len(evaluations), prior_count)

    def __len__(self) -> int:
        return self._row_count

    def __reduce__(self) -> tuple[object, ...]:
        return Archive.create, (
            self.space,
            self.evaluations,
            self.constraint_values,
            self.prior_count,
        )

    @property
    def new_count(self) -> int:
        """The number of rows that this run has evaluated."""
        return self._row_count - self.prior_count

    @property
    def genomes(self) -> Array:
        """(n, gene_count) the genomes as they were evaluated."""
        return self._buffers.arrays[0][: self._row_count]

    @property
    def features(self) -> Array:
        """(n, gene_count) the quantized genomes, which are equal if they decode to equal values."""
        return self._buffers.arrays[1][: self._row_count]

    @property
    def scores(self) -> Array:
        """(n, 2 + objective_count)"""
        return self._buffers.arrays[2][: self._row_count]

    @property
    def constraint_values(self) -> Array:
        """(n, constraint_count) values that are at most 0 if feasible, and NaN if unknown."""
        return self._buffers.arrays[3][: self._row_count]

    @property
    def evaluations(self) -> Population:
        return Population(self.genomes, self.scores)

    def append(self, evaluations: Population, constraint_values: Array) -> "Archive":
        """Return a longer archive, in amortized time proportional to the number of new rows."""
        buffers = self._buffers
        known_count = self.constraint_values.shape[1]
        constraint_count = max(known_count, constraint_values.shape[1])
        if buffers.row_count > len(self) or constraint_count > known_count:
            values = _pad_columns(self.constraint_values, constraint_count)
            buffers = _Buffers(self.genomes, self.features, self.scores, values)
        features = self.space.quantize_genes(evaluations.genomes)
        values = _pad_columns(constraint_values, constraint_count)
        buffers.append(evaluations.genomes, features, evaluations.scores, values)
        return Archive(self.space, buffers, buffers.row_count, self.prior_count)

    def find_rows(self, keys: list[bytes]) -> Array:
        """Return the first row that has each of `keys`, from `compute_keys`, or -1."""
        first_rows = self._buffers.first_rows
        rows = np.array([first_rows.get(key, -1) for key in keys], np.int64)
        return np.where(rows < len(self), rows, -1)

    def find_finite_rows(self) -> Array:
        """Return the rows that have a finite value for every objective."""
        is_finite = np.isfinite(self.scores[:, OBJECTIVE:]).all(axis=1)
        return np.flatnonzero(is_finite & ranking.are_measured(self.scores))


def _pad_columns(values: Array, column_count: int) -> Array:
    if values.shape[1] == column_count:
        return values
    return np.hstack([values, np.full((len(values), column_count - values.shape[1]), np.nan)])
