"""The columns of which the target is a plain power, found by a quadratic fit of logarithms."""

import numpy as np

from skerry.regression.data.training_data import TrainingData
from skerry.regression.postprocessing.expressions import Factor

_MAX_COLUMN_COUNT = 16
_MIN_ROWS_PER_COEFFICIENT = 3
_SLOPE_TOLERANCE = 0.02
_MAX_STANDARD_ERROR = 0.1
_STANDARD_ERROR_MULTIPLE = 3


def find_power_factors(data: TrainingData) -> list[Factor]:
    """Return each positive column whose log-log slope is one multiple of 1/2 on all rows.

    An irrelevant column has the exponent 0. The result is a hypothesis, which a search must test.
    """
    is_eligible = (data.minimums > 0) & (data.maximums > data.minimums)
    is_eligible[list(data.categories)] = False
    columns = np.flatnonzero(is_eligible)
    first, second = np.triu_indices(len(columns))
    coefficient_count = 1 + len(columns) + len(first)
    has_one_sign = (data.target > 0).all() or (data.target < 0).all()
    has_enough_rows = len(data) >= _MIN_ROWS_PER_COEFFICIENT * coefficient_count
    if not (has_one_sign and has_enough_rows and len(columns) <= _MAX_COLUMN_COUNT):
        return []
    logs = np.log(data.columns[columns])
    logs -= logs.mean(axis=1, keepdims=True)
    features = np.vstack([logs, logs[first] * logs[second], np.ones(len(data))])
    log_target = np.log(np.abs(data.target))
    inverse_gram = np.linalg.pinv(features @ features.T, hermitian=True)
    coefficients = inverse_gram @ (features @ log_target)
    noise_variance = np.var(coefficients @ features - log_target)

    factors = []
    for index, column in enumerate(columns.tolist()):
        derivatives = np.zeros_like(features)  # of each feature, by this column's logarithm
        derivatives[index] = 1
        derivatives[len(columns) : -1] = (
            logs[second] * (first == index)[:, None] + logs[first] * (second == index)[:, None]
        )
        slopes = coefficients @ derivatives
        variance = noise_variance * np.mean(
            ((inverse_gram @ derivatives) * derivatives).sum(axis=0)
        )
        standard_error = np.sqrt(abs(variance))
        exponent = round(2 * float(slopes.mean())) / 2
        deviation = np.sqrt(np.mean((slopes - exponent) ** 2))
        max_deviation = _SLOPE_TOLERANCE + _STANDARD_ERROR_MULTIPLE * standard_error
        if standard_error < _MAX_STANDARD_ERROR and deviation < max_deviation:
            factors.append(Factor(column, exponent))
    return factors
