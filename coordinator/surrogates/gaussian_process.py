"""A Gaussian process with a Matern 5/2 kernel and one relevance weight for each gene.

The hyperparameters are a (gene_count + 1,) array: the logarithm of each gene's weight in the
squared distance, and then that of the noise as a fraction of the variance. The constant mean and
the variance have closed-form estimates.

References:
    Rasmussen and Williams (2006), "Gaussian processes for machine learning".
    Gilmour, Thompson and Cullis (1995), "Average information REML: an efficient algorithm for
    variance parameter estimation in linear mixed models".
    Hvarfner, Hellsten and Nardi (2024), "Vanilla Bayesian optimization performs great in high
    dimensions".
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from skerry.coordinator.surrogates.features import compute_distances
from skerry.coordinator.surrogates.warping import WarpedTargets
from skerry.shared.population import Array


class _WeightPrior(NamedTuple):
    total_weight: float
    """The sum of the weights, so that length scales grow with the root of the gene count."""
    common_deviation: float
    """The standard deviation of the term that all log weights share."""
    gene_deviation: float


_NUMERIC_PRIOR = _WeightPrior(total_weight=15, common_deviation=1.5, gene_deviation=1.5)
_CATEGORICAL_PRIOR = _WeightPrior(total_weight=30, common_deviation=0.3, gene_deviation=1.0)
"""Length scales that fit the best category would make the model overconfident of the others."""
_NOISE_PRIORS = {False: (-11.0, 4.0), True: (-3.0, 2.0)}
"""The mean and standard deviation of the log noise, for a deterministic and a noisy fitness."""
_MIN_LOG_NOISE, _MAX_LOG_NOISE = -23.0, 2.0
_MAX_LOG_WEIGHT = 10.0
_CURVATURE_PRECISION = 0.1
_MAX_NEWTON_STEP = 1.0
_PENDING_NOISE = 1e-9
_MIN_VARIANCE = 1e-14


@dataclass(frozen=True, slots=True)
class GaussianProcess:
    """The posterior, given targets at n points."""

    hyperparameters: Array
    warp_index: int
    """The row of `WarpedTargets.targets` to which the model is fitted."""
    denoised_targets: Array
    """(n,) the posterior means at the training points."""
    mean: float
    curvature: float
    """The prior mean is `mean` plus this times the squared distance from the region's center."""
    variance: float
    inverse_length_scales: Array
    """(feature_count,)"""
    scaled_points: Array
    """(n + pending_count, feature_count) the points, multiplied by `inverse_length_scales`."""
    inverse_cholesky: Array
    """The inverse of the lower Cholesky factor of the correlation matrix of `scaled_points`."""
    weights: Array
    """(n,) the coefficient of each training point's kernel function in the posterior mean."""

    @property
    def noise_variance(self) -> float:
        return float(self.variance * np.exp(self.hyperparameters[-1]))

    @property
    def targets(self) -> Array:
        """(n,) the warped values to which the model is fitted."""
        targets: Array = self.denoised_targets + np.exp(self.hyperparameters[-1]) * self.weights
        return targets

    def predict(self, points: Array) -> tuple[Array, Array]:
        """Return the (m,) means and standard deviations at (m, feature_count) `points`."""
        distances = compute_distances(points * self.inverse_length_scales, self.scaled_points)
        correlations = compute_matern_covariance(distances)
        means = correlations[:, : len(self.weights)] @ self.weights
        means += self.mean + self.curvature * _compute_squared_norms(points)
        whitened = blas.dtrmm(1.0, self.inverse_cholesky, correlations.T, lower=1, overwrite_b=1)
        unexplained = np.maximum(1 - np.einsum("ij,ij->j", whitened, whitened), _MIN_VARIANCE)
        return means, np.sqrt(self.variance * unexplained)

    def condition_on(self, points: Array) -> "GaussianProcess":
        """Return the posterior after observing its own means at `points`."""
        scaled = points * self.inverse_length_scales
        all_points = np.vstack([self.scaled_points, scaled])
        correlations = compute_matern_covariance(compute_distances(all_points, scaled))
        count = len(self.scaled_points)
        whitened = self.inverse_cholesky @ correlations[:count]
        corner = _invert_cholesky(correlations[count:] - whitened.T @ whitened, _PENDING_NOISE)
        inverse = np.zeros((len(all_points), len(all_points)), order="F")
        inverse[:count, :count] = self.inverse_cholesky
        inverse[count:, :count] = -corner @ (whitened.T @ self.inverse_cholesky)
        inverse[count:, count:] = corner
        return replace(self, scaled_points=all_points, inverse_cholesky=inverse)


@dataclass(frozen=True, slots=True)
class GaussianProcessTrainer:
    """Maximizes the posterior density of the hyperparameters and the warp."""

    gene_indices: Array
    """(feature_count,) the gene from which each feature derives."""
    is_noisy: bool
    has_categories: bool = False

    @property
    def _prior(self) -> _WeightPrior:
        return _CATEGORICAL_PRIOR if self.has_categories else _NUMERIC_PRIOR

    def create_prior_means(self) -> Array:
        gene_count = self.gene_indices[-1] + 1
        log_weights = np.full(gene_count, np.log(self._prior.total_weight / gene_count))
        return np.append(log_weights, _NOISE_PRIORS[self.is_noisy][0])

    def fit_model(
        self, points: Array, warped: WarpedTargets, hyperparameters: Array, step_count: int
    ) -> GaussianProcess:
        """Return the posterior after `step_count` Newton steps from `hyperparameters`."""
        model, distances = self._create_posterior(points, warped, hyperparameters)
        for step_index in range(step_count):
            step = self._compute_newton_step(model, distances)
            hyperparameters = hyperparameters + step * 0.8 / (1 + step_index / 8)
            hyperparameters[:-1] = hyperparameters[:-1].clip(-2 * _MAX_LOG_WEIGHT, _MAX_LOG_WEIGHT)
            hyperparameters[-1] = min(max(hyperparameters[-1], _MIN_LOG_NOISE), _MAX_LOG_NOISE)
            model, distances = self._create_posterior(points, warped, hyperparameters)
        return model

    def _create_posterior(
        self, points: Array, warped: WarpedTargets, hyperparameters: Array
    ) -> tuple[GaussianProcess, Array]:
        """Return the posterior under the most likely warp, and the (n, n) scaled distances."""
        inverse_length_scales = np.exp(hyperparameters[self.gene_indices] / 2)
        scaled = points * inverse_length_scales
        distances = compute_distances(scaled, scaled)
        noise = np.exp(hyperparameters[-1])
        inverse = _invert_cholesky(compute_matern_covariance(distances), noise)
        whitened_ones = inverse.sum(axis=1)
        whitened = warped.targets @ inverse.T
        means = whitened @ whitened_ones / (whitened_ones @ whitened_ones)
        whitened -= means[:, None] * whitened_ones
        norms = inverse @ _compute_squared_norms(points)
        norm_mean = norms @ whitened_ones / (whitened_ones @ whitened_ones)
        norms -= norm_mean * whitened_ones
        curvatures = np.maximum(whitened @ norms, 0) / (norms @ norms + _CURVATURE_PRECISION)
        whitened -= curvatures[:, None] * norms
        variances = np.einsum("ij,ij->i", whitened, whitened) / len(points)
        variances[(np.ptp(warped.targets, axis=1) == 0) | (variances == 0)] = 1.0
        index = int((warped.log_jacobians - len(points) / 2 * np.log(variances)).argmax())
        weights = whitened[index] @ inverse
        model = GaussianProcess(
            hyperparameters=hyperparameters,
            warp_index=index,
            denoised_targets=warped.targets[index] - noise * weights,
            mean=means[index] - curvatures[index] * norm_mean,
            curvature=curvatures[index],
            variance=variances[index],
            inverse_length_scales=inverse_length_scales,
            scaled_points=scaled,
            inverse_cholesky=inverse,
            weights=weights,
        )
        return model, distances

    def _compute_newton_step(self, model: GaussianProcess, distances: Array) -> Array:
        """Return a step on the log posterior, with the average information as its curvature."""
        points, weights, inverse = model.scaled_points, model.weights, model.inverse_cholesky
        if np.ptp(model.denoised_targets) == 0:
            return np.zeros(len(model.hyperparameters))
        noise = np.exp(model.hyperparameters[-1])
        squares = points**2
        precision = inverse.T @ inverse
        # The derivative of the correlation matrix by a log weight is slopes * squared differences.
        slopes = (1 + distances) * np.exp(-distances) / -6
        weighted = slopes * weights
        directions = squares * weighted.sum(axis=1)[:, None] + weighted @ squares
        directions -= 2 * points * (weighted @ points)
        slopes *= precision
        traces = 2 * (slopes.sum(axis=1) @ squares - (points * (slopes @ points)).sum(axis=0))
        first_features = np.flatnonzero(np.diff(self.gene_indices, prepend=-1))
        directions = np.add.reduceat(directions, first_features, axis=1)
        directions = np.column_stack([directions, noise * weights]) / np.sqrt(model.variance)
        traces = np.append(np.add.reduceat(traces, first_features), noise * precision.trace())
        data_terms = weights @ directions / np.sqrt(model.variance)
        whitened = inverse @ directions
        information = (whitened.T @ whitened - np.outer(data_terms, data_terms) / len(points)) / 2

        prior_precision = self._create_prior_precision()
        prior_gradient = prior_precision @ (self.create_prior_means() - model.hyperparameters)
        gradient = (data_terms - traces) / 2 + prior_gradient
        # The damping limits each component, and unlike clipping keeps the step an ascent direction.
        damping = np.diag(np.abs(gradient) / (2 * _MAX_NEWTON_STEP))
        step: Array = np.linalg.solve(information + prior_precision + damping, gradient)
        return step.clip(-2 * _MAX_NEWTON_STEP, 2 * _MAX_NEWTON_STEP)

    def _create_prior_precision(self) -> Array:
        gene_count = self.gene_indices[-1] + 1
        common_variance, gene_variance = (
            self._prior.common_deviation**2,
            self._prior.gene_deviation**2,
        )
        common = common_variance / (gene_variance + gene_count * common_variance)
        precision = np.zeros((gene_count + 1, gene_count + 1))
        precision[:-1, :-1] = (np.eye(gene_count) - common) / gene_variance
        precision[-1, -1] = _NOISE_PRIORS[self.is_noisy][1] ** -2
        return precision


def compute_matern_covariance(distances: Array) -> Array:
    """Return the Matern 5/2 covariance of distances that include the factor sqrt(5)."""
    covariance = distances / 3  # the in-place operations avoid temporary matrices
    covariance += 1
    covariance *= distances
    covariance += 1
    decay = np.negative(distances)
    covariance *= np.exp(decay, out=decay)
    return covariance


def _compute_squared_norms(points: Array) -> Array:
    norms: Array = np.einsum("ij,ij->i", points, points)
    return norms


def _invert_cholesky(covariance: Array, noise: float) -> Array:
    """Return the inverse lower Cholesky factor, with more noise if rounding errors require it."""
    for jitter in noise * 100.0 ** np.arange(8):
        matrix = covariance.copy()
        matrix.ravel()[:: len(matrix) + 1] += jitter
        cholesky, error_code = lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)
        if not error_code:
            break
    inverse: Array = lapack.dtrtri(cholesky, lower=True, overwrite_c=True)[0]
    return inverse
