"""The messages, the memory and the CPU time of a run with a million genes."""

import argparse
import tempfile
import time
import tracemalloc
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import skerry as sk
from benchmarks.neuroevolution.traffic import record_traffic
from benchmarks.report import Measurement
from skerry.shared.population import Array

GENE_COUNT = 1_000_000
WORKER_COUNT = 2
GENERATION_COUNT = 3
SMALL_POPULATION, LARGE_POPULATION = 17, 513


def _sum_first_genes(genome: Array) -> float:
    return float(genome[:100].sum())


def _sum_after_delay(genome: Array) -> float:
    """With a store, each such evaluation is a task, which is the worst case for the traffic."""
    time.sleep(0.02)
    return _sum_first_genes(genome)


def _run_with_store(fitness: Any, **options: Any) -> sk.Result:
    space = sk.Reals(-1, 1, size=GENE_COUNT)
    with tempfile.TemporaryDirectory() as directory:
        store = Path(directory, "run.db")
        options |= {"generations": GENERATION_COUNT - 1, "seed": 1, "progress": False}
        return sk.minimize(fitness, space, store=store, **options)


def _measure_algorithm(algorithm: sk.EvolutionStrategy | sk.CMAES) -> Iterator[Measurement]:
    name = type(algorithm).__name__
    with record_traffic() as traffic:
        options = {"algorithm": algorithm, "population": 33, "workers": WORKER_COUNT}
        count = _run_with_store(_sum_after_delay, **options).evaluations
    sent, received = sum(traffic.task_lengths) / count, sum(traffic.reply_lengths) / count
    detail = f"{sent:.0f} to a worker, {received:.0f} back"
    yield Measurement(
        f"{name}: traffic per evaluation",
        sent + received,
        unit="bytes",
        detail=detail,
        max_target=100,
    )
    yield Measurement(
        f"{name}: broadcasts per worker and generation",
        len(traffic.broadcast_lengths) / WORKER_COUNT / GENERATION_COUNT,
        detail=f"{max(traffic.broadcast_lengths) / 1e6:.0f} MB each",
        max_target=1,
    )

    peaks, seconds = [], []
    for population in (SMALL_POPULATION, LARGE_POPULATION):
        tracemalloc.start()
        start_time = time.process_time()
        _run_with_store(_sum_first_genes, algorithm=algorithm, population=population, workers=0)
        seconds.append(time.process_time() - start_time)
        peaks.append(tracemalloc.get_traced_memory()[1] / 1e6)
        tracemalloc.stop()
    yield Measurement(
        f"{name}: peak memory, population {LARGE_POPULATION} over {SMALL_POPULATION}",
        peaks[1] / peaks[0],
        unit="x",
        detail=f"{peaks[0]:.0f} and {peaks[1]:.0f} MB",
        max_target=1.25,
    )
    added_count = GENERATION_COUNT * (LARGE_POPULATION - SMALL_POPULATION)
    milliseconds = 1000 * (seconds[1] - seconds[0]) / added_count
    yield Measurement(f"{name}: CPU time per added evaluation", milliseconds, unit="ms")


def run_benchmark(arguments: argparse.Namespace) -> Iterator[Measurement]:
    yield from _measure_algorithm(sk.EvolutionStrategy())
    yield from _measure_algorithm(sk.CMAES())
