"""Detects that the best genome cannot be refined, so that its near-duplicates would be wasted."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from skerry.coordinator.selection import ranking
from skerry.coordinator.surrogates.archive import Archive
from skerry.shared.algorithm_task import Task
from skerry.shared.population import OBJECTIVE, Array
from skerry.shared.spaces.numeric import MIN_RANGE

VALUE_TOLERANCE = 5e-12
"""A smaller improvement, relative to the magnitude of the best value, does not count."""
CONTRACTION = 0.03
"""A genome refines the best if it is this much nearer than the genomes that led to the best."""
MAX_FLAT_DISTANCE = 1e-4
"""So does one of equal value within this fraction of the range. Beyond it, that is a plateau."""
REFINEMENT_SHARE = 0.05
"""This share of the later evaluations may still refine the best, in case the detection is wrong."""


@dataclass(frozen=True)
class Convergence:
    """The detection for one archive. It runs on first use, and the searches share its result."""

    archive: Archive
    task: Task

    @cached_property
    def genome(self) -> Array | None:
        """The best genome if enough refinements have failed to improve it, or else None."""
        return _find_converged_genome(self.archive, self.task)


def _find_converged_genome(archive: Archive, task: Task) -> Array | None:
    if task.objectives > 1 or task.noisy:
        return None
    rows = np.flatnonzero(ranking.are_feasible(archive.scores))
    values = archive.scores[rows, OBJECTIVE]
    gene_count = archive.space.size
    min_count = gene_count + 2 + 2 * task.concurrency * task.island_count
    if len(rows) <= min_count or not np.isfinite(values.min()):
        return None
    is_best = values <= float(values.min()) + VALUE_TOLERANCE * abs(float(values.min()))
    first_row = max(rows[is_best.argmax()], archive.prior_count - 1)
    later_count = len(archive) - first_row - 1
    if later_count < min_count:
        return None
    space, best = archive.space, archive.features[rows[values.argmin()]]
    widths = np.maximum(space.high - space.low, MIN_RANGE)
    distances = (np.abs(archive.features - best) / widths).max(axis=1)
    # The first genomes have no predecessors, so those that follow them set the scale.
    earlier = distances[: max(first_row, gene_count + 2) + 1]
    scale = np.partition(earlier, gene_count + 1)[gene_count + 1]
    is_refinement = distances < CONTRACTION * scale
    is_refinement[rows[is_best]] |= distances[rows[is_best]] < MAX_FLAT_DISTANCE
    # An infeasible neighbor still locates a limit.
    refinement_count = is_refinement[rows[rows > first_row]].sum()
    return best if refinement_count >= min_count + REFINEMENT_SHARE * later_count else None
