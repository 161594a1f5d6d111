"""Problems over subsets of a fixed size. Items are numbered at random."""

import numba
import numpy as np

import skerry as sk
from benchmarks.discrete.instance import HELD_OUT, TUNING, CompiledFitness, Instance
from benchmarks.discrete.moves import create_exchange
from benchmarks.discrete.permutation_problems import compute_distances


@numba.njit(cache=True)
def compute_service_cost(members, costs):
    """Sum over the columns of `costs` of the lowest cost in the rows `members`."""
    lowest_costs = costs[members[0]].copy()
    for member in members[1:]:
        for client in range(len(lowest_costs)):
            lowest_costs[client] = min(lowest_costs[client], costs[member, client])
    return lowest_costs.sum()


@numba.njit(cache=True)
def compute_negated_diversity(members, distances):
    total = 0.0
    for first in range(len(members)):
        for second in range(first):
            total -= distances[members[first], members[second]]
    return total


def generate_coverage(size: int, count: int, seed: int) -> CompiledFitness:
    """Maximum coverage: the weight of the elements that no selected set contains."""
    rng = np.random.default_rng(seed)
    element_count = 3 * size
    is_outside = rng.random((size, element_count)) > 1.5 / count
    return CompiledFitness(
        compute_service_cost, (is_outside * rng.integers(1, 11, element_count).astype(float),)
    )


def generate_median(size: int, count: int, seed: int) -> CompiledFitness:
    """p-median: the total distance from uniform points to the nearest selected one."""
    points = np.random.default_rng(seed).uniform(0, 1000, (size, 2))
    return CompiledFitness(compute_service_cost, (compute_distances(points).round(),))


def generate_diversity(size: int, count: int, seed: int) -> CompiledFitness:
    """Maximum diversity: the negated sum of uniform random distances between the members."""
    upper = np.triu(np.random.default_rng(seed).uniform(0, 10, (size, size)), 1)
    return CompiledFitness(compute_negated_diversity, (upper + upper.T,))


def create_instances() -> list[Instance]:
    rows = [
        ("coverage", TUNING, 100, 10, generate_coverage, (0.4, 0.04)),
        ("coverage", HELD_OUT, 200, 25, generate_coverage, (0.15, 0.02)),
        ("p-median", TUNING, 200, 20, generate_median, (0.12, 0.002)),
        ("p-median", HELD_OUT, 300, 10, generate_median, (0.06, 0.001)),
        ("diversity", TUNING, 300, 30, generate_diversity, (0.4, 0.04)),
        ("diversity", HELD_OUT, 100, 20, generate_diversity, (0.3, 0.06)),
    ]
    return [
        Instance(
            f"{family}, {count} of {size}",
            half,
            sk.Subset(size, count),
            generate(size, count, seed),
            create_exchange(size),
            temperatures,
        )
        for seed, (family, half, size, count, generate, temperatures) in enumerate(rows)
    ]
