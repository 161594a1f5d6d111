"""The losses that kernels implement, in float64 for post-processing."""

import math
from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from skerry.regression.search.loss_functions import (
    ABSOLUTE,
    CLIPPED_MEAN_SQUARE,
    EXPANSIONS,
    HUBER,
    LOGISTIC,
    KernelLoss,
    update_threshold,
)
from skerry.regression.search.losses import Loss
from skerry.shared.population import Array

_MAX_THRESHOLD_STEPS = 30
_THRESHOLD_TOLERANCE = 1e-4
_MIN_RELATIVE_THRESHOLD = 1e-6
"""As a fraction of the mean absolute residual. It applies if most rows are fitted exactly."""
_SEPARATING_TOTAL_LOSS = math.log(2)
"""A misclassified sample has at least this logistic loss, so a lower total implies separation."""


class BuiltinLoss(Loss):
    """A loss that the search minimizes in compiled code."""

    @abstractmethod
    def to_kernel_loss(self, target_scale: float) -> KernelLoss:
        """Describe the loss for a target that was divided by `target_scale`."""


class AbsoluteLoss(BuiltinLoss):
    """The absolute error, which corresponds to Laplace noise of unknown scale."""

    # A robust loss limits an outlier's influence, but its error would still hide small gains.
    supports_outliers = True

    def to_kernel_loss(self, target_scale: float) -> KernelLoss:
        return KernelLoss(ABSOLUTE, 0.0, 0.0)

    def compute_mean_loss(self, target: Array, prediction: Array, weights: Array) -> float:
        return float(np.abs(prediction - target) @ weights)

    def compute_irls_terms(
        self, target: Array, prediction: Array, weights: Array
    ) -> tuple[Array, Array]:
        threshold = estimate_threshold(prediction - target, weights)
        return _reweight_rows(ABSOLUTE, target, prediction, weights, threshold)

    def compute_negative_log_likelihood(self, error: float) -> float:
        return math.log(error)


@dataclass(frozen=True)
class HuberLoss(BuiltinLoss):
    """`r**2 / (2 * threshold)` for a residual r within `threshold`, else `|r| - threshold / 2`.

    Attributes:
        threshold: If None, a multiple of the threshold is added to the mean loss, and each formula
            has the threshold that minimizes the sum. That is a robust scale of its residuals.
    """

    threshold: float | None = None
    supports_outliers = True

    def to_kernel_loss(self, target_scale: float) -> KernelLoss:
        # The bounds keep a loss on the standardized target within the range of float32.
        threshold = min(max(self.threshold / target_scale, 1e-20), 1e20) if self.threshold else 0.0
        return KernelLoss(HUBER, float(threshold), 0.0)

    def compute_mean_loss(self, target: Array, prediction: Array, weights: Array) -> float:
        threshold = self.threshold or estimate_threshold(prediction - target, weights)
        losses, _, _ = EXPANSIONS[HUBER](prediction, target, threshold)
        penalty = 0.0 if self.threshold else 0.5 * CLIPPED_MEAN_SQUARE * threshold
        return float(losses @ weights + penalty)

    def compute_irls_terms(
        self, target: Array, prediction: Array, weights: Array
    ) -> tuple[Array, Array]:
        threshold = self.threshold or estimate_threshold(prediction - target, weights)
        return _reweight_rows(HUBER, target, prediction, weights, threshold)

    def compute_negative_log_likelihood(self, error: float) -> float:
        # The error is a squared error far below a fixed threshold, and otherwise an absolute one.
        return 0.5 * (math.log(error) + math.log(error + 0.5 * (self.threshold or 0.0)))


@dataclass(frozen=True)
class LogisticLoss(BuiltinLoss):
    """The log loss of a target of 0 or 1, where the prediction is the log-odds of 1.

    On separable data the loss has no minimum. The error therefore has a lower bound, just low
    enough to imply separation, at which the constants stop growing and the fit counts as exact.

    Attributes:
        samples_per_row: The mean number of samples that were merged into one distinct row. Equal
            rows are common among independent samples of discrete columns, so they all count.
    """

    samples_per_row: float = 1.0
    has_classes = True

    def to_kernel_loss(self, target_scale: float) -> KernelLoss:
        # The factor leaves room for the penalties that the search adds.
        return KernelLoss(LOGISTIC, 0.0, 0.5 * _SEPARATING_TOTAL_LOSS / self.samples_per_row)

    def compute_mean_loss(self, target: Array, prediction: Array, weights: Array) -> float:
        losses, _, _ = EXPANSIONS[LOGISTIC](prediction, target, 0.0)
        return float(losses @ weights)

    def compute_irls_terms(
        self, target: Array, prediction: Array, weights: Array
    ) -> tuple[Array, Array]:
        _, gradients, curvatures = EXPANSIONS[LOGISTIC](prediction, target, 0.0)
        return weights * curvatures, -gradients / curvatures

    def compute_error(self, target: Array, prediction: Array, weights: Array) -> float:
        mean_loss = self.compute_mean_loss(target, prediction, weights)
        return max(mean_loss, self.compute_min_error(target, weights, 0.0))  # keeps NaN

    def compute_min_error(self, target: Array, weights: Array, resolution: float) -> float:
        return _SEPARATING_TOTAL_LOSS / self.count_samples(len(target))

    def compute_negative_log_likelihood(self, error: float) -> float:
        return error

    def count_samples(self, row_count: int) -> float:
        return row_count * self.samples_per_row

    def scale_sample_count(self, factor: float) -> Loss:
        return LogisticLoss(factor * self.samples_per_row)

    def estimate_noise(
        self,
        residual_sum_of_squares: float,
        error: float,
        degrees_of_freedom: float,
        row_count: int,
    ) -> tuple[float, float]:
        # The probabilities determine the variance of the classes, so there is no scale to estimate.
        sample_count = self.count_samples(row_count)
        return 1 / sample_count, 0.5 / sample_count


def estimate_threshold(residuals: Array, weights: Array) -> float:
    """Solve for the threshold that CLIPPED_MEAN_SQUARE defines. Both arrays are (n_rows,)."""
    magnitudes = np.abs(residuals)
    mean_magnitude = float(magnitudes @ weights)
    min_threshold = max(_MIN_RELATIVE_THRESHOLD * mean_magnitude, 1e-300)
    # From this upper bound, the steps decrease monotonically.
    threshold = max(mean_magnitude / CLIPPED_MEAN_SQUARE, min_threshold)
    for _ in range(_MAX_THRESHOLD_STEPS):
        ratios = np.minimum(magnitudes / threshold, 1)
        previous = threshold
        mean_square, clipped_fraction = np.stack([ratios**2, np.floor(ratios)]) @ weights
        threshold = update_threshold(previous, mean_square, clipped_fraction)
        if not min_threshold < threshold < (1 - _THRESHOLD_TOLERANCE) * previous:
            break
    return max(threshold, min_threshold)


def _reweight_rows(
    kind: int, target: Array, prediction: Array, weights: Array, threshold: float
) -> tuple[Array, Array]:
    _, _, curvatures = EXPANSIONS[kind](prediction, target, threshold)
    return weights * curvatures / (weights @ curvatures), target - prediction
