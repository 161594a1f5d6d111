"""Each parameter's share of the variation in each objective, estimated from evaluations.

A search concentrates its evaluations near the optimum, so their own variance says little about the
function. A regression model is therefore fitted to a space-filling subset of them, and the
total-effect indices are those of its mean, for parameters that are uniform over their ranges.

References:
    Homma and Saltelli (1996), "Importance measures in global sensitivity analysis of nonlinear
    models".
    Jansen (1999), "Analysis of variance designs for model output".
"""

from collections.abc import Collection
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from skerry.coordinator.surrogates.features import select_spread_rows
from skerry.coordinator.surrogates.gaussian_process import GaussianProcessTrainer
from skerry.coordinator.surrogates.warping import WarpedTargets
from skerry.results.additive_model import AdditiveModel, fit_additive_model
from skerry.results.parameter_encoding import ParameterEncoder
from skerry.shared.population import Array
from skerry.shared.thread_limits import limit_threads

if TYPE_CHECKING:
    import pandas as pd

R_SQUARED_ATTRIBUTE = "r_squared"
"""The key in `DataFrame.attrs` of each objective's leave-one-out coefficient of determination."""

_MIN_ROW_COUNT = 3
_MAX_CANDIDATE_COUNT = 4000
_FIT_STAGES = ((150, 10), (500, 3))
"""The row count and the number of Newton steps of each stage of a fit."""
_INITIAL_LOG_NOISE = -6.0
_LATTICES = ((233, 144), (610, 377), (1597, 987))
"""The size and the generator of Fibonacci lattices."""
_MAX_PREDICTION_COUNT = 25_000
_NEGLIGIBLE_SHARE = 1e-5
"""Smaller shares are reported as 0, so that pandas prints the others without exponents."""


class _Sample:
    """The rows to which the objectives' models are fitted, whatever the order of `encoder.rows`."""

    def __init__(self, encoder: ParameterEncoder) -> None:
        self.encoder = encoder

    def select_training_rows(self, values: Array) -> tuple[Array, Array]:
        """Return distinct points, of which every prefix fills the space, and their mean values."""
        points, groups, selected_groups = self._selection
        return points, (np.bincount(groups, values) / np.bincount(groups))[selected_groups]

    @cached_property
    def _selection(self) -> tuple[Array, Array, Array]:
        """The points, the group of equal rows that each row is in, and the group of each point."""
        rows = np.ascontiguousarray(self.encoder.rows)
        row_bytes = rows.view(np.dtype((np.void, rows[0].nbytes))).ravel()
        _, first_indices, groups = np.unique(row_bytes, return_index=True, return_inverse=True)
        rows, kept = rows[first_indices], np.arange(len(first_indices))
        if len(rows) > _MAX_CANDIDATE_COUNT:
            # In a converged search, a sample would miss most rows outside the dense region.
            half = _MAX_CANDIDATE_COUNT // 2
            deviations = np.nan_to_num(rows - np.nanmedian(rows, axis=0))
            outlying = np.argsort((deviations**2).sum(axis=1), kind="stable")[-half:]
            kept = np.union1d(outlying, np.linspace(0, len(rows) - 1, half).astype(int))
        points = self.encoder.create_points(rows[kept])
        selected = select_spread_rows(points, np.zeros(1, int), count=_FIT_STAGES[-1][0])
        return points[selected], groups, kept[selected]


def compute_importances(
    parameters: "pd.DataFrame",
    objectives: "pd.DataFrame",
    *,
    log_scaled: Collection[str] = (),
    categorical: Collection[str] = (),
) -> "pd.DataFrame":
    """Estimate each parameter's total-effect index for each objective, normalized to a sum of 1.

    Args:
        parameters: One row per evaluation, with a missing value for an inactive parameter. A
            column that does not hold numbers is categorical.
        objectives: The same rows, with one column per objective. Rows that are not finite are
            ignored. The values of rows with equal parameters are averaged.
        log_scaled: The names of the parameters that are searched on a logarithmic scale.
        categorical: The names of the parameters whose numbers are unordered categories.

    Returns:
        One row per parameter, by descending mean share, and one column per objective. A column is
        0 if the objective is constant, and NaN if it has fewer than 3 distinct rows.
        `attrs[R_SQUARED_ATTRIBUTE]` tells how well each model predicts a row that it has not seen.
    """
    import pandas as pd

    shares, r_squared = {}, {}
    samples_by_mask: dict[bytes, _Sample] = {}  # objectives are usually finite in the same rows
    with limit_threads():
        for name, column in objectives.items():
            values = column.to_numpy(float, na_value=np.nan)
            is_finite = np.isfinite(values)
            if (mask := is_finite.tobytes()) not in samples_by_mask:
                encoder = ParameterEncoder(parameters[is_finite], log_scaled, categorical)
                samples_by_mask[mask] = _Sample(encoder)
            sample = samples_by_mask[mask]
            shares[name], r_squared[name] = _estimate_shares(sample, values[is_finite])
    table = pd.DataFrame(shares, index=parameters.columns.rename("parameter"))
    table = table.iloc[np.argsort(-table.mean(axis=1).to_numpy(), kind="stable")]
    table.attrs[R_SQUARED_ATTRIBUTE] = r_squared
    return table


def _estimate_shares(sample: _Sample, values: Array) -> tuple[Array, float]:
    """Return the (parameter_count,) shares for the (n,) `values`, and the model's R squared."""
    encoder = sample.encoder
    parameter_count = encoder.rows.shape[1]
    if len(values) < _MIN_ROW_COUNT:
        return np.full(parameter_count, np.nan), np.nan
    if values.min() == values.max():
        return np.zeros(parameter_count), 1.0
    points, targets = sample.select_training_rows(values / np.abs(values).max())
    if len(targets) < _MIN_ROW_COUNT - 1:
        return np.full(parameter_count, np.nan), np.nan
    targets = (targets - targets.mean()) / (targets.std() or 1.0)
    model = _fit_model(encoder.parameter_indices, points, targets)
    effects = _compute_total_effects(encoder, model)
    effects[effects < _NEGLIGIBLE_SHARE * effects.sum()] = 0.0
    return effects / (effects.sum() or 1.0), float(1 - np.mean(model.errors**2))


def _fit_model(parameter_indices: Array, points: Array, targets: Array) -> AdditiveModel:
    trainer = GaussianProcessTrainer(parameter_indices, is_noisy=False)
    hyperparameters = trainer.create_prior_means()
    hyperparameters[-1] = _INITIAL_LOG_NOISE
    for row_count, step_count in _FIT_STAGES:
        unwarped = WarpedTargets(targets[None, :row_count], log_jacobians=np.zeros(1))
        model = trainer.fit_model(points[:row_count], unwarped, hyperparameters, step_count)
        hyperparameters = model.hyperparameters
    return fit_additive_model(model, points, targets, parameter_indices)


def _compute_total_effects(encoder: ParameterEncoder, model: AdditiveModel) -> Array:
    """Return the mean squared change of the prediction when one parameter alone is resampled."""
    parameter_count = encoder.rows.shape[1]
    affordable = [row for row in _LATTICES if row[0] * parameter_count <= _MAX_PREDICTION_COUNT]
    size, generator = (affordable or _LATTICES[:1])[-1]
    # Each parameter's pairs of old and new values form a lattice, so main effects are near exact.
    indices = np.tile(np.arange(size), (parameter_count, 1))
    indices = np.random.default_rng(0).permuted(indices, axis=1).T
    rows = encoder.sample_rows((indices + 0.5) / size)
    resampled_rows = encoder.sample_rows((indices * generator % size + 0.5) / size)

    predictions = model.predict_means(encoder.create_points(rows))
    effects = np.zeros(parameter_count)
    for index in range(parameter_count):
        changed_rows = rows.copy()
        changed_rows[:, index] = resampled_rows[:, index]
        changes = model.predict_means(encoder.create_points(changed_rows)) - predictions
        effects[index] = np.mean(changes**2)
    return effects
