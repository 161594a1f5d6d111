"""Importances of functions whose total-effect indices are known."""

import numpy as np
import pandas as pd
import pytest

from skerry.results.importances import compute_importances


def sample_parameters(row_count, column_count):
    return pd.DataFrame(np.random.default_rng(0).random((row_count, column_count))).add_prefix("x")


def compute_shares(parameters, values, **options):
    return compute_importances(parameters, pd.DataFrame({"y": values}), **options)["y"].to_dict()


def test_importances_of_ishigami_include_the_interaction():
    parameters = sample_parameters(2000, 4)
    x = (2 * parameters.to_numpy().T - 1) * np.pi
    values = np.sin(x[0]) * (1 + 0.1 * x[2] ** 4) + 7 * np.sin(x[1]) ** 2
    shares = compute_shares(parameters, values)
    assert list(shares) == ["x0", "x1", "x2", "x3"]
    assert list(shares.values()) == pytest.approx([0.448, 0.356, 0.196, 0], abs=0.04)


def test_importances_ignore_the_concentration_of_a_converged_search():
    parameters = sample_parameters(6000, 3)
    parameters.iloc[60:, 0] = 0.3 + 1e-4 * parameters.iloc[60:, 0]  # only x0 has converged
    shares = compute_shares(parameters, (parameters - 0.3) ** 2 @ [2, 1, 0])
    assert shares == pytest.approx({"x0": 0.8, "x1": 0.2, "x2": 0}, abs=0.02)


def test_importances_order_minor_parameters_from_few_distant_rows():
    offsets = sample_parameters(1500, 10) - 0.25
    offsets *= np.geomspace(1, 1e-6, 1500).clip(max=0.5)[:, None] * 2  # a search that converges
    weights = 0.7 ** np.arange(10)
    shares = compute_shares(offsets, offsets.abs() ** 0.5 @ weights)
    assert list(shares) == list(offsets.columns)


def test_importances_use_log_scales_and_categories():
    rng = np.random.default_rng(0)
    exponents, indices = rng.uniform(-6, 0, 120), rng.integers(3, size=120)
    parameters = pd.DataFrame(
        {
            "rate": 10**exponents,
            "number": np.array([7, 1, 4])[indices],
            "unhashable": [[[1], None, {"a": 1}][index] for index in rng.integers(3, size=120)],
        }
    )
    values = exponents + np.array([0, 0, 3])[indices]  # the variances are 3 and 2
    shares = compute_shares(parameters, values, log_scaled=["rate"], categorical=["number"])
    assert shares == pytest.approx({"rate": 0.6, "number": 0.4, "unhashable": 0}, abs=0.03)


def test_importances_weight_a_conditional_parameter_by_its_activity():
    parameters = sample_parameters(400, 2) - 0.5
    parameters["model"] = ["svm", "tree", "tree", "tree", "tree"] * 80
    parameters.loc[parameters["model"] == "tree", "x0"] = np.nan
    values = 2 * parameters["x0"].fillna(0) + parameters["x1"]
    # Each model has the probability 1/2. The total effects are 2/12, 1/12 and 1/12.
    expected = {"x0": 0.5, "x1": 0.25, "model": 0.25}
    assert compute_shares(parameters, values) == pytest.approx(expected, abs=0.04)


def test_importances_average_repeats_and_ignore_failures_and_row_order():
    distinct = sample_parameters(40, 2)
    values = distinct @ [1e300, 0.5e300]
    noise = np.random.default_rng(1).normal(0, 1e300, 40)
    parameters = pd.concat([distinct] * 3, ignore_index=True)
    values = np.concatenate([values + noise, values - noise, [np.nan, np.inf] * 20])
    shares = compute_shares(parameters, values)
    assert shares == pytest.approx({"x0": 0.8, "x1": 0.2}, abs=0.02)
    assert compute_shares(parameters[::-1], values[::-1]) == shares


@pytest.mark.parametrize("row_count", [0, 2])
def test_importances_are_nan_for_too_few_rows(row_count):
    shares = compute_shares(sample_parameters(row_count, 2), np.arange(row_count))
    assert np.isnan(list(shares.values())).all()


def test_importances_are_zero_for_constants():
    parameters = sample_parameters(20, 1).assign(fixed=1.0, inactive=np.nan)
    objectives = pd.DataFrame({"linear": parameters["x0"], "constant": 5.0})
    importances = compute_importances(parameters, objectives)
    assert importances.to_numpy().tolist() == [[1, 0], [0, 0], [0, 0]]
