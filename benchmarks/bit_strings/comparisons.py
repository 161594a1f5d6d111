"""The default beside the recorded peers: evaluations to the optimum, results, and speed."""

import argparse
import functools
import json
import math
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

import skerry as sk
from benchmarks.bit_strings.problems import (
    EXTRA_NAMES,
    GENE_COUNT,
    PBO_NAMES,
    BitProblem,
    create_problem,
    is_held_out,
)
from benchmarks.bit_strings.solvers import PEERS, Recorder, run_gomea, run_skerry
from benchmarks.report import Measurement, format_rates

PEER_RUNS_PATH = Path(__file__).with_name("peer_runs.json")
SEED_COUNT_BY_BUDGET = {2000: 10, 100_000: 5}
LINKAGE_NAMES = ("ConcatenatedTrap", "IsingRing", "IsingTorus")
MAX_STANDARD_ERRORS = 2
"""A result counts as level with a peer's within this many standard errors of their difference."""

Solver = Callable[[Recorder, int], None]


def run_seeds(solver: Solver, name: str, budget: int, seed_count: int | None = None) -> np.ndarray:
    """Return each run's best fitness and its evaluations to the optimum, at most `budget`."""
    results = []
    for seed in range(seed_count or SEED_COUNT_BY_BUDGET[budget]):
        recorder = Recorder(create_problem(name, seed), budget)
        solver(recorder, seed)
        results.append((recorder.best_fitness, recorder.evaluation_count))
    return np.array(results)


def record_peer_runs() -> None:
    lines = [
        f'"{name}|{budget}|{peer}": {json.dumps(run_seeds(solver, name, budget).round(6).tolist())}'
        for name in (*PBO_NAMES, *EXTRA_NAMES)
        for budget in SEED_COUNT_BY_BUDGET
        for peer, solver in PEERS.items()
    ]
    PEER_RUNS_PATH.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def compare_evaluations_to_optimum(arguments: argparse.Namespace) -> Iterator[Measurement]:
    """An unsolved run counts as its budget, which favors gomea."""
    budget, ratios = 100_000, []
    for name in LINKAGE_NAMES:
        count = run_seeds(run_skerry, name, budget, arguments.seeds)[:, 1].mean()
        peer_count = _read_peer_runs(name, budget, "gomea")[:, 1].mean()
        ratios.append(count / peer_count)
        yield Measurement(name, count, unit="evaluations", detail=f"gomea {peer_count:,.0f}")
    mean_ratio = math.prod(ratios) ** (1 / len(ratios))
    yield Measurement("Geometric mean", mean_ratio, unit="x gomea", max_target=0.5)
    count, genetic_count = (
        run_seeds(solver, "OneMax", budget, arguments.seeds)[:, 1].mean()
        for solver in (run_skerry, functools.partial(run_skerry, algorithm=sk.GA()))
    )
    detail = f"{count:,.0f} evaluations, GA {genetic_count:,.0f}"
    yield Measurement("OneMax", count / genetic_count, unit="x GA", detail=detail, max_target=1)


def compare_results(arguments: argparse.Namespace) -> Iterator[Measurement]:
    for budget in SEED_COUNT_BY_BUDGET:
        for name in (*PBO_NAMES, *EXTRA_NAMES):
            values = run_seeds(run_skerry, name, budget, arguments.seeds)[:, 0].round(6)
            runs = {peer: _read_peer_runs(name, budget, peer)[:, 0] for peer in PEERS}
            peer = max(runs, key=lambda peer: runs[peer].mean())
            variance = sum(sample.var(ddof=1) / len(sample) for sample in (values, runs[peer]))
            yield Measurement(
                f"{name} ({'held-out' if is_held_out(name) else 'tuning'}), {budget:,} evaluations",
                (values.mean() - runs[peer].mean()) / max(math.sqrt(variance), 1e-6),
                unit="standard errors",
                detail=f"skerry {values.mean():.5g}, {peer} {runs[peer].mean():.5g}",
                min_target=-MAX_STANDARD_ERRORS,
            )


def compare_speed(_arguments: argparse.Namespace) -> Iterator[Measurement]:
    """Time both with a Python function of about a microsecond, whose optimum neither reaches."""
    weights = np.random.default_rng(0).normal(size=GENE_COUNT)
    problem = BitProblem(lambda bits: -abs(weights.dot(bits) - 1), GENE_COUNT, math.inf)
    for budget in (100_000, 1_000_000):
        rates = {
            name: budget / min(_time_solver(solver, problem, budget, seed) for seed in range(2))
            for name, solver in (("skerry", run_skerry), ("gomea", run_gomea))
        }
        yield Measurement(
            f"Evaluations a second, {budget:,} evaluations",
            rates["skerry"] / rates["gomea"],
            unit="x gomea",
            detail=format_rates(**rates),
            min_target=2,
        )


def _time_solver(solver: Solver, problem: BitProblem, budget: int, seed: int) -> float:
    recorder = Recorder(problem, budget)
    recorder.evaluate = problem.function
    start_time = time.process_time()
    solver(recorder, seed)
    return time.process_time() - start_time


def _read_peer_runs(name: str, budget: int, peer: str) -> np.ndarray:
    return np.array(json.loads(PEER_RUNS_PATH.read_text())[f"{name}|{budget}|{peer}"])
