"""Recovery of simple laws among irrelevant columns, and of curves from 10 to 20 rows."""

from argparse import Namespace
from collections.abc import Iterator

from benchmarks.law_solvers import Solver, count_by_subset, fit_skerry, list_peer_solvers
from benchmarks.laws import sample_short_curve, sample_with_irrelevant_columns
from benchmarks.report import Measurement

IRRELEVANT_SAMPLE_COUNT = 50
CURVE_COUNT = 60


def run_benchmark(arguments: Namespace) -> Iterator[Measurement]:
    yield from _measure_solver("skerry", fit_skerry)


def compare_peers(arguments: Namespace) -> Iterator[Measurement]:
    for name, solver in list_peer_solvers().items():
        yield from _measure_solver(name, solver)


def _measure_solver(name: str, solver: Solver) -> Iterator[Measurement]:
    def get_target(fraction: float) -> int | None:
        return round(fraction * len(fits)) if solver is fit_skerry else None

    fits = [solver(sample_with_irrelevant_columns(i), i) for i in range(IRRELEVANT_SAMPLE_COUNT)]
    label = f"irrelevant columns: {name}"
    outcomes = [fit.is_recovered for fit in fits]
    yield count_by_subset(f"{label}, recovered", outcomes, min_target=get_target(0.8))
    outcomes = [fit.uses_irrelevant_column for fit in fits]
    yield count_by_subset(f"{label}, uses one", outcomes, max_target=get_target(0.02))

    fits = [solver(sample_short_curve(index), index) for index in range(CURVE_COUNT)]
    label = f"10 to 20 rows: {name}"
    outcomes = [fit.is_on_front for fit in fits]
    yield count_by_subset(f"{label}, on the front", outcomes, min_target=get_target(0.9))
    outcomes = [fit.is_recovered for fit in fits]
    yield count_by_subset(f"{label}, selected", outcomes, min_target=get_target(0.8))
