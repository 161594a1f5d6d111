"""The selection of the trees to post-process, or to continue from, out of a final population."""

import numpy as np

from skerry.shared.population import Array

MAX_PARETO_TREE_COUNT = 20
_NODE_COST = 3.0
"""The approximate description length of a node with its weight, in nats."""
_MAX_EXCESS_COST = 20.0
"""Simplification rarely saves more."""


def select_pareto_rows(sizes: Array, errors: Array) -> list[int]:
    """Return up to MAX_PARETO_TREE_COUNT rows, each with a lower error than all smaller ones."""
    sort_order = np.lexsort((errors, sizes))
    best_previous_errors = np.minimum.accumulate(np.append(np.inf, errors[sort_order]))[:-1]
    rows: list[int] = sort_order[errors[sort_order] < best_previous_errors].tolist()
    while len(rows) > MAX_PARETO_TREE_COUNT:
        # Drop the interior tree with the smallest hypervolume contribution in size and log error.
        log_error_gains = -np.diff(np.log(errors[rows] + 1e-300))[:-1]
        contributions = log_error_gains * np.diff(sizes[rows])[1:]
        del rows[1 + int(contributions.argmin())]
    return rows


def select_top_rows(sizes: Array, residual_costs: Array, max_count: int) -> list[int]:
    """Return the rows of the shortest descriptions, which need not be on the Pareto front.

    With noise, several trees of a law's size fit as well as it does, by using more constants.
    """
    costs = residual_costs + _NODE_COST * sizes
    _, rows = np.unique(costs.round(2), return_index=True)  # equivalent trees count once
    return [row for row in rows[:max_count].tolist() if costs[row] < costs.min() + _MAX_EXCESS_COST]
