"""Expensive fitness functions: worker utilization against DEAP, store overhead and resume time."""

import itertools
import multiprocessing
import random
import sqlite3
import tempfile
import time
from argparse import Namespace
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from deap import algorithms, base, creator, tools

import skerry as sk
from benchmarks.fitness_functions import evaluate_sphere_batch, make_cpu_bound_sphere
from benchmarks.report import Measurement, format_rates
from benchmarks.timing import measure_rates

WORKER_COUNT = 32
POPULATION = 64
GENE_COUNT = 10
SPACE = sk.Reals(-5, 5, size=GENE_COUNT)
MEDIAN_SLEEP_SECONDS = 0.25
RUN_SECONDS = 60
MIN_WINDOW_SECONDS = 20
# Evaluations that are in flight when the run stops are not stored, so its end is not measured.
IGNORED_FINAL_SECONDS = 10

creator.create("Cost", base.Fitness, weights=(-1.0,))
creator.create("Genome", list, fitness=creator.Cost)


def run_benchmark(arguments: Namespace) -> Iterator[Measurement]:
    yield from _measure_utilization()
    sk.stop_workers()
    with tempfile.TemporaryDirectory() as directory:
        yield from _measure_store_overhead(Path(directory))
        yield _measure_resume_time(Path(directory, "large.db"))
    sk.stop_workers()


def _evaluate_with_random_delay(genome):
    start_time = time.time()
    time.sleep(random.Random().lognormvariate(np.log(MEDIAN_SLEEP_SECONDS), 1))
    fitness = float(np.square(genome).sum())
    return {"fitness": fitness, "start_time": start_time, "end_time": time.time()}


def _evaluate_for_deap(genome):
    return (_evaluate_with_random_delay(genome)["fitness"],)


def _measure_utilization() -> Iterator[Measurement]:
    """Measure utilization from the evaluations' timestamps, once all workers have started."""
    deap_rate = _measure_deap_rate()
    # Fill the kernel cache first. Otherwise all workers would compile at the same time.
    sk.minimize(sum, SPACE, asynchronous=True, generations=2, progress=False)
    with tempfile.TemporaryDirectory() as directory:
        store = Path(directory, "run.db")
        sk.minimize(
            _evaluate_with_random_delay,
            SPACE,
            seconds=RUN_SECONDS,
            workers=WORKER_COUNT,
            population=POPULATION,
            asynchronous=True,
            store=store,
            progress=False,
        )
        evaluations = sk.export(store)

    window_start = evaluations.groupby("worker")["start_time"].min().max()
    window_end = evaluations["end_time"].max() - IGNORED_FINAL_SECONDS
    window_seconds = window_end - window_start
    assert evaluations["worker"].nunique() == WORKER_COUNT
    assert window_seconds > MIN_WINDOW_SECONDS

    start_times = evaluations["start_time"].clip(window_start, window_end)
    end_times = evaluations["end_time"].clip(window_start, window_end)
    mean_busy_workers = (end_times - start_times).sum() / window_seconds
    rate = evaluations["end_time"].between(window_start, window_end).sum() / window_seconds
    label = f"{WORKER_COUNT} workers, asynchronous"
    yield Measurement(
        f"{label}: utilization", 100 * mean_busy_workers / WORKER_COUNT, unit="%", min_target=93
    )
    yield Measurement(
        f"{label}: throughput",
        rate / deap_rate,
        unit="x DEAP",
        detail=format_rates(skerry=rate, DEAP=deap_rate),
        min_target=2.5,
    )


def _measure_deap_rate() -> float:
    """Return DEAP's evaluations per second in its best case.

    Every genome is mutated, and so evaluated, in every generation, and each is a separate task.
    """
    toolbox = base.Toolbox()
    toolbox.register("evaluate", _evaluate_for_deap)
    toolbox.register("mate", tools.cxBlend, alpha=0.5)
    toolbox.register("mutate", tools.mutGaussian, mu=0, sigma=0.5, indpb=0.1)
    toolbox.register("select", tools.selTournament, tournsize=3)
    population = [
        creator.Genome(random.uniform(-5, 5) for _ in range(GENE_COUNT)) for _ in range(POPULATION)
    ]
    with multiprocessing.get_context("fork").Pool(WORKER_COUNT) as pool:
        toolbox.register("map", pool.map, chunksize=1)
        start_time = time.perf_counter()
        _, logbook = algorithms.eaSimple(
            population, toolbox, cxpb=0.9, mutpb=1.0, ngen=15, verbose=False
        )
        return sum(logbook.select("nevals")) / (time.perf_counter() - start_time)


def _measure_store_overhead(directory: Path) -> Iterator[Measurement]:
    store_paths = (directory / f"{number}.db" for number in itertools.count())

    def run(fitness, options, use_store):
        store = next(store_paths) if use_store else None
        result = sk.minimize(fitness, SPACE, store=store, seed=1, progress=False, **options)
        return result.evaluations

    def measure_overhead(label, fitness, **options):
        rate_without_store, rate_with_store = measure_rates(
            partial(run, fitness, options, use_store=False),
            partial(run, fitness, options, use_store=True),
        )
        return Measurement(
            f"store overhead, {label}",
            100 * (rate_without_store / rate_with_store - 1),
            unit="%",
            detail=format_rates(with_store=rate_with_store, without_store=rate_without_store),
            max_target=3,
        )

    slow_sphere = make_cpu_bound_sphere(cpu_seconds=0.01)
    yield measure_overhead(
        "10 ms fitness, inline", slow_sphere, evaluations=300, population=100, workers=0
    )
    yield measure_overhead(
        "10 ms fitness, 2 workers", slow_sphere, evaluations=400, population=100, workers=2
    )
    yield measure_overhead(
        "inexpensive fitness",
        evaluate_sphere_batch,
        evaluations=10**7,
        population=1000,
        vectorized=True,
        workers=0,
    )


def _measure_resume_time(store: Path) -> Measurement:
    """Time a resume from a million evaluations: a real run's rows, copied under random keys."""

    def evaluate(genome):
        time.sleep(0.001)
        return genome @ genome

    run = partial(
        sk.minimize, evaluate, SPACE, store=store, workers=0, population=100, progress=False
    )
    run(generations=9)
    columns = "island, generation, slot, genome, score, seconds, worker, finished"
    with sqlite3.connect(store) as database:
        for _ in range(10):  # Each pass doubles the row count.
            database.execute(
                f"INSERT INTO evaluations (key, {columns}) "
                f"SELECT randomblob(16), {columns} FROM evaluations"
            )
        (row_count,) = database.execute("SELECT count(*) FROM evaluations").fetchone()
    start_time = time.perf_counter()
    result = run(generations=10)
    seconds = time.perf_counter() - start_time
    assert result.generations == 10
    return Measurement(f"resume from {row_count:,} evaluations", seconds, unit="s", max_target=5)
