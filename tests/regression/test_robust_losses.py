"""`SymbolicRegressor` with the absolute and Huber losses."""

import numpy as np
import pytest

import skerry as sk

RNG = np.random.default_rng(0)
X = RNG.uniform(1, 3, (300, 2))
A, B = X.T
CAUCHY_NOISE = RNG.standard_cauchy(300)


@pytest.mark.parametrize(("loss", "scale"), [("absolute_error", 1e-30), ("huber", 1e30)])
def test_fit_recovers_law_under_heavy_tailed_noise_at_any_scale(loss, scale):
    y = scale * (2.5 * A * B + 0.02 * CAUCHY_NOISE)
    model = sk.SymbolicRegressor(loss=loss, noise="constant", generations=9, random_state=0)
    assert model.fit(X, y).predict(X) / scale == pytest.approx(2.5 * A * B, rel=0.003)


def test_large_outliers_do_not_hide_small_term():
    y = 2 * A + 0.2 * B + 0.01 * np.random.default_rng(1).normal(size=300)
    y[:3] = 9999
    model = sk.SymbolicRegressor(loss="huber", generations=30, random_state=0).fit(X, y)
    assert model.outliers_.tolist() == [0, 1, 2]
    assert model.predict(X) == pytest.approx(2 * A + 0.2 * B, abs=0.01)


@pytest.mark.parametrize(("threshold", "statistic"), [(1e-3, np.median), (1e3, np.mean)])
def test_huber_threshold_moves_constant_from_median_to_mean(threshold, statistic):
    y = np.random.default_rng(1).exponential(size=3000)
    model = sk.SymbolicRegressor(loss="huber", huber_threshold=threshold, noise="constant")
    assert float(model.fit(np.ones((3000, 1)), y).formula_) == pytest.approx(statistic(y), abs=0.05)


@pytest.mark.parametrize(
    "options", [{"huber_threshold": 1}, {"loss": "huber", "huber_threshold": 0}]
)
def test_fit_rejects_invalid_huber_threshold(options):
    with pytest.raises(sk.InputError, match="huber_threshold: expected"):
        sk.SymbolicRegressor(**options).fit(X, A)


def test_fit_accepts_loss_that_is_zero_near_target():
    def compute_insensitive_loss(target, prediction):
        return np.maximum(np.abs(target - prediction) - 0.1, 0)

    model = sk.SymbolicRegressor(loss=compute_insensitive_loss, generations=1, random_state=0)
    assert model.fit(X[:40], 2 * A[:40]).predict(X) == pytest.approx(2 * A, abs=0.15)


def test_fit_accepts_exact_target_with_large_offset():
    x = np.tile([[0.0], [1.0]], (10, 1))
    x, y = np.column_stack([x, A[:20]]), 2.0**40 + 4 * x[:, 0]
    model = sk.SymbolicRegressor(loss="absolute_error", generations=1, random_state=0)
    assert model.fit(x, y).predict(x) == pytest.approx(y, abs=0.1)
