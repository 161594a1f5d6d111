"""The held-out rows that would be outliers if they were training rows."""

import math

import numpy as np

from skerry.regression.commands.dataset import Dataset
from skerry.regression.data.noise_model import rank_noise_models
from skerry.regression.data.training_data import MAX_ROW_COUNT, TrainingData
from skerry.regression.formula import evaluate_formula
from skerry.regression.model import Model
from skerry.shared.population import Array
from skerry.shared.thread_limits import limit_threads

_MAX_REFERENCE_ROW_COUNT = 4096
"""The training rows that are examined with the held-out ones, which may be few."""


def find_holdout_outliers(dataset: Dataset, is_held_out: Array, model: Model) -> Array:
    """Return a mask, (n_rows,), of the held-out outliers from the selected formula."""
    training_rows = np.flatnonzero(~is_held_out & (dataset.weights > 0))
    reference_rows = training_rows[:: math.ceil(len(training_rows) / _MAX_REFERENCE_ROW_COUNT)]
    holdout_rows = np.flatnonzero(is_held_out)
    # `TrainingData` would sample a larger batch.
    batch_count = math.ceil(len(holdout_rows) / (MAX_ROW_COUNT - _MAX_REFERENCE_ROW_COUNT))
    is_outlier = np.zeros(len(is_held_out), bool)
    with limit_threads(), np.errstate(all="ignore"):
        for index in range(batch_count):
            rows = np.append(holdout_rows[index::batch_count], reference_rows)
            prediction = _predict_rows(model, dataset, dataset.inputs[rows].T)
            residuals = prediction - dataset.target[rows]
            if math.isfinite(residuals @ residuals):  # otherwise there is no R² to explain
                is_outlier[rows[_locate_outliers(model, dataset, rows)]] = True
    is_outlier &= is_held_out
    return is_outlier


def _locate_outliers(model: Model, dataset: Dataset, rows: Array) -> Array:
    """Return indices into `rows`."""
    inputs, target = dataset.inputs[rows], dataset.target[rows]
    data = TrainingData.from_arrays(inputs, target, dataset.weights[rows], None, dataset.categories)
    prediction = _predict_rows(model, dataset, data.columns)
    constant_count = model.size // 2  # an upper bound: each constant needs an operator
    noise = rank_noise_models(data, prediction, constant_count)[0]
    return data.locate_rows(noise.is_outlier, inputs, target)


def _predict_rows(model: Model, dataset: Dataset, columns: Array) -> Array:
    """Evaluate the selected formula on `columns`, (n_columns, n_rows)."""
    formula, row_count = model.get_formula(), columns.shape[1]
    columns_by_name = dict(zip(dataset.input_names, columns, strict=True))
    return evaluate_formula(
        formula.formula, columns_by_name, model.user_functions, row_count, formula.category_tables
    )
