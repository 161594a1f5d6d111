"""Speedup of two Ray workers over an inline run. The warm-up round starts the workers."""

import multiprocessing
from argparse import Namespace
from collections.abc import Iterator
from functools import partial

import numpy as np

import skerry as sk
from benchmarks.fitness_functions import (
    evaluate_sphere_batch,
    generate_knapsack,
    make_cpu_bound_sphere,
    make_knapsack_fitness,
)
from benchmarks.report import Measurement, format_rates
from benchmarks.timing import measure_rates

POPULATION = 1000
ISLAND_COUNT = 4
MIGRATION_INTERVAL = 250
KNAPSACK_GENERATIONS = 1500
SMALL_ISLAND_COUNTS = (2, 4, 16, 256)
SMALL_ISLAND_GENERATIONS = 25_600
"""For all islands together."""


def run_benchmark(arguments: Namespace) -> Iterator[Measurement]:
    run_sphere = partial(_run_sphere, make_cpu_bound_sphere(cpu_seconds=0.005))
    yield _measure_speedup("5 ms fitness", run_sphere, repeats=3, min_target=1.8)

    items, capacity = generate_knapsack(np.float32)
    run_knapsack = partial(_run_knapsack, make_knapsack_fitness(items, capacity))
    label = f"inexpensive fitness, {ISLAND_COUNT} islands"
    yield _measure_speedup(label, run_knapsack, repeats=7, min_target=1.7)
    for count in SMALL_ISLAND_COUNTS:
        run_islands = partial(_run_small_islands, count)
        yield _measure_speedup(f"{count} islands of 100", run_islands, repeats=3, min_target=1)
    sk.stop_workers()
    yield _measure_hardware_limit(run_knapsack)


def _run_sphere(fitness, *, workers: int, seed: int) -> int:
    result = sk.maximize(
        fitness,
        sk.Reals(-5, 5, size=100),
        population=POPULATION,
        generations=1,
        workers=workers,
        seed=seed,
        progress=False,
    )
    return result.evaluations


def _run_knapsack(
    fitness, *, workers: int, seed: int | None = None, island_count: int = ISLAND_COUNT
) -> int:
    result = sk.maximize(
        fitness,
        sk.Bits(1000),
        population=POPULATION,
        islands=sk.Islands(island_count, every=MIGRATION_INTERVAL),
        generations=KNAPSACK_GENERATIONS,
        vectorized=True,
        workers=workers,
        seed=seed,
        progress=False,
    )
    return result.evaluations


def _run_small_islands(island_count: int, *, workers: int, seed: int) -> int:
    """Run with the default migration, whose epochs take about a millisecond."""
    result = sk.minimize(
        evaluate_sphere_batch,
        sk.Reals(-5, 5, size=10),
        algorithm=sk.DE(),
        population=100,
        islands=island_count,
        generations=SMALL_ISLAND_GENERATIONS // island_count,
        vectorized=True,
        workers=workers,
        seed=seed,
        progress=False,
    )
    return result.evaluations


def _measure_speedup(label: str, run, *, repeats: int, min_target: float) -> Measurement:
    inline_rate, ray_rate = measure_rates(
        partial(run, workers=0, seed=1), partial(run, workers=2, seed=1), repeats=repeats
    )
    return Measurement(
        f"2 workers, {label}",
        ray_rate / inline_rate,
        unit="x inline",
        detail=format_rates(workers=ray_rate, inline=inline_rate),
        min_target=min_target,
    )


def _measure_hardware_limit(run_knapsack) -> Measurement:
    """Measure the speedup of two processes that each run half the islands and never communicate."""
    run_half = partial(run_knapsack, workers=0, island_count=ISLAND_COUNT // 2)

    def run_two_processes():
        context = multiprocessing.get_context("fork")
        processes = [context.Process(target=run_half) for _ in range(2)]
        for process in processes:
            process.start()
        for process in processes:
            process.join()
        return ISLAND_COUNT * POPULATION * KNAPSACK_GENERATIONS

    inline_rate, parallel_rate = measure_rates(
        partial(run_knapsack, workers=0), run_two_processes, repeats=5
    )
    return Measurement(
        "2 independent processes, same workload", parallel_rate / inline_rate, unit="x inline"
    )
