"""A local model of the fitness near the mean of CMA-ES, in whitened coordinates.

It is a Gaussian process whose kernel is the sum of a quadratic and a Matern kernel. It is therefore
exact for a quadratic fitness, and a smooth trend for a rugged one. Points are (n, gene_count)
arrays whose mean squared norm is 1.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from skerry.coordinator.surrogates.gaussian_process import compute_matern_covariance
from skerry.shared.population import Array


class KernelMixture(NamedTuple):
    """Weights relative to the quadratic kernel."""

    matern_weight: float
    noise_weight: float


KERNEL_MIXTURES = (
    KernelMixture(matern_weight=1e-9, noise_weight=1e-13),
    KernelMixture(matern_weight=1e-3, noise_weight=1e-10),
    KernelMixture(matern_weight=1.0, noise_weight=1e-7),
    KernelMixture(matern_weight=1e-2, noise_weight=1e-3),
)
"""Checkpoints hold an index into this tuple."""

_VALIDATION_COUNT = 30
"""The number of most recent points on which mixtures are compared."""
_DAMPING_FACTORS = np.array([1e-9, 0.1, 0.3, 1, 3, 10])[:, None]


@dataclass(frozen=True)
class LocalQuadraticModel:
    points: Array
    weights: Array
    """(n,) the coefficient of each point's kernel function."""
    mixture_index: int
    leave_one_out_predictions: Array
    """(n,) the prediction at each point of a model that is fitted without it."""

    @classmethod
    def fit(
        cls, points: Array, values: Array, mixture_indices: Iterable[int]
    ) -> "LocalQuadraticModel | None":
        """Fit each mixture, and return the model with the lowest median leave-one-out error.

        The result is None if no mixture's covariance matrix is numerically positive definite.
        """
        quadratic, matern = _compute_kernels(points, points)
        models = []
        for mixture_index in mixture_indices:
            matern_weight, noise_weight = KERNEL_MIXTURES[mixture_index]
            covariance = quadratic + matern_weight * matern
            covariance.ravel()[:: len(points) + 1] *= 1 + noise_weight / 30 + 1e-14
            cholesky, error_code = lapack.dpotrf(covariance.T, lower=True, overwrite_a=True)
            if error_code:
                continue
            inverse = lapack.dtrtri(cholesky, lower=True, overwrite_c=True)[0]
            weights = (inverse @ values) @ inverse
            predictions = values - weights / np.einsum("ij,ij->j", inverse, inverse)
            models.append(cls(points, weights, mixture_index, predictions))

        def compute_validation_error(model: LocalQuadraticModel) -> float:
            errors = np.abs(model.leave_one_out_predictions - values)
            return float(np.median(errors[-_VALIDATION_COUNT:]))

        return min(models, key=compute_validation_error, default=None)

    def predict(self, points: Array) -> Array:
        quadratic, matern = _compute_kernels(points, self.points)
        matern_weight = KERNEL_MIXTURES[self.mixture_index].matern_weight
        predictions: Array = (quadratic + matern_weight * matern) @ self.weights
        return predictions

    def compute_newton_candidates(self, start: Array) -> Array:
        """Return the points that one Newton step from `start` reaches, with increasing damping."""
        points, weights = self.points, self.weights
        matern_weight = KERNEL_MIXTURES[self.mixture_index].matern_weight
        offsets = start - points
        isotropic_curvature = 20 * weights @ np.einsum("ij,ij->i", points, points)
        distances = np.sqrt(np.einsum("ij,ij->i", offsets, offsets))
        matern_curvatures = matern_weight * weights * np.exp(-distances) / 3
        matern_slopes = matern_curvatures * (1 + distances)
        polynomial_gradient = (weights * (2 * (points @ start) + 30)) @ points
        gradient = polynomial_gradient + isotropic_curvature * start - matern_slopes @ offsets
        hessian = 2 * (points.T * weights) @ points + (offsets.T * matern_curvatures) @ offsets
        eigenvalues, eigenvectors = np.linalg.eigh(hessian)
        eigenvalues += isotropic_curvature - matern_slopes.sum()
        damping = np.linalg.norm(gradient) * _DAMPING_FACTORS
        damped_eigenvalues = eigenvalues + max(0, -eigenvalues[0]) + damping + 1e-300
        candidates: Array = start - (gradient @ eigenvectors / damped_eigenvalues) @ eigenvectors.T
        return candidates


def _compute_kernels(points: Array, other_points: Array) -> tuple[Array, Array]:
    """Return the quadratic and the Matern covariance matrices between two sets of points."""
    products = points @ other_points.T
    squared_norms = np.einsum("ij,ij->i", points, points)
    other_squared_norms = np.einsum("ij,ij->i", other_points, other_points)
    isotropic = np.multiply.outer(10 * squared_norms, other_squared_norms)
    quadratic = products * (products + 30) + isotropic + 30
    distances = np.sqrt(np.abs(np.add.outer(squared_norms, other_squared_norms) - 2 * products))
    return quadratic, compute_matern_covariance(distances)
