"""The built-in losses of one row, other than the squared error, and their derivatives.

Each is written once: post-processing runs it in numpy, and kernels trace it; see `tracing.py`.
Each takes a prediction, a target and a threshold. It returns the loss, its derivative by the
prediction, and a positive curvature for Newton's method.

Reference:
    Huber (1964), "Robust Estimation of a Location Parameter".
"""

import math
from typing import NamedTuple

import numpy as np

from skerry.regression.search.tracing import compile_vector_switch
from skerry.shared.population import Array

ABSOLUTE, HUBER, LOGISTIC = range(3)

CLIPPED_MEAN_SQUARE = 0.3926
"""The mean of min(1, (residual / threshold)**2) at an estimated threshold (Huber's proposal 2).

For Gaussian noise, the threshold is then 1.345 standard deviations, which gives 95% efficiency.
"""
_MAX_CLIPPED_FRACTION = 0.9 * CLIPPED_MEAN_SQUARE
_ABSOLUTE_SMOOTHING = 0.2
_MIN_CURVATURE = 1e-12

_Expansion = tuple[Array, Array, Array]


class KernelLoss(NamedTuple):
    """A built-in loss, as kernels receive it.

    Attributes:
        kind: ABSOLUTE, HUBER or LOGISTIC.
        threshold: Huber's threshold, or 0 to estimate one from each tree's residuals.
        min_total_loss: Optimization stops when the weighted sum of the losses is well below it.
    """

    kind: int
    threshold: float
    min_total_loss: float


def expand_huber_loss(prediction: Array, target: Array, threshold: Array | float) -> _Expansion:
    """The curvature is that of a parabola above the loss, so a Newton step never increases it."""
    residual = prediction - target
    magnitude = np.abs(residual)
    curvature = 1 / np.maximum(magnitude, threshold)
    gradient = residual * curvature
    loss = np.where(magnitude < threshold, 0.5 * residual * gradient, magnitude - 0.5 * threshold)
    return loss, gradient, curvature


def expand_absolute_loss(prediction: Array, target: Array, threshold: Array | float) -> _Expansion:
    """The derivatives are smoothed: they are those of a Huber loss with a much lower threshold."""
    _, gradient, curvature = expand_huber_loss(prediction, target, _ABSOLUTE_SMOOTHING * threshold)
    return np.abs(prediction - target), gradient, curvature


def expand_logistic_loss(prediction: Array, target: Array, _: Array | float) -> _Expansion:
    """`prediction` is a log-odds, and `target` is 0 or 1."""
    magnitude = np.abs(prediction)
    odds = np.exp(-magnitude)  # of the less likely class
    probability = odds / (1 + odds)
    is_misclassified = np.where(prediction < 0, target, 1 - target)
    gradient = np.where(prediction < 0, probability - target, is_misclassified - probability)
    curvature = probability * (1 - probability) + _MIN_CURVATURE
    return np.log(1 + odds) + is_misclassified * magnitude, gradient, curvature


EXPANSIONS = {
    ABSOLUTE: expand_absolute_loss,
    HUBER: expand_huber_loss,
    LOGISTIC: expand_logistic_loss,
}
expand_loss = compile_vector_switch(EXPANSIONS)
"""`(kind, prediction, target, threshold)`, for kernels."""


def update_threshold(threshold: float, mean_square: float, clipped_fraction: float) -> float:
    """Take a Newton step in `threshold**2`, so that `mean_square` approaches CLIPPED_MEAN_SQUARE.

    Args:
        threshold: The current estimate.
        mean_square: The mean of min(1, (residual / threshold)**2).
        clipped_fraction: The fraction of residuals that exceed `threshold` in magnitude.
    """
    fraction = min(clipped_fraction, _MAX_CLIPPED_FRACTION)
    ratio = max(mean_square - fraction, 1e-6) / (CLIPPED_MEAN_SQUARE - fraction)
    return threshold * math.sqrt(ratio)
