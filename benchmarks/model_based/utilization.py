"""The share of its workers that a call with nothing but `evaluations` and `workers` keeps busy."""

import operator
from argparse import Namespace
from collections.abc import Iterator
from functools import partial

import numpy as np

import skerry as sk
from benchmarks.model_based.problems import Problem, make_problem
from benchmarks.model_based.runs import evolve_problem
from benchmarks.model_based.schedule import LOGNORMAL_SIGMA, Schedule
from benchmarks.model_based.simulation import simulate_run
from benchmarks.report import Measurement

WORKER_COUNTS = (8, 64, 256)
STEPS = 16  # as 1,000 evaluations on 64 workers have
BIT_COUNT = 100
SAMPLE_COUNT = 20
# The seeds alternate between the tuning problem and the held-out one.
PROBLEM_NAMES_BY_KIND = {
    "reals": ("bbob 14", "bbob 15"),
    "mixed": ("mixed 14", "mixed 13"),
    "two objectives": ("pair 9 14", "pair 6 13"),
}


def run_benchmark(arguments: Namespace) -> Iterator[Measurement]:
    seeds = range(arguments.seeds or 2)
    problems_by_kind = {
        kind: [make_problem(names[seed % 2]) for seed in seeds]
        for kind, names in PROBLEM_NAMES_BY_KIND.items()
    }
    problems_by_kind["bits"] = [_make_spin_glass(seed) for seed in seeds]
    problems_by_kind["trees"] = [_make_curve_fit(seed) for seed in seeds]
    for time_sigma, mode, min_target in (0, "equal times", 90), (LOGNORMAL_SIGMA, "lognormal", 95):
        for kind, problems in problems_by_kind.items():
            for worker_count in WORKER_COUNTS:
                schedule = Schedule(worker_count, STEPS, time_sigma)
                percentages = 100 * np.array(
                    [measure_utilization(problems[seed], schedule, seed) for seed in seeds]
                )
                lowest, lowest_overall = percentages.min(axis=0)
                yield Measurement(
                    f"{worker_count} workers, {kind}, {mode}: busy, worst run",
                    lowest,
                    unit="%",
                    detail=f"{lowest_overall:.0f}% over the whole run",
                    min_target=min_target,
                )


def measure_utilization(problem: Problem, schedule: Schedule, seed: int) -> tuple[float, float]:
    """Return the utilization without and with the wait for the last evaluations.

    With unequal times, no search can occupy the workers after the last evaluation has started.
    With equal times, there is no such wait.
    """
    options = {"evaluations": schedule.budget, "asynchronous": schedule.time_sigma > 0}
    _, pool = simulate_run(
        partial(evolve_problem, problem, seed=seed, **options),
        schedule.width,
        schedule.generate_durations(seed),
    )
    last_start_time, last_end_time = np.max([row[:2] for row in pool.evaluations], axis=0)
    cutoff_time = last_start_time if schedule.time_sigma else last_end_time
    return pool.compute_utilization(cutoff_time), pool.compute_utilization(last_end_time)


def _make_spin_glass(seed: int) -> Problem:
    couplings = np.random.default_rng(seed).normal(size=(BIT_COUNT, BIT_COUNT))

    def evaluate(bits):
        spins = np.where(bits, 1.0, -1.0)
        return {"f0": float(spins @ couplings @ spins)}

    return Problem("spin glass", sk.Bits(BIT_COUNT), evaluate)


def _make_curve_fit(seed: int) -> Problem:
    inputs = np.random.default_rng(seed).uniform(-1, 1, SAMPLE_COUNT)
    targets = np.sin(3 * inputs)

    def evaluate(program):
        return {"f0": float(np.abs(program(inputs) - targets).mean())}

    space = sk.Trees([operator.add, operator.sub, operator.mul], ["x"], constants=[1.0])
    return Problem("curve fit", space, evaluate)
