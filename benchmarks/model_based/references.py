"""Computes references.json: `python -m benchmarks.model_based.references --data DIRECTORY`."""

import argparse
import json
from dataclasses import asdict, replace
from pathlib import Path

import moocore
import numpy as np
import scipy.optimize

import skerry as sk
from benchmarks.model_based.problems import (
    REFERENCES_PATH,
    Problem,
    list_names,
    make_problem,
    needs_data,
)
from benchmarks.model_based.runs import evolve_problem
from benchmarks.model_based.scores import HypervolumeScore, TargetScore

LONG_RUN_SEEDS = range(3)
FRONT_EVALUATIONS = 25_000
YAHPO_EVALUATIONS = 8000
SAMPLE_COUNT = 1000
LOCAL_SEARCH_COUNT = 20
FEASIBILITY_TOLERANCE = 1e-8


def compute_front_score(problem: Problem) -> HypervolumeScore:
    """Take the front of long runs. The reference point is a tenth of its extent past its nadir."""
    values = np.vstack(
        [
            _collect_values(problem, evaluations=FRONT_EVALUATIONS, population=200, seed=seed)
            for seed in LONG_RUN_SEEDS
        ]
    )
    front = moocore.filter_dominated(values[np.isfinite(values).all(axis=1)])
    ideal = front.min(axis=0)
    extent = 1.1 * (front.max(axis=0) - ideal)
    hypervolume = moocore.hypervolume((front - ideal) / extent, ref=1)
    return HypervolumeScore(ideal.tolist(), (ideal + extent).tolist(), hypervolume)


def compute_constrained_score(problem: Problem) -> TargetScore:
    """Find the optimum by multistart SLSQP. The targets are relative gaps from 10 to 1e-5."""
    low, high = problem.space.low, problem.space.high

    def evaluate(point):
        return np.array(list(problem.evaluate(low + point * (high - low)).values()))

    optimum = np.inf
    for start in np.random.default_rng(0).random((LOCAL_SEARCH_COUNT, len(low))):
        solution = scipy.optimize.minimize(
            lambda point: np.arcsinh(evaluate(point)[0]),
            start,
            method="SLSQP",
            bounds=[(0, 1)] * len(low),
            constraints={"type": "ineq", "fun": lambda point: -evaluate(point)[1:]},
            options={"ftol": 1e-12, "maxiter": 300},
        )
        value, *constraint_values = evaluate(solution.x)
        if max(constraint_values) <= FEASIBILITY_TOLERANCE:
            optimum = min(optimum, float(value))
    return TargetScore(optimum, max_gap=10 * abs(optimum), decade_count=6)


def compute_mixed_score(problem: Problem) -> TargetScore:
    """Set the easiest target at the median of a random sample.

    A YAHPO task's optimum is the best value of long runs, so its targets span fewer decades.
    """
    sample = _collect_values(problem, evaluations=SAMPLE_COUNT, population=SAMPLE_COUNT, seed=0)
    optimum, decade_count = 0.0, 6
    if needs_data(problem.name):
        options = {"evaluations": YAHPO_EVALUATIONS, "population": 100, "algorithm": sk.GA()}
        optima = [_collect_values(problem, seed=seed, **options).min() for seed in LONG_RUN_SEEDS]
        optimum, decade_count = float(min(optima)), 3
    return TargetScore(optimum, float(np.median(sample)) - optimum, decade_count)


def _collect_values(problem: Problem, **options) -> np.ndarray:
    evaluations = []

    def evaluate_and_record(genome):
        evaluations.append(problem.evaluate(genome))
        return evaluations[-1]

    evolve_problem(replace(problem, evaluate=evaluate_and_record), **options)
    return problem.stack_objectives(evaluations)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.model_based.references")
    parser.add_argument("--data", type=Path, required=True, metavar="DIRECTORY")
    data_directory = parser.parse_args().data
    score_functions = {
        "fronts": compute_front_score,
        "constrained": compute_constrained_score,
        "mixed": compute_mixed_score,
    }
    lines = []
    for family, compute_score in score_functions.items():
        for name in list_names(family):
            score = compute_score(make_problem(name, data_directory=data_directory))
            lines.append(f"{json.dumps(name)}: {json.dumps(asdict(score))}")
            print(lines[-1], flush=True)
    REFERENCES_PATH.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
