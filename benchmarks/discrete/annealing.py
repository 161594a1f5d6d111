"""The baseline: simulated annealing that is given the right move and tuned temperatures."""

import numpy as np

from benchmarks.discrete.instance import Instance
from skerry.shared.random_streams import Stream

CALIBRATION_SAMPLE_COUNT = 200


def sample_genomes(space, count: int, seed: int) -> np.ndarray:
    """Return `count` random genomes of `space`, as the fitness function receives them."""
    genomes = space.allocate_genomes(count)
    space.sample(Stream.from_seed(seed, 0, 0), genomes)
    return space.decode(genomes)


def measure_mean_difference(instance: Instance) -> float:
    """Return the mean of the nonzero absolute differences that the move makes to random genomes."""
    rng = np.random.default_rng(0)
    differences = [
        abs(instance.fitness(instance.move(genome, *rng.random(2))) - instance.fitness(genome))
        for genome in sample_genomes(instance.space, CALIBRATION_SAMPLE_COUNT, seed=0)
    ]
    return sum(differences) / max(np.count_nonzero(differences), 1)


def run_annealing(instance: Instance, budget: int, seed: int) -> float:
    """Return the lowest fitness in `budget` evaluations, with geometric cooling over all of them.

    The evaluations that calibrate the temperatures are free, which favors the baseline.
    """
    rng = np.random.default_rng(seed)
    step_count = budget - 1
    scale = measure_mean_difference(instance)
    temperatures = scale * np.geomspace(*instance.temperatures, step_count)
    # The Metropolis criterion: P(threshold >= difference) = exp(-difference / temperature).
    thresholds = temperatures * rng.exponential(size=step_count)
    draws = rng.random((2, step_count)).tolist()

    fitness, move = instance.fitness, instance.move
    genome = sample_genomes(instance.space, 1, seed)[0]
    best_value = value = fitness(genome)
    for threshold, first_draw, second_draw in zip(thresholds.tolist(), *draws, strict=True):
        neighbor = move(genome, first_draw, second_draw)
        neighbor_value = fitness(neighbor)
        if neighbor_value - value <= threshold:
            genome, value = neighbor, neighbor_value
            best_value = min(best_value, value)
    return best_value
