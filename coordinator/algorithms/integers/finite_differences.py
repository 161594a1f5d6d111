"""The gradient and Hessian of the fitness, from steps along genes and along pairs of genes.

The difference of a failed or infeasible step is unknown, and NaN. Other steps replace it, and if it
stays unknown, it contributes no slope and no curvature.
"""

import numpy as np

from skerry.coordinator.selection import ranking
from skerry.shared.population import OBJECTIVE, VIOLATION, Array

MAX_MAGNITUDE = 1e100
"""A larger difference is a penalty, and would overflow the model."""
MAX_RETRIES = 3
"""A pair of genes has four combinations of steps."""


def select_offsets(lengths: Array, low: Array, high: Array, rng: np.random.Generator) -> Array:
    """Return (2, n) steps within the bounds: opposite ones, or else a step and its double."""
    is_one_sided = (lengths > high) | (-lengths < low)
    is_upward = np.where(is_one_sided, high > -low, rng.random(len(lengths)) < 0.5)
    first = np.where(is_upward, lengths, -lengths)
    return np.stack([first, np.where(is_one_sided, 2 * first, -first)])


def replace_offsets(
    offsets: Array, is_unknown: Array, lengths: Array, low: Array, high: Array, retry_index: int
) -> Array:
    """Return (2, n) `offsets` with longer steps where `is_unknown`, as far as the bounds allow."""
    offsets, factor = offsets.copy(), retry_index + 1
    for side, gene in np.argwhere(is_unknown):
        unit = np.sign(offsets[side, gene]) * lengths[gene]
        for offset in unit * np.array([-factor, factor, -factor - 1, factor + 1]):
            if low[gene] <= offset <= high[gene] and offset not in offsets[:, gene]:
                offsets[side, gene] = offset
                break
    return offsets


def create_axis_steps(offsets: Array, is_selected: Array) -> Array:
    """Return (k, n) steps along single genes, one for each selected element of `offsets`."""
    genes = is_selected.nonzero()[1]
    steps = np.zeros((len(genes), offsets.shape[1]))
    steps[np.arange(len(genes)), genes] = offsets[is_selected]
    return steps


def find_unknown_pairs(hessian: Array) -> tuple[Array, Array]:
    """Return the first and the second genes of the NaN elements above the diagonal."""
    first, second = np.triu(np.isnan(hessian), 1).nonzero()
    return first, second


def create_pair_steps(hessian: Array, offsets: Array, retry_index: int) -> Array:
    """Return (k, n) steps for the unknown pairs. Each retry combines other (2, n) `offsets`."""
    (first, second), (first_side, second_side) = find_unknown_pairs(hessian), divmod(retry_index, 2)
    return np.asarray(np.diag(offsets[first_side])[first] + np.diag(offsets[second_side])[second])


def compute_differences(scores: Array, center_score: Array) -> Array:
    """Return the changes in the objective, or in the violation if the center is infeasible."""
    column = VIOLATION if center_score[VIOLATION] else OBJECTIVE
    with np.errstate(all="ignore"):
        differences = scores[:, column] - center_score[column]
    is_known = np.abs(differences) < MAX_MAGNITUDE
    if column == OBJECTIVE:
        is_known &= ranking.are_feasible(scores)
    return np.where(is_known, differences, np.nan)


def fit_parabolas(offsets: Array, differences: Array) -> tuple[Array, Array]:
    """Return the (n,) gradient and curvatures, from (2, n) steps and their differences."""
    slopes = differences / offsets
    curvatures = np.nan_to_num(2 * (slopes[0] - slopes[1]) / (offsets[0] - offsets[1]))
    return np.nan_to_num(slopes[0] - curvatures * offsets[0] / 2), curvatures


def fill_hessian(
    hessian: Array, offsets: Array, differences: Array, pair_differences: Array, retry_index: int
) -> Array:
    """Return the (n, n) `hessian`, updated with the differences of `create_pair_steps`."""
    (first, second), (first_side, second_side) = find_unknown_pairs(hessian), divmod(retry_index, 2)
    interactions = pair_differences[: len(first)] - differences[first_side, first]
    interactions -= differences[second_side, second]
    areas = offsets[first_side, first] * offsets[second_side, second]
    hessian = hessian.copy()
    hessian[first, second] = interactions / areas
    hessian[second, first] = hessian[first, second]
    return hessian


def update_hessian(hessian: Array, step: Array, gradient_change: Array) -> Array | None:
    """Return the BFGS update of `hessian`, or None if a curvature along `step` is not positive."""
    if not step.any():
        return hessian
    predicted_change = hessian @ step
    if min(step @ gradient_change, step @ predicted_change) <= 0:
        return None
    with np.errstate(all="ignore"):
        updated = hessian + np.outer(gradient_change, gradient_change / (step @ gradient_change))
        updated -= np.outer(predicted_change, predicted_change / (step @ predicted_change))
    return updated if (np.abs(updated) < MAX_MAGNITUDE).all() else None
