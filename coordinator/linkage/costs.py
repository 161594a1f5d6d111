"""Scores as single numbers with the same order, so that a search can subtract them."""

import math

import numpy as np

from skerry.shared.jit import kernel
from skerry.shared.population import OBJECTIVE, OK, STATUS, VIOLATION, Array

# The ranges leave room for sums of squared differences.
_MAX_LINEAR_COST = 1e100
MIN_INFEASIBLE_COST = 1e103
_COST_PER_VIOLATION = 1e130
_MAX_VIOLATION = 1e15
_FAILURE_COST = 1e146


def scalarize_scores(scores: Array) -> Array:
    """Return the (n,) costs of (n, 3) scores. A feasible cost is normally the objective."""
    costs = np.empty(len(scores))
    _fill_costs(scores, costs)
    return costs


@kernel
def _fill_costs(scores: Array, costs: Array) -> None:
    for row in range(len(scores)):
        objective, violation = scores[row, OBJECTIVE], scores[row, VIOLATION]
        if scores[row, STATUS] != OK:
            costs[row] = _FAILURE_COST
        elif violation > 0 or objective == np.inf:
            costs[row] = MIN_INFEASIBLE_COST + _COST_PER_VIOLATION * min(violation, _MAX_VIOLATION)
        elif abs(objective) > _MAX_LINEAR_COST:
            magnitude = _MAX_LINEAR_COST * (1 + math.log(abs(objective) / _MAX_LINEAR_COST))
            costs[row] = math.copysign(magnitude, objective)
        else:
            costs[row] = objective
