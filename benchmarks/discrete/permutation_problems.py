"""Problems over permutations. Items are numbered at random, so their indices carry no structure."""

import numba
import numpy as np

import skerry as sk
from benchmarks.discrete.instance import HELD_OUT, TUNING, CompiledFitness, Instance
from benchmarks.discrete.moves import invert_segment, reinsert_item, swap_items


@numba.njit(cache=True)
def compute_assignment_cost(locations, flows, distances):
    cost = 0.0
    for first in range(len(locations)):
        for second in range(first):
            cost += flows[first, second] * distances[locations[first], locations[second]]
    return 2 * cost  # both matrices are symmetric


@numba.njit(cache=True)
def compute_makespan(jobs, durations):
    finish_times = np.zeros(durations.shape[1])
    for job in jobs:
        time = 0.0
        for machine in range(len(finish_times)):
            time = max(time, finish_times[machine]) + durations[job, machine]
            finish_times[machine] = time
    return finish_times[-1]


@numba.njit(cache=True)
def compute_tour_length(cities, distances):
    length = 0.0
    for index in range(len(cities)):
        length += distances[cities[index - 1], cities[index]]
    return length


@numba.njit(cache=True)
def compute_backward_weight(items, weights):
    total = 0.0
    for later in range(len(items)):
        for earlier in range(later):
            total += weights[items[later], items[earlier]]
    return total


@numba.njit(cache=True)
def compute_weighted_tardiness(jobs, durations, due_times, weights):
    time = total = 0.0
    for job in jobs:
        time += durations[job]
        total += weights[job] * max(time - due_times[job], 0.0)
    return total


def compute_distances(points: np.ndarray, norm_order: int = 2) -> np.ndarray:
    return np.linalg.norm(points[:, None] - points, ord=norm_order, axis=2)


def _symmetrize(matrix: np.ndarray) -> np.ndarray:
    upper = np.triu(matrix, 1).astype(float)
    return upper + upper.T


def generate_uniform_assignment(size: int, seed: int) -> CompiledFitness:
    """Quadratic assignment with uniform flows and distances, like Taillard's series a."""
    rng = np.random.default_rng(seed)
    flows, distances = (_symmetrize(rng.integers(0, 100, (size, size))) for _ in range(2))
    return CompiledFitness(compute_assignment_cost, (flows, distances))


def generate_grid_assignment(size: int, seed: int) -> CompiledFitness:
    """Quadratic assignment with sparse flows and Manhattan distances, like Nugent's series."""
    rng = np.random.default_rng(seed)
    cells = np.column_stack(np.divmod(rng.permutation(size), round(size**0.5)))
    flows = _symmetrize(rng.integers(1, 11, (size, size)) * (rng.random((size, size)) < 0.4))
    return CompiledFitness(compute_assignment_cost, (flows, compute_distances(cells, 1)))


def generate_clustered_assignment(size: int, seed: int) -> CompiledFitness:
    """Quadratic assignment with clustered locations and log-uniform flows, like series b."""
    rng = np.random.default_rng(seed)
    points = rng.uniform(0, 1000, (5, 2))[rng.integers(0, 5, size)] + rng.normal(0, 60, (size, 2))
    flows = _symmetrize(np.floor(10 ** rng.uniform(-3, 3, (size, size))))
    return CompiledFitness(compute_assignment_cost, (flows, compute_distances(points).round()))


def generate_flow_shop(job_count: int, machine_count: int, seed: int) -> CompiledFitness:
    """The makespan of a permutation flow shop, with Taillard's durations of 1 to 99."""
    durations = np.random.default_rng(seed).integers(1, 100, (job_count, machine_count))
    return CompiledFitness(compute_makespan, (durations.astype(float),))


def generate_tour(size: int, seed: int) -> CompiledFitness:
    """The length of a closed tour through uniform points in a square."""
    points = np.random.default_rng(seed).uniform(0, 1000, (size, 2))
    return CompiledFitness(compute_tour_length, (compute_distances(points).round(),))


def generate_linear_ordering(size: int, seed: int) -> CompiledFitness:
    """The weight of the arcs that point backward, in a complete directed graph."""
    weights = np.random.default_rng(seed).integers(0, 100, (size, size)).astype(float)
    return CompiledFitness(compute_backward_weight, (np.maximum(weights - weights.T, 0),))


def generate_weighted_tardiness(size: int, seed: int) -> CompiledFitness:
    """One machine's total weighted tardiness; the tardiness factor and due date range are 0.6."""
    rng = np.random.default_rng(seed)
    durations = rng.integers(1, 101, size).astype(float)
    due_times = (rng.uniform(0.1, 0.7, size) * durations.sum()).round()
    weights = rng.integers(1, 11, size).astype(float)
    return CompiledFitness(compute_weighted_tardiness, (durations, due_times, weights))


def create_instances() -> list[Instance]:
    rows = [
        ("uniform assignment", TUNING, 30, generate_uniform_assignment(30, 1), (0.4, 0.05)),
        ("uniform assignment", HELD_OUT, 50, generate_uniform_assignment(50, 2), (0.15, 0.03)),
        ("grid assignment", TUNING, 49, generate_grid_assignment(49, 3), (0.2, 0.02)),
        ("grid assignment", HELD_OUT, 25, generate_grid_assignment(25, 4), (0.5, 0.03)),
        ("clustered assignment", TUNING, 25, generate_clustered_assignment(25, 5), (1, 0.01)),
        ("clustered assignment", HELD_OUT, 40, generate_clustered_assignment(40, 6), (0.5, 0.01)),
        ("10-machine flow shop", TUNING, 20, generate_flow_shop(20, 10, 7), (0.25, 0.08)),
        ("10-machine flow shop", TUNING, 50, generate_flow_shop(50, 10, 8), (0.05, 0.01)),
        ("20-machine flow shop", HELD_OUT, 30, generate_flow_shop(30, 20, 9), (0.25, 0.05)),
        ("10-machine flow shop", HELD_OUT, 100, generate_flow_shop(100, 10, 10), (0.08, 0.01)),
        ("tour", TUNING, 50, generate_tour(50, 11), (0.15, 0.02)),
        ("tour", HELD_OUT, 100, generate_tour(100, 12), (0.05, 0.01)),
        ("linear ordering", TUNING, 40, generate_linear_ordering(40, 13), (0.2, 0.03)),
        ("weighted tardiness", HELD_OUT, 50, generate_weighted_tardiness(50, 14), (0.04, 0.001)),
    ]
    move_by_function = {
        compute_assignment_cost: swap_items,
        compute_makespan: reinsert_item,
        compute_tour_length: invert_segment,
        compute_backward_weight: reinsert_item,
        compute_weighted_tardiness: swap_items,
    }
    return [
        Instance(
            f"{family} of {size}",
            half,
            sk.Permutation(size),
            fitness,
            move_by_function[fitness.function],
            temperatures,
        )
        for family, half, size, fitness, temperatures in rows
    ]
