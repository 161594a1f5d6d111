"""Multi-objective hypervolume and speed against pymoo's NSGA-II and NSGA-III, on its problems."""

import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial
from typing import Literal, NamedTuple

import moocore
import numpy as np
from pymoo.algorithms.moo.nsga2 import NSGA2
from pymoo.algorithms.moo.nsga3 import NSGA3
from pymoo.optimize import minimize
from pymoo.problems import get_problem
from pymoo.util.ref_dirs import get_reference_directions

import skerry as sk
from benchmarks.report import Measurement

EVALUATIONS = 25_000
POPULATION = 100
SEED_COUNT = 3
ZDT_PROBLEMS = ["zdt1", "zdt2", "zdt3", "zdt4", "zdt6"]
DTLZ_PROBLEMS = ["dtlz1", "dtlz2", "dtlz4", "dtlz5", "dtlz7"]
CONSTRAINED_PROBLEMS = ["bnh", "osy", "tnk", "truss2d", "welded_beam", "carside"]
PROBLEMS = ZDT_PROBLEMS + DTLZ_PROBLEMS + CONSTRAINED_PROBLEMS


class SolverScore(NamedTuple):
    """Mean hypervolume and median run time over the seeds."""

    hypervolume: float
    seconds: float


def run_benchmark(arguments: Namespace) -> Iterator[Measurement]:
    speedups = []
    for problem_name in PROBLEMS:
        peer_scores = _score_solvers(problem_name)
        score = peer_scores.pop("skerry")
        best_peer = max(peer_scores, key=lambda name: peer_scores[name])
        peer_hypervolume = peer_scores[best_peer].hypervolume
        speedup = min(peer.seconds for peer in peer_scores.values()) / score.seconds
        speedups.append(speedup)
        yield Measurement(
            f"{problem_name}: hypervolume",
            100 * score.hypervolume / peer_hypervolume,
            unit="% of pymoo",
            detail=(
                f"skerry {score.hypervolume:.4f}, {best_peer} {peer_hypervolume:.4f}; "
                f"speedup {speedup:.1f}"
            ),
            min_target=100,
        )
    yield Measurement(
        "minimum speedup",
        min(speedups),
        unit="x pymoo",
        detail=f"median {np.median(speedups):.1f}",
        min_target=10,
    )


def _score_solvers(problem_name: str) -> dict[str, SolverScore]:
    """Score each solver. Objectives are normalized by the union of all solvers' fronts."""
    problem = get_problem(problem_name)
    solvers: dict[str, Callable[[int], np.ndarray]] = {
        "skerry": partial(_run_skerry, problem),
        "NSGA-II": partial(_run_pymoo, problem, NSGA2(POPULATION)),
    }
    if problem.n_obj > 2:
        directions = get_reference_directions("energy", problem.n_obj, POPULATION, seed=1)
        solvers["NSGA-III"] = partial(_run_pymoo, problem, NSGA3(directions))
    _run_skerry(problem, seed=0)  # Load the kernels before timing.

    fronts: dict[str, list[np.ndarray]] = {name: [] for name in solvers}
    durations: dict[str, list[float]] = {name: [] for name in solvers}
    for seed in range(SEED_COUNT):
        for name, run_solver in solvers.items():
            start_time = time.perf_counter()
            with np.errstate(all="ignore"):
                fronts[name].append(run_solver(seed))
            durations[name].append(time.perf_counter() - start_time)

    all_points = np.vstack([front for name in solvers for front in fronts[name]])
    combined_front = moocore.filter_dominated(all_points)
    ideal = combined_front.min(axis=0)
    nadir = np.quantile(combined_front, 0.995, axis=0)

    def compute_hypervolume(front):
        return moocore.hypervolume((front - ideal) / (nadir - ideal), ref=1.1)

    return {
        name: SolverScore(
            hypervolume=np.mean([compute_hypervolume(front) for front in fronts[name]]),
            seconds=np.median(durations[name]),
        )
        for name in solvers
    }


def _run_skerry(problem, seed: int) -> np.ndarray:
    """Return the objective values of the feasible genomes of the final population."""
    objectives: dict[str, Literal["min"]] = {f"f{index}": "min" for index in range(problem.n_obj)}
    constraints = {"g": {"max": 0}} if problem.n_ieq_constr else None

    def evaluate(genomes):
        outputs: dict[str, np.ndarray] = {}
        problem._evaluate(genomes, outputs)
        values = _stack_columns(outputs["F"])
        if not constraints:
            return values
        violations = _stack_columns(outputs["G"]).reshape(len(genomes), -1).clip(min=0)
        return dict(zip(objectives, values.T, strict=True)) | {"g": violations.sum(axis=1)}

    result = sk.evolve(
        evaluate,
        sk.Reals(problem.xl, problem.xu),
        objectives=objectives,
        constraints=constraints,
        evaluations=EVALUATIONS,
        population=POPULATION,
        vectorized=True,
        workers=0,
        progress=False,
        seed=seed,
    )
    # pymoo reports its final population, whereas `result.front` includes earlier evaluations.
    return result.population.fitness[result.population.feasible]


def _stack_columns(values):
    """Return a pymoo output, which is an array or a list of columns, as an array."""
    return np.column_stack(values) if isinstance(values, list) else values


def _run_pymoo(problem, algorithm, seed: int) -> np.ndarray:
    return minimize(problem, algorithm, ("n_eval", EVALUATIONS), seed=seed).F
