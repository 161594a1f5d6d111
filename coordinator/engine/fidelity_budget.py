"""The accounting of a run with `fidelity`, whose budget is in full evaluations.

An island's `evaluation_count` is its total cost, rounded up, and `prepaid_cost` is the difference.
So a run reaches its limit exactly when the rest of the budget is less than one full evaluation.

A pruned evaluation is a successful one below the full fidelity. It is never the best result.
"""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from skerry.coordinator.engine.island import Island, find_failure_cause
from skerry.coordinator.selection import ranking
from skerry.shared.errors import FitnessError
from skerry.shared.fidelity import Fidelity, list_used_fidelities
from skerry.shared.population import OK, STATUS, Array
from skerry.shared.spaces.fidelity_space import COST_TOLERANCE, compute_costs
from skerry.shared.tasks import TaskResult

DEFAULT_FULL_FAILURE_LIMIT = 20
"""Failures at the full fidelity, before the first success there, that end a run."""


def are_pruned(genomes: Array, scores: Array, fidelity: Fidelity) -> Array:
    """Return an (n,) mask. A constraint function's rejection holds at every fidelity."""
    is_pruned: Array = (compute_costs(genomes, fidelity) < 1) & ranking.are_measured(scores)
    return is_pruned


def remove_pruned_rows(result: TaskResult, fidelity: Fidelity) -> TaskResult:
    is_pruned = are_pruned(result.genomes, result.population.scores, fidelity)
    return result.take_rows(np.flatnonzero(~is_pruned))


def remove_unused_fidelities(result: TaskResult, fidelity: Fidelity) -> TaskResult:
    """Return the prior evaluations that have one of the fidelities at which the run evaluates."""
    is_used = np.isin(result.genomes[:, -1], list_used_fidelities(fidelity))
    return result.take_rows(np.flatnonzero(is_used))


def count_weighted_result(island: Island, result: TaskResult, fidelity: Fidelity) -> None:
    """Apply `Island.count_result` to the rows that are not pruned, and count the cost of all."""
    costs, unpruned = compute_costs(result.genomes, fidelity), remove_pruned_rows(result, fidelity)
    if len(unpruned.genomes):
        island.count_result(unpruned)
    add_cost(island, costs.sum() - len(unpruned.genomes))
    if pruned_count := len(costs) - len(unpruned.genomes):
        island.pruned_count += pruned_count
        island.consecutive_failures = 0
    is_failure = result.population.scores[:, STATUS] != OK
    island.full_failure_count += int(np.count_nonzero(is_failure & (costs == 1)))


def add_cost(island: Island, cost: float) -> None:
    """Add `cost`, which may be negative, to the island's count."""
    total_cost = _get_total_cost(island) + cost
    count = _round_up(total_cost)
    island.stats = island.stats._replace(evaluation_count=count)
    island.prepaid_cost = max(float(count - total_cost), 0.0)


def count_affordable_rows(genomes: Array, budget: float, fidelity: Fidelity) -> int:
    """Return the number of leading rows whose total cost is within `budget`."""
    return int(
        np.count_nonzero(compute_costs(genomes, fidelity).cumsum() <= budget + COST_TOLERANCE)
    )


def compute_remaining_budgets(
    islands: Sequence[Island],
    pending: Iterable[tuple[int, Array]],
    budget: float,
    fidelity: Fidelity,
) -> tuple[float, list[float]]:
    """Return the evaluations that no island has counted or started, and each one's prepaid cost.

    Args:
        islands: The islands of an asynchronous run.
        pending: The island index and (n, ...) genomes of each batch that was not yet told.
        budget: The run's evaluations.
        fidelity: The run's fidelity.
    """
    costs = list(map(_get_total_cost, islands))
    for index, genomes in pending:
        costs[index] += float(compute_costs(genomes, fidelity).sum())
    prepaid_costs = [max(_round_up(cost) - cost, 0.0) for cost in costs]
    return budget - sum(map(_round_up, costs)), prepaid_costs


def require_full_result(
    islands: Sequence[Island], failure_limit: int | None, is_last: bool
) -> None:
    """Raise `FitnessError` if only pruned evaluations succeed, and no other can be expected."""
    has_best = any(island.stats.best_genome is not None for island in islands)
    if has_best or not any(island.pruned_count for island in islands):
        return
    failure_count = sum(island.full_failure_count for island in islands)
    if failure_count and (
        is_last or failure_count >= (failure_limit or DEFAULT_FULL_FAILURE_LIMIT)
    ):
        raise FitnessError(
            "The fitness function succeeded at a low fidelity, and failed in every evaluation at "
            f"the full fidelity ({failure_count:,}):\n\n{find_failure_cause(islands)}"
        )
    if is_last:
        raise FitnessError("The run ended before an evaluation at the full fidelity had succeeded.")


def _get_total_cost(island: Island) -> float:
    return island.stats.evaluation_count - island.prepaid_cost


def _round_up(cost: float) -> int:
    return math.ceil(cost - COST_TOLERANCE)
