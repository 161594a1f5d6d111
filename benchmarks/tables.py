"""Accuracy and formula size of symbolic regression on real data sets, against Operon."""

import csv
import sys
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import train_test_split

from benchmarks.comparison import (
    OPERON_CRITERIA,
    SUBSETS,
    FormulaScore,
    Split,
    score_operon,
    score_skerry,
)
from benchmarks.report import Measurement
from skerry.regression.commands.dataset import Dataset
from skerry.tables.reader import read_table

SKERRY_SECONDS = 5
OPERON_SECONDS = 10
TARGET_R2, TARGET_NODE_COUNT = 0.888, 20
"""For the medians over all tables."""
MISSING_VALUE_CODES = {"AirQualityUCI.csv": [-200.0]}  # from the data set's description

# Indices into the last two axes of the score array.
SKERRY, LINEAR_MODEL, FIRST_OPERON_MODEL = range(3)
R2 = FormulaScore._fields.index("r2")


def run_benchmark(arguments: Namespace) -> Iterator[Measurement]:
    if not arguments.data:
        return
    directory = arguments.data / "regression"
    with (directory / "targets.csv").open() as file:
        target_columns = {row["file"]: row["target"] for row in csv.DictReader(file)}

    scores_by_table = []
    for file_name, target_column in target_columns.items():
        table_scores = _score_table(directory / file_name, target_column, arguments.splits)
        print(f"  {file_name}", np.median(table_scores, axis=0).round(3).tolist(), file=sys.stderr)
        scores_by_table.append(table_scores)
    scores = np.array(scores_by_table)  # (tables, splits, models, 2)

    for subset_name, subset in SUBSETS.items():
        yield from _compare_with_operon(subset_name, np.median(scores[subset], axis=(0, 1)))
    r2, node_count = np.median(scores[:, :, SKERRY], axis=(0, 1))
    yield Measurement("tables: median R²", r2, min_target=TARGET_R2)
    yield Measurement("tables: median size", node_count, unit="nodes", max_target=TARGET_NODE_COUNT)
    r2_margins = scores[:, :, SKERRY, R2] - scores[:, :, LINEAR_MODEL, R2]
    yield Measurement(
        "tables: minimum margin over a linear model",
        r2_margins.min(),
        unit="R²",
        detail=list(target_columns)[r2_margins.min(axis=1).argmin()],
        min_target=-0.03,
    )


def _score_table(path: Path, target_column: str, split_count: int) -> np.ndarray:
    """Return (splits, models, 2): the test R² and the node count of each model on each split."""
    missing_value_codes = MISSING_VALUE_CODES.get(path.name)
    dataset = Dataset.from_table(read_table(path), target_column, missing_codes=missing_value_codes)
    # Duplicate rows would leak from the training set into the test set.
    rows = np.unique(np.column_stack([dataset.inputs, dataset.target]), axis=0)
    scores = []
    for seed in range(split_count):
        x_train, x_test, y_train, y_test = train_test_split(
            rows[:, :-1], rows[:, -1], test_size=0.25, random_state=seed
        )
        split = Split(x_train=x_train, x_test=x_test, y_train=y_train, y_test=y_test)
        linear_r2 = LinearRegression().fit(x_train, y_train).score(x_test, y_test)
        scores.append(
            [
                score_skerry(split, seconds=SKERRY_SECONDS, seed=seed),
                FormulaScore(r2=linear_r2, node_count=0),
                *score_operon(split, seconds=OPERON_SECONDS, seed=seed),
            ]
        )
    return np.array(scores)


def _compare_with_operon(subset_name: str, median_scores: np.ndarray) -> Iterator[Measurement]:
    r2, node_count = median_scores[SKERRY]
    operon_scores = zip(OPERON_CRITERIA, median_scores[FIRST_OPERON_MODEL:], strict=True)
    for criterion, (operon_r2, operon_node_count) in operon_scores:
        detail = f"against Operon with {criterion}"
        yield Measurement(
            f"tables, {subset_name}: median R²", r2, detail=detail, min_target=round(operon_r2, 3)
        )
        yield Measurement(
            f"tables, {subset_name}: median formula size",
            node_count,
            unit="nodes",
            detail=detail,
            max_target=operon_node_count,
        )
