"""The default search for the squared error: the general one, and short searches for simple laws.

The general search adds an intercept to every tree, and soon approximates the data so well with
exponentials and sines that a law of the same size has no advantage. The short searches start
afresh in every stage, use the variables that symmetries leave, and mostly have no intercept.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from skerry.regression.context import SearchContext
from skerry.regression.functions.function_set import FunctionSet
from skerry.regression.postprocessing.description_length import compute_description_length
from skerry.regression.postprocessing.expressions import Sum, make_constant
from skerry.regression.postprocessing.pipeline import CandidateFormula
from skerry.regression.search import opcodes as ops
from skerry.regression.strategies.base_search import Search
from skerry.regression.strategies.candidate_builder import CandidateBuilder
from skerry.regression.strategies.formula_search import FormulaSearch
from skerry.regression.strategies.kernel_ridge import (
    MAX_COLUMN_COUNT,
    KernelRidgeModel,
    fit_kernel_ridge,
)
from skerry.regression.strategies.outer_power import can_apply_power
from skerry.regression.strategies.search_budget import SearchBudget
from skerry.regression.strategies.symmetries import Gradient, Reduction, estimate_gradient
from skerry.shared.thread_limits import limit_threads

SHORT_SEARCH_FRACTION = 0.19
"""Of a stage's budget, for each short search."""
MAX_SHORT_FORMULA_SIZE = 30
RETAINED_FORMULA_COUNT = 4
MAX_OUTER_POWER_ERROR = 0.03
"""Relative to a constant's error. With a worse fit, the general search is more useful."""
MIN_IMPROVABLE_ERROR = 1e-5
"""Likewise relative. Below it, two more short searches replace most of the general one."""
_ALGEBRAIC_OPCODES = (ops.ADD, ops.SUB, ops.MUL, ops.DIV, ops.SQUARE, ops.SQRT)
_LOW_TOLERANCE, _HIGH_TOLERANCE = 0.03, 0.15
"""Both tolerances for symmetries are tried, because the gradient's error is unknown."""
_SLOPE_ERROR_FACTOR, _MIN_TOLERANCE = 10, 1e-3
"""A close approximation limits the tolerance to this multiple of its relative residual."""


class _ShortSearch(NamedTuple):
    is_algebraic: bool
    symmetry_tolerance: float
    outer_power: float = 1.0
    fits_intercept: bool = False


_SHORT_SEARCHES_BY_STAGE = (
    (
        _ShortSearch(True, _LOW_TOLERANCE),
        _ShortSearch(False, _HIGH_TOLERANCE),
        _ShortSearch(True, _LOW_TOLERANCE, -1.0, fits_intercept=True),
    ),
    (
        _ShortSearch(True, _HIGH_TOLERANCE),
        _ShortSearch(False, _LOW_TOLERANCE),
        _ShortSearch(False, _HIGH_TOLERANCE, 0.5, fits_intercept=True),
    ),
    (
        _ShortSearch(True, _LOW_TOLERANCE),
        _ShortSearch(False, _HIGH_TOLERANCE),
        _ShortSearch(False, _LOW_TOLERANCE, -1.0, fits_intercept=True),
    ),
)
_SHORT_SEARCHES_IF_CONVERGED = (
    _ShortSearch(False, _LOW_TOLERANCE, fits_intercept=True),
    _ShortSearch(False, _LOW_TOLERANCE, -1.0, fits_intercept=True),
)


def create_numeric_search(context: SearchContext, previous: Any) -> Search:
    """The `SearchFactory` for columns without categories or units."""
    search_type = LawSearch if context.data.loss is None else FormulaSearch
    return search_type(context, previous)


class LawSearch(Search):
    """One stage of the search. The first has only the general search."""

    def __init__(self, context: SearchContext, previous: "LawSearch | None") -> None:
        super().__init__(context)
        self._general: FormulaSearch = FormulaSearch(
            context, previous._general if previous else None
        )
        self.subsearches.append(self._general)
        self._builder = CandidateBuilder(context)
        self._data, self._function_set = context.data, context.function_set
        self._stage: int = previous._stage + 1 if previous else 0
        self._best: list[CandidateFormula] = previous._best if previous else []
        self._smooth_model: KernelRidgeModel | None = previous._smooth_model if previous else None
        self._expressions = [candidate.expression for candidate in self._best]

    def run(self, options: Mapping[str, Any]) -> None:
        budget = SearchBudget(options)
        if self._best and self._search_for_laws(budget):
            return
        self._general.run(budget.take_options(1.0, self.generation_count))

    def list_candidates(self, is_final: bool) -> list[CandidateFormula]:
        expressions = self._expressions + self._general.list_expressions(is_final)
        candidates = self._builder.build_candidates(expressions, is_final)
        distinct = {candidate.text: candidate for candidate in candidates[1:]}.values()
        ranked = sorted(distinct, key=lambda item: compute_description_length(item, self._data))
        self._best = ranked[:RETAINED_FORMULA_COUNT]
        return candidates

    def _search_for_laws(self, budget: SearchBudget) -> bool:
        """Add a power law and the short searches' expressions, and return whether one is exact."""
        best, data = self._best[0], self._data
        gradient = estimate_gradient(data, partial(self.context.predict_rows, best))
        if self._has_functions((ops.MUL, ops.EXP, ops.LOG)):
            self._add_multiple(gradient.fit_power_law(data))
        plans, fraction = self._plan_short_searches(), SHORT_SEARCH_FRACTION
        if not budget.can_divide(fraction):  # one search, with the time of two
            plans, fraction = plans[:1], 2 * fraction
            if not budget.can_divide(fraction):
                return False
        relative_error = best.error / data.constant_error
        if len(data.columns) <= MAX_COLUMN_COUNT:
            with limit_threads():
                self._smooth_model = model = self._smooth_model or fit_kernel_ridge(data)
                if model.relative_error < relative_error:
                    gradient = estimate_gradient(data, model.predict_rows)
                    relative_error = model.relative_error
        return any(
            self._run_short_search(plan, gradient, relative_error, budget, fraction)
            for plan in plans
        )

    def _plan_short_searches(self) -> tuple[_ShortSearch, ...]:
        plans = _SHORT_SEARCHES_BY_STAGE[(self._stage - 1) % len(_SHORT_SEARCHES_BY_STAGE)]
        is_converged = self._best[0].error < MIN_IMPROVABLE_ERROR * self._data.constant_error
        return plans + _SHORT_SEARCHES_IF_CONVERGED if is_converged else plans

    def _run_short_search(
        self,
        plan: _ShortSearch,
        gradient: Gradient,
        relative_error: float,
        budget: SearchBudget,
        fraction: float,
    ) -> bool:
        """Add a search's best expressions, and return whether one is exact.

        `relative_error` is that of the model that `gradient` is from, relative to a constant's.
        """
        max_slope_error = max(_SLOPE_ERROR_FACTOR * math.sqrt(relative_error), _MIN_TOLERANCE)
        reduction = self._find_reduction(gradient, min(plan.symmetry_tolerance, max_slope_error))
        data = reduction.transform_data(self._data) if reduction else self._data
        function_set, power = self._select_functions(plan.is_algebraic), plan.outer_power
        is_close = relative_error < MAX_OUTER_POWER_ERROR
        if power != 1 and not (is_close and can_apply_power(data, function_set, power)):
            return False
        context = replace(
            self.context.replace_columns(data),
            function_set=function_set,
            max_size=min(self.context.max_size, MAX_SHORT_FORMULA_SIZE),
        )
        search = FormulaSearch(context, fits_intercept=plan.fits_intercept, outer_power=power)
        end_fraction = fraction * len(self.subsearches)
        self.subsearches.append(search)
        search.run(budget.take_options(end_fraction, self.generation_count))
        expressions = search.list_expressions(is_final=False)
        if reduction:
            expressions = list(map(reduction.restore_expression, expressions))
        self._expressions += expressions
        if not search.is_exact:
            return False
        candidates = self._builder.build_candidates(expressions, prunes=False)
        return any(self._data.is_exact(candidate.error) for candidate in candidates)

    def _find_reduction(self, gradient: Gradient, tolerance: float) -> Reduction | None:
        """Return None unless fewer variables remain. If none does, add the prefactor itself."""
        if not self._has_functions(_ALGEBRAIC_OPCODES):
            return None
        reduction = Reduction.from_gradient(gradient, self._data, tolerance)
        if not len(reduction.groups):
            self._add_multiple(reduction.restore_expression(make_constant(1.0)))
        return reduction if reduction.is_useful(self._data) else None

    def _add_multiple(self, expression: Sum) -> None:
        self._expressions.append(self._builder.scale_expression(expression))

    def _has_functions(self, opcodes: Sequence[int]) -> bool:
        return set(opcodes).issubset(self._function_set.builtin_opcodes)

    def _select_functions(self, is_algebraic: bool) -> FunctionSet:
        opcodes = self._function_set.builtin_opcodes
        algebraic = tuple(opcode for opcode in opcodes if opcode in _ALGEBRAIC_OPCODES)
        if is_algebraic and algebraic:
            return replace(self._function_set, builtin_opcodes=algebraic)
        return self._function_set
