"""Random 0-1 knapsack instances, and the optimality gap of a solution to one.

The instance classes are from Pisinger (2005), "Where are the hard knapsack problems?".
"""

import numba
import numpy as np

INSTANCE_CLASSES = (
    "uncorrelated",
    "weakly correlated",
    "strongly correlated",
    "inverse strongly correlated",
    "almost strongly correlated",
    "subset sum",
    "similar weights",
    "spanner",
    "multiple strongly correlated",
    "profit ceiling",
    "circle",
)
SPANNER_BASE_CLASSES = INSTANCE_CLASSES[:3]


def generate_items(instance_class: str, item_count: int, data_range: int, rng):
    """Return values and weights, each (item_count,). `data_range` is Pisinger's R."""
    weights = rng.integers(1, data_range + 1, item_count)
    offset = data_range // 10
    match instance_class:
        case "uncorrelated":
            return rng.integers(1, data_range + 1, item_count), weights
        case "weakly correlated":
            return np.maximum(1, weights + rng.integers(-offset, offset + 1, item_count)), weights
        case "strongly correlated":
            return weights + offset, weights
        case "inverse strongly correlated":
            return weights, weights + offset
        case "almost strongly correlated":
            noise = rng.integers(-data_range // 500, data_range // 500 + 1, item_count)
            return weights + offset + noise, weights
        case "subset sum":
            return weights, weights
        case "similar weights":
            return rng.integers(1, 1001, item_count), rng.integers(100_000, 100_101, item_count)
        case "spanner":  # Every item is a multiple of one of two base items.
            base_items = generate_items(rng.choice(SPANNER_BASE_CLASSES), 2, data_range, rng)
            spanner_set = np.ceil(np.array(base_items) / 5).astype(int)
            base_indices = rng.integers(0, 2, item_count)
            multipliers = rng.integers(1, 11, item_count)
            return tuple(spanner_set[:, base_indices] * multipliers)
        case "multiple strongly correlated":
            return weights + np.where(weights % 6 == 0, 3 * offset, 2 * offset), weights
        case "profit ceiling":
            return 3 * np.ceil(weights / 3).astype(int), weights
        case "circle":
            heights = np.sqrt(4 * data_range**2 - (weights - 2 * data_range) ** 2)
            return (2 / 3 * heights).astype(int), weights
    raise ValueError(f"instance_class: expected one of {INSTANCE_CLASSES}, got {instance_class!r}")


def compute_gap(solution_value: float, values, weights, capacity: int, tolerance: float) -> float:
    """Return the relative gap to the optimum, or an upper bound on it that is <= `tolerance`."""
    sort_order = np.argsort(-values / weights)
    cumulative_weights = np.append(0, np.cumsum(weights[sort_order]))
    cumulative_values = np.append(0, np.cumsum(values[sort_order]))
    lp_bound = int(np.interp(capacity, cumulative_weights, cumulative_values) + 1e-6)
    if solution_value >= lp_bound * (1 - tolerance):
        return 1 - solution_value / lp_bound if lp_bound else 0.0

    # Reduced-cost fixing: an item keeps its LP value if changing it costs more than the gap.
    break_item = sort_order[np.searchsorted(cumulative_weights, capacity, side="right") - 1]
    reduced_costs = values - weights * values[break_item] / weights[break_item]
    absolute_gap = lp_bound + 1 - solution_value
    is_packed = reduced_costs > absolute_gap
    is_free = abs(reduced_costs) <= absolute_gap
    free_weights, free_capacity = _reduce_weights(
        weights[is_free], capacity - weights[is_packed].sum()
    )
    optimum = values[is_packed].sum() + _solve_exactly(values[is_free], free_weights, free_capacity)
    return 1 - solution_value / optimum if optimum else 0.0


def _reduce_weights(weights, capacity: int):
    """Return smaller weights and capacity with the same feasible sets, if weights are similar.

    This keeps the dynamic programming table small. Other instances are returned unchanged.
    """
    min_weight = weights.min()
    max_item_count, remainder = divmod(capacity, min_weight)
    excess_weights = weights - min_weight
    base_weight = int(np.sort(excess_weights)[::-1][:max_item_count].sum()) + 1
    if base_weight >= min_weight:
        return weights, capacity
    reduced_capacity = max_item_count * base_weight + min(remainder, base_weight - 1)
    return excess_weights + base_weight, reduced_capacity


@numba.njit
def _solve_exactly(values, weights, capacity):
    """Return the optimal total value, by dynamic programming over capacities.

    values, weights: (n_items,) int
    """
    best = np.zeros(capacity + 1, np.int64)
    next_best = np.zeros(capacity + 1, np.int64)
    for value, weight in zip(values, weights):  # noqa: B905 (numba's zip has no `strict`)
        if weight <= capacity:
            next_best[:weight] = best[:weight]
            without_item, updated = best[weight:], next_best[weight:]
            for remaining in range(len(updated)):
                updated[remaining] = max(without_item[remaining], best[remaining] + value)
            best, next_best = next_best, best
    return best[capacity]
