"""The goodness of fit that is reported for a formula."""

import numpy as np

from skerry.regression.data.training_data import TrainingData
from skerry.regression.formula import Formula, LogOddsFormula, compute_probabilities
from skerry.regression.search.losses import has_classes
from skerry.shared.population import Array


def score_formula(text: str, size: int, prediction: Array, data: TrainingData) -> Formula:
    """Describe a formula whose value on the rows of `data` is `prediction`."""
    target, weights = data.target, data.weights
    if data.loss is None:
        loss = float((prediction - target) ** 2 @ weights)
    else:
        loss = data.loss.compute_mean_loss(target, prediction, weights)
    if not has_classes(data.loss):
        return Formula(size, loss, compute_r2(target, prediction, weights), text)
    r2 = compute_r2(target, compute_probabilities(prediction), weights)
    return LogOddsFormula(size, loss, r2, text, compute_accuracy(target, prediction, weights))


def compute_accuracy(target: Array, log_odds: Array, weights: Array) -> float:
    """Compute the weighted fraction of rows in which `log_odds > 0` equals `target`."""
    return float(1 - np.average((log_odds > 0) != target, weights=weights))


def compute_r2(target: Array, prediction: Array, weights: Array) -> float:
    """Compute the weighted R². For a constant target it is 1 if that is predicted, and else 0."""
    mean_squared_error = np.average((prediction - target) ** 2, weights=weights)
    if np.ptp(target) == 0:
        return float(np.allclose(prediction, target, rtol=1e-12, atol=0))
    variance = np.average((target - np.average(target, weights=weights)) ** 2, weights=weights)
    return float(1 - mean_squared_error / variance)
