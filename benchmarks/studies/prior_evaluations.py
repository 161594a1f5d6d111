"""Widening a bound: a run with prior evaluations, against a cold run of twice its budget."""

from argparse import Namespace
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

import skerry as sk
from benchmarks.model_based.problems import HALVES, Problem, list_names, make_problem, needs_data
from benchmarks.model_based.runs import evolve_problem
from benchmarks.report import Measurement

PRIOR_COUNT, COLD_BUDGET, CONCURRENCY = 100, 100, 4
GAPS = (0.05, 0.3)
"""The distance from the narrow space to the cold run's best, as a fraction of the wide range."""


def run_benchmark(arguments: Namespace) -> Iterator[Measurement]:
    for family in ("bbob", "constrained", "mixed", "fronts"):
        for half in HALVES:
            names = [
                name
                for name in list_names(family, [half])
                if arguments.data or not needs_data(name)
            ]
            scores = [
                compare_runs(make_problem(name, seed, arguments.data), seed)
                for name in names
                for seed in range(arguments.seeds or 2)
            ]
            for gap, means in zip(GAPS, np.mean(scores, axis=0), strict=True):
                prior_score, warm_score, cold_score = means
                yield Measurement(
                    f"{family}, {half}, gap {gap:.0%}: {COLD_BUDGET // 2} new evaluations",
                    round(warm_score, 3),
                    unit="score",
                    detail=f"the prior evaluations alone: {prior_score:.3f}; {len(scores)} runs",
                    min_target=round(cold_score, 3),
                )


def compare_runs(problem: Problem, seed: int) -> list[list[float]]:
    """Return for each gap the scores of the narrow run, the widened run and the cold run."""
    cold = record_run(problem, COLD_BUDGET, seed)
    best_row = cold.iloc[problem.stack_objectives(cold.to_dict("records"))[:, 0].argmin()]
    scores = []
    for gap in GAPS:
        narrow_problem = replace(problem, space=exclude_best(problem.space, best_row, gap))
        priors = record_run(narrow_problem, PRIOR_COUNT, seed + 100)
        warm = record_run(problem, COLD_BUDGET // 2, seed + 200, prior_evaluations=priors)
        tables = priors, pd.concat([priors, warm]), cold
        scores.append([problem.compute_curve(table.to_dict("records"))[-1] for table in tables])
    return scores


def record_run(problem: Problem, budget: int, seed: int, **options) -> pd.DataFrame:
    rows = []

    def evaluate_and_record(genome):
        values = problem.evaluate(genome)
        is_dict = isinstance(genome, dict)
        rows.append((genome if is_dict else {f"x{i}": x for i, x in enumerate(genome)}) | values)
        return values

    recorded = replace(problem, evaluate=evaluate_and_record)
    evolve_problem(recorded, evaluations=budget, concurrency=CONCURRENCY, seed=seed, **options)
    return pd.DataFrame(rows)


def exclude_best(space, best_row: pd.Series, gap: float):
    """Move the nearer bound of the first real parameter to `gap` beyond its best value."""
    if isinstance(space, sk.Reals):
        low, high = space.low.copy(), space.high.copy()
        low[0], high[0] = _narrow_range(low[0], high[0], best_row["x0"], gap)
        return sk.Reals(low, high)
    name, real = next((name, item) for name, item in space.items() if isinstance(item, sk.Real))
    genes = _narrow_range(*real.get_gene_bounds(), real.encode_value(best_row[name], True), gap)
    low, high = real.decode_genes(list(genes))
    return space | {name: replace(real, low=low, high=high)}


def _narrow_range(low: float, high: float, best: float, gap: float) -> tuple[float, float]:
    distance = gap * (high - low)
    return (low, best - distance) if best > (low + high) / 2 else (best + distance, high)
