"""Tests of whether a constant differs by category, which need no fit of the alternative.

Each statistic has a chi-squared distribution if the constant does not differ, with one degree of
freedom fewer than there are categories. Use them with numpy's floating-point warnings off.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from skerry.regression.postprocessing.categories.scoring import ScoredFit
from skerry.regression.postprocessing.least_squares import LeastSquaresFit
from skerry.shared.population import Array

_MIN_SINGULAR_VALUE = 1e-6
"""Below it, a direction comes from a redundant parameter, and consists of rounding errors."""


class ScoreTest(NamedTuple):
    """The evidence that the parameter `parameter_index` differs by the categories of `column`."""

    parameter_index: int
    column: int
    statistic: float
    degrees_of_freedom: int

    @property
    def z_score(self) -> float:
        """The equivalent standard normal value, by the Wilson-Hilferty transformation."""
        variance = 2 / (9 * self.degrees_of_freedom)
        root = math.cbrt(self.statistic / self.degrees_of_freedom)
        return (root - 1 + variance) / math.sqrt(variance)


def generate_score_tests(current: ScoredFit, extended: LeastSquaresFit) -> Iterator[ScoreTest]:
    """Test each free parameter of `extended`, which has the same prediction as `current`."""
    fit, linearization, data = current.fit, current.linearization, current.fit.data
    jacobian, residuals = fit.compute_jacobian()
    sparse_jacobian = fit.compress_jacobian(jacobian)
    basis = linearization.basis * (linearization.singular_values > _MIN_SINGULAR_VALUE)
    variance = _estimate_variance(current)
    derivatives, _ = extended.compute_jacobian()
    for index in np.flatnonzero(extended.is_free).tolist():
        row = derivatives[index] / np.abs(derivatives[index]).max()
        for column, categories in data.categories.items():
            codes, count = data.columns[column].astype(int), len(categories)
            if count > 1 and np.isfinite(row).all():
                reduction = _predict_reduction(
                    np.bincount(codes, row * row, count),
                    np.bincount(codes, row * residuals, count),
                    sparse_jacobian.multiply_by_category(row, codes, count).T @ basis,
                    linearization.step,
                )
                yield ScoreTest(index, column, reduction / variance, count - 1)


def compute_wald_statistic(current: ScoredFit, indices: range) -> float:
    """Test whether the parameters `indices`, the values of one category constant, differ."""
    differences = np.diff(current.linearization.basis[indices], axis=0)
    whitened = np.linalg.lstsq(differences, np.diff(current.fit.parameters[indices]))[0]
    return float(whitened @ whitened) / _estimate_variance(current)


def _estimate_variance(current: ScoredFit) -> float:
    noise, _ = current.fit.estimate_noise(current.linearization, len(current.fit.data))
    return max(noise**2, 1e-300)


def _predict_reduction(squares: Array, gradient: Array, overlap: Array, step: Array) -> float:
    """Predict how much new parameters would lower the residual sum of squares (a score test).

    Args:
        squares: (n_new,) the squared norms of their Jacobian columns, which are orthogonal.
        gradient: (n_new,) the products of those columns with the residuals.
        overlap: (n_new, n_free) their products with the fit's whitened Jacobian.
        step: (n_free,) the fit's Gauss-Newton step.
    """
    norms = np.sqrt(np.where(squares > 0, squares, np.inf))
    overlap = overlap / norms[:, None]
    gradient = gradient / norms - overlap @ step
    curvature = (1 + 1e-7) * np.eye(len(norms)) - overlap @ overlap.T
    return float(gradient @ np.linalg.solve(curvature, gradient))
