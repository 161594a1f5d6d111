"""The training data in the coordinates `target = prefactor * f(groups)`."""

from dataclasses import replace

import numpy as np

from skerry.regression.data.training_data import TrainingData
from skerry.shared.population import Array

_MIN_RELATIVE_PREFACTOR = 1e-12
"""A row with a smaller prefactor says nothing about the function of the groups."""


def divide_by_prefactor(
    data: TrainingData, prefactor: Array, groups: Array, loss_degree: float = 2
) -> TrainingData:
    """Return the table of `f`, with weights that leave the loss unchanged.

    Args:
        prefactor: (n_rows,).
        groups: (n_groups, n_rows).
        loss_degree: The k for which scaling the target and prediction by c scales the loss by c**k.
    """
    magnitudes = np.abs(prefactor) / np.abs(prefactor).max()
    rows = magnitudes > _MIN_RELATIVE_PREFACTOR
    weights = data.weights[rows] * magnitudes[rows] ** loss_degree
    return replace(
        data,
        columns=np.ascontiguousarray(groups[:, rows]),
        target=data.target[rows] / prefactor[rows],
        weights=weights / weights.sum(),
        minimums=groups.min(axis=1),
        maximums=groups.max(axis=1),
    )
