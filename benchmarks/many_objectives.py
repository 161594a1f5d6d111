"""3 to 10 objectives: hypervolume against pymoo's NSGA-III, islands, and the cost of survival."""

import functools
import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from typing import Any, Literal

import moocore
import numpy as np
from pymoo.algorithms.moo.nsga3 import NSGA3
from pymoo.optimize import minimize
from pymoo.problems import get_problem
from pymoo.util.ref_dirs import get_reference_directions

import skerry as sk
from benchmarks.report import Measurement
from skerry.coordinator.engine.pareto_archive import select_non_dominated
from skerry.coordinator.selection.survival import select_survivors
from skerry.shared.population import Population

EVALUATIONS, POPULATION, ISLAND_COUNT = 30_000, 100, 4
SEED_COUNT = 5
PROBLEMS = ("dtlz1", "dtlz2", "dtlz3", "dtlz4", "wfg1", "wfg2", "wfg4", "wfg9")
OBJECTIVE_COUNTS = (3, 5, 8, 10)
POPULATION_SIZES = (100, 2000, 20_000)
REFERENCE = 1.1


def run_benchmark(arguments: Namespace) -> Iterator[Measurement]:
    yield from measure_survival_time()
    seeds = range(arguments.seeds or SEED_COUNT)
    for objective_count in OBJECTIVE_COUNTS:
        for name in PROBLEMS:
            volumes = [run_skerry(name, objective_count, seed) for seed in seeds]
            options = {"islands": ISLAND_COUNT, "population": POPULATION // ISLAND_COUNT}
            island_volumes = [run_skerry(name, objective_count, seed, **options) for seed in seeds]
            peer_volumes = [run_nsga3(name, objective_count, seed) for seed in seeds]
            yield Measurement(
                f"{name}, {objective_count} objectives: hypervolume",
                float(np.mean(volumes)),
                detail=(
                    f"lowest {min(volumes):.3f}; islands {np.mean(island_volumes):.3f}; "
                    f"NSGA-III {np.mean(peer_volumes):.3f}"
                ),
            )


def measure_survival_time() -> Iterator[Measurement]:
    """Halve a single front of parents and offspring, which is the slowest case."""
    rng = np.random.default_rng(0)
    for objective_count in (2, 3, 5, 10):
        for size in POPULATION_SIZES:
            objectives = np.abs(rng.normal(size=(2 * size, objective_count)))
            objectives /= np.linalg.norm(objectives, axis=1, keepdims=True)
            scores = np.pad(objectives, [(0, 0), (2, 0)])
            select_survivors(scores[:20], 10)  # Load the kernels before timing.
            archive_time = _measure_time(select_non_dominated, Population(objectives, scores))
            yield Measurement(
                f"survival, {objective_count} objectives, population {size:,}",
                _measure_time(select_survivors, scores, size),
                unit="ms",
                detail=f"filtering an archive of twice that size takes {archive_time:.3g} ms",
            )


def _measure_time(function: Callable[..., object], *arguments: object) -> float:
    start_time = time.process_time()
    function(*arguments)
    return 1000 * (time.process_time() - start_time)


def _create_problem(name: str, objective_count: int):
    distance_gene_count = {"dtlz1": 5}.get(name, 10)
    position_gene_count = (objective_count - 1) * (2 if name.startswith("wfg") else 1)
    return get_problem(name, n_obj=objective_count, n_var=position_gene_count + distance_gene_count)


def _compute_hypervolume(name: str, objectives: np.ndarray) -> float:
    """Return the dominated fraction of a box of `REFERENCE` times the true front's extent."""
    count = objectives.shape[1]
    nadir = 2 * np.arange(1, count + 1) if name.startswith("wfg") else {"dtlz1": 0.5}.get(name, 1)
    points = objectives / (REFERENCE * nadir)
    points = points[(points < 1).all(axis=1)]
    return moocore.hv_approx(points, ref=np.ones(count), nsamples=8192) if len(points) else 0.0


def run_skerry(name: str, objective_count: int, seed: int, **options: Any) -> float:
    """Return the hypervolume of the final population."""
    problem = _create_problem(name, objective_count)
    objectives: dict[str, Literal["min"]] = {f"f{index}": "min" for index in range(objective_count)}
    result = sk.evolve(
        problem.evaluate,
        sk.Reals(problem.xl, problem.xu),
        objectives=objectives,
        evaluations=EVALUATIONS,
        vectorized=True,
        workers=0,
        progress=False,
        seed=seed,
        **{"population": POPULATION} | options,
    )
    return _compute_hypervolume(name, result.population.fitness)


@functools.cache
def _compute_directions(objective_count: int) -> np.ndarray:
    return get_reference_directions("energy", objective_count, POPULATION, seed=1)


def run_nsga3(name: str, objective_count: int, seed: int) -> float:
    directions = _compute_directions(objective_count)
    problem = _create_problem(name, objective_count)
    result = minimize(problem, NSGA3(directions), ("n_eval", EVALUATIONS), seed=seed)
    return _compute_hypervolume(name, result.pop.get("F"))
