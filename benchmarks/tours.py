"""Solution quality on TSPLIB instances with shuffled cities, against the published optima."""

import collections
import csv
from argparse import Namespace
from collections.abc import Iterator

import numpy as np

import skerry as sk
from benchmarks.report import Measurement
from skerry.problems.tsp.reader import read_tsplib

SEED_COUNT = 2
LARGE_CITY_COUNT = 1100
SMALL_INSTANCE_SECONDS = 10
LARGE_INSTANCE_SECONDS = 60


def run_benchmark(arguments: Namespace) -> Iterator[Measurement]:
    if not arguments.data:
        return
    directory = arguments.data / "tsplib"
    with (directory / "optima.csv").open() as file:
        instances = list(csv.DictReader(file))

    runs_by_time_limit = collections.defaultdict(list)
    for instance in instances:
        distances = read_tsplib(directory / instance["file"]).distances
        is_large = len(distances) >= LARGE_CITY_COUNT
        seconds = LARGE_INSTANCE_SECONDS if is_large else SMALL_INSTANCE_SECONDS
        for seed in range(SEED_COUNT):
            gap = _compute_gap(distances, int(instance["optimum"]), seconds, seed)
            runs_by_time_limit[seconds].append((gap, instance["name"]))

    for seconds, runs in runs_by_time_limit.items():
        worst_gap, worst_instance = max(runs)
        optimal_count = sum(gap == 0 for gap, _ in runs)
        yield Measurement(
            f"TSPLIB in {seconds} s: worst gap",
            worst_gap,
            unit="%",
            detail=f"on {worst_instance}; optimal in {optimal_count} of {len(runs)} runs",
            max_target=0.5,
        )


def _compute_gap(distances: np.ndarray, optimum: int, seconds: float, seed: int) -> float:
    """Solve the instance with its cities shuffled, and return the percentage above `optimum`."""
    permutation = np.random.default_rng(seed).permutation(len(distances))
    problem = sk.Tours(distances[np.ix_(permutation, permutation)])
    result = sk.minimize(
        problem,
        problem.space,
        seconds=seconds,
        target=optimum,
        seed=seed,
        workers=0,
        progress=False,
    )
    return 100 * (result.best.fitness / optimum - 1)
