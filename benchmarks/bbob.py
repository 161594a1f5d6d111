"""Solution quality of the default algorithm on the 24 BBOB functions, against pycma and pygmo."""

import time
import warnings
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

import skerry as sk
from benchmarks.report import Measurement

FUNCTION_COUNT = 24
LAST_SEPARABLE_FUNCTION = 5
ERROR_TARGETS = 10 ** np.linspace(2, -8, 51)
STOP_ERROR = 9e-9  # just below the smallest target
SADE_POPULATION = 30


class BBOBProblem:
    """A BBOB function that records the error of every evaluation.

    With `is_rotated`, a separable function is rotated about its optimum, so it no longer separates.
    """

    def __init__(self, function_id: int, instance: int, dimension: int, is_rotated: bool):
        import ioh

        self._function = ioh.get_problem(function_id, instance, dimension)
        self.optimum = self._function.optimum.x
        self.optimal_value = self._function.optimum.y
        self.dimension = dimension
        self.errors: list[float] = []
        self._rotation = None
        if is_rotated and function_id <= LAST_SEPARABLE_FUNCTION:
            gaussian = np.random.default_rng(instance).normal(size=(dimension, dimension))
            self._rotation = np.linalg.qr(gaussian).Q

    def __call__(self, genomes):
        genomes = np.asarray(genomes)
        if self._rotation is not None:
            genomes = (genomes - self.optimum) @ self._rotation + self.optimum
        values = np.array(self._function(genomes.tolist()))
        self.errors += np.atleast_1d(values - self.optimal_value).tolist()
        return values

    def compute_target_fraction(self, budget: int) -> float:
        """Return the fraction of ERROR_TARGETS reached within the first `budget` evaluations."""
        return (min(self.errors[:budget]) <= ERROR_TARGETS).mean()


def run_skerry(problem: BBOBProblem, budget: int, seed: int) -> None:
    sk.minimize(
        problem,
        sk.Reals(-5, 5, problem.dimension),
        evaluations=budget,
        target=problem.optimal_value + STOP_ERROR,
        vectorized=True,
        workers=0,
        progress=False,
        seed=seed,
    )


def run_pycma(problem: BBOBProblem, budget: int, seed: int, use_surrogate: bool = False) -> None:
    """Run IPOP-CMA-ES, or lq-CMA-ES if `use_surrogate` is true."""
    import cma

    rng = np.random.default_rng(seed)
    options = {
        "bounds": [-5, 5],
        "maxfevals": budget,
        "verbose": -9,
        "seed": seed,
        "ftarget": problem.optimal_value + STOP_ERROR,
    }
    initial_sigma = 2
    minimize = cma.fmin_lq_surr2 if use_surrogate else cma.fmin2
    with warnings.catch_warnings(action="ignore"):
        minimize(
            lambda genome: float(problem(genome)),
            lambda: rng.uniform(-4, 4, problem.dimension),
            initial_sigma,
            options,
            restarts=9,
        )


def run_sade(problem: BBOBProblem, budget: int, seed: int) -> None:
    """Run pygmo's self-adaptive differential evolution."""
    import pygmo

    # pygmo copies its problem object. A closure keeps the recorded errors in `problem`.
    class PygmoProblem:
        def fitness(self, genome):
            return [float(problem(genome))]

        def get_bounds(self):
            return [-5] * problem.dimension, [5] * problem.dimension

    population = pygmo.population(PygmoProblem(), size=SADE_POPULATION, seed=seed)
    algorithm = pygmo.sade(budget // SADE_POPULATION, ftol=0, xtol=0, seed=seed)
    pygmo.algorithm(algorithm).evolve(population)


@dataclass(frozen=True)
class Solver:
    name: str
    run: Callable[[BBOBProblem, int, int], None]
    budget_factor: int = 1


@dataclass(frozen=True)
class Experiment:
    dimension: int
    budget: int
    peers: Sequence[Solver]
    instances: Sequence[int] = (6, 7, 8)  # skerry's defaults were tuned on instances 1 to 3
    is_rotated: bool = False


SKERRY = Solver("skerry", run_skerry)
LQ_CMAES = Solver("lq-CMA-ES", partial(run_pycma, use_surrogate=True))
IPOP = Solver("IPOP", run_pycma)
SADE = Solver("sade", run_sade)
IPOP_DOUBLE_BUDGET = Solver("IPOP (2x budget)", run_pycma, budget_factor=2)
SADE_DOUBLE_BUDGET = Solver("sade (2x budget)", run_sade, budget_factor=2)

EXPERIMENTS = [
    Experiment(dimension=10, budget=300, peers=[LQ_CMAES], instances=range(6, 11)),
    Experiment(dimension=10, budget=300, peers=[LQ_CMAES], instances=range(6, 11), is_rotated=True),
    Experiment(dimension=10, budget=10_000, peers=[IPOP_DOUBLE_BUDGET, SADE_DOUBLE_BUDGET]),
    Experiment(dimension=10, budget=10_000, peers=[IPOP_DOUBLE_BUDGET], is_rotated=True),
    Experiment(dimension=2, budget=2000, peers=[IPOP, SADE]),
    Experiment(dimension=40, budget=40_000, peers=[IPOP, SADE], instances=[6]),
]


def run_benchmark(arguments: Namespace) -> Iterator[Measurement]:
    for experiment in EXPERIMENTS:
        fraction, seconds = _score_solver(SKERRY, experiment)
        peer_fractions, peer_details = [], []
        for peer in experiment.peers:
            peer_fraction, peer_seconds = _score_solver(peer, experiment)
            peer_fractions.append(peer_fraction)
            peer_details.append(f"{peer.name} {peer_fraction:.3f} in {peer_seconds:.2f} s")
        label = f"BBOB {experiment.dimension}-D, {experiment.budget:,} evaluations"
        if experiment.is_rotated:
            label += ", all rotated"
        yield Measurement(
            label,
            fraction,
            unit="of targets",
            detail=f"in {seconds:.2f} s; {', '.join(peer_details)}",
            min_target=round(max(peer_fractions), 3),
        )


def _score_solver(solver: Solver, experiment: Experiment) -> tuple[float, float]:
    """Return the mean fraction of targets reached and the mean seconds per run."""
    budget = solver.budget_factor * experiment.budget
    fractions = np.empty((FUNCTION_COUNT, len(experiment.instances)))
    start_time = time.perf_counter()
    for row in range(FUNCTION_COUNT):
        for column, instance in enumerate(experiment.instances):
            problem = BBOBProblem(row + 1, instance, experiment.dimension, experiment.is_rotated)
            seed = 100 * instance + row
            solver.run(problem, budget, seed)
            fractions[row, column] = problem.compute_target_fraction(budget)
    return fractions.mean(axis=1).mean(), (time.perf_counter() - start_time) / fractions.size
