"""The description length of a table by a formula, in nats, for the formula and residuals.

The formula's part exceeds what the best of the search's many attempts gains by fitting noise.

References:
    Bartlett, Desmond and Ferreira (2023), "Exhaustive Symbolic Regression".
"""

import functools
import math
import operator
from collections.abc import Iterable
from typing import NamedTuple

from skerry.regression.categories import CategoryTable
from skerry.regression.data.training_data import TrainingData
from skerry.regression.formula import find_formula_names, fold_formula
from skerry.regression.functions.builtin_functions import FUNCTIONS_BY_SYMPY_NAME
from skerry.regression.postprocessing.pipeline import CandidateFormula

SYMBOL_COST = 1.5
"""For each unit of a formula's size."""
NUMBER_COST = 1.0
"""For each number, even a simple one, which a fitted constant can equal by chance."""
FUNCTION_COST = 1.5
"""For each call of a function, and again for each call in its arguments. Laws rarely nest them."""
COLUMN_COST = 2.0
"""For each distinct column, in addition to the logarithm of the number of columns."""
PERIODIC_COST = 3.0
"""For each sine or cosine, whose frequency can be chosen to match noise."""
EXPONENT_COST = 3.0
"""For each doubling of a high exponent, with which a power imitates an exponential."""
_FULL_COST_SAMPLE_COUNT = 10
"""Fewer samples can hardly pay for any structure, so its cost shrinks in proportion."""
_MAX_COMMON_EXPONENT = 3
_PERIODIC_NAMES = [name for name, entry in FUNCTIONS_BY_SYMPY_NAME.items() if entry.is_periodic]


def find_shortest_description(
    candidates: Iterable[CandidateFormula], data: TrainingData
) -> CandidateFormula:
    return min(candidates, key=lambda candidate: compute_description_length(candidate, data))


def compute_description_length(candidate: CandidateFormula, data: TrainingData) -> float:
    """Return the length up to a constant that depends only on `data`."""
    residual_cost = data.sample_count * data.compute_negative_log_likelihood(candidate.error)
    return residual_cost + compute_formula_cost(candidate, data)


def compute_formula_cost(candidate: CandidateFormula, data: TrainingData) -> float:
    """Return the length of the formula's structure, and of its constants' significant digits."""
    column_names, _ = find_formula_names(candidate.text)
    # A constant is determined to about noise / (signal * sqrt(n)). With as many constants as rows,
    # their digits cost all that the residuals save, so an interpolation is never selected.
    compute_cost = data.compute_negative_log_likelihood
    log_signal_to_noise = max(compute_cost(data.constant_error) - compute_cost(candidate.error), 0)
    constant_cost = log_signal_to_noise + math.log(data.sample_count) / 2
    structure_cost = (
        SYMBOL_COST * candidate.size
        + (COLUMN_COST + math.log(len(data.columns))) * len(column_names)
        + _compute_syntax_cost(candidate.text)
    )
    return (
        structure_cost * min(data.sample_count / _FULL_COST_SAMPLE_COUNT, 1)
        + constant_cost * candidate.constant_count
        - sum(map(_compute_precision_saving, candidate.category_tables))
    )


def _compute_precision_saving(table: CategoryTable) -> float:
    """Each value comes from the rows of one category, so it has fewer significant digits."""
    category_count = len(table.categories)
    return len(table.constants) * (category_count - 1) * math.log(category_count) / 2


class _Syntax(NamedTuple):
    """A subexpression's cost, its number of calls, and its value if it is a number."""

    cost: float = 0.0
    call_count: int = 0
    number: float = 0.0


@functools.lru_cache(maxsize=256)
def _compute_syntax_cost(text: str) -> float:
    """Return the cost of a formula's numbers, calls and high powers."""

    def add_operator(function: object, operands: list[_Syntax]) -> _Syntax:
        cost = sum(operand.cost for operand in operands)
        if function is operator.pow:
            cost += EXPONENT_COST * math.log2(max(operands[1].number / _MAX_COMMON_EXPONENT, 1))
        return _Syntax(cost, sum(operand.call_count for operand in operands))

    def add_call(name: str, arguments: list[_Syntax]) -> _Syntax:
        cost, call_count, _ = add_operator(None, arguments)
        if name == "sqrt":  # as a power, it would cost a number
            return _Syntax(cost + NUMBER_COST, call_count)
        cost += FUNCTION_COST * (call_count + 1) + PERIODIC_COST * (name in _PERIODIC_NAMES)
        return _Syntax(cost, call_count + 1)

    return fold_formula(
        text,
        on_number=lambda value: _Syntax(NUMBER_COST, number=value),
        on_column=lambda _: _Syntax(),
        on_call=add_call,
        on_operator=add_operator,
    ).cost
