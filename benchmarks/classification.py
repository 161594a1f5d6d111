"""`SymbolicClassifier` against logistic regression and a random forest, and each loss's speed."""

import time
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from sklearn import datasets
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import skerry as sk
from benchmarks.report import Measurement
from skerry.regression.commands.dataset import Dataset
from skerry.tables.reader import read_table

MIN_GOOD_WINE_QUALITY = 6
SPEED_ROW_COUNTS = (300, 4096)
SPEED_GENERATIONS = 100
MAX_TIME_RATIO = 2

_Table = tuple[np.ndarray, np.ndarray]


def run_benchmark(arguments: Namespace) -> Iterator[Measurement]:
    for name, table in _load_tables(arguments.data).items():
        scores = [_score_split(table, seed) for seed in range(arguments.splits)]
        (accuracy, loss, size), linear, forest = np.mean(scores, axis=0)
        detail = "logistic regression {:.3f}, random forest {:.3f}"
        yield Measurement(f"{name}: accuracy", accuracy, detail=detail.format(linear[0], forest[0]))
        yield Measurement(f"{name}: log loss", loss, detail=detail.format(linear[1], forest[1]))
        yield Measurement(
            f"{name}: formula size",
            size,
            unit="nodes",
            detail=f"a linear formula has {linear[2]:g}",
        )


def measure_loss_speed(_: Namespace) -> Iterator[Measurement]:
    """Time whole fits of a noisy law, which no search ends early."""
    for row_count in SPEED_ROW_COUNTS:
        rng = np.random.default_rng(0)
        x = rng.uniform(1, 3, (row_count, 5))
        law = x[:, 0] * x[:, 1] / x[:, 2] + np.sin(2 * x[:, 3]) - 2
        y = 3 * law + rng.logistic(size=row_count)
        reference_seconds = _time_fit(sk.SymbolicRegressor(), x, y)
        for estimator, target in [
            (sk.SymbolicRegressor(loss="absolute_error"), y),
            (sk.SymbolicRegressor(loss="huber"), y),
            (sk.SymbolicClassifier(), y > 0),
        ]:
            yield Measurement(
                f"{estimator.loss}, {row_count:,} rows: time relative to the squared error",
                _time_fit(estimator, x, target) / reference_seconds,
                max_target=MAX_TIME_RATIO,
            )


def _time_fit(
    estimator: sk.SymbolicRegressor | sk.SymbolicClassifier, x: np.ndarray, y: np.ndarray
) -> float:
    estimator.set_params(generations=1, random_state=0).fit(x, y)  # compiles the kernels
    start_time = time.process_time()
    estimator.set_params(generations=SPEED_GENERATIONS).fit(x, y)
    return time.process_time() - start_time


def _load_tables(data_directory: Path | None) -> dict[str, _Table]:
    iris, species = datasets.load_iris(return_X_y=True)
    wines, cultivars = datasets.load_wine(return_X_y=True)
    images, digits = datasets.load_digits(return_X_y=True)
    tables = {
        "breast cancer": datasets.load_breast_cancer(return_X_y=True),
        "iris, versicolor": (iris, species == 1),
        "wine, second cultivar": (wines, cultivars == 1),
        "digits, odd": (images, digits % 2 == 1),
    }
    for color in ("red", "white") if data_directory else ():
        path = data_directory / "regression" / f"winequality-{color}.csv"
        dataset = Dataset.from_table(read_table(path), "quality")
        # Duplicate rows would leak from the training set into the test set.
        inputs, rows = np.unique(dataset.inputs, axis=0, return_index=True)
        tables[f"{color} wine quality"] = inputs, dataset.target[rows] >= MIN_GOOD_WINE_QUALITY
    return tables


def _score_split(table: _Table, seed: int) -> list[tuple[float, float, float]]:
    """Return the test accuracy, the test log loss and the formula size of each model."""
    x_train, x_test, y_train, y_test = train_test_split(
        *table, test_size=0.25, random_state=seed, stratify=table[1]
    )
    symbolic = sk.SymbolicClassifier(random_state=seed).fit(x_train, y_train)
    linear = make_pipeline(StandardScaler(), LogisticRegression()).fit(x_train, y_train)
    forest = RandomForestClassifier(random_state=seed).fit(x_train, y_train)
    linear_size = 4 * np.count_nonzero(linear[-1].coef_) + 1
    return [
        (model.score(x_test, y_test), log_loss(y_test, model.predict_proba(x_test)), size)
        for model, size in [
            (symbolic, symbolic.model_.size),
            (linear, linear_size),
            (forest, np.nan),
        ]
    ]
