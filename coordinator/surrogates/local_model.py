"""A Gaussian process for the neighborhood of a search distribution, with a learned metric.

Its kernel is the sum of a quadratic kernel, a Matern 5/2 kernel and noise. It is therefore exact
for a quadratic fitness, and a smooth trend for a rugged one. Three things let it follow an
ill-conditioned fitness over many orders of magnitude:

- Both kernels use a full Mahalanobis metric, so no direction depends on the coordinate axes.
- The amplitude of the Matern kernel and of the noise is a power of the distance from the center,
  so distant points inform the quadratic without distorting the model near the center.
- The likelihood is that of the nearest points given the distant ones, after a Box-Cox transform.

Points are in coordinates in which the search distribution is standard normal.

References:
    Vivarelli and Williams (1999), "Discovering hidden features with Gaussian processes regression".
    Box and Cox (1964), "An analysis of transformations".
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import optimize
from scipy.linalg import lapack

from skerry.coordinator.surrogates.features import clip_values, compute_distances
from skerry.coordinator.surrogates.gaussian_process import compute_matern_covariance
from skerry.shared.population import Array


class Hyperparameters(NamedTuple):
    log_inverse_length: float
    log_matern_variance: float
    """Relative to the quadratic kernel."""
    log_noise: float
    """Relative to the Matern kernel."""
    amplitude_exponent: float
    """The power of the squared distance from the center by which the amplitude grows."""
    noise_exponent: float
    """The power of a point's value by which its noise grows."""
    warp_exponent: float
    log_warp_offset: float


_PRIOR_MEANS = np.array(Hyperparameters(0, 0, -4, 0.5, 0, 0.7, -1.5))
_PRIOR_DEVIATIONS = np.array(Hyperparameters(1, 6, 5, 1, 1, 0.7, 2))
_LOWER_BOUNDS = np.array(Hyperparameters(-1.5, -25, -16, -0.5, 0, -0.5, -4))
_UPPER_BOUNDS = np.array(Hyperparameters(3, 10, 4, 3, 3, 2.5, 3))
_STEP_SIZES = np.array(Hyperparameters(0.3, 1, 2, 0.3, 0.3, 0.15, 1))
"""The optimizer's units, in which all hyperparameters have a similar curvature."""
_METRIC_STEP_SIZE = 0.25
_METRIC_DEVIATION = 0.35
"""The prior's standard deviation of each entry of the logarithm of the metric's square root."""
_MAX_LOG_STRETCH = 5.0

LIKELIHOOD_EVALUATION_COUNT = 12
"""The optimizer starts from the last fit, so it need not converge."""
NEAR_FRACTION, MIN_NEAR_COUNT = 0.7, 60
"""The points whose likelihood is maximized."""
_MAX_VALUE, _MAX_COORDINATE = 1e12, 1e8
"""Limits on normalized values and points, under which no power of them overflows."""
_LINEAR_WEIGHT, _CONSTANT_WEIGHT = 3.0, 10.0
_JITTER = 1e-13


@dataclass(frozen=True, slots=True)
class _Inputs:
    """Points in the learned metric, and the Matern kernel's amplitude at each."""

    points: Array
    amplitudes: Array

    @classmethod
    def create(cls, points: Array, parameters: Hyperparameters, metric_root: Array) -> "_Inputs":
        exponents = parameters.amplitude_exponent * _compute_log_radii(points)
        return cls(points @ metric_root, np.exp(parameters.log_matern_variance / 2 + exponents))


@dataclass(frozen=True, slots=True)
class LocalModel:
    """The posterior. Its predictions increase with the fitness, but are not in its units."""

    parameters: Hyperparameters
    metric_root: Array
    """(d, d) the symmetric matrix, of determinant 1, that maps points into the learned metric."""
    radius: float
    """The unit of length, which is the typical norm of the nearer half of the training points."""
    inputs: _Inputs
    inverse_cholesky: Array
    weights: Array
    variance: float

    def predict_means(self, points: Array) -> Array:
        """Return the (m,) posterior means at (m, d) `points`."""
        means: Array = (
            self._compute_covariance(self._encode_points(points), self.inputs) @ self.weights
        )
        return means

    def compute_uncertainty(self, points: Array) -> float:
        """Return the posterior's standard deviation among `points`, without their common offset."""
        inputs = self._encode_points(points)
        whitened = self._compute_covariance(inputs, self.inputs) @ self.inverse_cholesky.T
        covariance = self._compute_covariance(inputs, inputs) - whitened @ whitened.T
        return math.sqrt(self.variance * max(covariance.diagonal().mean() - covariance.mean(), 0))

    def _encode_points(self, points: Array) -> _Inputs:
        return _Inputs.create(
            _normalize_points(points, self.radius), self.parameters, self.metric_root
        )

    def _compute_covariance(self, first: _Inputs, second: _Inputs) -> Array:
        distances = compute_distances(first.points, second.points)
        matern = compute_matern_covariance(distances * math.exp(self.parameters.log_inverse_length))
        matern *= first.amplitudes[:, None] * second.amplitudes
        covariance: Array = matern + _compute_quadratic_kernel(first.points, second.points)
        return covariance


def fit_local_model(
    points: Array, values: Array, parameters: Array, log_metric_root: Array
) -> LocalModel | None:
    """Return the most probable model, or None if the values are equal or no fit is stable.

    Args:
        points: (n, d), in decreasing order of their norms.
        values: (n,) finite values.
        parameters: The `Hyperparameters` to start from, or an empty array for their prior means.
        log_metric_root: (d, d) the logarithm of the `metric_root` to start from.
    """
    if values.min() / 2 == values.max() / 2:
        return None
    posterior = LogPosterior(points, values)
    bounds = [*zip(_LOWER_BOUNDS / _STEP_SIZES, _UPPER_BOUNDS / _STEP_SIZES, strict=True)]
    bounds += [(-np.inf, np.inf)] * log_metric_root.size
    starts = [(parameters, log_metric_root)] if len(parameters) else []
    for start, log_root in [*starts, (_PRIOR_MEANS, np.zeros_like(log_metric_root))]:
        optimize.minimize(
            posterior.compute_loss,
            np.append(start / _STEP_SIZES, log_root / _METRIC_STEP_SIZE),
            jac=True,
            method="L-BFGS-B",
            bounds=bounds,
            options={"maxfun": LIKELIHOOD_EVALUATION_COUNT},
        )
        if posterior.best_model is not None:
            break
    return posterior.best_model


class LogPosterior:
    """The posterior density of the hyperparameters. It keeps the best model that it evaluates."""

    def __init__(self, points: Array, values: Array) -> None:
        count = len(points)
        self._distant_count = count - max(min(count, MIN_NEAR_COUNT), int(NEAR_FRACTION * count))
        self._radius = math.sqrt(np.square(points[count // 2 :]).sum(axis=1).mean()) + 1e-300
        self._points = _normalize_points(points, self._radius)
        self._log_radii = _compute_log_radii(self._points)
        gaps = values / 2 - values.min() / 2
        with np.errstate(over="ignore"):
            self._values = np.minimum(gaps / np.median(gaps[gaps > 0][-(count // 2) :]), _MAX_VALUE)
        self._log_values = np.log(self._values + 0.1)
        self._best_loss = math.inf
        self.best_model: LocalModel | None = None

    def compute_loss(self, variables: Array) -> tuple[float, Array]:
        """Return the negative log density and its gradient, in the optimizer's units."""
        vector = variables[: len(_STEP_SIZES)] * _STEP_SIZES
        log_root = variables[len(vector) :].reshape(-1, self._points.shape[1]) * _METRIC_STEP_SIZE
        log_stretches, axes = np.linalg.eigh((log_root + log_root.T) / 2)
        log_stretches = clip_values(log_stretches, -_MAX_LOG_STRETCH, _MAX_LOG_STRETCH)
        metric_root = (axes * np.exp(log_stretches)) @ axes.T
        likelihood = self._compute_likelihood(Hyperparameters(*vector.tolist()), metric_root)
        if likelihood is None:
            return 1e10, np.zeros_like(variables)
        model, log_likelihood, gradient, metric_gradient = likelihood

        # The derivative of the matrix exponential, in the basis of its eigenvectors.
        differences = np.maximum(np.abs(np.subtract.outer(log_stretches, log_stretches)), 1e-9)
        rotated = axes.T @ metric_gradient @ axes * (2 * np.sinh(differences) / differences)
        root_gradient = axes @ rotated @ axes.T - log_root / _METRIC_DEVIATION**2
        root_gradient -= np.eye(len(axes)) * root_gradient.trace() / len(axes)  # keeps the volume
        z = (vector - _PRIOR_MEANS) / _PRIOR_DEVIATIONS
        loss = (z @ z + log_stretches @ log_stretches / _METRIC_DEVIATION**2) / 2 - log_likelihood
        if loss < self._best_loss:
            self._best_loss, self.best_model = loss, model
        gradient = (gradient - z / _PRIOR_DEVIATIONS) * _STEP_SIZES
        return loss, -np.append(gradient, root_gradient * _METRIC_STEP_SIZE)

    def _compute_likelihood(
        self, parameters: Hyperparameters, metric_root: Array
    ) -> tuple[LocalModel, float, Array, Array] | None:
        """Return the model, its log likelihood, and the gradients by `parameters` and the metric.

        The last is with respect to a metric that is applied after `metric_root`, at the identity.
        """
        inputs = _Inputs.create(self._points, parameters, metric_root)
        points, amplitudes = inputs.points, inputs.amplitudes
        inverse_length = math.exp(parameters.log_inverse_length)
        distances = compute_distances(points, points) * inverse_length
        decay = np.exp(-distances) * (amplitudes[:, None] * amplitudes)
        slopes = (1 + distances) * decay  # -6 times the derivative by the squared distance
        matern = slopes + distances * distances * decay / 3
        log_noise = parameters.log_noise + parameters.noise_exponent * self._log_values
        noise = amplitudes**2 * np.exp(log_noise)
        covariance = matern + _compute_quadratic_kernel(points, points)
        covariance.ravel()[:: len(points) + 1] += noise + _JITTER * covariance.diagonal()
        cholesky, error_code = lapack.dpotrf(covariance.T, lower=True, overwrite_a=True)
        if error_code:
            return None
        inverse = lapack.dtrtri(cholesky, lower=True, overwrite_c=True)[0]

        exponent = parameters.warp_exponent if abs(parameters.warp_exponent) > 1e-4 else 1e-4
        offset = math.exp(parameters.log_warp_offset)
        shifted = self._values + offset
        logs = np.log(shifted)
        powers = np.exp(exponent * logs)
        targets = (powers - 1) / exponent

        # Each row of the inverse Cholesky factor conditions one point on the earlier ones.
        near = slice(self._distant_count, None)
        whitened = inverse @ targets
        variance = float(np.square(whitened[near]).mean()) + 1e-300
        log_densities = np.log(inverse.diagonal()) + (exponent - 1) * logs - math.log(variance) / 2
        weights, near_weights = whitened @ inverse, whitened[near] @ inverse[near]

        # The derivatives of the log likelihood by the targets, and by the covariance matrix.
        by_target = -near_weights / variance
        by_covariance = np.outer(weights, -by_target) - np.outer(by_target, weights - near_weights)
        by_covariance -= inverse[near].T @ inverse[near]
        by_covariance /= 2
        by_log_noise = by_covariance.diagonal() * noise
        by_log_variance = np.einsum("ij,ij->i", by_covariance, matern) + by_log_noise
        by_square = by_covariance * slopes * (inverse_length**2 / -6)
        by_matern_metric = 2 * (points.T * by_square.sum(axis=1) - points.T @ by_square) @ points
        products = points @ points.T
        by_quadratic = points.T @ (by_covariance * (2 * products + _LINEAR_WEIGHT))
        by_quadratic += points.T * (2 * by_covariance @ products.diagonal())
        by_offset = by_target @ (powers / shifted) + (exponent - 1) * (1 / shifted[near]).sum()
        gradient = Hyperparameters(
            log_inverse_length=2 * by_matern_metric.trace(),
            log_matern_variance=by_log_variance.sum(),
            log_noise=by_log_noise.sum(),
            amplitude_exponent=2 * by_log_variance @ self._log_radii,
            noise_exponent=by_log_noise @ self._log_values,
            warp_exponent=by_target @ (powers * logs - targets) / exponent + logs[near].sum(),
            log_warp_offset=offset * by_offset,
        )
        model = LocalModel(
            parameters, metric_root, self._radius, inputs, inverse, weights, variance
        )
        metric_gradient = by_matern_metric + by_quadratic @ points
        return model, log_densities[near].sum(), np.array(gradient), metric_gradient


def _normalize_points(points: Array, radius: float) -> Array:
    limit = _MAX_COORDINATE * radius
    normalized: Array = clip_values(points, -limit, limit) / radius
    return normalized


def _compute_log_radii(points: Array) -> Array:
    """Return the logarithm of each squared norm, with an offset that keeps it smooth at 0."""
    log_radii: Array = np.log(np.einsum("ij,ij->i", points, points) + 0.5)
    return log_radii


def _compute_quadratic_kernel(points: Array, other_points: Array) -> Array:
    """The product of squared norms favors an isotropic curvature, which the metric should give."""
    products = points @ other_points.T
    kernel: Array = products + _LINEAR_WEIGHT  # the in-place operations avoid temporary matrices
    kernel *= products
    kernel += np.square(points).sum(axis=1)[:, None] * np.square(other_points).sum(axis=1)
    kernel += _CONSTANT_WEIGHT
    return kernel
