"""The coordinator's CPU time per proposal, as the stored evaluations of one run grow."""

import time
from argparse import Namespace
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from benchmarks.model_based.problems import Problem, make_problem
from benchmarks.model_based.runs import evolve_problem
from benchmarks.report import Measurement

WIDTH = 64
STORED_COUNTS = (2500, 5000, 10_000)
WINDOW_EVALUATIONS = 10 * WIDTH
MAX_MILLISECONDS = 5
PROBLEM_NAMES_BY_HALF = {"tuning": ("bbob 16", "side impact"), "held-out": ("bbob 15", "mixed 13")}


def run_benchmark(arguments: Namespace) -> Iterator[Measurement]:
    seeds = range(arguments.seeds or 1)
    for half, names in PROBLEM_NAMES_BY_HALF.items():
        for name in names:
            seconds = [
                measure_proposal_seconds(make_problem(name, seed), STORED_COUNTS, seed)
                for seed in seeds
            ]
            milliseconds = 1000 * np.mean(seconds, axis=0)
            label = f"{name}, {half}, batches of {WIDTH}"
            yield Measurement(
                f"{label}: at {STORED_COUNTS[-1]:,}",
                milliseconds[-1],
                unit="ms/proposal",
                detail=", ".join(map("{:.2f} ms at {:,}".format, milliseconds, STORED_COUNTS)),
                max_target=MAX_MILLISECONDS,
            )
            yield Measurement(
                f"{label}: growth from {STORED_COUNTS[0]:,}",
                milliseconds[-1] / milliseconds[0],
                unit="x",
                max_target=STORED_COUNTS[-1] / STORED_COUNTS[0],
            )


def measure_proposal_seconds(
    problem: Problem, stored_counts: Sequence[int], seed: int
) -> list[float]:
    """Return the mean CPU time between evaluations in the window that ends at each count."""
    intervals = []
    last_end_time = time.process_time()

    def evaluate_and_time(genome):
        nonlocal last_end_time
        intervals.append(time.process_time() - last_end_time)
        evaluation = problem.evaluate(genome)
        last_end_time = time.process_time()
        return evaluation

    timed_problem = replace(problem, evaluate=evaluate_and_time)
    evolve_problem(timed_problem, evaluations=max(stored_counts), concurrency=WIDTH, seed=seed)
    return [np.mean(intervals[count - WINDOW_EVALUATIONS : count]) for count in stored_counts]
