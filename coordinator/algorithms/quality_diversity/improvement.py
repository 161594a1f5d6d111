"""The value of offspring to an archive, for a fitness of any scale and offset.

CMA-MAE ranks an offspring by its margin over a threshold, which starts at a baseline that the user
supplies, and approaches the cell's fitness with each visit. Here the baseline follows from the
elites, and a threshold from the cell's elite and visit count, so migration needs no other state.
"""

from typing import NamedTuple

import numpy as np

from skerry.shared.elite_archive import EliteArchive, compute_feasible_objectives
from skerry.shared.population import OBJECTIVE, VIOLATION, Array, Population
from skerry.shared.tasks import TaskResult

MIN_LEARNING_RATE, MAX_LEARNING_RATE = 0.005, 0.3
LEARNING_RATE_FACTOR = 0.25
BASELINE_MARGIN = 1.5
"""The distance of the baseline from the worst elites, relative to theirs from the best."""
WORST_QUANTILE = 0.95
MAX_SPREAD_RATIO = 20.0
"""Limits the elites' spread relative to that of their better half, in case of large penalties."""
NEW_CELL_GAIN = 0.1
"""Added for a new cell, so that it counts even below the baseline."""
_MAX_MAGNITUDE = 1e300


class Improvements(NamedTuple):
    """Two (n,) measures of offspring, in units of the elites' spread. Larger is better.

    Attributes:
        margins: The margin over the cell's threshold; -inf for a failed or infeasible offspring.
        gains: The increase of the QD score, limited so that no outlier dominates.
    """

    margins: Array
    gains: Array


def compute_learning_rate(evaluations_per_cell: float) -> float:
    """Return the fraction of its distance to the elite that a threshold moves in one visit."""
    rate = LEARNING_RATE_FACTOR / evaluations_per_cell
    return min(max(rate, MIN_LEARNING_RATE), MAX_LEARNING_RATE)


def compute_improvements(
    archive: EliteArchive, population: Population, result: TaskResult, learning_rates: Array
) -> Improvements:
    """Compare `result` with the archive before it, of which `population` is a sample."""
    scores = result.population.scores
    objectives = compute_feasible_objectives(scores)
    is_valid = objectives < np.inf
    if not len(archive):  # progress is a smaller violation
        least_violation = population.scores[:, VIOLATION].min(initial=np.inf)
        gains = (scores[:, VIOLATION] < least_violation).astype(np.float64)
        return Improvements(-objectives, gains)
    spread, baseline = _locate_baseline(population.scores[:, OBJECTIVE])
    indices = archive.find_indices(result)
    is_empty = indices == len(archive)
    # Measured from the baseline, an empty cell is an elite of quality 0.
    with np.errstate(over="ignore"):
        qualities = (baseline - objectives) / spread
        incumbents = (baseline - archive.objectives.take(indices, mode="clip")) / spread
    incumbents = np.where(is_empty, 0, incumbents.clip(0, _MAX_MAGNITUDE))
    progress = 1 - (1 - learning_rates) ** archive.visit_counts.take(indices, mode="clip")
    gains = (qualities - incumbents).clip(0, 1 + BASELINE_MARGIN)
    gains[is_empty & is_valid] += NEW_CELL_GAIN
    return Improvements(qualities - progress * incumbents, gains)


def _locate_baseline(objectives: Array) -> tuple[float, float]:
    """Return the positive spread of elites' objectives, and the objective of an empty cell."""
    ordered = np.sort(objectives).clip(-_MAX_MAGNITUDE, _MAX_MAGNITUDE)
    best, median = ordered.item(0), ordered.item((len(ordered) - 1) // 2)
    spread = ordered.item(int(WORST_QUANTILE * len(ordered))) - best
    if median > best:
        spread = min(spread, MAX_SPREAD_RATIO * (median - best))
    spread = spread or abs(best) or 1.0
    return spread, best + (1 + BASELINE_MARGIN) * spread
