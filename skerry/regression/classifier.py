"""Symbolic classification of two classes as a scikit-learn estimator."""

import contextlib
import reprlib
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets

from skerry.regression.base_estimator import SymbolicEstimator, validate_sample_weight
from skerry.regression.data.classification import LOG_LOSS, create_logistic_loss
from skerry.regression.data.weights import check_class_weights
from skerry.regression.formula import compute_probabilities
from skerry.shared.errors import InputError
from skerry.shared.population import Array
from skerry.shared.validation import format_value


# Users' pickles contain this class's import path and attribute names.
@dataclass(repr=False, eq=False)
class SymbolicClassifier(ClassifierMixin, SymbolicEstimator):  # type: ignore[misc]
    """Find a short formula for the log-odds of one of two classes, by genetic programming.

    The formula is positive where `classes_[1]` is the more likely class. The search stops soon
    after a formula separates the classes. On a small table, a longer linear formula with a ridge
    penalty is selected if it is clearly more accurate.

    It has the parameters and attributes of `SymbolicRegressor`, except those that describe a
    numeric target, and with these differences.

    Args:
        loss: "log_loss", the only loss for classes.
        class_weight: A mapping from a class to a factor for its rows' weights, or "balanced" to
            give both classes the same total weight.

    Attributes:
        classes_: The two labels, sorted.
        formula_: The text of the selected formula.
        front_: The Pareto front, in ascending order of size. Each entry has `size`, `formula`, and
            on the training rows `loss` (the log loss), `accuracy` and `r2` (of the probabilities).
    """

    loss: str = LOG_LOSS
    class_weight: Mapping[Any, float] | Literal["balanced"] | None = None

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Search for formulas, and select one by its description length.

        Args:
            X: The inputs, of shape (n_samples, n_features), as for `SymbolicRegressor.fit`.
            y: The labels, of shape (n_samples,), with two distinct values.
            sample_weight: Non-negative weights of shape (n_samples,). If all are integers, they
                count as repetitions of their rows. By default, all are 1.

        Returns:
            This estimator.

        Raises:
            InputError: A parameter or the weights are invalid, or `y` does not have two classes.
            ValueError: `X` or `y` has a missing value or the wrong shape, or `y` is continuous.
        """
        if self.loss != LOG_LOSS:
            raise InputError(f"loss: expected {LOG_LOSS!r}, got {format_value(self.loss)}")
        inputs, labels = self._validate_training_data(X, y)
        classes, class_indices = _encode_labels(labels)
        target = class_indices.astype(np.float64)
        weights = validate_sample_weight(sample_weight, len(inputs))
        check_class_weights(weights, target, "sample_weight")
        config = self._build_config(
            loss=create_logistic_loss(inputs, target, weights),
            target_unit=None if self.input_units is None else "1",
        )
        class_weights = self._compute_class_weights(classes, np.bincount(class_indices, weights))
        self._fit_formulas(inputs, target, weights * class_weights[class_indices], config)
        self.classes_ = classes
        return self

    def decision_function(self, X: ArrayLike, size: int | None = None) -> Array:
        """Evaluate a formula on each row of X.

        Args:
            X: The inputs, of shape (n_samples, n_features).
            size: Use the best formula up to this size, in place of the selected formula.

        Returns:
            The log-odds of `classes_[1]`, of shape (n_samples,). They can be NaN or infinite for
            inputs outside the training range.

        Raises:
            NotFittedError: `fit` has not been called.
            InputError: No formula is as small as `size`.
        """
        return self._evaluate_formula(X, size)

    def predict_proba(self, X: ArrayLike, size: int | None = None) -> Array:
        """Compute the probability of each class.

        Args:
            X: The inputs, of shape (n_samples, n_features).
            size: Use the best formula up to this size, in place of the selected formula.

        Returns:
            The probabilities, of shape (n_samples, 2), in the order of `classes_`. A row on which
            the formula is NaN is predicted by the smallest formula, with a warning.
        """
        log_odds = self._compute_defined_log_odds(X, size)
        return compute_probabilities(np.column_stack([-log_odds, log_odds]))

    def predict(self, X: ArrayLike, size: int | None = None) -> Array:
        """Predict the more likely class.

        Args:
            X: The inputs, of shape (n_samples, n_features).
            size: Use the best formula up to this size, in place of the selected formula.

        Returns:
            The labels, of shape (n_samples,).
        """
        class_indices = (self._compute_defined_log_odds(X, size) > 0).astype(np.intp)
        labels: Array = self.classes_[class_indices]
        return labels

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def _compute_class_weights(self, classes: Array, total_weights: Array) -> Array:
        if self.class_weight == "balanced":
            return 1 / np.where(total_weights > 0, total_weights, 1)
        with contextlib.suppress(ValueError, TypeError):
            weights: Array = compute_class_weight(self.class_weight, classes=classes, y=classes)
            if (np.isfinite(weights) & (weights > 0)).all():
                return weights
        raise InputError(
            f"class_weight: expected positive numbers in a dict with keys from {classes.tolist()}, "
            f"or 'balanced', got {format_value(self.class_weight)}"
        )

    def _compute_defined_log_odds(self, X: ArrayLike, size: int | None) -> Array:
        """Replace NaN by the constant formula's value, because a label cannot be NaN."""
        log_odds = self.decision_function(X, size)
        is_undefined = np.isnan(log_odds)
        if is_undefined.any():
            warnings.warn(
                f"The formula is NaN on {is_undefined.sum()} of {len(log_odds)} rows, which lie "
                "outside the training range. They are predicted by the smallest formula.",
                RuntimeWarning,
                stacklevel=3,
            )
            log_odds[is_undefined] = self.decision_function(X, self.front_[0].size)[is_undefined]
        return log_odds


def _encode_labels(labels: Array) -> tuple[Array, Array]:
    """Return the two classes, and the index of each label's class."""
    check_classification_targets(labels)
    classes, class_indices = np.unique(labels, return_inverse=True)
    if len(classes) > 2:
        # scikit-learn's checks require the second sentence.
        raise InputError(
            f"y: expected 2 classes, got {len(classes)}: {reprlib.repr(classes.tolist())}. "
            "Only binary classification is supported. "
            "For one formula per class, use sklearn.multiclass.OneVsRestClassifier."
        )
    if len(classes) < 2:
        raise InputError("y: expected 2 classes, got one class")
    return classes, class_indices
