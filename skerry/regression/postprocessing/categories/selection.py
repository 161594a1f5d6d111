"""Stepwise selection, by BIC, of the constants of an expression that differ by category."""

import contextlib
import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from skerry.regression.data.training_data import TrainingData
from skerry.regression.functions.function_set import FunctionSet
from skerry.regression.postprocessing.categories.normalization import CategoryNormalizer
from skerry.regression.postprocessing.categories.refinement import (
    optimize_from_two_starts,
    refine_categories,
)
from skerry.regression.postprocessing.categories.rewriting import (
    add_constant_terms,
    find_variable_parameters,
    generate_factorings,
    list_category_constants,
    replace_bases,
    vary_parameter,
)
from skerry.regression.postprocessing.categories.scoring import (
    CONSTANT_COST,
    ScoredFit,
    compute_bic,
    compute_penalty,
)
from skerry.regression.postprocessing.categories.significance import (
    ScoreTest,
    compute_wald_statistic,
    generate_score_tests,
)
from skerry.regression.postprocessing.expressions import Sum, Term, iterate_parameters
from skerry.regression.postprocessing.least_squares import LeastSquaresFit
from skerry.regression.search import opcodes as ops
from skerry.shared.jit import read_work_clock

MAX_CONSTANT_COUNT = 6
"""The most constants of one formula that differ by category."""
_MAX_ADDITION_COUNT = 3
"""For one expression. The next stage continues with the best one."""
_TRIAL_COUNT = 2
"""The number of parameters with the highest scores that are fitted before the selection stops."""
_MAX_JOINT_COUNT = 4
"""An expression with more constants is not fitted in each category separately."""
_MAX_ITERATIONS = 10
_SCREENING_ITERATIONS, _SCREENING_MARGIN = 2, 60.0
"""A trial is abandoned if its cost is still this much too high after so few iterations."""
_MAX_WALD_RATIO = 2
"""A constant is not tested for removal if its Wald statistic exceeds this multiple of its cost."""


@dataclass(frozen=True)
class CategorySelector:
    """Decides which constants differ by category.

    A method that takes an expression raises `ArithmeticError` if that is not provably finite.

    Attributes:
        data: The rows to fit.
        function_set: The functions that a formula may use.
        is_bounded: Returns whether an expression is provably finite.
        deadline: The time of `read_work_clock` after which no constant is added or removed.
    """

    data: TrainingData
    function_set: FunctionSet
    is_bounded: Callable[[Sum], bool]
    deadline: float = math.inf

    @property
    def is_expired(self) -> bool:
        return read_work_clock() > self.deadline

    @np.errstate(all="ignore")
    def optimize(self, expression: Sum) -> ScoredFit:
        """Fit `expression`, and share or merge category constants while that lowers the cost."""
        return self._remove_constants(_score_fit(self._create_fit(expression)))

    @np.errstate(all="ignore")
    def add_constants(self, current: ScoredFit) -> list[ScoredFit]:
        """Add category constants while that lowers the cost. Return the fit after each step."""
        steps = []
        for _ in range(_MAX_ADDITION_COUNT):
            improved = self._add_constant(current)
            if improved is None:
                break
            steps.append(current := improved)
        return steps

    @np.errstate(all="ignore")
    def fit_each_category(self, expression: Sum, column: int) -> LeastSquaresFit | None:
        """Let every constant differ by `column`, starting from its value in one category.

        Return None if there are too many constants. Adding one at a time fails where they differ
        together, and where the best shared value suits no category, as with a frequency.
        """
        parameters = enumerate(iterate_parameters(expression))
        indices = [index for index, parameter in parameters if parameter.is_free]
        if len(indices) > _MAX_JOINT_COUNT:
            return None
        for index in reversed(indices):  # this shifts only the later indices
            expression = self._vary_parameter(expression, index, column)
        fit = self._create_fit(expression)
        optimize_from_two_starts(fit, column)
        return fit

    @np.errstate(all="ignore")
    def list_score_tests(self, current: ScoredFit) -> list[ScoreTest]:
        """Test each parameter of `add_constant_terms(expression)` that may differ by category."""
        expression = add_constant_terms(current.fit.expression)
        extended = LeastSquaresFit(expression, self.data, self.function_set, self.is_bounded)
        opcodes = set(self.function_set.builtin_opcodes)
        allows_powers = ops.POW in opcodes or {ops.EXP, ops.LOG} <= opcodes
        extended.is_free[:] = find_variable_parameters(expression, allows_powers)
        return list(generate_score_tests(current, extended))

    def _create_fit(self, expression: Sum) -> LeastSquaresFit:
        expression = CategoryNormalizer(self.function_set).normalize(expression)
        fit = LeastSquaresFit(expression, self.data, self.function_set, self.is_bounded)
        if not (math.isfinite(fit.error) and self.is_bounded(expression)):
            raise OverflowError("the expression is not provably finite")
        return fit

    def _vary_parameter(self, expression: Sum, index: int, column: int) -> Sum:
        return vary_parameter(expression, index, column, len(self.data.categories[column]))

    def _add_constant(self, current: ScoredFit) -> ScoredFit | None:
        """Return a fit of lower cost, from one of the parameters with the highest scores."""
        is_full = len(current.fit.category_constants) >= MAX_CONSTANT_COUNT
        if is_full or current.is_exact or self.is_expired:
            return None
        extended = add_constant_terms(current.fit.expression)
        savings = {test: _predict_saving(current, test) for test in self.list_score_tests(current)}
        tests = sorted((test for test in savings if savings[test] > 0), key=savings.__getitem__)
        for index, column, *_ in tests[::-1][:_TRIAL_COUNT]:
            with contextlib.suppress(ArithmeticError):
                fit = self._create_fit(self._vary_parameter(extended, index, column))
                refine_categories(fit, column)
                trial = self._remove_constants(_score_fit(fit))
                if trial.cost < current.cost - 1:
                    return trial
        return None

    def _remove_constants(self, best: ScoredFit) -> ScoredFit:
        # The cost of an exact fit falls steeply until the last iteration.
        max_cost = math.inf if best.is_exact else best.cost + _SCREENING_MARGIN
        factorings = generate_factorings(best.fit.expression)
        for expression in itertools.chain(_generate_removals(best), factorings):
            if self.is_expired:
                break
            with contextlib.suppress(ArithmeticError):
                fit = self._create_fit(expression)
                if fit.free_count < best.fit.free_count:
                    if _score_fit(fit, _SCREENING_ITERATIONS).cost > max_cost:
                        continue
                    if (trial := _score_fit(fit)).cost < best.cost:
                        return self._remove_constants(trial)
        return best


def _score_fit(fit: LeastSquaresFit, max_iterations: int = _MAX_ITERATIONS) -> ScoredFit:
    linearization = fit.optimize(max_iterations)
    return ScoredFit(compute_bic(fit), fit, linearization)


def _compute_added_penalty(fit: LeastSquaresFit, added_count: int) -> float:
    penalty = compute_penalty(fit.free_count + added_count, fit.data)
    return penalty - compute_penalty(fit.free_count, fit.data)


def _predict_saving(current: ScoredFit, test: ScoreTest) -> float:
    """Predict the decrease of the cost, if the noise shrinks with the residuals."""
    row_count = len(current.fit.data)
    gain = -row_count * math.log(max(1 - test.statistic / row_count, 1e-12))
    return gain - _compute_added_penalty(current.fit, test.degrees_of_freedom)


def _generate_removals(current: ScoredFit) -> Iterator[Sum]:
    """Yield the expression with one category constant shared, if its values may be equal."""
    fit, expression = current.fit, current.fit.expression
    constants = list_category_constants(expression)
    for (indices, _), constant in zip(fit.category_constants, constants, strict=True):
        saving = CONSTANT_COST - _compute_added_penalty(fit, 1 - len(indices))
        if current.is_exact or compute_wald_statistic(current, indices) <= _MAX_WALD_RATIO * saving:
            median = Sum((Term(float(np.median(constant.values))),))
            yield replace_bases(expression, {constant: median})
