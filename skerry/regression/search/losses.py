"""The interface of every loss other than the squared error, and losses that users write."""

import math
import reprlib
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from skerry.shared.errors import FitnessError, InputError, format_user_traceback
from skerry.shared.population import Array

_MAX_NEWTON_STEPS = 40
_MAX_STEP_HALVINGS = 6
_MAX_ERROR_RATIO = 0.9999
"""Newton's method stops if a step leaves more than this fraction of the error."""


class Loss(ABC):
    """A measure of a formula's error. `target`, `prediction` and `weights` are (n_rows,).

    `weights` has a sum of 1.

    Attributes:
        has_classes: Whether the target is 0 or 1, and the prediction is the log-odds of 1.
        supports_outliers: Whether rows with large residuals may be excluded as measurement errors.
    """

    has_classes: ClassVar[bool] = False
    supports_outliers: ClassVar[bool] = False

    @abstractmethod
    def compute_mean_loss(self, target: Array, prediction: Array, weights: Array) -> float:
        """Compute the loss that is reported for a formula."""

    @abstractmethod
    def compute_irls_terms(
        self, target: Array, prediction: Array, weights: Array
    ) -> tuple[Array, Array]:
        """Return the row weights and residuals of a least-squares step that lowers the loss."""

    def check_minimum(self, target: Array) -> None:  # noqa: B027
        """Raise `InputError` unless an exact prediction minimizes the loss."""

    def compute_error(self, target: Array, prediction: Array, weights: Array) -> float:
        """Compute the quantity to minimize, which is not negative."""
        return self.compute_mean_loss(target, prediction, weights)

    def compute_min_error(self, target: Array, weights: Array, resolution: float) -> float:
        """Compute the error of an exact formula, if the arithmetic has the given `resolution`."""
        return self.compute_error(target, target + resolution, weights)

    def compute_negative_log_likelihood(self, error: float) -> float:
        """Convert a positive `error` to nats per sample, up to an additive constant."""
        return 0.5 * math.log(error)

    def count_samples(self, row_count: int) -> float:
        """Return the number of independent samples in `row_count` distinct rows."""
        return row_count

    def scale_sample_count(self, factor: float) -> "Loss":
        """Return the loss for rows that each hold `factor` times as much evidence."""
        return self

    def estimate_noise(
        self,
        residual_sum_of_squares: float,
        error: float,
        degrees_of_freedom: float,
        row_count: int,
    ) -> tuple[float, float]:
        """Estimate the uncertainty of fitted constants.

        Returns:
            The variance of a constant whose column of the weighted Jacobian has a norm of 1, and
            the increase of `error` if a constant changes by one standard error.
        """
        return residual_sum_of_squares / degrees_of_freedom, error / degrees_of_freedom

    def fit_linear_model(
        self,
        features: Array,
        target: Array,
        weights: Array,
        coefficients: Array,
        penalties: Array | None = None,
    ) -> Array:
        """Minimize the error of `coefficients @ features` by damped Newton steps.

        Args:
            features: (n_features, n_rows), finite and of similar magnitudes.
            target: (n_rows,).
            weights: (n_rows,).
            coefficients: (n_features,) the starting point.
            penalties: (n_features,). If given, `penalties @ coefficients**2 / 2` is added.
        """
        ridge = np.diag(np.zeros(len(features)) if penalties is None else penalties)

        def compute_objective(point: Array) -> float:
            penalty = float(point @ ridge @ point) / 2
            return self.compute_error(target, point @ features, weights) + penalty

        error = compute_objective(coefficients)
        for _ in range(_MAX_NEWTON_STEPS):
            row_weights, residuals = self.compute_irls_terms(
                target, coefficients @ features, weights
            )
            weighted = features * row_weights
            hessian = weighted @ features.T + ridge
            step = np.linalg.lstsq(hessian, weighted @ residuals - ridge @ coefficients)[0]
            for halving_count in range(_MAX_STEP_HALVINGS):
                trial = coefficients + step / 2**halving_count
                trial_error = compute_objective(trial)
                if trial_error < error:
                    coefficients = trial
                    break
            if not trial_error < _MAX_ERROR_RATIO * error:
                break
            error = trial_error
        return coefficients


def has_classes(loss: Loss | None) -> bool:
    """Return `loss.has_classes`, where None is the squared error."""
    return loss is not None and loss.has_classes


class CustomLoss(Loss):
    """A loss function of one row, which is minimal where the prediction equals the target.

    The methods without `weights` also take the predictions of several formulas, as
    (n_formulas, n_rows), and return an array of the same shape.

    Args:
        function: `function(target, prediction)` maps two 1-D arrays to the loss of each row.
    """

    def __init__(self, function: Callable[[Array, Array], ArrayLike]) -> None:
        self.function = function

    def compute_mean_loss(self, target: Array, prediction: Array, weights: Array) -> float:
        return float(self.compute_losses(target, prediction) @ weights)

    def compute_error(self, target: Array, prediction: Array, weights: Array) -> float:
        return float(self.compute_excess_losses(target, prediction) @ weights)

    def compute_irls_terms(
        self, target: Array, prediction: Array, weights: Array
    ) -> tuple[Array, Array]:
        return weights * self.compute_irls_weights(target, prediction), target - prediction

    def compute_losses(self, target: Array, prediction: Array) -> Array:
        """Call the function once, on the concatenated rows of all formulas."""
        flat_target = np.broadcast_to(target, prediction.shape).flatten()
        flat_prediction = prediction.flatten()
        try:
            with np.errstate(all="ignore"):
                losses = np.asarray(self.function(flat_target, flat_prediction), np.float64)
        except Exception as error:
            raise FitnessError(
                f"The loss function raised:\n\n{format_user_traceback(error)}"
            ) from None
        if losses.shape != (prediction.size,):
            raise FitnessError(
                f"The loss function returned {reprlib.repr(losses)}; expected one loss for each "
                "row, and not their mean."
            )
        return losses.reshape(prediction.shape)

    def check_minimum(self, target: Array) -> None:
        """Raise `InputError` if, on most rows, a small error has a lower loss than no error."""
        step = 0.01 * (target.std() or 1.0)
        below, exact, above = (
            self.compute_losses(target, target + shift) for shift in (-step, 0, step)
        )
        if np.mean((below < exact) | (above < exact)) > 0.5:
            raise InputError(
                "loss: expected a function that is minimal where prediction equals target, "
                "got one that is lower for a nearby prediction"
            )

    def compute_excess_losses(self, target: Array, prediction: Array) -> Array:
        """Subtract the loss of an exact prediction, so that losses can be compared as ratios."""
        min_losses = np.nan_to_num(self.compute_losses(target, target))
        return np.asarray(np.maximum(self.compute_losses(target, prediction) - min_losses, 0))

    def compute_irls_weights(self, target: Array, prediction: Array) -> Array:
        """Return row weights with which the squared error's gradient is parallel to this loss's."""
        with np.errstate(all="ignore"):
            residuals = prediction - target
            # A lower bound on the residuals keeps the weights finite.
            mean_magnitude = np.abs(residuals).mean(axis=-1, keepdims=True)
            min_magnitude = 0.01 * mean_magnitude + 1e-12 * target.std()
            residuals = np.copysign(np.maximum(np.abs(residuals), min_magnitude), residuals)
            # The central difference is proportional to residual * derivative.
            inner_losses = self.compute_losses(target, target + residuals * 0.99)
            outer_losses = self.compute_losses(target, target + residuals * 1.01)
            differences = np.maximum(outer_losses - inner_losses, 0)
            weights = np.nan_to_num(differences / residuals**2, posinf=0)
            weights /= weights.mean(axis=-1, keepdims=True)
        return np.where(np.isnan(weights), 1.0, weights)
