"""Check annealing's temperatures: `python -m benchmarks.discrete MODULE [--seeds N]`.

For each instance of the module, this prints the mean result of its own temperatures, and that of
the best schedule on a grid. The latter is biased low, as the minimum of many noisy means.
"""

import argparse
import dataclasses
import importlib

import numpy as np

from benchmarks.discrete.annealing import run_annealing
from benchmarks.discrete.comparison import BUDGETS
from benchmarks.discrete.instance import Instance

SCHEDULES = [
    (first, first / cooling_ratio)
    for first in (1, 0.5, 0.25, 0.12, 0.06, 0.03, 0.01, 0.003)
    for cooling_ratio in (3, 10, 100)
]


def measure_schedule(
    instance: Instance, temperatures: tuple[float, float], budget: int, seed_count: int
) -> float:
    instance = dataclasses.replace(instance, temperatures=temperatures)
    return np.mean([run_annealing(instance, budget, seed) for seed in range(seed_count)])


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.discrete")
    parser.add_argument("module", help="a module of this package, such as permutation_problems")
    parser.add_argument("--seeds", type=int, default=10, help="runs per schedule (default: 10)")
    arguments = parser.parse_args()
    module = importlib.import_module(f"benchmarks.discrete.{arguments.module}")
    for instance in module.create_instances():
        for budget in BUDGETS:
            mean = measure_schedule(instance, instance.temperatures, budget, arguments.seeds)
            best_mean, (first, last) = min(
                (measure_schedule(instance, schedule, budget, arguments.seeds), schedule)
                for schedule in SCHEDULES
            )
            print(
                f"{instance.name}, {budget:,} evaluations: {mean:.6g}; "
                f"best on the grid {best_mean:.6g}, from {first:.2g} to {last:.2g}",
                flush=True,
            )


if __name__ == "__main__":
    main()
