"""The conversion of the search's trees to simplified, rounded formulas."""

import contextlib
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from skerry.regression.categories import CategoryTable
from skerry.regression.data.feature_scaler import FeatureScaler
from skerry.regression.data.training_data import TrainingData
from skerry.regression.formula import UserFunctions, evaluate_formula
from skerry.regression.functions.function_set import FunctionSet
from skerry.regression.postprocessing.categories.normalization import CategoryNormalizer
from skerry.regression.postprocessing.categories.rounding import round_category_constants
from skerry.regression.postprocessing.constant_rounding import eliminate_constants, round_constants
from skerry.regression.postprocessing.expressions import (
    Sum,
    Term,
    add_sums,
    count_irregular_parameters,
    make_constant,
    make_multiple,
    scale_sum,
)
from skerry.regression.postprocessing.formula_constraints import NestingLimitError, measure_formula
from skerry.regression.postprocessing.interval_bounds import IntervalEvaluator
from skerry.regression.postprocessing.least_squares import LeastSquaresFit
from skerry.regression.postprocessing.printing import ExpressionPrinter
from skerry.regression.postprocessing.simplification import Simplifier
from skerry.regression.search.user_functions import get_function_table
from skerry.shared.population import Array

_MAX_SIMPLIFICATION_PASSES = 4


@dataclass(frozen=True)
class CandidateFormula:
    """A post-processed formula.

    Attributes:
        text: The printed formula.
        size: The count of its numbers, names, operators and functions, weighted by their costs.
        error: The error on the training rows, with `constant_count` constants not yet rounded.
        leave_one_out_error: The error to expect on new rows, estimated from each row's leverage.
        constant_count: The number of fitted constants, without those that became simple numbers.
        expression: The expression that `text` was printed from.
        category_tables: The constants of `text` that differ by category.
    """

    text: str
    size: int
    error: float
    leave_one_out_error: float
    constant_count: int
    expression: Sum
    category_tables: tuple[CategoryTable, ...] = ()

    @property
    def identity(self) -> str:
        """Equal for equal formulas. The text only names the category constants."""
        return f"{self.text}{self.category_tables}"

    def predict(
        self, data: TrainingData, input_names: Sequence[str], user_functions: UserFunctions
    ) -> Array:
        """Evaluate the printed text on the rows of `data`, as the user's `predict` will."""
        columns = dict(zip(input_names, data.columns, strict=True))
        return evaluate_formula(self.text, columns, user_functions, len(data), self.category_tables)


class PostProcessor:
    """Simplifies trees, refits their constants in float64, rounds them and prints the formulas."""

    def __init__(
        self,
        data: TrainingData,
        function_set: FunctionSet,
        column_names: Sequence[str],
    ) -> None:
        self._data = data
        self._function_set = function_set
        self._printer = ExpressionPrinter(column_names, list(function_set.user_functions_by_name))
        self._user_function_table = get_function_table(function_set.user_functions)
        user_function_addresses = self._user_function_table.addresses
        self._intervals = IntervalEvaluator(data.compute_domain(), user_function_addresses)
        wide_intervals = IntervalEvaluator(data.compute_domain(margin=1.0), user_function_addresses)
        # Abs is removed only if it is redundant far beyond the training range too, or if the
        # formula is exact.
        self._conservative_simplifier = Simplifier(
            magnitude_intervals=self._intervals,
            sign_intervals=wide_intervals,
            function_set=function_set,
        )
        self._exact_simplifier = Simplifier(
            magnitude_intervals=self._intervals,
            sign_intervals=self._intervals,
            function_set=function_set,
        )

    @np.errstate(all="ignore")
    def is_exact(self, tree: Array, leaves: Sequence[Sum]) -> bool:
        """Return whether `tree`, with refitted constants, reproduces the target in float64."""
        try:
            fit = self._create_fit(self._convert_tree(tree, leaves))
            fit.optimize(max_iterations=8)
            is_exact = self._data.is_exact(fit.error)
            if is_exact and self._function_set.constraints.is_active:
                self._process_expression(fit.expression)  # raises if it breaks a nesting limit
        except ArithmeticError:
            return False
        return is_exact

    @np.errstate(all="ignore")
    def process_constant(self) -> CandidateFormula:
        target_mean = float(self._data.target @ self._data.weights)
        return self._process_expression(Sum((Term(target_mean),)))

    @np.errstate(all="ignore")
    def convert_trees(
        self, trees: Iterable[Array], leaves: Sequence[Sum], fits_intercept: bool
    ) -> list[Sum]:
        """Convert the trees that can be simplified. `leaves` is from `build_leaf_expressions`."""
        expressions = []
        for tree in trees:
            with contextlib.suppress(ArithmeticError):
                expressions.append(self._convert_tree(tree, leaves, fits_intercept))
        return expressions

    @np.errstate(all="ignore")
    def process_expressions(
        self, expressions: Iterable[Sum], prunes: bool = False
    ) -> list[CandidateFormula]:
        """Return the formulas of those expressions that are provably finite and within the limits.

        With `prunes`, a constant is eliminated unless the evidence for it is strong.
        """
        candidates = []
        for expression in expressions:
            with contextlib.suppress(ArithmeticError):
                simplified = self._simplify(self._conservative_simplifier, expression)
                candidates.append(self._process_expression(simplified, prunes))
        self._user_function_table.raise_pending_error()
        return candidates

    @np.errstate(all="ignore")
    def scale_expression(self, expression: Sum) -> Sum:
        """Return the multiple of `expression` with the lowest squared error, or else zero."""
        data = self._data
        output = LeastSquaresFit(expression, data, self._function_set, self.is_bounded).prediction
        weighted = output / np.abs(output).max() * data.weights
        slope = float(weighted @ data.target / (weighted @ output))
        return scale_sum(expression, slope if math.isfinite(slope) else 0.0)

    def _process_expression(self, expression: Sum, prunes: bool = False) -> CandidateFormula:
        """Alternate fitting and simplification until nothing changes, then round and print."""
        fit = self._create_fit(expression)
        linearization = fit.optimize(max_iterations=12)
        for _ in range(_MAX_SIMPLIFICATION_PASSES):
            is_exact = self._data.is_exact(fit.error)
            simplifier = self._exact_simplifier if is_exact else self._conservative_simplifier
            previous_free_count = fit.free_count
            eliminate_constants(fit, linearization, prunes)
            simplified = self._simplify(simplifier, fit.expression)
            if fit.free_count == previous_free_count and simplified == fit.expression:
                break
            fit = self._create_fit(simplified)
            fit.is_free &= np.abs(fit.parameters) != 1
            linearization = fit.optimize(max_iterations=4)
        constant_count, error = fit.free_count, fit.error
        leave_one_out_error = self._data.estimate_leave_one_out_error(
            fit.prediction, linearization.compute_leverage()
        )

        simplified = self._simplify(simplifier, fit.expression)
        if simplified != fit.expression:
            fit = self._create_fit(simplified)
            # An integer that the simplifier produced must stay one. A huge float is an integer
            # only for lack of precision.
            fit.is_free &= (fit.parameters % 1 != 0) | (np.abs(fit.parameters) > 1e15)
            linearization = fit.linearize()
        round_constants(fit, linearization)
        round_category_constants(fit)
        text, category_tables = self._printer.format_formula(fit.expression, self._data.categories)
        size, is_permitted = measure_formula(text, self._function_set)
        if not is_permitted and any(term.factors for term in fit.expression.terms):
            raise NestingLimitError(text)
        # A constant that was rounded to a simple number has no cost, so its rounding error counts.
        if (irregular_count := count_irregular_parameters(fit.expression)) < constant_count:
            constant_count, error = irregular_count, fit.error
        error = max(min(error, fit.error), self._data.min_error)
        return CandidateFormula(
            text=text,
            size=size,
            error=error,
            leave_one_out_error=max(leave_one_out_error, error),
            constant_count=constant_count,
            expression=fit.expression,
            category_tables=category_tables,
        )

    def _simplify(self, simplifier: Simplifier, expression: Sum) -> Sum:
        simplified = simplifier.simplify(expression)
        if self._data.categories:
            return CategoryNormalizer(self._function_set).normalize(simplified)
        return simplified

    def _create_fit(self, expression: Sum) -> LeastSquaresFit:
        if not self.is_bounded(expression):
            raise OverflowError("the expression is not provably finite")
        fit = LeastSquaresFit(expression, self._data, self._function_set, self.is_bounded)
        if not math.isfinite(fit.error):
            raise OverflowError("the error of the expression is not finite")
        return fit

    def is_bounded(self, expression: Sum) -> bool:
        lower_bound, _ = self._intervals.compute_bounds(expression)
        return math.isfinite(lower_bound)

    def _convert_tree(self, tree: Array, leaves: Sequence[Sum], fits_intercept: bool = True) -> Sum:
        """Convert `tree`, and add the linear scaling that the search applies implicitly."""
        data = self._data
        expression = self._conservative_simplifier.convert_tree(tree, leaves)
        if not fits_intercept:
            return self.scale_expression(expression)
        variable_part = Sum(tuple(term for term in expression.terms if term.factors))
        fit = LeastSquaresFit(variable_part, data, self._function_set, self.is_bounded)
        slope, intercept = data.fit_scaling(fit.prediction)
        return Sum((*scale_sum(variable_part, slope).terms, Term(intercept)))


def build_leaf_expressions(scaler: FeatureScaler) -> list[Sum]:
    """Express the search's columns, a constant 1 and then the scaled inputs, in original units."""
    expressions = [make_constant(1.0)]
    transforms = zip(scaler.varying_columns, scaler.offsets, scaler.scales, strict=True)
    for column, offset, scale in transforms:
        shifted = add_sums(make_multiple(int(column)), make_constant(-float(offset)))
        expressions.append(scale_sum(shifted, 1 / float(scale)))
    return expressions
