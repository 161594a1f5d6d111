"""A linear formula for the log-odds, with coefficients that a ridge penalty shrinks.

Few rows cannot determine many constants by maximum likelihood, so every large formula of the search
overfits. If many columns each hold some evidence, only shrinkage can combine them.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from skerry.regression.context import SearchContext
from skerry.regression.data.feature_scaler import FeatureScaler
from skerry.regression.data.training_data import TrainingData
from skerry.regression.formula import find_formula_names
from skerry.regression.postprocessing.expressions import add_sums, make_constant, make_multiple
from skerry.regression.postprocessing.formula_constraints import measure_formula
from skerry.regression.postprocessing.pipeline import CandidateFormula
from skerry.regression.postprocessing.printing import ExpressionPrinter
from skerry.regression.search import opcodes as ops
from skerry.shared.population import Array

MAX_SAMPLE_COUNT = 4096
"""With more samples, shrinkage gains little."""
MAX_COLUMN_COUNT = 100
"""With more columns, a formula can hold too few of them."""
_PRECISIONS = (100, 30, 10, 3, 1, 0.3, 0.1)
"""The candidates for the reciprocal prior variance of a standardized column's coefficient."""
_INTERCEPT_PRECISION = 0.01
_MIN_SQUARED_Z_SCORE = 0.5
"""A column whose coefficient is less significant is dropped."""
_SIGNIFICANT_DIGITS = 3
_MAX_LOSS_RATIO, _MIN_TOTAL_GAIN = 0.9, 3.0
"""A searched formula is shorter, so it is replaced only for a gain of a tenth, plus these nats."""


def fit_ridge_formula(context: SearchContext) -> CandidateFormula | None:
    """Fit the numeric columns. Return None if the table or the settings rule out the formula."""
    data, function_set, max_size = context.data, context.function_set, context.max_size
    columns = FeatureScaler.from_data(data).varying_columns
    is_suitable = data.sample_count <= MAX_SAMPLE_COUNT and 1 < len(columns) <= MAX_COLUMN_COUNT
    if not is_suitable or ops.ADD not in function_set.builtin_opcodes:
        return None
    means = data.columns[columns] @ data.weights
    deviations = data.columns[columns] - means[:, None]
    scales = np.sqrt(deviations**2 @ data.weights)
    features = np.vstack([deviations / scales[:, None], np.ones(len(data))])

    full_fit = _fit_best_precision(data, features)
    costs = function_set.constraints.extra_costs
    term_size = 4 + costs[ops.MUL] + max(costs[ops.ADD], costs[ops.SUB])
    indices = full_fit.select_features((max_size - 2) // term_size)
    if len(indices) < 3:  # the search fits one column and an intercept well enough
        return None
    fit = _RidgeFit.from_features(
        data, features[indices], full_fit.precisions[indices], np.zeros(len(indices))
    )

    kept = indices[:-1]
    slopes = [
        float(f"{slope:.{_SIGNIFICANT_DIGITS}g}") for slope in fit.coefficients[:-1] / scales[kept]
    ]
    intercept = round(float(fit.coefficients[-1] - means[kept] @ slopes), 2)
    terms = map(make_multiple, columns[kept].tolist(), slopes)
    expression = add_sums(*terms, make_constant(intercept))
    printer = ExpressionPrinter(context.input_names, list(function_set.user_functions_by_name))
    text = printer.format_sum(expression)
    size, is_permitted = measure_formula(text, function_set)
    if size > max_size or not is_permitted:
        return None
    return CandidateFormula(
        text=text,
        size=size,
        error=data.compute_error(slopes @ data.columns[columns[kept]] + intercept),
        # The choice of columns makes the smaller model's own estimate optimistic.
        leave_one_out_error=max(full_fit.leave_one_out_error, fit.leave_one_out_error),
        constant_count=len(indices),
        expression=expression,
    )


def is_clearly_better(
    ridge: CandidateFormula, searched: CandidateFormula, data: TrainingData
) -> bool:
    """Return whether `ridge` should replace `searched` as the selected formula."""
    # The leave-one-out error ignores that the search saw every row when it chose the columns.
    column_names, _ = find_formula_names(searched.text)
    optimism = math.log(math.comb(len(data.columns), len(column_names)))
    expected_loss = data.sample_count * searched.leave_one_out_error + optimism
    max_loss = _MAX_LOSS_RATIO * expected_loss - _MIN_TOTAL_GAIN
    return ridge.error < searched.error and data.sample_count * ridge.leave_one_out_error < max_loss


@dataclass(frozen=True)
class _RidgeFit:
    """The mode of the posterior under a Gaussian prior. The last feature is the intercept's.

    Attributes:
        precisions: (n_features,) the reciprocal prior variances.
        coefficients: (n_features,).
        covariance: (n_features, n_features), by the Laplace approximation.
        log_evidence: The logarithm of the marginal likelihood, by the same approximation.
        leave_one_out_error: The mean loss to expect on new rows.
    """

    precisions: Array
    coefficients: Array
    covariance: Array
    log_evidence: float
    leave_one_out_error: float

    @classmethod
    def from_features(
        cls, data: TrainingData, features: Array, precisions: Array, start: Array
    ) -> Self:
        """Fit `features`, (n_features, n_rows), from the coefficients `start`."""
        assert data.loss is not None
        coefficients = data.loss.fit_linear_model(
            features, data.target, data.weights, start, precisions / data.sample_count
        )
        prediction = coefficients @ features
        row_weights = data.sample_count * data.linearize_loss(prediction)[0]
        hessian = (features * row_weights) @ features.T + np.diag(precisions)
        covariance = np.linalg.inv(hessian)
        leverage = row_weights * (covariance @ features * features).sum(axis=0)
        log_determinant = np.linalg.slogdet(hessian).logabsdet - np.log(precisions).sum()
        prior_cost = (precisions @ coefficients**2 + log_determinant) / 2
        return cls(
            precisions=precisions,
            coefficients=coefficients,
            covariance=covariance,
            log_evidence=-data.sample_count * data.compute_error(prediction) - prior_cost,
            leave_one_out_error=data.estimate_leave_one_out_error(prediction, leverage),
        )

    def select_features(self, max_column_count: int) -> Array:
        """Return the indices that backward elimination keeps, with the intercept's last."""
        indices = np.arange(len(self.coefficients))
        coefficients, covariance = self.coefficients, self.covariance
        while len(indices) > 1:
            squared_z_scores = (coefficients**2 / covariance.diagonal())[:-1]
            index = squared_z_scores.argmin()
            is_significant = squared_z_scores[index] >= _MIN_SQUARED_Z_SCORE
            if is_significant and len(squared_z_scores) <= max_column_count:
                break
            # Condition the posterior on a coefficient of zero.
            response = covariance[index] / covariance[index, index]
            is_kept = indices != indices[index]
            coefficients = (coefficients - response * coefficients[index])[is_kept]
            covariance = (covariance - np.outer(response, covariance[index]))[is_kept][:, is_kept]
            indices = indices[is_kept]
        return indices


def _fit_best_precision(data: TrainingData, features: Array) -> _RidgeFit:
    fits: list[_RidgeFit] = []
    for precision in _PRECISIONS:
        precisions = np.append(np.full(len(features) - 1, precision), _INTERCEPT_PRECISION)
        start = fits[-1].coefficients if fits else np.zeros(len(features))
        fits.append(_RidgeFit.from_features(data, features, precisions, start))
    return max(fits, key=lambda fit: fit.log_evidence)
