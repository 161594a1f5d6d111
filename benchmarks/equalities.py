"""Equality constraints: the CEC 2006 problems, against an epsilon-constrained DE."""

import math
from argparse import Namespace
from collections.abc import Iterator
from typing import Any

import numpy as np
import pygmo

import skerry as sk
from benchmarks.report import Measurement

TOLERANCE = 1e-4
"""The margin of an equality, and the largest error in the objective that counts as solved."""
EVALUATIONS, BASELINE_EVALUATIONS = 25_000, 50_000
SMALL_BUDGETS = (100, 1000)
SEED_COUNT = 10
PROBLEM_NUMBERS = (3, 5, 11, 13, 14, 15, 17, 21, 22, 23)
"""All with equalities but g20, which has no known feasible point."""
FORMS = ("two-sided", "absolute", "function")


class SuiteProblem:
    """One of pygmo's problems, with its genes in a random order."""

    def __init__(self, number: int, seed: int) -> None:
        source = pygmo.cec2006(number)
        self._problem = pygmo.problem(source)
        self._equality_count = self._problem.get_nec()
        self.optimum = self._problem.fitness(source.best_known())[0]
        order = np.random.default_rng(seed).permutation(self._problem.get_nx())
        self._inverse_order = order.argsort()
        self.low, self.high = (bound[order] for bound in self._problem.get_bounds())

    def evaluate(self, genome: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """Return the objective, the equalities and the inequalities."""
        values = self._problem.fitness(genome[self._inverse_order])
        return values[0], values[1 : 1 + self._equality_count], values[1 + self._equality_count :]

    def compute_excess(self, genome: np.ndarray) -> np.ndarray:
        _, equalities, inequalities = self.evaluate(genome)
        return np.append(np.abs(equalities) - TOLERANCE, inequalities)


def run_benchmark(arguments: Namespace) -> Iterator[Measurement]:
    seeds = range(arguments.seeds or SEED_COUNT)
    for number in PROBLEM_NUMBERS:
        baseline_count = sum(run_epsilon_de(number, seed) <= TOLERANCE for seed in seeds)
        for form in FORMS:
            runs = [run_default(number, seed, form, evaluations=EVALUATIONS) for seed in seeds]
            errors, evaluation_counts = np.array(runs).T
            yield Measurement(
                f"g{number:02}, {form}: solved",
                100 * np.mean(errors <= TOLERANCE),
                unit="% of runs",
                detail=(
                    f"median {np.median(evaluation_counts):,.0f} evaluations; "
                    f"epsilon DE solves {baseline_count} of {len(seeds)}"
                ),
                min_target=90 if baseline_count else None,
            )
    for budget in SMALL_BUDGETS:
        for form in FORMS:
            errors = np.array(
                [
                    run_default(number, seed, form, evaluations=budget)[0]
                    for number in PROBLEM_NUMBERS
                    for seed in seeds
                ]
            )
            yield Measurement(
                f"{budget} evaluations, {form}: feasible",
                100 * np.isfinite(errors).mean(),
                unit="% of runs",
                detail=f"solved {np.mean(errors <= TOLERANCE):.0%}",
            )


def run_default(number: int, seed: int, form: str, **options: Any) -> tuple[float, int]:
    """Return the error, which is infinite without a feasible genome, and the evaluations used."""
    problem = SuiteProblem(number, seed)

    def compute_outputs(genome):
        objective, equalities, inequalities = problem.evaluate(genome)
        if form == "function":
            return objective
        equalities = np.abs(equalities) if form == "absolute" else equalities
        return {"f": objective, "h": equalities, "g": inequalities if len(inequalities) else -1.0}

    constraints: Any = {
        "two-sided": {"h": {"min": -TOLERANCE, "max": TOLERANCE}, "g": {"max": 0}},
        "absolute": {"h": {"max": TOLERANCE}, "g": {"max": 0}},
        "function": problem.compute_excess,
    }[form]
    result = sk.evolve(
        compute_outputs,
        sk.Reals(problem.low, problem.high),
        objectives={"f": "min"},
        constraints=constraints,
        target=problem.optimum + TOLERANCE,
        workers=0,
        progress=False,
        seed=seed,
        **options,
    )
    error = result.best.fitness - problem.optimum if result.feasible else math.inf
    return error, result.evaluations


def run_epsilon_de(number: int, seed: int, size: int = 40) -> float:
    """Return the error of DE/rand/1/bin with the epsilon comparison of Takahama and Sakai (2006).

    The level starts at the violation of the best fifth, and is 0 from half of the budget.
    """
    problem, rng = SuiteProblem(number, seed), np.random.default_rng(seed)

    def compute_scores(genomes):
        objectives, equalities, inequalities = map(
            np.array, zip(*map(problem.evaluate, genomes), strict=True)
        )
        excess = np.hstack([np.abs(equalities) - TOLERANCE, inequalities]).clip(min=0)
        return np.nan_to_num([excess.sum(axis=1), objectives], nan=np.inf)

    genomes = rng.uniform(problem.low, problem.high, (size, len(problem.low)))
    scores, lowest = compute_scores(genomes), math.inf
    first_level, generation_count = np.quantile(scores[0], 0.2), BASELINE_EVALUATIONS // size
    for generation in range(1, generation_count):
        level = first_level * max(1 - 2 * generation / generation_count, 0) ** 5
        base, first, second = genomes[rng.random((size, size)).argsort()[:, :3].T]
        is_crossed = rng.random(genomes.shape) < 0.9
        is_crossed[np.arange(size), rng.integers(genomes.shape[1], size=size)] = True
        trials = np.where(is_crossed, base + 0.7 * (first - second), genomes)
        clipped = trials.clip(problem.low, problem.high)
        trials = np.where(trials == clipped, trials, (genomes + clipped) / 2)
        trial_scores = compute_scores(trials)
        lowest = trial_scores[1, trial_scores[0] == 0].min(initial=lowest)
        old, new = np.maximum(scores[0], level), np.maximum(trial_scores[0], level)
        wins = (new < old) | (new == old) & (trial_scores[1] <= scores[1])
        genomes[wins], scores[:, wins] = trials[wins], trial_scores[:, wins]
    return lowest - problem.optimum
