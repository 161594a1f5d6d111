"""Rounding of each constant to the simplest number that the data cannot distinguish from it.

The cost of changing a constant is the square of the change, in standard errors of that constant.
"""

import math
from collections.abc import Iterator

import numpy as np

from skerry.regression.postprocessing.closed_form import find_closed_form
from skerry.regression.postprocessing.least_squares import LeastSquaresFit, Linearization
from skerry.shared.population import Array

_MAX_TRUNCATION_COST = 0.15
"""For dropping digits."""
_MAX_ELIMINATION_COST = 2.0
"""For a change to 0 or ±1, which shortens the formula."""
_MAX_PRUNING_COSTS = 16.0, 4.0
"""For a change to 0 and to ±1 in a pruned variant, which competes with the unpruned formula."""
_MAX_EXACT_VALUE_COST = 12.0
"""For a change to a number that is too simple to be so close by coincidence."""
_MAX_SIGNIFICANT_DIGITS = 16
_MIN_DEGREES_OF_FREEDOM = 30
"""With fewer rows, large standard errors would permit coarse rounding."""


def eliminate_constants(fit: LeastSquaresFit, linearization: Linearization, prunes: bool) -> None:
    """Fix at 0, and then at ±1, each constant that does not differ significantly from it."""
    rounder = _ConstantRounder(fit, linearization)
    max_zero_cost = max(math.log(len(fit.data)), _MAX_ELIMINATION_COST)
    max_costs = _MAX_PRUNING_COSTS if prunes else (max_zero_cost, _MAX_ELIMINATION_COST)
    for magnitude, max_cost in zip((0.0, 1.0), max_costs, strict=True):
        pending = set(np.flatnonzero(fit.is_free & fit.is_shared).tolist())
        while pending:
            distances = np.abs(np.abs(fit.parameters) - magnitude)
            z_scores = distances / rounder.compute_standard_errors()
            index = min(pending, key=lambda candidate: (z_scores[candidate], candidate))
            pending.remove(index)
            if z_scores[index] ** 2 > max_cost:
                break
            if magnitude == 0 or distances[index] < 0.5:
                value = math.copysign(magnitude, fit.parameters[index])
                rounder.try_fixed_value(index, value, max_cost)


def round_constants(fit: LeastSquaresFit, linearization: Linearization) -> None:
    """Round every shared constant, the most uncertain first, while the others can compensate."""
    rounder = _ConstantRounder(fit, linearization)
    while (is_pending := fit.is_free & fit.is_shared).any():
        standard_errors = rounder.compute_standard_errors()
        relative_errors = standard_errors / (np.abs(fit.parameters) + 1e-300)
        index = int(np.argmax(np.where(is_pending, relative_errors, -1)))
        candidates = _generate_roundings(fit.parameters.item(index), standard_errors.item(index))
        for value, max_cost in candidates:
            if rounder.try_fixed_value(index, value, max_cost):
                break
        fit.is_free[index] = False


def _generate_roundings(value: float, standard_error: float) -> Iterator[tuple[float, float]]:
    """Yield replacements for `value`, the simplest first, each with its maximum cost."""
    if value == 0:
        return
    radius = math.sqrt(_MAX_EXACT_VALUE_COST) * standard_error
    is_precise = 1e-300 < radius < 1e-4 * abs(value)
    if is_precise and (closed_form := find_closed_form(value, radius / abs(value))):
        yield closed_form.value, _MAX_EXACT_VALUE_COST
    for decimals in range(_MAX_SIGNIFICANT_DIGITS):
        rounded = float(f"{value:.{decimals}e}")
        spacing = 10.0 ** (math.floor(math.log10(abs(value))) - decimals)
        # If chance would rarely put a round number within the radius, it is the true value.
        is_significant = 2 * radius < 0.3 * spacing
        max_cost = _MAX_EXACT_VALUE_COST if is_significant else _MAX_TRUNCATION_COST
        if abs(rounded - value) <= math.sqrt(max_cost) * standard_error:
            yield rounded, max_cost


class _ConstantRounder:
    """Fixes constants one at a time, and adjusts the others as the linearized fit predicts."""

    def __init__(self, fit: LeastSquaresFit, linearization: Linearization) -> None:
        degrees_of_freedom = max(len(fit.data) - fit.free_count, _MIN_DEGREES_OF_FREEDOM)
        noise, error_per_cost = fit.estimate_noise(linearization, degrees_of_freedom)
        self._fit = fit
        # The covariance matrix of the parameters is this matrix times its transpose.
        self._covariance_factor = linearization.basis * max(noise, fit.data.roundoff)
        # The error that a change of one standard error adds.
        self._error_per_cost = max(error_per_cost, fit.data.min_error)

    def compute_standard_errors(self) -> Array:
        norms = np.hypot.reduce(self._covariance_factor, axis=1, initial=0.0)
        standard_errors: Array = np.maximum(norms, 1e-300)
        return standard_errors

    def try_fixed_value(self, index: int, value: float, max_cost: float) -> bool:
        """Fix a parameter at `value`, unless the error would rise more than `max_cost` allows."""
        fit = self._fit
        standard_error = self.compute_standard_errors()[index]
        direction = self._covariance_factor[index] / standard_error
        response = self._covariance_factor @ direction
        change = value - fit.parameters[index]
        compensated = fit.parameters + fit.is_free * response * change / standard_error
        uncompensated = fit.parameters.copy()
        compensated[index] = uncompensated[index] = value
        max_error = fit.error + 1.5 * max_cost * self._error_per_cost
        if not (
            fit.try_parameters(compensated, max_error)
            or fit.try_parameters(uncompensated, max_error)
        ):
            return False
        # Condition the covariance on the fixed parameter.
        self._covariance_factor = self._covariance_factor - np.outer(response, direction)
        fit.is_free[index] = False
        return True
