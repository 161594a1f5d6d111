"""The comparison of skerry's default algorithm with simulated annealing, at equal evaluations."""

from collections.abc import Iterable, Iterator

import numpy as np

import skerry as sk
from benchmarks.discrete.annealing import run_annealing
from benchmarks.discrete.instance import Instance
from benchmarks.report import Measurement

BUDGETS = (2000, 20_000)
DEFAULT_SEED_COUNT = 10


def run_skerry(instance: Instance, budget: int, seed: int, **keywords: object) -> float:
    """Return the lowest fitness of a run. `keywords` are passed to `minimize`."""
    result = sk.minimize(
        instance.fitness,
        instance.space,
        evaluations=budget,
        seed=seed,
        workers=0,
        progress=False,
        **keywords,
    )
    return result.best.fitness


def compare_with_annealing(
    instances: Iterable[Instance], seed_count: int | None
) -> Iterator[Measurement]:
    """Yield the excess of the default's mean result over annealing's, by instance and budget."""
    seeds = range(seed_count or DEFAULT_SEED_COUNT)
    for instance in instances:
        for budget in BUDGETS:
            values = [run_skerry(instance, budget, seed) for seed in seeds]
            baseline_values = [run_annealing(instance, budget, seed) for seed in seeds]
            mean, baseline_mean = np.mean(values), np.mean(baseline_values)
            standard_error = np.sqrt((np.var(values) + np.var(baseline_values)) / len(seeds))
            yield Measurement(
                f"{instance.name} ({instance.half}), {budget:,} evaluations",
                100 * (mean - baseline_mean) / (abs(baseline_mean) or 1),
                unit="% vs annealing",
                detail=f"skerry {mean:.6g}, annealing {baseline_mean:.6g}, "
                f"standard error of the difference {standard_error:.2g}",
                max_target=0,
            )
