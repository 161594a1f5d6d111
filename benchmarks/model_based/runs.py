"""Runs of skerry on a problem, and their score curves."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

import skerry as sk
from benchmarks.model_based.problems import Evaluation, Problem
from benchmarks.model_based.schedule import Schedule
from benchmarks.model_based.simulation import simulate_run

WARMUP_EVALUATIONS = 48


class Run(NamedTuple):
    """The score after each evaluation, and the solver's own CPU time per evaluation."""

    curve: np.ndarray
    seconds_per_proposal: float

    def get_score(self, evaluation_count: int) -> float:
        """Return the score after `evaluation_count` evaluations, or at the end of a shorter run."""
        return float(self.curve[:evaluation_count][-1])


def measure_run(problem: Problem, solve: Callable[[Problem], object]) -> Run:
    """Call `solve(problem)`, and score its evaluations in the order in which it made them."""
    evaluations: list[Evaluation] = []
    fitness_seconds = 0.0

    def evaluate_and_record(genome):
        nonlocal fitness_seconds
        start_time = time.process_time()
        evaluations.append(problem.evaluate(genome))
        fitness_seconds += time.process_time() - start_time
        return evaluations[-1]

    start_time = time.process_time()
    solve(replace(problem, evaluate=evaluate_and_record))
    solver_seconds = time.process_time() - start_time - fitness_seconds
    return Run(problem.compute_curve(evaluations), solver_seconds / len(evaluations))


def evolve_problem(problem: Problem, workers: int = 0, **options) -> sk.Result:
    return sk.evolve(
        problem.evaluate,
        problem.space,
        objectives=problem.objectives,
        constraints=problem.constraints or None,
        workers=workers,
        progress=False,
        **options,
    )


def run_skerry(problem: Problem, budget: int, width: int, seed: int, **options) -> Run:
    """Run the default search with `concurrency=width`. `options` are keywords of `sk.evolve`."""
    solve = partial(evolve_problem, evaluations=budget, concurrency=width, seed=seed, **options)
    return measure_run(problem, solve)


def run_skerry_on_schedule(problem: Problem, schedule: Schedule, seed: int) -> Run:
    """Score the evaluations that end within the schedule. With unequal times, run asynchronously.

    The simulated clock charges a search for batches that are narrower than the schedule. A width
    above 1 needs a space of reals, whose encoded genomes `problem` accepts.
    """
    if schedule.width == 1:
        return run_skerry(problem, schedule.budget, schedule.width, seed)
    options = {"evaluations": schedule.budget, "concurrency": schedule.width, "seed": seed}
    start_time = time.process_time()
    _, pool = simulate_run(
        partial(evolve_problem, problem, asynchronous=schedule.time_sigma > 0, **options),
        schedule.width,
        schedule.generate_durations(seed),
    )
    seconds = time.process_time() - start_time
    evaluations = [
        problem.evaluate(evaluation.genome)
        for evaluation in sorted(pool.evaluations, key=lambda evaluation: evaluation.end_time)
        if evaluation.end_time <= schedule.steps
    ]
    return Run(problem.compute_curve(evaluations), seconds / len(pool.evaluations))


def load_kernels(problem: Problem) -> None:
    """Make a short run, so that compilation is not part of a later run's time."""
    run_skerry(problem, budget=WARMUP_EVALUATIONS, width=4, seed=0)
