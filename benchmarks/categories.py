"""Symbolic regression with categorical columns, beside one-hot encoding of the same columns."""

import sys
import time
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import sympy
from sklearn.model_selection import train_test_split

import skerry as sk
from benchmarks.law_recovery import is_recovered
from benchmarks.report import Measurement

# The constants a and b differ by category.
LAWS = (
    "a*exp(-b*x0/2)",
    "a*x0/(x0 + b)",
    "a*x0**b",
    "a*(1 - exp(-b*x0/2))",
    "a*x1*exp(-b/x0)",
    "a/(1 + 9*exp(-b*x0))",
    "a*sin(b*x0)",
    "x0*x1**2/(x0 + 1) + a",
)
CATEGORY_COUNTS = (2, 6, 15, 50)
NOISE_LEVELS = (0.0, 0.03)
"""Relative to the standard deviation of the target."""
AUTO_MPG_COLUMNS = ["mpg", "cylinders", "volume", "power", "weight", "time", "year", "origin"]


def run_benchmark(arguments: Namespace) -> Iterator[Measurement]:
    for noise in NOISE_LEVELS:
        results = [_score_law(index, noise) for index in range(len(LAWS))]
        yield Measurement(
            f"categories, {noise:.0%} noise: laws recovered",
            sum(is_found for is_found, _ in results),
            unit=f"of {len(LAWS)}",
        )
        yield _compare_scores(f"{noise:.0%} noise", [scores for _, scores in results])
    if arguments.data:
        for name, X, y in _read_tables(arguments.data / "regression"):
            splits = (train_test_split(X, y, random_state=seed) for seed in range(arguments.splits))
            yield _compare_scores(name, [_score_encodings(*split)[1] for split in splits])


def _score_law(index: int, noise: float) -> tuple[bool, np.ndarray]:
    """Fit a table that also has an irrelevant categorical column. The test rows have no noise."""
    rng = np.random.default_rng(index)
    law = sympy.sympify(LAWS[index])
    category_count = CATEGORY_COUNTS[(index + bool(noise)) % len(CATEGORY_COUNTS)]
    row_count = max(200, 12 * category_count)
    codes = np.arange(2 * row_count) % category_count
    inputs = rng.uniform([0.2, 1], [5, 3], (2 * row_count, 2))
    a, b = rng.uniform([[1], [0.5]], [[5], [2.5]], (2, category_count)).round(2)
    y = sympy.lambdify(sympy.symbols("x0 x1 a b"), law)(*inputs.T, a[codes], b[codes])
    X = pd.DataFrame(inputs, columns=["x0", "x1"])
    X["group"], X["irrelevant"] = pd.Categorical(codes), rng.choice(list("pqrs"), len(X))
    y_train = y[:row_count] + noise * y.std() * rng.normal(size=row_count)
    model, scores = _score_encodings(X[:row_count], X[row_count:], y_train, y[row_count:])

    table = model.category_constants_.get("group", pd.DataFrame())
    constant_count = len(law.free_symbols & set(sympy.symbols("a b")))
    if list(model.category_constants_) != ["group"] or table.shape[1] != constant_count:
        return False, scores
    group = sympy.Symbol("group")
    values = {sympy.Function(name)(group): value for name, value in table.iloc[0].items()}
    first_formula = str(sympy.sympify(model.formula_).subs(values))
    first_law = law.subs({"a": sympy.Rational(str(a[0])), "b": sympy.Rational(str(b[0]))})
    return is_recovered(first_formula, first_law, inputs[:100]), scores


def _read_tables(directory: Path) -> Iterator[tuple[str, pd.DataFrame, pd.Series]]:
    friction = pd.read_csv(directory / "FrictionDyn-OneHot.csv").drop_duplicates()
    indicators = friction.filter(like="exp_")
    X = friction.drop(columns=["target", *indicators]).assign(experiment=indicators.idxmax(axis=1))
    yield "friction", X, friction["target"]
    cars = pd.read_csv(
        directory / "auto-mpg.data",
        sep=r"\s+",
        names=[*AUTO_MPG_COLUMNS, "name"],
        usecols=AUTO_MPG_COLUMNS,
        na_values="?",
    ).dropna()
    X = cars.drop(columns="mpg").astype({"cylinders": "category", "origin": "category"})
    yield "auto-mpg", X, cars["mpg"]


def _score_encodings(X_train, X_test, y_train, y_test) -> tuple[sk.SymbolicRegressor, np.ndarray]:
    """Return the categorical model, and (2, 3): R², size and CPU seconds of it and of one-hot."""
    one_hot = pd.get_dummies(pd.concat([X_train, X_test]), dtype=float)
    models, scores = [], []
    for train, test in ((X_train, X_test), (one_hot[: len(X_train)], one_hot[len(X_train) :])):
        start_time = time.process_time()
        model = sk.SymbolicRegressor(random_state=0).fit(train, y_train)
        scores.append(
            [model.score(test, y_test), model.model_.size, time.process_time() - start_time]
        )
        models.append(model)
    print(f"  {models[0].formula_}", np.round(scores, 4).tolist(), file=sys.stderr)
    return models[0], np.array(scores)


def _compare_scores(label: str, scores: list[np.ndarray]) -> Measurement:
    (r2, size, seconds), one_hot = np.median(scores, axis=0)
    return Measurement(
        f"categories, {label}: median 1 - R²",
        1 - r2,
        detail=f"size {size:g}, {seconds:.1f} s; one-hot {1 - one_hot[0]:.3g}, "
        f"size {one_hot[1]:g}, {one_hot[2]:.1f} s",
    )
