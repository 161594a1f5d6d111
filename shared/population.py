"""Genomes and their scores, as two arrays with one row per genome."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

# The columns of a score, in order of precedence. Lower is better in every column. The objectives
# are minimized, and start at column OBJECTIVE. coordinator/selection/ranking.py compares scores.
STATUS, VIOLATION, OBJECTIVE = 0, 1, 2

# The values of the STATUS column. Unless it is OK, the other columns hold infinity.
OK = 0
RAISED = 1  # the fitness function raised an exception
INVALID_FITNESS = 2  # it returned NaN, an infinitely good value, or a non-numeric value
CRASHED = 3  # its process died
TIMED_OUT = 4
PENDING = -1  # not evaluated, because its task returned early; the scheduler resubmits it
STATUS_NAMES = ("ok", "raised", "unusable", "crashed", "timed out")
"""Indexed by status. Stores hold the numbers: append new statuses, and never renumber."""


def allocate_scores(count: int, objective_count: int) -> Array:
    """Return (count, 2 + objective_count) scores that are OK and feasible, with zero objectives."""
    return np.zeros((count, OBJECTIVE + objective_count))


def mark_failed(scores: Array, rows: int | slice | Array, status: int) -> None:
    """Set the status of `rows`, and their other columns to infinity."""
    scores[rows] = np.inf
    scores[rows, STATUS] = status


@dataclass(slots=True)
class Population:
    """Evaluated genomes, one per row. `len()` gives their number, and a slice gives a view.

    Attributes:
        genomes: (n, ...) genomes in the encoding of their space; see `space.decode`.
        scores: (n, 2 + objective_count) float64. The columns are the status (0 if the evaluation
            succeeded), the constraint violation (0 if feasible) and the objectives. Lower is
            better in every column, so a maximized objective is negated.
    """

    genomes: Array
    scores: Array

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, rows: slice) -> "Population":
        return Population(self.genomes[rows], self.scores[rows])

    def take(self, rows: Array) -> "Population":
        """Copy the selected rows.

        Args:
            rows: (k,) integer row indices, which may repeat.

        Returns:
            A population of k rows, in the order of `rows`.
        """
        return Population(self.genomes.take(rows, axis=0), self.scores.take(rows, axis=0))

    @staticmethod
    def join(parts: Sequence["Population"]) -> "Population":
        """Concatenate populations.

        Args:
            parts: One or more populations of the same space.

        Returns:
            A population with the rows of all `parts`, in new arrays.
        """
        genomes, scores = [], []
        for part in parts:
            genomes.append(part.genomes)
            scores.append(part.scores)
        return Population(np.concatenate(genomes), np.concatenate(scores))
