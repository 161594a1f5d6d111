"""A smooth model of a table, whose gradient reveals symmetries that no formula has found yet."""

import math
from dataclasses import dataclass

import numpy as np

from skerry.regression.data.training_data import TrainingData
from skerry.shared.population import Array

MAX_ROW_COUNT = 448
"""The fit takes cubic time, and about a tenth of a second at this size."""
MAX_COLUMN_COUNT = 20
"""With more, so few rows cannot determine a gradient."""
_LENGTH_SCALES = (0.8, 2.0, 5.0)
"""Relative to the root mean square distance of the rows from their center."""
_RIDGES = np.geomspace(1e-10, 1, 11)


@dataclass(frozen=True)
class _FeatureMap:
    """Takes the logarithm of each positive column, in which a power law is linear, and scales it.

    All arrays are (n_columns, 1).
    """

    is_positive: Array
    centers: Array
    scales: Array

    def transform_columns(self, columns: Array) -> Array:
        values = np.log(columns, where=self.is_positive, out=columns.copy())
        features: Array = (values - self.centers) / self.scales
        return features


@dataclass(frozen=True)
class KernelRidgeModel:
    """Kernel ridge regression of the target, or of its logarithm if it is positive.

    Attributes:
        features: (n_columns, n) the transformed rows.
        coefficients: (n,).
        relative_error: The leave-one-out error of the target, relative to a constant's.
    """

    feature_map: _FeatureMap
    features: Array
    coefficients: Array
    length_scale: float
    offset: float
    is_logarithmic: bool
    relative_error: float

    def predict_rows(self, data: TrainingData) -> Array:
        features = self.feature_map.transform_columns(data.columns)
        kernel = _compute_kernel(features, self.features, self.length_scale)
        values: Array = kernel @ self.coefficients + self.offset
        return np.exp(values) if self.is_logarithmic else values


@np.errstate(all="ignore")
def fit_kernel_ridge(data: TrainingData) -> KernelRidgeModel:
    """Select the length scale and the ridge by the leave-one-out error."""
    sample = data.select_first_rows(MAX_ROW_COUNT)
    feature_map = _fit_feature_map(sample)
    features = feature_map.transform_columns(sample.columns)
    is_logarithmic = bool((sample.target > 0).all())
    target = np.log(sample.target) if is_logarithmic else sample.target
    offset = float(target.mean())
    residual_scales = sample.target[:, None] if is_logarithmic else 1.0
    models = []
    for length_scale in _LENGTH_SCALES:
        eigenvalues, basis = np.linalg.eigh(_compute_kernel(features, features, length_scale))
        inverses = 1 / (eigenvalues[:, None] + _RIDGES)  # (n, n_ridges), like the next two
        coefficients = basis @ (inverses * ((target - offset) @ basis)[:, None])
        residuals = residual_scales * coefficients / (basis**2 @ inverses)
        errors = np.nan_to_num(sample.weights @ residuals**2, nan=np.inf)
        best = errors.argmin()
        models.append(
            KernelRidgeModel(
                feature_map=feature_map,
                features=features,
                coefficients=coefficients[:, best],
                length_scale=length_scale,
                offset=offset,
                is_logarithmic=is_logarithmic,
                relative_error=float(errors[best]) / sample.constant_error,
            )
        )
    return min(models, key=lambda model: model.relative_error)


def _fit_feature_map(data: TrainingData) -> _FeatureMap:
    is_positive = data.minimums[:, None] > 0
    values = np.log(data.columns, where=is_positive, out=data.columns.copy())
    scales = values.std(axis=1, keepdims=True) * math.sqrt(len(values))
    is_constant = (np.ptp(values, axis=1, keepdims=True) == 0) | (scales == 0)
    scales[is_constant] = np.inf  # so that the derivative is exactly 0
    return _FeatureMap(is_positive, values.mean(axis=1, keepdims=True), scales)


def _compute_kernel(left: Array, right: Array, length_scale: float) -> Array:
    """Return a Gaussian plus a linear kernel: (n_columns, m), (n_columns, n) -> (m, n)."""
    products = left.T @ right
    squared_distances = (left**2).sum(axis=0)[:, None] + (right**2).sum(axis=0) - 2 * products
    kernel: Array = np.exp(-squared_distances / (2 * length_scale**2)) + products
    return kernel
