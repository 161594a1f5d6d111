"""The closed forms of the expected improvement agree with sampling."""

import moocore
import numpy as np
import pytest

from skerry.coordinator.surrogates.improvement import (
    HypervolumeImprovement,
    ObjectiveScaling,
    ScalarImprovement,
)
from skerry.coordinator.surrogates.warping import LogWarp


@pytest.mark.parametrize("mean", [-1.0, 0.5, 2.0])
def test_scalar_improvement_equals_the_sample_mean(mean):
    samples = np.random.default_rng(0).normal(mean, 1.0, 400_000)
    criterion = ScalarImprovement(best_target=0.5, margin=0.0, residual_variance=1 - 0.8**2)
    log_value = criterion.compute_log_expectation(np.array([[mean]]), np.array([[0.8]]))
    assert np.exp(log_value) == pytest.approx(np.maximum(0.5 - samples, 0).mean(), rel=0.03)


def test_scalar_improvement_orders_candidates_whose_expectation_underflows():
    means = np.array([[50.0], [500.0], [5000.0]])
    log_values = ScalarImprovement(0.0, 0.0, 0.0).compute_log_expectation(means, np.ones((3, 1)))
    assert np.isfinite(log_values).all()
    assert (np.diff(log_values) < 0).all()


@pytest.mark.parametrize("floor", [-np.inf, 0.19])
@pytest.mark.parametrize("objective_count", [2, 3, 4])
def test_hypervolume_improvement_equals_the_sample_mean(objective_count, floor):
    rng = np.random.default_rng(objective_count)
    front = rng.uniform(0.2, 1.1, (15, objective_count)).round(1)  # with ties and dominated rows
    warps = [LogWarp(origin=0.1, offset=0.5)] * objective_count
    ideal, ranges, floors = np.outer([0, 1, floor], np.ones(objective_count))
    scaling = ObjectiveScaling(warps, ideal, ranges, floors)
    means, deviations = np.full((2, 1, objective_count), 0.2)
    points = scaling.convert_targets(rng.normal(means, deviations, (2000, objective_count)))
    volumes = [moocore.hypervolume(np.vstack([front, point]), ref=1) for point in points]
    expected = np.mean(volumes) - moocore.hypervolume(front, ref=1)
    criterion = HypervolumeImprovement.create(scaling, front)
    log_value = criterion.compute_log_expectation(means, deviations)
    assert np.exp(log_value) == pytest.approx(expected, rel=0.06)
