"""The comparison of scores.

A successful evaluation ranks before a failed one, then the lower constraint violation, then the
lower objective. Ties go to the earlier row. With several objectives, the lower non-dominated front
ranks first, and then the larger crowding distance; `is_better`, `find_best_score` and
`find_best_and_count_failures` compare the first objective only.

`scores` is always an (n, 2 + objective_count) float64 array. `VectorizedEvaluator` must find the
same best row as `find_best_and_count_failures`.
"""

import numpy as np

from skerry.coordinator.selection import non_dominated
from skerry.coordinator.selection.quickselect import partition_at_rank
from skerry.shared.jit import kernel
from skerry.shared.population import OBJECTIVE, OK, STATUS, VIOLATION, Array

Score = tuple[float, ...]
"""One row of scores as a tuple, whose natural order is the ranking."""

NO_SCORE: Score = (np.inf, np.inf, np.inf)

_MIN_PARTITION_SIZE = 200
"""The array length above which partitioning before a sort is faster than a full sort."""


def compute_sort_keys(scores: Array) -> Array:
    """Return (n,) float64 keys whose ascending order is the ranking."""
    if scores.shape[1] > OBJECTIVE + 1:
        front_indices = compute_front_indices(scores)
        distances = non_dominated.compute_crowding_distances(scores[:, OBJECTIVE:], front_indices)
        keys: Array = front_indices + 1 / (2 + distances)
        return keys
    keys = np.empty(len(scores))
    all_feasible = _copy_objectives(scores, keys)
    if all_feasible:
        return keys
    sort_order = np.lexsort(scores.T[::-1])
    sorted_scores = scores[sort_order]
    differs_from_previous = (sorted_scores[1:] != sorted_scores[:-1]).any(axis=1)
    keys[sort_order] = np.cumsum(np.append(False, differs_from_previous))
    return keys


def are_feasible(scores: Array) -> Array:
    """Return an (n,) mask of the rows without a violation. A failure has an infinite violation."""
    is_feasible: Array = scores[:, VIOLATION] == 0
    return is_feasible


def are_measured(scores: Array) -> Array:
    """Return an (n,) mask of the rows that neither failed nor were rejected before evaluation."""
    is_rejected = (scores[:, VIOLATION] > 0) & (scores[:, OBJECTIVE] == np.inf)
    is_measured: Array = (scores[:, STATUS] == OK) & ~is_rejected
    return is_measured


def compute_ranks(scores: Array) -> Array:
    """Return (n,) float64 ranks, from 0 for the best. Equal scores get the mean of their ranks."""
    keys = compute_sort_keys(scores)
    _replace_with_mean_ranks(keys.argsort(), keys)
    return keys


def compute_front_indices(scores: Array) -> Array:
    """Return each row's non-dominated front, from 0. Infeasible rows follow, by violation."""
    is_feasible = are_feasible(scores)
    if np.count_nonzero(is_feasible) == len(scores) > 0:
        return non_dominated.sort_non_dominated(scores[:, OBJECTIVE:])
    front_indices = np.zeros(len(scores), np.int64)
    infeasible = scores[~is_feasible]
    finite_violations = np.minimum(infeasible[:, VIOLATION], 1e308)
    violations = np.where(infeasible[:, STATUS] == OK, finite_violations, np.inf)
    front_indices[~is_feasible] = np.unique(violations, return_inverse=True)[1]
    if is_feasible.any():
        objectives = scores[is_feasible, OBJECTIVE:]
        front_indices[is_feasible] = non_dominated.sort_non_dominated(objectives)
        front_indices[~is_feasible] += front_indices[is_feasible].max() + 1
    return front_indices


def best(scores: Array, count: int) -> Array:
    """Return the row indices of the best scores.

    Successful evaluations rank before failures, then lower constraint violations, then better
    objectives. Several objectives rank by non-dominated front, and then by crowding distance.

    Args:
        scores: (n, 2 + objective_count) array, such as `Population.scores`.
        count: The number of rows to return.

    Returns:
        (min(count, n),) int64 row indices, best first. Of equal scores, the earlier row is first.
    """
    if count == 1 and scores.shape[1] == OBJECTIVE + 1 and len(scores):
        return np.array([find_best_and_count_failures(scores)[0]])
    return _argsort_lowest(compute_sort_keys(scores), count)


def find_best_row(scores: Array) -> int:
    """Return `best(scores, 1)[0]`, without an array if there is one objective."""
    if scores.shape[1] == OBJECTIVE + 1:
        return find_best_and_count_failures(scores)[0]
    return int(best(scores, 1)[0])


def worst(scores: Array, count: int) -> Array:
    """Return the row indices of the worst scores, in the reverse of the ranking of `best`.

    Args:
        scores: (n, 2 + objective_count) array, such as `Population.scores`.
        count: The number of rows to return.

    Returns:
        (min(count, n),) int64 row indices, worst first. Of equal scores, the later row is first.
    """
    return len(scores) - 1 - _argsort_lowest(-compute_sort_keys(scores)[::-1], count)


def find_best_score(scores: Array) -> Score:
    """Return the best score, or `NO_SCORE` if there are no rows."""
    if not len(scores):
        return NO_SCORE
    return tuple(scores[find_best_and_count_failures(scores)[0]].tolist())


def select_best_with_ties(scores: Array, count: int) -> Array:
    """Return the rows of the `count` best scores and of all that tie with them, in row order."""
    return _find_lowest_with_ties(compute_sort_keys(scores), count)


def _argsort_lowest(keys: Array, count: int) -> Array:
    # Not argpartition: how it breaks ties depends on the processor's instruction set.
    if 0 < count < len(keys) // 2 and len(keys) > _MIN_PARTITION_SIZE:
        rows = _find_lowest_with_ties(keys, count)
        return rows.take(keys[rows].argsort(kind="stable")[:count])
    return keys.argsort(kind="stable")[:count]


def _find_lowest_with_ties(keys: Array, count: int) -> Array:
    rows = np.empty(len(keys), np.int64)
    return rows[: _list_lowest_with_ties(keys, count, keys.copy(), rows)]


def reaches_target(score: Score, objective: float) -> bool:
    """Return whether `score` is feasible and at least as good as `objective`."""
    return score <= (OK, 0.0, objective)


def compute_selection_weights(scores: Array) -> Array:
    """Return (n,) values that are higher for better scores, and -inf for ineligible rows."""
    if scores.shape[1] > OBJECTIVE + 1:
        return -compute_sort_keys(scores)
    objectives = np.empty(len(scores))
    all_feasible = _copy_objectives(scores, objectives)
    if all_feasible:
        return -objectives
    is_feasible = are_feasible(scores)
    if is_feasible.any():
        return np.where(is_feasible, -scores[:, OBJECTIVE], -np.inf)
    return np.where(scores[:, STATUS] == OK, -scores[:, VIOLATION], -np.inf)


@kernel
def is_better(scores: Array, row: int, other_scores: Array, other_row: int) -> bool:
    """Return whether `scores[row]` is strictly better than `other_scores[other_row]`."""
    for column in range(OBJECTIVE):
        if scores[row, column] != other_scores[other_row, column]:
            return bool(scores[row, column] < other_scores[other_row, column])
    return bool(scores[row, OBJECTIVE] < other_scores[other_row, OBJECTIVE])


@kernel
def find_best_and_count_failures(scores: Array) -> tuple[int, int]:
    """Return the row of the best score, and the number of failed evaluations."""
    best_row = failure_count = 0
    for row in range(len(scores)):
        failure_count += scores[row, STATUS] != OK
        if is_better(scores, row, scores, best_row):
            best_row = row
    return best_row, failure_count


@kernel
def _list_lowest_with_ties(keys: Array, count: int, keys_copy: Array, rows: Array) -> int:
    """Write the rows of the `count` lowest keys and their ties to `rows`; return their number."""
    max_key = partition_at_rank(keys_copy, min(count, len(keys)) - 1)
    row_count = 0
    for row in range(len(keys)):
        rows[row_count] = row
        row_count += keys[row] <= max_key
    return row_count


@kernel
def _replace_with_mean_ranks(sort_order: Array, keys: Array) -> None:
    """Overwrite the (n,) `keys` with their ranks. `sort_order` is their (n,) argsort."""
    start = 0
    for stop in range(1, len(sort_order) + 1):
        if stop == len(sort_order) or keys[sort_order[stop]] != keys[sort_order[start]]:
            for row in sort_order[start:stop]:
                keys[row] = (start + stop - 1) / 2
            start = stop


@kernel
def _copy_objectives(scores: Array, objectives: Array) -> bool:
    """Fill the (n,) `objectives`, and return whether all rows are successful and feasible."""
    all_feasible = True
    for row in range(len(scores)):
        objectives[row] = scores[row, OBJECTIVE]
        all_feasible &= (scores[row, STATUS] == OK) & (scores[row, VIOLATION] == 0)
    return all_feasible
