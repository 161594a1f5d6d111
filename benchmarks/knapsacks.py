"""Solution quality of `skerry solve knapsack --seconds 5` on published and random instances."""

import csv
import itertools
import json
import subprocess
import sys
import tempfile
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks import pisinger
from benchmarks.report import Measurement

SECONDS = 5
ITEM_COUNTS = (100, 1000, 10_000)
MAX_RELATIVE_GAP = 1e-4
OPTIMUM_TOLERANCE = 1e-4  # absolute, for published optima that are not integers


def run_benchmark(arguments: Namespace) -> Iterator[Measurement]:
    if arguments.data:
        yield _measure_published_instances(arguments.data / "knapsack")
    yield _measure_random_instances()


def _solve_file(path: Path) -> float:
    """Return the total value of the solution that the command line finds."""
    executable = Path(sys.executable).with_name("skerry")
    flags = ["--seconds", str(SECONDS), "--json", "--no-progress", "--no-store"]
    solution = json.loads(subprocess.check_output([executable, "solve", "knapsack", path, *flags]))
    assert solution["weight"] <= solution["capacity"]
    return solution["value"]


def _measure_published_instances(directory: Path) -> Measurement:
    with (directory / "optima.csv").open() as file:
        optima = {row["name"]: float(row["optimum"]) for row in csv.DictReader(file)}
    unsolved = [
        name
        for name, optimum in optima.items()
        if _solve_file(directory / name) < optimum - OPTIMUM_TOLERANCE
    ]
    return Measurement(
        "published knapsacks solved to optimality",
        len(optima) - len(unsolved),
        unit="files",
        detail=" ".join(unsolved),
        min_target=len(optima),
    )


def _measure_random_instances() -> Measurement:
    rng = np.random.default_rng()
    gap_percents = {}
    for instance_class, item_count in itertools.product(pisinger.INSTANCE_CLASSES, ITEM_COUNTS):
        data_range = rng.choice([1000, 10_000])
        values, weights = pisinger.generate_items(instance_class, item_count, data_range, rng)
        capacity_fraction = 0.9 * 10 ** rng.uniform(-2.5, 0)
        capacity = int(max(weights.sum() * capacity_fraction, weights.max()))
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory, "knapsack.txt")
            np.savetxt(path, [(item_count, capacity), *zip(values, weights, strict=True)], "%d")
            solution_value = _solve_file(path)
        gap = pisinger.compute_gap(solution_value, values, weights, capacity, MAX_RELATIVE_GAP)
        gap_percents[f"{instance_class}, {item_count:,} items, capacity {capacity:,}"] = 100 * gap
    worst_instance = max(gap_percents, key=lambda name: gap_percents[name])
    return Measurement(
        f"{len(gap_percents)} random knapsacks: upper bound on the worst gap",
        gap_percents[worst_instance],
        unit="%",
        detail=worst_instance,
        max_target=100 * MAX_RELATIVE_GAP,
    )
