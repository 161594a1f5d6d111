"""Symbolic regression as a scikit-learn estimator."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin

from skerry.regression.base_estimator import SymbolicEstimator, validate_sample_weight
from skerry.shared.population import Array


# Users' pickles contain this class's import path and attribute names.
@dataclass(repr=False, eq=False)
class SymbolicRegressor(RegressorMixin, SymbolicEstimator):  # type: ignore[misc]
    """Find a short formula for y in terms of the columns of X, by genetic programming.

    Formulas use the column names of a DataFrame, or else `x0`, `x1` and so on.

    Args:
        functions: The functions that a formula may use. Each entry is a built-in name, "default",
            a callable of one or two numbers or arrays, or a `{name: callable}` mapping. The default
            is "add", "sub", "mul", "div", "square", "sqrt", "exp", "log", "sin" and "cos". The
            other built-in names are "tanh", "abs", "asin", "acos", "atan", "pow", "min" and "max".
        loss: "squared_error", "absolute_error", "huber", or a callable `loss(target, prediction)`
            that takes two arrays of shape (n_samples,) and returns the loss of each row.
        max_size: The maximum count of numbers, names, operators and functions in a formula, from
            1 to 400.
        seconds: The time limit.
        generations: The generation limit. The search stops at the first limit that it reaches, or
            soon after it finds an exact formula. With neither limit, it runs 500 generations.
        random_state: A seed or a `numpy.random.RandomState`. Without `seconds`, one seed gives
            the same formulas at any `n_jobs`. By default, a seed is drawn.
        n_jobs: The number of Ray workers, or -1 for all cores. By default, the search runs in the
            calling process. Workers help only with several islands.
        islands: The number of independent searches. The default is one, or one per worker if
            `seconds` is the only limit.
        huber_threshold: The residual, in the units of y, beyond which the Huber loss is linear. By
            default, it is 1.345 times a robust standard deviation of each formula's residuals.
        categorical_features: The names, indices or mask of the numeric columns that hold category
            codes. Columns of text, booleans or pandas categories are always categorical. A formula
            uses one as in `a(material)`, a constant with a value for each of up to 100 categories.
        noise: With "auto", a named loss is fitted without outliers, and the squared error with
            lower weights for large predictions if the noise is relative. "constant" does neither.
        input_units: A list with the unit of each column, or a dict by column name, in which a
            missing column is dimensionless. A unit is text such as "km/h", or a `pint.Unit`. With
            units, every formula is dimensionally consistent.
        function_costs: The size that each named function adds to a formula, in place of 1.
        nesting_limits: For each function, how deeply others may be nested in its arguments, as in
            `{"sin": {"sin": 0, "cos": 0}}`.
        target_unit: The unit of y, or "1" if it is dimensionless. `input_units` requires it.

    Attributes:
        formula_: The text of the selected formula.
        front_: The Pareto front, as a list of `Formula` in ascending order of size.
        model_: The `Model` that holds the front and the user-defined functions.
        category_constants_: For each categorical column of the selected formula, a DataFrame with
            a row for each category and a column for each constant.
        categories_: The categories of each categorical column, by its name.
        noise_: "relative" if the noise was found to grow with the prediction, or "constant".
        outliers_: The indices of the training rows that were not fitted.
        seed_: The `random_state` that reproduces the fit.
        evaluations_: The number of formulas evaluated.
        n_features_in_: The number of columns of X.
        feature_names_in_: The column names, if X was a DataFrame with string names.
    """

    huber_threshold: float | None = None
    noise: str = "auto"
    target_unit: object = None

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Search for formulas, and select one by its description length.

        Args:
            X: The inputs, an array or DataFrame of shape (n_samples, n_features). Numeric
                columns must be finite. The missing values of a categorical column form a category.
            y: The target, of shape (n_samples,).
            sample_weight: Non-negative weights of shape (n_samples,). By default, all equal.

        Returns:
            This estimator.

        Raises:
            InputError: A parameter or the weights are invalid, or a column holds dates or too
                many categories.
            ValueError: `X` or `y` has a missing value or the wrong shape.
            FitnessError: The loss function raised, or did not return one loss per row.
        """
        inputs, target = self._validate_training_data(X, y)
        weights = validate_sample_weight(sample_weight, len(inputs))
        config = self._build_config(
            loss=self.loss,
            huber_threshold=self.huber_threshold,
            noise=self.noise,
            target_unit=self.target_unit,
        )
        result = self._fit_formulas(inputs, target.astype(np.float64), weights, config)
        self.noise_, self.outliers_ = result.noise, result.outlier_rows
        return self

    def predict(self, X: ArrayLike, size: int | None = None) -> Array:
        """Evaluate a formula on each row of X.

        Args:
            X: The inputs, of shape (n_samples, n_features).
            size: Use the best formula up to this size, in place of the selected formula.

        Returns:
            The predictions, of shape (n_samples,). They can be NaN or infinite for inputs outside
            the training range.

        Raises:
            NotFittedError: `fit` has not been called.
            InputError: No formula is as small as `size`, or a column that the formula uses has a
                category that `fit` did not see.
        """
        return self._evaluate_formula(X, size)
