"""The noise of a table, estimated from a formula's residuals: its variance by row, and outliers.

The noise is Gaussian, with a variance that is either constant or `prediction**2 + floor**2` times a
constant. An outlier comes from a uniform distribution over the target's range instead.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from skerry.regression.data.outliers import (
    OUTLIER_SCORE,
    calibrate_prediction,
    compute_z_scores,
    find_far_values,
    find_outliers,
    predict_from_neighbors,
)
from skerry.regression.data.training_data import TrainingData
from skerry.shared.population import Array

RELATIVE_NOISE_COST = 1.0
"""The log-likelihood, in nats, that relative noise must gain over constant noise."""

MIN_SCREENED_ROW_COUNT = 7
MAX_SMALL_ROW_COUNT = 60
"""Up to this, single rows can determine the form of a formula."""

_FLOORS = (1.0, 0.3, 0.1, 0.03, 0.01, 0.001)
"""The candidates for the floor, as fractions of the prediction's root mean square."""
_MIN_DEVIATION_RATIO = 2.0
"""If the rows' standard deviations differ by less, equal weights are nearly as efficient."""


@dataclass(frozen=True, eq=False)
class NoiseModel:
    """The noise of each row of one `TrainingData`.

    Attributes:
        deviations: (n_rows,) the standard deviations up to a factor, apart from the rows' weights.
        is_outlier: (n_rows,) bool.
    """

    deviations: Array
    is_outlier: Array

    @classmethod
    def create_constant(cls, row_count: int) -> Self:
        return cls(np.ones(row_count), np.zeros(row_count, bool))

    @property
    def is_relative(self) -> bool:
        return bool(np.ptp(self.deviations))

    def remove_outliers(self, data: TrainingData) -> TrainingData:
        return reweight_rows(data, data.weights * ~self.is_outlier)

    def standardize_rows(self, data: TrainingData) -> TrainingData:
        """Return `data` without the outliers, and with weights that make the noise constant."""
        return reweight_rows(data, data.weights * ~self.is_outlier / self.deviations**2)

    def compute_cost(self, data: TrainingData, prediction: Array) -> float:
        """Return the negative log-likelihood of the target in nats, with this model's own cost."""
        deviations = (self.deviations / np.sqrt(data.weights))[~self.is_outlier]
        # Without the rounding error, a variance near zero could explain the zeros of a count.
        rounding_error = max(data.resolution / math.sqrt(12), data.roundoff)
        residuals = np.hypot(data.target - prediction, rounding_error)[~self.is_outlier]
        log_variance = math.log(np.mean((residuals / deviations) ** 2))
        cost = len(residuals) * (log_variance + math.log(math.tau) + 1) / 2
        if outlier_count := len(data) - len(residuals):
            index_cost = math.log(len(data) / outlier_count) + 1
            cost += outlier_count * (math.log(np.ptp(data.target)) + index_cost)
        return cost + float(np.log(deviations).sum()) + RELATIVE_NOISE_COST * self.is_relative


@np.errstate(all="ignore")
def rank_noise_models(
    data: TrainingData, prediction: Array, constant_count: int, is_tentative: bool = False
) -> list[NoiseModel]:
    """Return a model of constant noise and several of relative noise, the most likely first.

    Args:
        data: All rows, with the user's weights.
        prediction: (n_rows,), finite, of a formula that may have been fitted with other weights.
        constant_count: The number of fitted constants in that formula.
        is_tentative: See `find_outliers`.
    """
    deviation_arrays = [np.ones(len(data))]
    if np.ptp(prediction):
        magnitudes = prediction / np.sqrt(np.mean(prediction**2))
        for floor in _FLOORS:
            low, high = np.quantile(deviations := np.hypot(magnitudes, floor), [0.05, 0.95])
            if high > _MIN_DEVIATION_RATIO * low:
                deviation_arrays.append(deviations)

    def compute_cost(model: NoiseModel) -> float:
        row_factors = np.sqrt(data.weights) / model.deviations * ~model.is_outlier
        return model.compute_cost(data, calibrate_prediction(prediction, data.target, row_factors))

    # The ranking omits all large residuals. If they are signal, they are no evidence of relative
    # noise either, and weights that fade them out would hide that signal from the search.
    scores_by_model = {}
    for deviations in deviation_arrays:
        scores = compute_z_scores(
            data, prediction, np.sqrt(data.weights) / deviations, constant_count
        )
        scores_by_model[NoiseModel(deviations, np.abs(scores) > OUTLIER_SCORE)] = scores
    models = sorted(scores_by_model, key=compute_cost)
    is_outlier = find_outliers(data, prediction, scores_by_model[models[0]], is_tentative)
    if models[0].is_relative and not is_outlier.any():  # relative residuals can blur a gap
        constant_scores = next(iter(scores_by_model.values()))
        is_outlier = find_outliers(data, prediction, constant_scores, is_tentative)
        is_outlier &= np.abs(scores_by_model[models[0]]) > OUTLIER_SCORE
    return [replace(model, is_outlier=is_outlier) for model in models]


@np.errstate(all="ignore")
def screen_outliers(data: TrainingData) -> NoiseModel:
    """Return constant noise without the largest outliers, which would dominate a search."""
    model = NoiseModel.create_constant(len(data))
    if len(data) < MIN_SCREENED_ROW_COUNT:
        return model
    best = rank_noise_models(data, predict_from_neighbors(data), 0, is_tentative=True)[0]
    if len(data) > MAX_SMALL_ROW_COUNT:
        return replace(model, is_outlier=best.is_outlier)
    # Neighbors cannot predict the end of a steep curve, and no later formula would reach that row.
    is_extreme = np.zeros(len(data), bool)
    is_extreme[data.columns.argmin(axis=1)] = is_extreme[data.columns.argmax(axis=1)] = True
    is_far = find_far_values(data.target, data.target[~best.is_outlier])
    return replace(model, is_outlier=best.is_outlier & (is_far | ~is_extreme))


def reweight_rows(data: TrainingData, weights: Array) -> TrainingData:
    """The domain stays the same, so that formulas are finite on the rows that lose their weight."""
    rows = np.flatnonzero(weights)
    return replace(
        data,
        columns=data.columns.take(rows, axis=1),
        target=data.target[rows],
        weights=weights[rows] / weights.sum(),
    )
