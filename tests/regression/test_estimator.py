"""`SymbolicRegressor`: the formulas that it finds, its parameters and its errors."""

import itertools
import math
import pickle

import numpy as np
import pandas as pd
import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import skerry as sk

X = np.random.default_rng(0).uniform(1, 3, (400, 3))
A, B, C = X.T
NOISE = np.random.default_rng(1).normal(size=400)


def fit_regressor(x, y, sample_weight=None, **options):
    options = {"generations": 60, "random_state": 0} | options
    return sk.SymbolicRegressor(**options).fit(x, y, sample_weight)


def evaluate_with_sympy(text, names, x):
    function = sympy.lambdify(list(map(sympy.Symbol, names)), sympy.sympify(text), dummify=True)
    return np.broadcast_to(function(*np.asarray(x, float).T), len(x))


@parametrize_with_checks([sk.SymbolicRegressor(generations=4)])
def test_regressor_passes_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("y", "expected"),
    [
        (2 * A + 3, "2*x0 + 3"),
        (A * B / (4 * np.pi * C**2), "x0*x1/(4*pi*x2**2)"),
        (A * np.exp(-B) / 3, "x0*exp(-x1)/3"),
        (2.5 * np.cos(3 * A) - 0.125 * C, "2.5*cos(3*x0) - 0.125*x2"),
        (6.674e-11 * A / np.sqrt(B), "6.674e-11*x0/sqrt(x1)"),
        (A**1.7, "x0**1.7"),
        (np.full(400, 4.2), "4.2"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_fit_recovers_exact_formula_in_canonical_form(y, expected):
    assert fit_regressor(X, y, generations=200).formula_ == expected


def test_fit_ignores_noise_and_rounds_constants():
    assert fit_regressor(X, 3 * A * B + 0.02 * NOISE).formula_ == "3*x0*x1"
    assert fit_regressor(X, NOISE).model_.size <= 2


@pytest.mark.parametrize(
    ("scale", "offset"), [([1e-30, 1e12, 1], 0), (1, [1e9, -2000, 0]), ([1e-6, 1, 1], [1, 0, 0])]
)
@pytest.mark.parametrize("target", [lambda y: y * 1e-20, lambda y: y + 1e8])
def test_fit_handles_extreme_scales_and_offsets(scale, offset, target):
    x, y = X * scale + offset, target(A * B + 1 / C)
    model = fit_regressor(x[:300], y[:300], generations=100)
    assert model.score(x[300:], y[300:]) > 0.99999
    assert model.model_.size < 30


def test_exponential_of_timestamp_does_not_overflow_in_sympy():
    x, y = 1.7e9 + X[:, :1], np.exp(2 * A) + 0.01 * NOISE
    assert evaluate_with_sympy(fit_regressor(x, y).formula_, ["x0"], x) == pytest.approx(y, abs=0.1)


@pytest.mark.parametrize("row_count", [6, 10, 16])
def test_fit_does_not_interpolate_few_noisy_rows(row_count):
    y = 3 * A + 0.1 * NOISE
    assert fit_regressor(X[:row_count], y[:row_count], generations=200).score(X, y) > 0.95


def test_fit_of_two_distinct_rows_gives_mean_and_line():
    x = (NOISE[:, None] > 0) * 1.0
    model = fit_regressor(x, 5 * x[:, 0] + 2)
    assert model.formula_ == "5*x0 + 2"
    assert model.front_[0].r2 > -0.02


@settings(max_examples=12)
@given(st.integers(0, 10**6), st.integers(2, 80), st.integers(3, 60))
def test_front_is_finite_within_max_size_and_matches_sympy(seed, row_count, size):
    rng = np.random.default_rng(seed)
    x = rng.normal(rng.normal(size=3), 1, (row_count, 3)).round(seed % 3)
    x *= 10.0 ** rng.integers(-3, 4, 3)
    y = np.tan(x[:, 0]) + rng.normal(size=row_count) * x[:, 1]
    functions = ["add", "sub", "mul", "div", "square", "sqrt", "exp", "log", "sin", "tanh", "abs"]
    model = fit_regressor(
        x, y, generations=15, max_size=size, random_state=seed, functions=functions
    )
    extremes = np.array([x.min(axis=0), x.max(axis=0), np.clip(0, x.min(axis=0), x.max(axis=0))])
    test_inputs = np.vstack([*itertools.product(*extremes.T), rng.uniform(*extremes[:2], (200, 3))])
    losses = [formula.loss for formula in model.front_]
    assert losses == sorted(set(losses), reverse=True)
    for formula in model.front_:
        predictions = model.predict(test_inputs, size=formula.size)
        assert formula.size <= size
        assert np.isfinite(predictions).all()
        printed = evaluate_with_sympy(formula.formula, ["x0", "x1", "x2"], test_inputs)
        assert printed == pytest.approx(predictions, 1e-6, 1e-7 * y.std())


def test_formula_escapes_arbitrary_column_names():
    names = ["E", "a b')+1", "lambda"]
    frame = pd.DataFrame(X, columns=names)
    model = fit_regressor(frame, A * B / C)
    assert evaluate_with_sympy(model.formula_, names, X) == pytest.approx(A * B / C)
    assert model.sympy() == sympy.sympify(model.formula_)
    assert fit_regressor(
        frame.set_axis(["v_0", "50%_{x}", "theta"], axis=1), A * B / C
    ).latex() == (r"\frac{\text{50\%\_\{x\}} v_{0}}{\theta}")


def compute_gaussian(x):
    return np.exp(-x * x)


def clip_value(x, limit):
    return x if x < limit else limit


def compute_erf_in_python(x):
    return pd.Series(x).map(math.erf).to_numpy()


@pytest.mark.parametrize(
    ("function", "y", "expected"),
    [
        (compute_gaussian, 2 * compute_gaussian(0.7 * A), "2*compute_gaussian(0.7*x0)"),
        (clip_value, np.minimum(A, B), {"clip_value(x0, x1)", "clip_value(x1, x0)"}),
        (compute_erf_in_python, compute_erf_in_python(0.5 * A), "compute_erf_in_python(0.5*x0)"),
        ({"gamma": lambda x: 1 / (1 + x * x)}, 1 / (1 + A * A), "Function('gamma')(x0)"),
    ],
    ids=["arrays", "numbers", "python", "lambda"],
)
def test_fit_uses_user_defined_function(function, y, expected):
    model = fit_regressor(X[:100], y[:100], functions=["add", function], generations=3, max_size=9)
    assert model.formula_ in ({expected} if isinstance(expected, str) else expected)
    assert pickle.loads(pickle.dumps(model)).predict(X) == pytest.approx(y)
    assert sympy.lambdify(sympy.symbols("x:3"), model.sympy())(A, B, C) == pytest.approx(y)


@pytest.mark.parametrize("loss", ["absolute_error", lambda y, p: np.abs(y - p) ** 1.1 - 5])
def test_robust_loss_ignores_outliers(loss):
    y = 2 * A * B + 40 * (NOISE > 1.3)
    assert fit_regressor(X, y, loss=loss, generations=25).predict(X) == pytest.approx(
        2 * A * B, abs=0.05
    )


def test_quantile_loss_fits_requested_quantile():
    def quantile_loss(target, prediction):
        return np.maximum(0.9 * (target - prediction), 0.1 * (prediction - target))

    y = 5 * A + NOISE
    predictions = fit_regressor(X, y, loss=quantile_loss, generations=10).predict(X)
    assert (predictions > y).mean() == pytest.approx(0.9, 0.04)


def test_sample_weight_selects_fitted_rows():
    is_product = NOISE > 0
    y = np.where(is_product, A * B, C)
    assert fit_regressor(X, y, is_product * 2.0).formula_ == "x0*x1"
    assert fit_regressor(X, y, np.where(is_product, 1e-9, 1)).predict(X) == pytest.approx(C, 1e-4)


def test_scalar_sample_weight_equals_uniform_weights():
    y = A * B + 0.1 * NOISE
    assert (
        fit_regressor(X, y, 2.0, generations=5).front_ == fit_regressor(X, y, generations=5).front_
    )


def test_model_pickles_with_released_attribute_names():
    model = fit_regressor(X, A, generations=1).model_
    assert list(model.__getstate__()) == ["front", "size", "own"]
    assert pickle.loads(pickle.dumps(model)) == model


def test_regressor_works_in_pipeline():
    pipeline = make_pipeline(StandardScaler(), sk.SymbolicRegressor(generations=30, random_state=0))
    assert cross_val_score(pipeline, X, A * B - C, cv=2).min() > 0.9999


@pytest.mark.parametrize("islands", [1, 2])
def test_front_is_independent_of_worker_count_and_row_order(islands):
    y, options = np.sin(A * B) + 0.1 * NOISE, {"generations": 30, "islands": islands}
    front = fit_regressor(X, y, **options).front_
    assert fit_regressor(X, y, n_jobs=2, **options).front_ == front
    assert fit_regressor(X[::-1], y[::-1], **options).front_ == front
    assert fit_regressor(X, y, random_state=1, **options).front_ != front


def test_fit_matches_linear_model_on_many_weak_columns():
    rng = np.random.default_rng(2)
    x = rng.normal(size=(1500, 15))
    y = x @ rng.uniform(0.5, 1, 15) + rng.normal(0, 0.5, 1500)
    assert fit_regressor(x[:1000], y[:1000], generations=5).score(x[1000:], y[1000:]) > 0.96


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"functions": ["add", "sine"]}, "unknown function 'sine'; did you mean 'sin'"),
        ({"functions": "add"}, "expected a list"),
        ({"functions": [lambda x: x]}, "needs a name"),
        ({"functions": [{"f": lambda x: x.typo}]}, "typo"),
        ({"functions": [{"f": lambda a, b, c: a}]}, "one or two"),
        ({"loss": "mse"}, "unknown loss 'mse'"),
        ({"loss": lambda y, p: np.mean((y - p) ** 2)}, "not their mean"),
        ({"loss": lambda y, p: y - p}, "minimal where"),
        ({"max_size": 0}, "max_size: expected"),
        ({"seconds": -1}, "seconds: expected"),
        ({"n_jobs": 0}, "n_jobs: expected"),
        ({"sample_weight": -A}, "none below zero"),
        ({"sample_weight": 0 * A}, "at least one positive weight"),
        ({"sample_weight": A[:5]}, r"sample_weight: expected shape \(400,\), got \(5,\)"),
    ],
)
def test_fit_rejects_invalid_parameters(options, message):
    with pytest.raises(sk.SkerryError, match=message):
        fit_regressor(X, A, **options)
