"""Solution quality on OR-Library's multidimensional knapsacks, against Chu and Beasley's GA."""

import csv
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.report import Measurement
from skerry.problems.mkp.reader import read_mknap
from skerry.problems.mkp.solver import solve_mknap

FILE_NAMES = ("mknapcb1.txt", "mknapcb5.txt", "mknapcb9.txt")
INSTANCES_PER_FILE = 30
SECONDS = 10
# Up to this item count the reference values are proven optima, so a run stops on reaching them.
MAX_PROVEN_ITEM_COUNT = 100


def run_benchmark(arguments: Namespace) -> Iterator[Measurement]:
    if not arguments.data:
        return
    for file_name in FILE_NAMES:
        gaps = np.array(list(_compute_gaps(arguments.data / "mknap", file_name)))
        mean_gap, mean_reference_gap = gaps.mean(axis=0)
        better_count = (gaps[:, 0] < gaps[:, 1]).sum()
        worse_count = (gaps[:, 0] > gaps[:, 1]).sum()
        yield Measurement(
            f"{file_name} in {SECONDS} s: mean gap",
            round(mean_gap, 4),
            unit="%",
            detail=f"better on {better_count}, worse on {worse_count} of {len(gaps)}",
            max_target=round(mean_reference_gap, 4),
        )


def _compute_gaps(directory: Path, file_name: str) -> Iterator[np.ndarray]:
    """Yield skerry's and the reference's percentage gap to the LP bound, for each instance."""
    with (directory / "references.csv").open() as file:
        references = [row for row in csv.DictReader(file) if row["file"] == file_name]
    for reference in references[:INSTANCES_PER_FILE]:
        index = int(reference["index"])
        best_known = float(reference["best_known"])
        instance = read_mknap(directory / file_name, index)
        target = best_known if len(instance.values) <= MAX_PROVEN_ITEM_COUNT else None
        best = solve_mknap(
            instance, seconds=SECONDS, target=target, seed=index, workers=0, progress=False
        ).best
        assert (instance.weights @ best.genome <= instance.capacities).all()
        yield 100 * (1 - np.array([best.fitness, best_known]) / float(reference["lp_bound"]))
