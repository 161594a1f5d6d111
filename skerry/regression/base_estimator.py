"""The parameters, input handling and methods that the scikit-learn estimators share."""

import numbers
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import cloudpickle
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, is_regressor
from sklearn.utils import Tags, check_array, check_random_state, check_X_y
from sklearn.utils.validation import check_is_fitted, validate_data

from skerry.regression.categories import (
    create_lookups,
    drop_unweighted_categories,
    encode_categories,
)
from skerry.regression.config import DEFAULT_LOSS, DEFAULT_MAX_SIZE, RegressionConfig
from skerry.regression.data.weights import check_weights
from skerry.regression.fitting import RegressionResult, fit_formulas
from skerry.regression.formula import Formula, UserFunctions, evaluate_formula
from skerry.regression.input_encoding import (
    convert_to_dataframe,
    convert_to_frame,
    encode_known_categories,
    find_categorical_columns,
    list_categories,
    replace_columns,
)
from skerry.shared.errors import InputError
from skerry.shared.population import Array
from skerry.shared.validation import construct_instance, format_value
from skerry.workers.pools.cpu_count import count_local_cores

if TYPE_CHECKING:
    from sympy import Expr

_UserFunction = Callable[..., ArrayLike]

_ACCEPTED_DTYPES = (np.float64, np.float32)  # a large table of float32 is not copied


# Users' pickles contain the attribute names. A pickle that lacks a parameter reads its default,
# which the dataclass keeps as a class attribute.
@dataclass(repr=False, eq=False)
class SymbolicEstimator(BaseEstimator):  # type: ignore[misc]
    """An estimator whose model is a front of formulas. Its subclasses document the parameters."""

    functions: Collection[str | _UserFunction | Mapping[str, _UserFunction]] | None = None
    loss: str | Callable[[Array, Array], ArrayLike] = DEFAULT_LOSS
    max_size: int = DEFAULT_MAX_SIZE
    seconds: float | None = None
    generations: int | None = None
    random_state: int | np.random.RandomState | None = None
    n_jobs: int | None = None
    islands: int | None = None
    categorical_features: ArrayLike | None = None
    input_units: Sequence[object] | Mapping[str, object] | None = None
    function_costs: Mapping[str, int] | None = None
    nesting_limits: Mapping[str, Mapping[str, int] | int] | int | None = None

    def sympy(self, size: int | None = None) -> "Expr":
        """Convert a formula to a sympy expression.

        Args:
            size: Use the best formula up to this size, in place of the selected formula.

        Returns:
            The expression. `sympy.lambdify` can evaluate its user-defined functions too, and its
            constants that differ by category, which are functions of the category.

        Raises:
            NotFittedError: `fit` has not been called.
            InputError: No formula is as small as `size`.
        """
        from skerry.regression.sympy_conversion import convert_to_sympy  # imports sympy

        return convert_to_sympy(*self._bind_functions(size))

    def latex(self, size: int | None = None) -> str:
        """Convert a formula to LaTeX.

        Args:
            size: Use the best formula up to this size, in place of the selected formula.

        Returns:
            Math-mode source, without delimiters.

        Raises:
            NotFittedError: `fit` has not been called.
            InputError: No formula is as small as `size`.
        """
        from skerry.regression.sympy_conversion import convert_to_latex  # imports sympy

        return convert_to_latex(*self._bind_functions(size))

    def format_with_units(self, size: int | None = None) -> str:
        """Return a formula's text, with each constant that has a unit as `value[unit]`.

        Args:
            size: Use the best formula up to this size, in place of the selected formula.

        Returns:
            Text for display. It is the formula itself if every constant is dimensionless.

        Raises:
            NotFittedError: `fit` has not been called.
            InputError: No formula is as small as `size`.
        """
        formula = self._get_formula(size)
        return formula.formula_with_units or formula.formula

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.non_deterministic = self.seconds is not None
        return tags

    def __getstate__(self) -> bytes:
        """Serialize with cloudpickle, because pickle rejects a lambda in `functions` or `loss`."""
        state: bytes = cloudpickle.dumps(super().__getstate__())
        return state

    def __setstate__(self, state: bytes) -> None:
        super().__setstate__(cloudpickle.loads(state))

    def _validate_training_data(self, X: ArrayLike, y: ArrayLike) -> tuple[Array, Array]:
        """Record the columns of X. Return it as (n_samples, n_features), and y as (n_samples,).

        A categorical column is returned as indices into its entry in `categories_`.
        """
        options = {"dtype": _ACCEPTED_DTYPES, "y_numeric": is_regressor(self)}
        cells_by_index = find_categorical_columns(X, self.categorical_features)
        self.categories_: dict[str, list[Any]] = {}
        if not cells_by_index:
            inputs, target = validate_data(self, X, y, **options)
            return inputs, target
        validate_data(self, X, y, skip_check_array=True)
        names, codes = self._get_input_names(), {}
        for index, cells in cells_by_index.items():
            column = encode_categories(cells)
            self.categories_[names[index]] = list_categories(cells, column, names[index])
            codes[index] = column.codes
        inputs, target = check_X_y(
            replace_columns(X, codes), y, copy=True, estimator=self, **options
        )
        return inputs, target

    def _fit_formulas(
        self, inputs: Array, target: Array, weights: Array, config: RegressionConfig
    ) -> RegressionResult:
        """Search on validated arrays, and set the fitted attributes."""
        run_options = {
            "seconds": self.seconds,
            "generations": self.generations,
            "progress": False,
            "seed": self._resolve_seed(),
            "workers": self._resolve_worker_count(),
        }
        names, labels = self._get_input_names(), {}
        for name, categories in self.categories_.items():
            index = names.index(name)
            self.categories_[name] = drop_unweighted_categories(inputs, weights, index, categories)
            # As objects, so that pandas converts no integer to a float beside a missing value.
            cells = pd.Series(self.categories_[name], dtype=object)
            labels[index] = encode_categories(cells).labels
        result = fit_formulas(inputs, target, weights, names, config, run_options, labels)
        self.model_ = result.model
        self.seed_ = result.seed
        self.evaluations_ = result.evaluation_count
        self.front_ = list(result.model.front)
        self.formula_ = result.model.get_formula().formula
        self.category_constants_ = {
            table.column: convert_to_dataframe(table, self.categories_[table.column])
            for table in result.model.get_formula().category_tables
        }
        return result

    def _build_config(self, **subclass_fields: object) -> RegressionConfig:
        return construct_instance(
            RegressionConfig,
            functions=self.functions,
            function_costs=self.function_costs,
            nesting_limits=self.nesting_limits,
            max_size=self.max_size,
            islands=self.islands,
            input_units=self.input_units,
            **subclass_fields,
        )

    def _evaluate_formula(self, X: ArrayLike, size: int | None) -> Array:
        formula = self._get_formula(size)
        names, tables = self._get_input_names(), formula.category_tables
        if categories := getattr(self, "categories_", None):  # absent from a pickle of 0.1.0
            frame = convert_to_frame(X)
            if frame is None:
                raise InputError(f"X: expected a dense table of {len(names)} columns")
            validate_data(self, X, skip_check_array=True, reset=False)
            encoded = encode_known_categories(frame, names, categories, tables)
            inputs = check_array(encoded, dtype=_ACCEPTED_DTYPES, estimator=self, input_name="X")
        else:
            inputs = validate_data(self, X, dtype=_ACCEPTED_DTYPES, reset=False)
        columns = dict(zip(names, inputs.T, strict=True))
        user_functions = self.model_.user_functions
        return evaluate_formula(formula.formula, columns, user_functions, len(inputs), tables)

    def _get_formula(self, size: int | None) -> Formula:
        check_is_fitted(self, "model_")
        return self.model_.get_formula(size)

    def _bind_functions(self, size: int | None) -> tuple[str, UserFunctions]:
        """Return a formula's text, and the code of each function in it that is not built in."""
        formula = self._get_formula(size)
        lookups = create_lookups(formula.category_tables)
        return formula.formula, {**self.model_.user_functions, **lookups}

    def _get_input_names(self) -> list[str]:
        default_names = [f"x{index}" for index in range(self.n_features_in_)]
        return list(getattr(self, "feature_names_in_", default_names))

    def _resolve_seed(self) -> int | None:
        if self.random_state is None:
            return None  # scikit-learn would draw from numpy's global generator, and advance it
        try:
            check_random_state(self.random_state)
        except ValueError:
            raise InputError(
                "random_state: expected an integer from 0 to 2**32 - 1, or a RandomState, "
                f"got {format_value(self.random_state)}"
            ) from None
        if isinstance(self.random_state, np.random.RandomState):
            return int(self.random_state.randint(2**31))
        return int(self.random_state)

    def _resolve_worker_count(self) -> int:
        """Convert `n_jobs` to the engine's `workers`, where 0 means the calling process."""
        n_jobs = 1 if self.n_jobs is None else self.n_jobs
        if not isinstance(n_jobs, int | np.integer) or n_jobs == 0:
            raise InputError(
                f"n_jobs: expected a count, or -1 for all cores, got {format_value(n_jobs)}"
            )
        worker_count = int(n_jobs if n_jobs > 0 else count_local_cores() + 1 + n_jobs)
        return worker_count if worker_count > 1 else 0


def validate_sample_weight(sample_weight: ArrayLike | None, row_count: int) -> Array:
    """Return non-negative float64 weights of shape (row_count,). A scalar applies to every row."""
    if sample_weight is None:
        return np.ones(row_count)
    if isinstance(sample_weight, numbers.Number):
        sample_weight = np.full(row_count, sample_weight)
    weights: Array = check_array(
        sample_weight, ensure_2d=False, dtype=np.float64, order="C", input_name="sample_weight"
    )
    if weights.shape != (row_count,):
        raise InputError(f"sample_weight: expected shape {(row_count,)}, got {weights.shape}")
    check_weights(weights, "sample_weight")
    return weights
