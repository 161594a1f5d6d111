"""The report of `skerry fit` on held-out rows that are far from the formula."""

from dataclasses import replace

import numpy as np
import pytest

from skerry.regression.commands.fit import fit_dataset, read_dataset
from skerry.regression.commands.holdout_outliers import find_holdout_outliers
from skerry.regression.config import RegressionConfig

RNG = np.random.default_rng(0)
X = RNG.uniform(1, 5, 80)
Y = 3 * X + 0.05 * RNG.normal(size=80)


@pytest.fixture
def fit_with_typo(write_file):
    """Return a function that fits the table with a factor in row 13, after an incomplete row."""

    def read_rows(factor):
        rows = [f"{x},{y * (factor if x == X[11] else 1)}" for x, y in zip(X, Y, strict=True)]
        return read_dataset(write_file("table.csv", "\n".join(["x,y", "2,", *rows])), target="y")

    def fit_rows(factor, **settings):
        dataset = read_rows(factor)
        seed = next(seed for seed in range(99) if dataset.select_holdout_rows(0.25, seed)[11])
        config = RegressionConfig(max_size=5, **settings)
        return fit_dataset(dataset, config, 0.25, {"generations": 1, "seed": seed})

    return fit_rows


def test_report_names_holdout_outlier_and_gives_both_scores(fit_with_typo):
    report = fit_with_typo(100)
    output, text = report.to_dict(), str(report)
    assert (output["held_out_outliers"], output["outliers"]) == ([13], [])
    assert output["r2"] < 0.1
    assert output["inlier_r2"] > 0.999
    assert f"{output['r2']:.6f}, on 20 of 80 rows" in text
    assert "1 far from the formula: 13" in text
    assert f"R² {output['inlier_r2']:.6f}, on the other 19 rows" in text
    assert text.splitlines()[0].endswith("held out     inliers  formula")


@pytest.mark.parametrize(("factor", "noise"), [(1, "auto"), (100, "constant")])
def test_report_has_no_holdout_outlier_without_typo_or_detection(fit_with_typo, factor, noise):
    report = fit_with_typo(factor, noise=noise)
    output = report.to_dict()
    assert (output["held_out_outliers"], output["inlier_r2"]) == ([], output["r2"])
    assert "inliers" not in str(report)


def test_find_holdout_outliers_examines_every_batch_of_large_table(fit_with_typo):
    report, rng = fit_with_typo(1), np.random.default_rng(1)
    x = rng.uniform(1, 1000, (30_000, 1))
    x[[2000, 2001], 0] = 1, 3  # their residuals are large only relative to the prediction
    y = 3 * x[:, 0] * rng.uniform(0.99, 1.01, len(x))
    y[[2000, 2001]] *= 10
    dataset = replace(report.dataset, inputs=x, target=y, weights=np.ones(len(x)))
    is_outlier = find_holdout_outliers(dataset, np.arange(len(x)) >= 1000, report.result.model)
    assert np.flatnonzero(is_outlier).tolist() == [2000, 2001]
