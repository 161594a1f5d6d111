"""Non-dominated sorting, and the density measures that order and truncate one front.

`objectives` is always an (n, objective_count) array of minimized values.

References:
    Deb, Pratap, Agarwal and Meyarivan (2002), "A fast and elitist multiobjective genetic
    algorithm: NSGA-II".
    Li, Yang and Liu (2014), "Shift-based density estimation for Pareto-based algorithms in
    many-objective optimization".
    Ikeda, Kita and Kobayashi (2001), "Failure of Pareto-based MOEAs: does non-dominated really mean
    near to optimal?".
"""

import math

import numpy as np

from skerry.shared.jit import kernel, kernel_helper
from skerry.shared.population import Array

_MAX_MAGNITUDE = 1e150
"""Replaces infinity, which is a valid penalty, where differences are computed."""
_TRADE_OFF_WEIGHT = 0.02
"""Each objective gets this share of their sum (alpha-dominance), which favors convergence."""
_INLIER_QUANTILE, _OUTLIER_FACTOR, _OUTLIER_PENALTY = 0.96, 10, 0.05
"""An outlier exceeds that quantile of its objective by this factor."""
_MIN_INLIER_RANGE = 0.003
_MAX_EXACT_SIZE, _MAX_BLOCK_SIZE = 1000, 400


def sort_non_dominated(objectives: Array) -> Array:
    """Return (n,) int64 front indices: 0 for the rows that no other row dominates."""
    import moocore  # slow to import, and most runs have one objective

    return np.asarray(moocore.pareto_rank(np.minimum(objectives, 1e308)), np.int64)


def are_non_dominated(objectives: Array) -> Array:
    """Return an (n,) mask of front 0, without sorting the other rows into fronts."""
    import moocore

    return np.asarray(moocore.is_nondominated(np.minimum(objectives, 1e308), keep_weakly=True))


def compute_crowding_distances(objectives: Array, front_indices: Array) -> Array:
    """Return each row's crowding distance within its front, which is infinite at the extremes."""
    columns = _normalize_objectives(objectives)
    sort_orders = columns.argsort(kind="stable")
    distances = np.zeros(len(front_indices))
    _add_neighbor_gaps(columns, front_indices, sort_orders, np.empty_like(front_indices), distances)
    return distances


def truncate_front(objectives: Array, count: int) -> Array:
    """Return `count` rows of one front, by repeatedly removing the smallest contribution.

    With two objectives, a row's contribution is its exclusive hypervolume. With more, it is the
    shifted distance to its nearest neighbor, which is far faster to compute than the hypervolume.
    In a front of over 1,000 rows, that neighbor is approximate, so that the time is O(n log n).
    """
    columns = _normalize_objectives(objectives)
    if len(columns) == 2:
        return _truncate_two_objectives(columns, count)
    columns = _discount_outliers(columns)
    rows = np.arange(len(objectives))
    if len(rows) <= _MAX_EXACT_SIZE:
        return np.flatnonzero(np.isinf(_compute_removal_distances(columns, len(rows) - count)))
    # Neighbors that one partition separates are mostly in one block of the other.
    for split_fraction, target_count in ((0.4, (len(rows) + count) // 2), (0.5, count)):
        rows = rows[_truncate_in_blocks(columns.take(rows, axis=1), target_count, split_fraction)]
    return rows


def _discount_outliers(columns: Array) -> Array:
    """Rescale normalized objectives without their outliers, and worsen the rows that have any.

    A row that is far worse in one objective and barely better in the others is rarely dominated.
    As the unit of that objective, it would remove all selection pressure on it.
    """
    index = int(_INLIER_QUANTILE * (columns.shape[1] - 1))
    quantiles = np.partition(columns, index, axis=1)[:, index, None]
    inliers = columns * (columns <= _OUTLIER_FACTOR * quantiles)
    scaled: Array = columns / inliers.max(axis=1, keepdims=True).clip(min=_MIN_INLIER_RANGE)
    # The excess is bounded, so an outlier survives if it is much better in another objective.
    excess = 1 - 1 / np.maximum(scaled, 1)
    scaled = np.minimum(scaled, 1) + excess
    scaled += _TRADE_OFF_WEIGHT * scaled.sum(axis=0) + _OUTLIER_PENALTY * excess.max(axis=0)
    return scaled


def _truncate_two_objectives(columns: Array, count: int) -> Array:
    sort_order: Array = columns[0].argsort(kind="stable")
    size = len(sort_order)
    is_retained, neighbors = np.ones(size, np.bool_), np.empty((2, size), np.int64)
    sorted_columns, winners = columns.take(sort_order, axis=1), np.empty(2 * size, np.int64)
    _truncate_by_area(sorted_columns, size - count, is_retained, np.empty(size), neighbors, winners)
    return sort_order[is_retained]


def _compute_removal_distances(columns: Array, removal_count: int) -> Array:
    """Return (n,) ascending values in the order of removal, and infinity for retained rows."""
    size = columns.shape[1]
    removal_distances, neighbors = np.full(size, np.inf), np.empty(size, np.int64)
    distances, scratch = np.empty((2, size))
    _truncate_by_distance(columns, removal_count, removal_distances, distances, neighbors, scratch)
    return removal_distances


def _truncate_in_blocks(columns: Array, count: int, split_fraction: float) -> Array:
    """Return `count` ascending rows, where a row's neighbors are only those of its block.

    The blocks are the leaves of a k-d tree over the rows' directions from the ideal point.
    """
    size = columns.shape[1]
    directions = columns / (columns.sum(axis=0) + 1e-300)
    # A block can lose more than its share, because its rows may be closer than those of others.
    removed_fraction = min(2 * (1 - count / size), 1)
    removal_distances, blocks = np.empty(size), [np.arange(size)]
    while blocks:
        rows = blocks.pop()
        if len(rows) > _MAX_BLOCK_SIZE:
            block = directions.take(rows, axis=1)
            sorted_rows = rows[block[block.var(axis=1).argmax()].argsort(kind="stable")]
            blocks += np.split(sorted_rows, [int(split_fraction * len(rows))])
        else:
            removal_count = min(math.ceil(removed_fraction * len(rows)), len(rows) - 1)
            block = columns.take(rows, axis=1)
            removal_distances[rows] = _compute_removal_distances(block, removal_count)
    return np.sort(removal_distances.argsort(kind="stable")[size - count :])


def _normalize_objectives(objectives: Array) -> Array:
    """Return an (objective_count, n) array in which each objective ranges from 0 to 1."""
    columns = objectives.T.copy()
    _normalize_in_place(columns)
    return columns


@kernel
def _normalize_in_place(columns: Array) -> None:
    for column in columns:
        low, high = _MAX_MAGNITUDE, -_MAX_MAGNITUDE
        for row in range(len(column)):
            column[row] = min(max(column[row], -_MAX_MAGNITUDE), _MAX_MAGNITUDE)
            low, high = min(low, column[row]), max(high, column[row])
        for row in range(len(column)):
            column[row] = (column[row] - low) / (high - low + 1e-300)


@kernel
def _add_neighbor_gaps(
    columns: Array, front_indices: Array, sort_orders: Array, last_rows: Array, distances: Array
) -> None:
    """Add the gaps to each row's neighbors in its front, along every objective, to `distances`.

    columns, sort_orders: (objective_count, n), the values and their argsort
    front_indices, distances: (n,)
    last_rows: (n,) scratch, for the latest row of each front
    """
    for objective in range(len(columns)):
        column = columns[objective]
        for front in range(len(last_rows)):
            last_rows[front] = -1
        for row in sort_orders[objective]:
            previous = last_rows[front_indices[row]]
            last_rows[front_indices[row]] = row
            if previous < 0:
                distances[row] = np.inf
            else:
                distances[row] += column[row] - column[previous]
                distances[previous] += column[row] - column[previous]
        for row in last_rows:
            if row >= 0:
                distances[row] = np.inf


@kernel
def _truncate_by_area(
    columns: Array,
    removal_count: int,
    is_retained: Array,
    areas: Array,
    neighbors: Array,
    winners: Array,
) -> None:
    """Clear `removal_count` entries of the (n,) `is_retained`, by exclusive hypervolume.

    columns: (2, n), sorted by the first objective
    areas: (n,) scratch
    neighbors: (2, n) scratch, for the retained rows to the left and right of each row
    winners: (2 * n,) scratch, for a tournament tree whose node 1 is the row to remove next
    """
    size = len(is_retained)
    for row in range(size):
        neighbors[0, row], neighbors[1, row], winners[size + row] = row - 1, row + 1, row
        areas[row] = _compute_exclusive_area(columns, row, row - 1, row + 1)
    for node in range(size - 1, 0, -1):
        _update_winner(areas, winners, node)
    for _ in range(removal_count):
        removed = winners[1]
        is_retained[removed] = False
        _set_area(areas, winners, removed, np.inf)
        left, right = neighbors[0, removed], neighbors[1, removed]
        if left >= 0:
            neighbors[1, left] = right
            area = _compute_exclusive_area(columns, left, neighbors[0, left], right)
            _set_area(areas, winners, left, area)
        if right < size:
            neighbors[0, right] = left
            area = _compute_exclusive_area(columns, right, left, neighbors[1, right])
            _set_area(areas, winners, right, area)


@kernel_helper
def _set_area(areas: Array, winners: Array, row: int, area: float) -> None:
    areas[row] = area
    node = (len(areas) + row) // 2
    while node:
        _update_winner(areas, winners, node)
        node //= 2


@kernel_helper
def _update_winner(areas: Array, winners: Array, node: int) -> None:
    """Select the child with the smaller area, and of equal ones the later row."""
    first, second = winners[2 * node], winners[2 * node + 1]
    earlier, later = min(first, second), max(first, second)
    winners[node] = earlier if areas[earlier] < areas[later] else later


@kernel
def _compute_exclusive_area(columns: Array, row: int, left: int, right: int) -> float:
    if left < 0 or right >= columns.shape[1]:
        return _MAX_MAGNITUDE
    area: float = (columns[0, right] - columns[0, row]) * (columns[1, left] - columns[1, row])
    return area


@kernel
def _truncate_by_distance(
    columns: Array,
    removal_count: int,
    removal_distances: Array,
    distances: Array,
    neighbors: Array,
    scratch: Array,
) -> None:
    """Remove `removal_count` rows, each time the last one with the smallest shifted distance.

    columns: (objective_count, n)
    removal_distances: (n,) infinity, which a row's distance replaces when it is removed
    distances, neighbors, scratch: (n,) scratch; the first two describe each row's nearest neighbor
    """
    for row in range(len(distances)):
        _find_nearest_neighbor(columns, row, removal_distances, distances, neighbors, scratch)
    for _ in range(removal_count):
        removed, smallest = 0, np.inf
        for row in range(len(distances)):
            if distances[row] <= smallest:
                removed, smallest = row, distances[row]
        removal_distances[removed], distances[removed], neighbors[removed] = smallest, np.inf, -1
        for row in range(len(distances)):
            if neighbors[row] == removed:
                _find_nearest_neighbor(
                    columns, row, removal_distances, distances, neighbors, scratch
                )


@kernel
def _find_nearest_neighbor(
    columns: Array,
    row: int,
    removal_distances: Array,
    distances: Array,
    neighbors: Array,
    scratch: Array,
) -> None:
    """Set `neighbors[row]`, and `distances[row]` to the squared shifted distance to it."""
    for other in range(len(scratch)):
        scratch[other] = 0.0 if removal_distances[other] == np.inf else np.inf
    for objective in range(len(columns)):
        column = columns[objective]
        value = column[row]
        for other in range(len(scratch)):
            excess = max(column[other] - value, 0.0)
            scratch[other] += excess * excess
    scratch[row] = np.inf
    nearest, min_distance = row, _MAX_MAGNITUDE
    for other in range(len(scratch)):
        if scratch[other] < min_distance:
            nearest, min_distance = other, scratch[other]
    distances[row], neighbors[row] = min_distance, nearest
