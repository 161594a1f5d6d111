"""The step from a search's candidate formulas to the model that users get."""

import math
from collections.abc import Sequence
from dataclasses import replace

from skerry.regression.context import SearchContext
from skerry.regression.data.feature_scaler import FeatureScaler
from skerry.regression.data.noise_model import NoiseModel
from skerry.regression.data.training_data import TrainingData
from skerry.regression.formula import Formula
from skerry.regression.model import Model
from skerry.regression.postprocessing.description_length import compute_description_length
from skerry.regression.postprocessing.metrics import score_formula
from skerry.regression.postprocessing.model_selection import build_front, select_formula
from skerry.regression.postprocessing.pipeline import CandidateFormula
from skerry.regression.postprocessing.ridge_formula import fit_ridge_formula, is_clearly_better
from skerry.regression.search.losses import has_classes
from skerry.regression.search.run import MAX_SEARCH_ROWS
from skerry.regression.strategies.linear_baseline import LinearBaseline


def build_model(
    candidates: Sequence[CandidateFormula],
    context: SearchContext,
    noise: NoiseModel,
    has_units: bool,
) -> Model:
    """Select a formula with the noise's weights. The front's losses have the user's weights only.

    Args:
        candidates: Formulas that were fitted to `noise.standardize_rows`, a constant first.
        has_units: Whether formulas must be dimensionally consistent, which a sum of columns is not.
    """
    data = context.data
    standardized, inliers = noise.standardize_rows(data), noise.remove_outliers(data)

    def compute_reported_error(candidate: CandidateFormula) -> float:
        error = inliers.compute_error(context.predict_rows(candidate, inliers))
        return max(error, inliers.min_error) / inliers.constant_error

    linear_cost = _compute_linear_cost(standardized)
    selected = select_formula(candidates, standardized, linear_cost, compute_reported_error)
    preferred = [selected, candidates[0]]
    ridge = fit_ridge_formula(context) if has_classes(data.loss) and not has_units else None
    if ridge and is_clearly_better(ridge, selected, data):
        selected = ridge
        preferred.insert(0, ridge)
    ranked = sorted(candidates, key=lambda item: compute_description_length(item, standardized))
    distinct = {candidate.identity: candidate for candidate in (*preferred, *ranked)}
    if standardized.is_exact(selected.error):  # a larger formula could gain only rounding errors
        distinct = {key: item for key, item in distinct.items() if item.size <= selected.size}
    front = build_front(
        _score_formula(candidate, inliers, context) for candidate in distinct.values()
    )
    user_functions = context.function_set.user_functions_by_name
    return Model(front=front, size=selected.size, user_functions=user_functions)


def _compute_linear_cost(data: TrainingData) -> float:
    """Return the negative log-likelihood to expect of a linear model on a new row."""
    sample = data.select_first_rows(MAX_SEARCH_ROWS)
    inputs = FeatureScaler.from_data(sample).transform(sample.columns).T
    baseline = LinearBaseline.from_arrays(inputs, sample.target, sample.weights)
    prediction = baseline.leave_one_out_predictions
    if sample.loss and baseline.best_column_count:  # it is a least-squares fit
        slope, intercept = sample.fit_scaling(prediction)
        prediction = slope * prediction + intercept
    error = max(sample.compute_error(prediction), sample.min_error)
    # Choosing among many columns makes the leave-one-out error optimistic.
    optimism = baseline.best_column_count * math.log(len(data.columns)) / 2 / sample.sample_count
    return sample.compute_negative_log_likelihood(error) + optimism


def _score_formula(
    candidate: CandidateFormula, data: TrainingData, context: SearchContext
) -> Formula:
    prediction = context.predict_rows(candidate, data)
    formula = score_formula(candidate.text, candidate.size, prediction, data)
    return replace(formula, category_tables=candidate.category_tables)
