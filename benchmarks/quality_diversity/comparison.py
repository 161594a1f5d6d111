"""The evaluations and CPU time in which `MAPElites` reaches the final QD score of pyribs."""

import json
import statistics
import time
from argparse import Namespace
from collections.abc import Iterator

import numpy as np

import skerry as sk
from benchmarks.quality_diversity.problems import PROBLEMS, Problem
from benchmarks.quality_diversity.recorder import RECORD_PATH
from benchmarks.report import Measurement

DEFAULT_SEED_COUNT = 3
CHECK_INTERVAL = 20
"""The generations between two computations of the score, whose time is included."""
MAX_EVALUATION_RATIO, MAX_TIME_RATIO = 0.5, 0.2


def run_benchmark(arguments: Namespace) -> Iterator[Measurement]:
    run_to_score(PROBLEMS["arm"], np.inf, budget=2000, seed=0)  # loads the kernels
    for name, curve in json.loads(RECORD_PATH.read_text()).items():
        problem, (peer_evaluations, peer_seconds, peer_score) = PROBLEMS[name], curve[-1]
        seeds = range(arguments.seeds or DEFAULT_SEED_COUNT)
        budget = int(MAX_EVALUATION_RATIO * peer_evaluations)
        runs = [run_to_score(problem, peer_score, budget, seed) for seed in seeds]
        evaluations, seconds, score = map(statistics.median, zip(*runs, strict=True))
        label = f"{name} ({'held out' if problem.is_held_out else 'tuning'})"
        yield Measurement(
            f"{label}: evaluations",
            evaluations / peer_evaluations if score >= peer_score else np.inf,
            unit="x pyribs",
            detail=f"{score:.2f} in {evaluations:,.0f}; {peer_score} in {peer_evaluations:,}",
            max_target=MAX_EVALUATION_RATIO,
        )
        yield Measurement(
            f"{label}: CPU time",
            seconds / peer_seconds if score >= peer_score else np.inf,
            unit="x pyribs",
            detail=f"{seconds:.1f} s; {peer_seconds} s, as recorded",
            max_target=MAX_TIME_RATIO,
        )


def run_to_score(
    problem: Problem, score: float, budget: int, seed: int
) -> tuple[int, float, float]:
    """Run until `score` or `budget`. Return the evaluations, CPU seconds and QD score."""
    names = [f"descriptor {index}" for index in range(len(problem.axes))]

    def evaluate(genomes: np.ndarray) -> dict[str, np.ndarray]:
        descriptors = zip(names, problem.compute_descriptors(genomes).T, strict=True)
        return {"fitness": problem.compute_fitness(genomes), **dict(descriptors)}

    def has_reached_score(result: sk.Result) -> bool:
        is_due = result.generations % CHECK_INTERVAL == 0
        return is_due and result.archive.compute_qd_score(0) >= score * result.archive.cell_count

    start_time = time.process_time()
    result = sk.maximize(
        evaluate,
        sk.Reals(*problem.bounds, problem.gene_count),
        algorithm=sk.MAPElites(dict(zip(names, problem.axes, strict=True))),
        vectorized=True,
        evaluations=budget,
        callback=has_reached_score,
        seed=seed,
        workers=0,
        progress=False,
    )
    seconds = time.process_time() - start_time
    return result.evaluations, seconds, problem.compute_qd_score(result.archive.genomes)
