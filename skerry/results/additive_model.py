"""A regression model that adds one curve for each parameter to a Gaussian process.

A search leaves few evaluations far from the optimum. From those alone, a Matern kernel cannot tell
which parameter caused a change, and spreads its errors over the minor ones. A curve learns from
every evaluation, whatever its other parameters are. The marginal likelihood divides the variance
between the curves and the kernel, which then explains the interactions.

References:
    MacKay (1992), "Bayesian interpolation".
    Duvenaud, Nickisch and Rasmussen (2011), "Additive Gaussian processes".
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from skerry.coordinator.surrogates.features import compute_distances
from skerry.coordinator.surrogates.gaussian_process import (
    GaussianProcess,
    compute_matern_covariance,
)
from skerry.shared.population import Array

_GRID = np.linspace(-0.5, 0.5, 1025)
"""The feature values at which the curves are tabulated."""
_MAX_FREQUENCY = 24
_MAX_COSINE_COUNT = 400
"""For all features together, which bounds the time of a fit."""
_ITERATION_COUNT = 8
_PRIOR_STRENGTH = 0.3
"""The degrees of freedom with which each curve's variance is shrunk to that of the others."""
_MIN_NOISE = 1e-7
_CHUNK_ROW_COUNT = 64
"""The matrices of this many predictions fit in the processor's cache."""


@dataclass(frozen=True)
class AdditiveModel:
    """The posterior mean, up to a constant.

    Attributes:
        process: Supplies the kernel and the training points.
        weights: (n,) the coefficient of each training point's kernel function.
        curves: (feature_count, len(_GRID)) each feature's term.
        errors: (n,) the leave-one-out errors.
    """

    process: GaussianProcess
    weights: Array
    curves: Array
    errors: Array

    def predict_means(self, points: Array) -> Array:
        """Return the (m,) means at (m, feature_count) `points`."""
        terms = self.curves[np.arange(points.shape[1]), _find_grid_indices(points)]
        means: Array = terms.sum(axis=1)
        scaled = points * self.process.inverse_length_scales
        for start in range(0, len(points), _CHUNK_ROW_COUNT):
            rows = slice(start, start + _CHUNK_ROW_COUNT)
            distances = compute_distances(scaled[rows], self.process.scaled_points)
            means[rows] += compute_matern_covariance(distances) @ self.weights
        return means


def fit_additive_model(
    process: GaussianProcess, points: Array, targets: Array, parameter_indices: Array
) -> AdditiveModel:
    """Extend `process`, which was fitted to `points` in [-0.5, 0.5] and standardized `targets`."""
    row_count, feature_count = points.shape
    basis = _tabulate_basis(min(_MAX_FREQUENCY, _MAX_COSINE_COUNT // feature_count))
    design = basis[_find_grid_indices(points)].reshape(row_count, -1)
    # Each parameter has a variance for its polynomial, and one for its cosines.
    groups = (2 * parameter_indices[:, None] + (np.arange(basis.shape[1]) >= 2)).ravel()
    scaled = process.scaled_points
    correlations = compute_matern_covariance(compute_distances(scaled, scaled))
    variances = np.full((parameter_indices[-1] + 1, 2), 1 / feature_count) * [1, 0.1]
    kernel_variance, noise = process.variance, process.noise_variance + _MIN_NOISE

    for iteration in range(_ITERATION_COUNT + 1):
        deviations = np.sqrt(variances.ravel()[groups])
        features = design * deviations
        covariance = features @ features.T + kernel_variance * correlations + 1
        precision = _invert_covariance(covariance, noise)
        weights = precision @ targets
        coefficients = weights @ features
        if iteration == _ITERATION_COUNT:
            break
        # Each variance is multiplied by its term's squared norm per effective degree of freedom.
        freedoms = np.einsum("ij,ij->j", features, precision @ features)
        variances = _update_variances(variances, groups, coefficients**2, freedoms)
        kernel_variance *= weights @ correlations @ weights / np.vdot(precision, correlations)
        noise = max(noise * (weights @ weights) / precision.trace(), _MIN_NOISE)

    curves = (coefficients * deviations).reshape(feature_count, -1) @ basis.T
    return AdditiveModel(process, kernel_variance * weights, curves, weights / precision.diagonal())


def _tabulate_basis(max_frequency: int) -> Array:
    """Return (len(_GRID), 2 + max_frequency): two Legendre polynomials, and decaying cosines."""
    frequencies = np.arange(1, max_frequency + 1)
    cosines = np.cos(np.pi * (_GRID[:, None] + 0.5) * frequencies) / frequencies**1.5
    return np.column_stack([2 * _GRID, 6 * _GRID**2 - 0.5, cosines])


def _find_grid_indices(points: Array) -> Array:
    indices: Array = np.rint((points + 0.5) * (len(_GRID) - 1)).astype(int)
    return indices


def _invert_covariance(covariance: Array, noise: float) -> Array:
    covariance[np.diag_indices_from(covariance)] += noise + 1e-12 * covariance.trace()
    cholesky = lapack.dpotrf(covariance.T, lower=True, overwrite_a=True)[0]
    inverse: Array = lapack.dpotri(cholesky, lower=True, overwrite_c=True)[0]
    return inverse + np.tril(inverse, -1).T


def _update_variances(variances: Array, groups: Array, squares: Array, freedoms: Array) -> Array:
    """Return new (parameter_count, 2) `variances`, from the statistics of each basis function."""
    norms, freedoms = (
        np.bincount(groups, values, variances.size).reshape(variances.shape)
        for values in (squares, freedoms)
    )
    typical_variances = np.exp(np.log(variances).mean(axis=0))
    squared_norms = variances * norms + _PRIOR_STRENGTH * typical_variances
    updated: Array = squared_norms / (freedoms + _PRIOR_STRENGTH)
    return updated
