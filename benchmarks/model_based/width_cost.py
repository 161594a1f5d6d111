"""The quality that width costs at a fixed budget, relative to `concurrency=1`."""

import itertools
from argparse import Namespace
from collections.abc import Iterator, Sequence

import numpy as np

from benchmarks.model_based.problems import HALVES, list_names, make_problem
from benchmarks.model_based.runs import run_skerry
from benchmarks.report import Measurement
from skerry.api.concurrency import compute_auto_limit

WIDTHS = (1, 2, 8, 64)
MIN_PERCENTAGE = 90  # for a width that a call without `workers` or `concurrency` may get


def measure_at_100(arguments: Namespace) -> Iterator[Measurement]:
    for family in ("bbob", "fronts"):
        for half in HALVES:
            names = list_names(family, [half])
            yield from compare_widths(f"{family}, {half}", names, 100, arguments.seeds or 2)


def measure_at_1000(arguments: Namespace) -> Iterator[Measurement]:
    for half in HALVES:
        names = list_names("bbob", [half])[::2]
        yield from compare_widths(f"bbob, {half}", names, 1000, arguments.seeds or 1)


def measure_at_10000(arguments: Namespace) -> Iterator[Measurement]:
    for half in HALVES:
        names = list_names("bbob", [half])[::2]
        yield from compare_widths(f"bbob, {half}", names, 10_000, arguments.seeds or 1)


def compare_widths(
    label: str, names: Sequence[str], budget: int, seed_count: int
) -> Iterator[Measurement]:
    default_width = compute_auto_limit(budget)
    scores = {}
    for width in sorted({*WIDTHS, default_width}):
        scores[width] = np.mean(
            [
                run_skerry(make_problem(name, seed), budget, width, seed).get_score(budget)
                for name, seed in itertools.product(names, range(seed_count))
            ]
        )
        if width > 1:
            yield Measurement(
                f"{label}, {budget:,} evaluations, concurrency {width}",
                100 * scores[width] / scores[1],
                unit="% of width 1",
                detail=(
                    f"score {scores[width]:.3f} against {scores[1]:.3f}, "
                    f"{len(names) * seed_count} runs; "
                    f"the default on {max(WIDTHS)} cores is {default_width}"
                ),
                min_target=MIN_PERCENTAGE if width <= default_width else None,
            )
