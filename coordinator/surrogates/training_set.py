"""The selection of a bounded subset of the archive, and of the region in which it is a model."""

import copy
from dataclasses import dataclass

import numpy as np

from skerry.coordinator.selection import non_dominated, ranking
from skerry.coordinator.selection.survival import find_distinct_rows, select_survivors
from skerry.coordinator.surrogates.archive import Archive
from skerry.coordinator.surrogates.features import (
    FeatureEncoder,
    compute_gene_steps,
    get_category_counts,
    select_spread_rows,
)
from skerry.shared.population import OBJECTIVE, OK, STATUS, Array, Population
from skerry.shared.spaces.numeric import MIN_RANGE, NumericSpace

ELITE_COUNT = 12
"""The least number of best rows from which candidates are bred."""
MAX_ELITE_COUNT = 200
MAX_THINNING_ROWS = 800
"""A larger archive is sampled at random before its points are thinned by distance."""
REGION_MARGIN = 10
"""How far outside a narrowed region the training genomes may lie, in widths of that region."""
CELL_WIDTH = 0.04
"""Prior evaluations within this fraction of each real gene's range are equal to the models."""
LOCAL_MARGIN = 0.25
"""How far a local region extends beyond its training genomes, relative to their extent."""


@dataclass(frozen=True)
class TrainingSet:
    region: NumericSpace
    """The space, with the bounds within which candidates are created."""
    encoder: FeatureEncoder
    rows: Array
    """Rows of the archive. The first is the center: the best row, or one of the front."""
    points: Array
    elite_rows: Array
    """The best rows of the whole archive, or its front."""


class TrainingSetSelector:
    """Selects training sets from an archive that has finite objectives, within `region`."""

    def __init__(self, archive: Archive, region: NumericSpace, best_rows: Array) -> None:
        self._archive, self._region, self._encoder = archive, region, FeatureEncoder(region)
        scores = archive.scores
        # A constraint function is cheaper to call than to model.
        is_usable = ranking.are_measured(scores) | (scores[:, STATUS] != OK)
        if region is not archive.space:
            center, widths = (region.low + region.high) / 2, region.high - region.low
            is_usable &= (np.abs(archive.features - center) <= REGION_MARGIN * widths).all(axis=1)
        is_usable[best_rows[0]] = True
        self._rows = np.flatnonzero(is_usable)
        self._elite_rows = best_rows[is_usable[best_rows]]

    def select_global_set(self, size: int, rng: np.random.Generator) -> TrainingSet:
        """Return the best rows, and others that cover the region evenly."""
        elite_rows = self._elite_rows
        if len(self._rows) > size and len(elite_rows) > size // 2:
            elite_rows = elite_rows[select_survivors(self._archive.scores[elite_rows], size // 2)]
        other_rows = np.setdiff1d(self._rows, elite_rows, assume_unique=True)
        if len(other_rows) > MAX_THINNING_ROWS:
            other_rows = rng.choice(other_rows, MAX_THINNING_ROWS, replace=False)
        rows = np.append(elite_rows, other_rows)
        if len(rows) > size:
            points = self._encoder.encode_genomes(self._archive.features[rows])
            # The latest rows stop the search from repeating a proposal that the model overrates.
            latest = len(elite_rows) + other_rows.argsort()[-(size // 4) :]
            first = np.append(np.arange(len(elite_rows)), latest)
            rows = rows[select_spread_rows(points, first, size)]
        return self._create_set(self._region, rows)

    def select_local_set(self, size: int, steps: Array, rng: np.random.Generator) -> TrainingSet:
        """Return the rows nearest to the best one, or to a random one of the front.

        `steps` is the result of `compute_gene_steps`.
        """
        archive, bounds = self._archive, self._region
        is_front = archive.scores.shape[1] > OBJECTIVE + 1
        center_row = rng.choice(self._elite_rows) if is_front else self._elite_rows[0]
        center = archive.features[center_row]
        distances = self._encoder.compute_distances_to(center, archive.features)
        distances[center_row] = -1
        rows = self._rows[distances[self._rows].argsort(kind="stable")[:size]]
        genomes, widths = archive.features[rows], bounds.high - bounds.low
        low, high = genomes.min(axis=0), genomes.max(axis=0)
        radius = max(distances[rows[len(rows) // 2]] / np.sqrt(bounds.size), 1e-13)
        margins = np.maximum(LOCAL_MARGIN * np.maximum(high - low, radius * widths), 1.5 * steps)
        margins[get_category_counts(bounds) > 0] = np.inf
        region = copy.copy(bounds)
        region.low = (low - margins).clip(bounds.low, bounds.high)
        region.high = (high + margins).clip(bounds.low, bounds.high)
        return self._create_set(region, rows)

    def _create_set(self, region: NumericSpace, rows: Array) -> TrainingSet:
        encoder = self._encoder if region is self._region else FeatureEncoder(region)
        points = encoder.encode_genomes(self._archive.features[rows])
        return TrainingSet(region, encoder, rows, points, self._elite_rows)


def select_cell_representatives(space: NumericSpace, evaluations: Population) -> Array:
    """Return the best row in each cell of a grid, in their original order.

    Most evaluations of a converged run are nearly equal. They would dominate the models' scales,
    and hold the search at an optimum that a wider bound has made obsolete.
    """
    genes = space.quantize_genes(evaluations.genomes)
    widths = np.minimum(space.high - space.low, 2 * np.ptp(genes, axis=0))  # bounds may be wide
    cells = np.rint((genes - genes[0]) / (CELL_WIDTH * np.maximum(widths, MIN_RANGE)))
    cells = np.where(compute_gene_steps(space) > 0, genes, cells)
    order = ranking.best(evaluations.scores[:, : OBJECTIVE + 1].copy(), len(genes))
    return np.sort(order[find_distinct_rows(cells[order])])


def find_elite_rows(scores: Array) -> Array:
    """Return the rows of the best of (n, 2 + objective_count) `scores`, or those of their front."""
    feasible_rows = np.flatnonzero(ranking.are_feasible(scores))
    if scores.shape[1] == OBJECTIVE + 1 or not len(feasible_rows):
        return ranking.best(scores[:, : OBJECTIVE + 1].copy(), ELITE_COUNT)
    front: Array = feasible_rows[non_dominated.are_non_dominated(scores[feasible_rows, OBJECTIVE:])]
    return front[:: -(-len(front) // MAX_ELITE_COUNT)]
