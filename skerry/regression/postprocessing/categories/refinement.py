"""Optimization of category constants in each category separately, with the others held fixed.

A joint step is accepted or rejected for all categories, so the most difficult one limits it. That
fails if the values start out equal and belong far apart. Use these functions with numpy's
floating-point warnings off.
"""

import copy
from collections.abc import Iterable, Iterator

import numpy as np

from skerry.regression.postprocessing.least_squares import LeastSquaresFit
from skerry.shared.population import Array

_MAX_ITERATIONS = 30
_MAX_ERROR_RATIO = 0.98
"""A round of trials that leaves more than this fraction of the error has stalled."""
_STEP_RULES = ((1e-8, 1.0), (1e-8, 0.3), (1e-3, 1.0), (0.1, 1.0), (3.0, 1.0))
"""The damping of each trial step, and the fraction of it that is taken."""
_MAX_DONOR_COUNT = 8
_SCAN_MULTIPLIERS = np.geomspace(1 / 5, 5, 16)


def optimize_from_two_starts(fit: LeastSquaresFit, column: int) -> None:
    """Refine the constants of `column` from their values, and from the best multiples of those.

    The second start finds a frequency or a position that is far off. It can mislead constants that
    compensate each other, so each category keeps its better result.
    """
    indices, codes = _locate_values(fit, column)
    scanned = copy.copy(fit)
    multiples = _SCAN_MULTIPLIERS[:, None, None] * fit.parameters[indices]
    # The first pass judges a constant while the later ones are still wrong.
    for is_scanned in 2 * list(np.eye(indices.shape[1], dtype=bool)):
        trials = np.where(is_scanned, multiples, scanned.parameters[indices])
        _adopt_best_values(scanned, indices, codes, trials)
    refine_categories(scanned, column)
    refine_categories(fit, column)
    _adopt_best_values(fit, indices, codes, [scanned.parameters[indices]])


def refine_categories(fit: LeastSquaresFit, column: int) -> None:
    """Improve the constants of `column` by local steps."""
    indices, codes = _locate_values(fit, column)
    if not indices.size:
        return
    for _ in range(_MAX_ITERATIONS):
        max_error = _MAX_ERROR_RATIO * fit.error
        _adopt_best_values(fit, indices, codes, _generate_steps(fit, indices, codes))
        if fit.error >= max_error:  # another category's values may lead out of a local minimum
            values = fit.parameters[indices]
            _adopt_best_values(fit, indices, codes, values[:: 1 + len(values) // _MAX_DONOR_COUNT])
        if fit.error >= max_error or fit.error <= fit.data.exact_error:
            return


def _locate_values(fit: LeastSquaresFit, column: int) -> tuple[Array, Array]:
    """Return the parameter indices, (n_categories, n_constants), and each row's category."""
    ranges = [indices for indices, constant in fit.category_constants if constant.column == column]
    shape = len(ranges), len(fit.data.categories[column])
    return np.array(ranges, int).reshape(shape).T, fit.data.columns[column].astype(int)


def _generate_steps(fit: LeastSquaresFit, indices: Array, codes: Array) -> Iterator[Array]:
    """Yield the values, (n_categories, n_constants), after Levenberg-Marquardt steps."""
    jacobian, residuals = fit.compute_jacobian()
    derivatives = np.nan_to_num(jacobian[indices[0]], posinf=0, neginf=0)
    sums = [
        [np.bincount(codes, left * right, len(indices)) for right in (*derivatives, residuals)]
        for left in derivatives
    ]
    systems = np.array(sums).transpose(2, 0, 1)  # (n_categories, n_constants, n_constants + 1)
    if not np.isfinite(systems).all():
        return
    gram, gradient = systems[..., :-1], systems[..., -1:]
    identity = np.eye(len(derivatives))
    for damping, fraction in _STEP_RULES:
        step = np.linalg.solve(gram + identity * (damping * gram + 1e-300), gradient)
        yield fit.parameters[indices] + fraction * step[..., 0]


def _adopt_best_values(
    fit: LeastSquaresFit, indices: Array, codes: Array, trials: Iterable[Array]
) -> None:
    """Give each category its values from the trial that fits it best."""
    weights, residuals = fit.data.linearize_loss(fit.prediction)
    best_errors = np.bincount(codes, weights * residuals**2, len(indices))
    best_parameters = fit.parameters.copy()
    for values in trials:
        parameters = fit.parameters.copy()
        parameters[indices] = np.where(fit.is_free[indices], values, parameters[indices])
        changes = fit.predict(parameters) - fit.prediction
        errors = np.bincount(codes, weights * (residuals - changes) ** 2, len(indices))
        is_better = errors < best_errors
        best_errors[is_better] = errors[is_better]
        best_parameters[indices[is_better]] = parameters[indices[is_better]]
    fit.try_parameters(best_parameters, fit.error)
