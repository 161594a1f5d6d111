"""The BIC of an expression with constants that differ by category.

Reference: Schwarz (1978), "Estimating the Dimension of a Model".
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

from skerry.regression.data.training_data import TrainingData
from skerry.regression.postprocessing.least_squares import LeastSquaresFit, Linearization

CONSTANT_COST = 8.0
"""Added to BIC for each category constant, because it is the best of many that were tried."""
_SIZE_COST = 3.0
_MAX_EXCESS_COST = 8.0
"""Post-processing can save about this much, by eliminating a constant."""


class ScoredFit(NamedTuple):
    """An optimized fit, and its BIC."""

    cost: float
    fit: LeastSquaresFit
    linearization: Linearization

    @property
    def is_exact(self) -> bool:
        return self.fit.data.is_exact(self.fit.error)


def compute_bic(fit: LeastSquaresFit) -> float:
    data = fit.data
    row_cost = data.compute_negative_log_likelihood(max(fit.error, data.exact_error))
    penalty = compute_penalty(fit.free_count, data) + CONSTANT_COST * len(fit.category_constants)
    return 2 * data.sample_count * row_cost + penalty


def compute_ranking_cost(fit: LeastSquaresFit) -> float:
    """Return BIC plus a cost of the size, by which different expressions are compared."""
    return compute_bic(fit) + _SIZE_COST * _estimate_size(fit)


def compute_penalty(parameter_count: int, data: TrainingData) -> float:
    """Return BIC's penalty, with the small-sample factor of the corrected AIC."""
    correction = data.sample_count / max(data.sample_count - parameter_count - 1, 1e-3)
    return parameter_count * max(math.log(data.sample_count), 2) * correction


def select_pareto_fits(fits: Iterable[ScoredFit]) -> list[ScoredFit]:
    """Return the distinct fits that no smaller one clearly beats, the best trade-off first."""
    distinct = {(_estimate_size(entry.fit), round(entry.cost, 1)): entry for entry in fits}
    selected, min_cost = [], math.inf
    for key in sorted(distinct):
        entry = distinct[key]
        if entry.cost < min_cost + _MAX_EXCESS_COST:
            selected.append(entry)
        min_cost = min(min_cost, entry.cost)
    return sorted(selected, key=lambda entry: compute_ranking_cost(entry.fit))


def _estimate_size(fit: LeastSquaresFit) -> int:
    """Count the coefficients and factors."""
    return int(fit.is_shared.sum())
