"""Held-out returns on noisy control tasks: skerry with half of pycma's episodes.

Each evaluation is one episode. Every solver is judged by its distribution's mean, on the same
held-out episodes. pycma's figure is that of its best population size for the task.
"""

import argparse
import math
import statistics
from collections.abc import Callable, Iterator
from functools import partial

import cma
import numpy as np

import skerry as sk
from benchmarks.neuroevolution.control_tasks import TEST_TASKS, TUNING_TASKS, ControlTask
from benchmarks.report import Measurement
from skerry.shared.population import Array

PYCMA_EPISODES = 4000
PYCMA_SIGMA = 0.5
PYCMA_SIZE_FACTORS = (1, 2, 4)
MAX_WEIGHT = 2.0
DEFAULT_SEED_COUNT = 11


def train_with_pycma(task: ControlTask, seed: int, size_factor: int) -> Array:
    options = {
        "popsize": size_factor * (4 + int(3 * math.log(task.gene_count))),
        "bounds": [-MAX_WEIGHT, MAX_WEIGHT],
        "seed": seed + 1,
        "verbose": -9,
    }
    strategy = cma.CMAEvolutionStrategy(np.zeros(task.gene_count), PYCMA_SIGMA, options)
    rng = np.random.default_rng(seed)
    while strategy.countevals < PYCMA_EPISODES:
        genomes = strategy.ask()
        strategy.tell(genomes, [-task.sample_return(genome, rng) for genome in genomes])
    return np.asarray(strategy.result.xfavorite)


def train_with_skerry(
    task: ControlTask, seed: int, algorithm: sk.CMAES | sk.EvolutionStrategy | None
) -> Array:
    result = sk.maximize(
        task.sample_return,
        sk.Reals(-MAX_WEIGHT, MAX_WEIGHT, size=task.gene_count),
        algorithm=algorithm,
        noisy=True,
        evaluations=PYCMA_EPISODES // 2,
        seed=seed,
        workers=0,
        progress=False,
    )
    return np.asarray(result.mean)


def _compute_median_return(
    task: ControlTask, seed_count: int, train: Callable[[ControlTask, int], Array]
) -> float:
    policies = (train(task, seed) for seed in range(seed_count))
    return statistics.median(map(task.compute_held_out_return, policies))


def run_benchmark(arguments: argparse.Namespace) -> Iterator[Measurement]:
    for name, task in (TUNING_TASKS | TEST_TASKS).items():
        measure = partial(_compute_median_return, task, arguments.seeds or DEFAULT_SEED_COUNT)
        pycma_returns = [
            measure(partial(train_with_pycma, size_factor=factor)) for factor in PYCMA_SIZE_FACTORS
        ]
        default, unshared, gradient = (
            measure(partial(train_with_skerry, algorithm=algorithm))
            for algorithm in (None, sk.CMAES(shared_noise=False), sk.EvolutionStrategy())
        )
        yield Measurement(
            f"{name} ({'tuning' if name in TUNING_TASKS else 'test'}): return in half the episodes",
            default,
            detail=f"pycma {np.round(pycma_returns, 1)}, shared_noise=False {unshared:.1f}, "
            f"EvolutionStrategy {gradient:.1f}",
            min_target=round(max(pycma_returns), 1),
        )
