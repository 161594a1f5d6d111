"""Fits of measured data: relative noise, outliers, irrelevant columns and few rows."""

import numpy as np
import pytest
import sympy

import skerry as sk
from benchmarks.law_recovery import is_recovered
from skerry.regression.data.noise_model import rank_noise_models, screen_outliers
from skerry.regression.data.training_data import TrainingData

RNG = np.random.default_rng(0)
X = RNG.uniform(1, 5, (300, 6))
LAW = X[:, 0] * X[:, 1] / X[:, 2] ** 2
NOISE = RNG.normal(size=300)
IS_CORRUPT = np.arange(300) % 25 == 3


def fit_regressor(x, y, **options):
    return sk.SymbolicRegressor(generations=120, random_state=0, **options).fit(x, y)


def estimate_noise(target, prediction):
    """Return the best model, for rows that stay in their order."""
    data = TrainingData(X.T, target, np.full(300, 1 / 300), X.min(axis=0), X.max(axis=0), None)
    return rank_noise_models(data, prediction, constant_count=1)[0]


def test_fit_with_relative_noise_omits_irrelevant_columns():
    model = fit_regressor(X, 3 * LAW * (1 + 0.1 * NOISE))
    assert is_recovered(model.formula_, sympy.sympify("3*x0*x1/x2**2"), X)
    assert (model.noise_, len(model.outliers_)) == ("relative", 0)


def test_fit_reports_outliers_and_scores_the_other_rows():
    y = np.where(IS_CORRUPT, 1e6, LAW + 0.05 * NOISE)
    model = fit_regressor(X, y)
    assert model.formula_ == "x0*x1/x2**2"
    assert model.outliers_.tolist() == np.flatnonzero(IS_CORRUPT).tolist()
    assert model.model_.get_formula().loss == pytest.approx(np.mean((y - LAW)[~IS_CORRUPT] ** 2))


def test_constant_noise_option_fits_every_row():
    y = LAW + 40 * IS_CORRUPT
    model = fit_regressor(X, y, noise="constant", max_size=9)
    assert len(model.outliers_) == 0
    assert model.model_.get_formula().loss == pytest.approx(np.mean((y - model.predict(X)) ** 2))
    with pytest.raises(sk.InputError, match='noise: expected "auto" or "constant"'):
        fit_regressor(X, y, noise="relative")


@pytest.mark.parametrize("law", ["12*x0/(x0 + 3)", "5*x0**(13/10)", "40*exp(-x0/9)"])
def test_fit_selects_curve_from_eleven_rows(law):
    x = np.geomspace(0.5, 30, 11)[:, None]
    y = sympy.lambdify("x0", law)(x[:, 0]) * (1 + 0.02 * NOISE[:11])
    assert is_recovered(fit_regressor(x, y).formula_, sympy.sympify(law), np.linspace([1], [30]))


@pytest.mark.parametrize(
    ("target", "is_relative"), [(LAW + 0.1 * NOISE, False), (LAW * (1 + 0.1 * NOISE), True)]
)
def test_noise_model_distinguishes_relative_noise(target, is_relative):
    model = estimate_noise(target, LAW)
    assert (model.is_relative, model.is_outlier.any()) == (is_relative, False)


def test_noise_model_finds_outliers_that_shifted_the_fit():
    model = estimate_noise(LAW + 0.1 * NOISE + 40 * IS_CORRUPT, 0.9 * LAW + 2)
    assert model.is_outlier.tolist() == IS_CORRUPT.tolist()


@pytest.mark.parametrize(
    ("target", "prediction"),
    [
        (LAW + 0.1 * NOISE + 9 * (X[:, 4] > 4.8), LAW),
        (LAW + 0.1 * NOISE + 9 * (np.square(X - 3).sum(axis=1) < 3), LAW),
        (LAW + 0.1 * RNG.standard_t(3, 300), LAW),
        (np.where(IS_CORRUPT, LAW, 0), np.zeros(300)),
        (5 * (RNG.random(300) < 0.05 * X[:, 0]) + 0.1 * NOISE, 0.25 * X[:, 0]),
        (RNG.poisson(np.exp(X[:, 0] - 4)) * 1.0, np.exp(3 * X[:, 0] - 14)),
    ],
    ids=["range of a column", "region", "heavy tail", "mostly zero", "intermittent", "counts"],
)
def test_noise_model_keeps_large_residuals_that_are_signal(target, prediction):
    assert not estimate_noise(target, prediction).is_outlier.any()


def test_screening_finds_huge_outliers_without_a_formula():
    data = TrainingData.from_arrays(X, np.where(IS_CORRUPT, 1e6, LAW), np.ones(300), None)
    is_outlier = screen_outliers(data).is_outlier
    assert is_outlier[data.target == 1e6].all()
    assert is_outlier[data.target < 1e6].mean() < 0.05


def test_short_fit_of_small_table_keeps_constant_noise():
    model = sk.SymbolicRegressor(generations=20, random_state=0)
    assert model.fit(X[:50, :1], X[:50, 0] ** 2 + NOISE[:50]).noise_ == "constant"


def test_fit_with_units_survives_outlier_outside_the_domain_of_its_law():
    x = X[:, :3] * [1, 0.15, 1]
    y = x[:, 0] * np.sqrt(1 - (x[:, 1] / x[:, 2]) ** 2) * (1 + 0.001 * NOISE)
    x[7, 1], y[7] = 2 * x[7, 2], 1e4
    assert 7 in fit_regressor(x, y, input_units=["m", "m/s", "m/s"], target_unit="m").outliers_


def test_noise_model_keeps_rows_of_high_weight():
    data = TrainingData.from_arrays(X, LAW + NOISE, np.where(IS_CORRUPT, 1000.0, 1), None)
    prediction = data.columns[0] * data.columns[1] / data.columns[2] ** 2
    assert not rank_noise_models(data, prediction, 1)[0].is_outlier.any()


def test_noise_model_keeps_step_in_the_last_two_rows():
    x = np.arange(1.0, 21)[:, None]
    target = 0.2 * x[:, 0] + 5 * (x[:, 0] > 18) + 0.05 * NOISE[:20]
    data = TrainingData.from_arrays(x, target, np.ones(20), None)
    model = rank_noise_models(data, 0.23 * data.columns[0], 1)[0]
    assert (model.is_relative, model.is_outlier.any()) == (False, False)


def test_noise_model_keeps_rare_category():
    codes = np.where(np.arange(300) == 5, 2, np.arange(300) % 2)
    inputs, target = np.column_stack([LAW, codes]), LAW + 0.1 * NOISE + 50 * (codes == 2)
    data = TrainingData.from_arrays(inputs, target, np.ones(300), None, {1: ("a", "b", "c")})
    assert not rank_noise_models(data, data.columns[0], 1)[0].is_outlier.any()


def test_fit_of_four_rows_selects_close_law_but_not_noise():
    x, rng = np.linspace(1, 10, 4), np.random.default_rng(4)
    model = sk.SymbolicRegressor(generations=20, random_state=0)
    decay = 10 * np.exp(-0.3 * x) * rng.normal(1, 0.02, 4)
    assert model.fit(x[:, None], decay).score(x[:, None], decay) > 0.99
    assert "x0" not in model.fit(x[:, None], rng.normal(5, 1, 4)).formula_
