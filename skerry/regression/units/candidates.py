"""The conversion of candidates to the table's columns, and the choice of those that units admit."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from skerry.regression.context import SearchContext
from skerry.regression.data.training_data import TrainingData
from skerry.regression.postprocessing.description_length import (
    compute_formula_cost,
    find_shortest_description,
)
from skerry.regression.postprocessing.expressions import Sum
from skerry.regression.postprocessing.formula_constraints import measure_formula
from skerry.regression.postprocessing.model_selection import MAX_LAW_SIZE
from skerry.regression.postprocessing.pipeline import CandidateFormula
from skerry.regression.postprocessing.printing import ExpressionPrinter
from skerry.regression.units.constant_units import format_with_units
from skerry.regression.units.monomials import Coordinates
from skerry.regression.units.substitution import GroupSubstituter, find_columns
from skerry.regression.units.table_units import TableUnits

_MAX_ERROR_RATIO = 0.25
"""A smaller gain is common by chance while neither formula is the law."""
_MIN_GAIN_IF_NOT_LARGER = 10.0
"""In nats, for a formula that is no larger than the best with dimensionless constants."""


class UnitCandidate(NamedTuple):
    """A formula over the columns, and whether it is consistent only if a constant has a unit."""

    formula: CandidateFormula
    needs_units: bool


class CandidateConverter:
    """Expresses, scores and filters candidates in terms of the columns of a context."""

    def __init__(self, context: SearchContext, table: TrainingData, units: TableUnits) -> None:
        self._context = context
        self._data = data = context.data
        self._table = table
        self._units = units
        user_function_names = list(context.function_set.user_functions_by_name)
        self._printer = ExpressionPrinter(context.input_names, user_function_names)
        offsets = [unit.offset for unit in units.inputs]
        self._offset_columns = set(np.flatnonzero(offsets).tolist())
        self._non_negative_columns = set(np.flatnonzero(data.minimums + offsets >= 0).tolist())

    def convert_candidates(
        self, candidates: Iterable[CandidateFormula], coordinates: Coordinates | None
    ) -> list[UnitCandidate]:
        """Convert the candidates of a search in `coordinates`, or over the columns if None."""
        if coordinates is None:
            return [UnitCandidate(item, self._needs_units(item.expression)) for item in candidates]
        substituter = GroupSubstituter(
            coordinates, self._non_negative_columns, self._units, self._printer
        )
        converted = []
        for candidate in {candidate.identity: candidate for candidate in candidates}.values():
            expression = substituter.substitute_groups(candidate.expression)
            text, tables = self._printer.format_formula(expression, self._data.categories)
            size, is_permitted = measure_formula(text, self._context.function_set)
            if is_permitted and size <= self._context.max_size:
                formula = replace(
                    candidate, text=text, size=size, expression=expression, category_tables=tables
                )
                converted.append(UnitCandidate(formula, needs_units=False))
        return self.rescore_candidates(converted)

    @np.errstate(all="ignore")
    def rescore_candidates(self, candidates: Iterable[UnitCandidate]) -> list[UnitCandidate]:
        """Compute the errors from the text. Omit a formula that is not finite on every row."""
        data = self._data
        rescored = []
        for formula, needs_units in candidates:
            prediction = self._context.predict_rows(formula, data)
            error = max(data.compute_error(prediction), data.min_error)
            # The groups' ranges, on which a formula was proved finite, do not cover the outliers.
            if len(data) < len(self._table):
                prediction = self._context.predict_rows(formula, self._table)
            if math.isfinite(error) and np.isfinite(prediction).all():
                leave_one_out_error = formula.leave_one_out_error / formula.error * error
                updated = replace(formula, error=error, leave_one_out_error=leave_one_out_error)
                rescored.append(UnitCandidate(updated, needs_units))
        return rescored

    def select_admissible(
        self, candidates: Sequence[UnitCandidate], may_need_units: bool
    ) -> list[CandidateFormula]:
        """Return the formulas with dimensionless constants, or all if the data requires others.

        Args:
            may_need_units: Whether the columns suggest that a quantity is missing. A formula then
                needs only to save more than its own description length in the residuals.
        """
        formulas = [formula for formula, _ in candidates]
        strict_formulas = [formula for formula, needs_units in candidates if not needs_units]
        if not strict_formulas:
            return formulas
        data = self._data
        strict = find_shortest_description(strict_formulas, data)

        def is_required(formula: CandidateFormula) -> bool:
            compute_cost = data.compute_negative_log_likelihood
            gain = data.sample_count * (compute_cost(strict.error) - compute_cost(formula.error))
            is_short = formula.size <= MAX_LAW_SIZE
            if is_short and formula.size <= strict.size and gain > _MIN_GAIN_IF_NOT_LARGER:
                return True
            is_law = is_short and formula.error < _MAX_ERROR_RATIO * strict.error
            return (may_need_units or is_law) and gain > compute_formula_cost(formula, data)

        others = (formula for formula, needs_units in candidates if needs_units)
        return formulas if any(map(is_required, others)) else strict_formulas

    def _needs_units(self, expression: Sum) -> bool:
        """A temperature on a relative scale, such as °C, is a difference from a constant."""
        has_offset = self._units.target.offset or find_columns(expression) & self._offset_columns
        return bool(has_offset or format_with_units(expression, self._units, self._printer))
