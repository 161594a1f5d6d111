"""Rounding of the values of a constant that differs by category, to the digits that matter."""

import numpy as np

from skerry.regression.postprocessing.least_squares import LeastSquaresFit

_MAX_COST_PER_VALUE = 0.15
"""The squared change that rounding may cause, in standard errors of a value."""
_MAX_EXTRA_DIGITS = 6


def round_category_constants(fit: LeastSquaresFit) -> None:
    """Round one category constant after another. Those that remain are refitted to compensate."""
    for indices, _ in fit.category_constants:
        linearization = fit.optimize(max_iterations=2)
        degrees_of_freedom = max(len(fit.data) - fit.free_count, 30)
        noise, error_per_cost = fit.estimate_noise(linearization, degrees_of_freedom)
        basis = linearization.basis[indices]
        standard_errors = max(noise, fit.data.roundoff) * np.linalg.norm(basis, axis=1)
        values = fit.parameters[indices]
        # One precision for all values reads better. A more precise small value keeps its digits.
        precisions = np.minimum(np.median(standard_errors), np.abs(values).max() / 10)
        precisions = np.where(standard_errors < precisions / 10, standard_errors, precisions)
        precisions = np.maximum(precisions, np.maximum(1e-16 * np.abs(values), 1e-300))
        decimals = -np.ceil(np.log10(precisions)).astype(int)
        error_per_cost = max(error_per_cost, fit.data.min_error)
        max_error = fit.error + _MAX_COST_PER_VALUE * len(values) * error_per_cost
        for extra_digits in range(_MAX_EXTRA_DIGITS):
            rounded = list(map(round, values.tolist(), (decimals + extra_digits).tolist()))
            shift = np.linalg.lstsq(basis, rounded - values)[0]
            parameters = fit.parameters + linearization.basis @ shift
            parameters[indices] = rounded
            if fit.try_parameters(parameters, max_error):
                break
        fit.is_free[indices] = False
