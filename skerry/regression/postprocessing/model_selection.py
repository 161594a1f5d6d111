"""The selection of the final formula, and of the Pareto front around it."""

import bisect
import math
from collections.abc import Callable, Iterable, Sequence

from skerry.regression.data.training_data import TrainingData
from skerry.regression.formula import Formula
from skerry.regression.postprocessing.description_length import find_shortest_description
from skerry.regression.postprocessing.pipeline import CandidateFormula

MAX_LAW_SIZE = 20
"""The shortest description is selected if it has at most this size, however little it gains."""
SIZE_PENALTY = 0.0025
"""The cost of one node, in units of the square root of the relative error."""
_LOG_ERROR_WEIGHT = 0.005
_ROW_TOLERANCE, _TOTAL_TOLERANCE = 0.005, 3.0
"""How much less accurate than a linear model a formula may be, in nats per row and in all."""
_MIN_RELATIVE_IMPROVEMENT = 1e-6
"""The fraction by which a formula must lower the loss of a smaller one to enter the front."""


def select_formula(
    candidates: Sequence[CandidateFormula],
    data: TrainingData,
    linear_cost: float,
    compute_reported_error: Callable[[CandidateFormula], float],
) -> CandidateFormula:
    """Select the shortest description, unless that is large and gains little accuracy.

    Where no short law exists, many rows make ever larger formulas significantly better.

    Args:
        candidates: Formulas that include a constant.
        data: The rows that they were fitted to.
        linear_cost: The negative log-likelihood of a new row under the best linear model.
        compute_reported_error: Returns the error without the noise's weights, relative to a
            constant's. A large formula must be clearly better in the loss that users see.
    """
    costs = [data.compute_negative_log_likelihood(item.leave_one_out_error) for item in candidates]
    max_cost = max(linear_cost, min(costs)) + _ROW_TOLERANCE + _TOTAL_TOLERANCE / data.sample_count
    eligible = [item for item, cost in zip(candidates, costs, strict=True) if cost <= max_cost]
    shortest = find_shortest_description(eligible, data)
    if shortest.size <= MAX_LAW_SIZE or data.is_exact(shortest.error):
        return shortest

    def compute_cost(candidate: CandidateFormula) -> float:
        optimism = candidate.leave_one_out_error / candidate.error
        relative_error = optimism * compute_reported_error(candidate)
        # The logarithm dominates near zero, where the data may follow a law exactly.
        error_cost = math.sqrt(relative_error) + _LOG_ERROR_WEIGHT * math.log(relative_error)
        return error_cost + SIZE_PENALTY * candidate.size

    return min((item for item in eligible if item.size <= shortest.size), key=compute_cost)


def build_front(formulas: Iterable[Formula]) -> list[Formula]:
    """Return formulas of ascending size and descending loss. In a conflict, the earlier one stays.

    A simple law thus stays on the front, although a formula with more constants has a lower loss.
    """
    front: list[Formula] = []
    for formula in formulas:
        index = bisect.bisect(front, formula.size, key=lambda entry: entry.size)
        follows_previous = index == 0 or _is_improvement(front[index - 1], formula)
        if follows_previous and (index == len(front) or _is_improvement(formula, front[index])):
            front.insert(index, formula)
    return front


def _is_improvement(smaller: Formula, larger: Formula) -> bool:
    max_loss = smaller.loss - _MIN_RELATIVE_IMPROVEMENT * abs(smaller.loss)
    return smaller.size < larger.size and larger.loss < max_loss
