"""The Gaussian process learns relevance, noise and the warp, and conditions on pending points."""

import numpy as np
import pytest

from skerry.coordinator.surrogates import warping
from skerry.coordinator.surrogates.gaussian_process import GaussianProcessTrainer

POINTS, TEST_POINTS = np.random.default_rng(0).uniform(-0.5, 0.5, (2, 60, 3))


def compute_wave(points):
    return np.sin(4 * points[:, 0]) + points[:, 0] * points[:, 1]


def fit_model(values, is_noisy=False):
    trainer = GaussianProcessTrainer(np.arange(3), is_noisy)
    warped, warps = warping.warp_objective(values)
    model = trainer.fit_model(POINTS, warped, trainer.create_prior_means(), step_count=10)
    return model, warps[model.warp_index]


def test_gaussian_process_predicts_a_smooth_function_and_ignores_an_irrelevant_gene():
    model, warp = fit_model(compute_wave(POINTS))
    errors = warp.invert_targets(model.predict(TEST_POINTS)[0]) - compute_wave(TEST_POINTS)
    assert np.median(np.abs(errors)) < 0.003
    assert model.inverse_length_scales[2] < model.inverse_length_scales[0] / 20


def test_gaussian_process_selects_a_logarithm_for_a_heavy_tail():
    model, warp = fit_model(np.exp(4 * compute_wave(POINTS)))
    ratios = warp.invert_targets(model.predict(TEST_POINTS)[0]) / np.exp(
        4 * compute_wave(TEST_POINTS)
    )
    assert model.warp_index == 0
    assert np.median(np.abs(ratios - 1)) < 0.03


def test_gaussian_process_removes_most_of_the_noise():
    noise = np.random.default_rng(1).normal(0, 0.2, len(POINTS))
    model, warp = fit_model(compute_wave(POINTS) + noise, is_noisy=True)
    assert (
        warp.invert_targets(model.denoised_targets) - compute_wave(POINTS)
    ).std() < 0.6 * noise.std()


def test_conditioning_keeps_the_means_and_removes_the_variance():
    model, _ = fit_model(np.sin(9 * POINTS).sum(axis=1))
    means, deviations = model.predict(TEST_POINTS)
    new_means, new_deviations = model.condition_on(TEST_POINTS[:5]).predict(TEST_POINTS)
    assert new_means == pytest.approx(means)
    assert (new_deviations[:5] < deviations[:5] / 100).all()
    assert (new_deviations <= deviations).all()


@pytest.mark.parametrize("values", [[-1, -0.5, 0, 1e-9, 3, 1e50], [2, 5, 1e9], [-7, -2], [0, 0]])
def test_constraint_warps_keep_signs(values):
    warped = warping.warp_constraint(np.array(values, float))
    assert (np.sign(warped.targets) == np.sign(values)).all()
    assert np.isfinite(warped.log_jacobians).all()


def test_compress_penalties_keeps_the_order_and_the_other_values():
    compressed = warping.compress_penalties(np.array([1, 1e10, 2, 5, 1e30]))
    assert compressed.tolist() == [1, 7, 2, 5, 9]


@pytest.mark.parametrize("tiny", [[0, 1e-17, 3e-17, 6e-17], 1e-17 * np.arange(20), [0, 1e-7, 2e-7]])
def test_compress_penalties_keeps_values_that_only_dwarf_those_near_zero(tiny):
    values = np.append(tiny, np.linspace(0.1, 2, 10))
    assert (warping.compress_penalties(values) == values).all()


def test_compress_penalties_finds_a_constant_penalty_on_most_genomes():
    values = np.append([1, 2, 3], 1e10 + np.arange(20))
    assert warping.compress_penalties(values).max() == 5


@pytest.mark.parametrize(("outlier", "expected"), [(-5000, -40), (-90, -90)])
def test_clip_infeasible_outliers_limits_only_extreme_values(outlier, expected):
    values = np.array([-25, -20, -15, -10, -12, outlier], float)
    clipped = warping.clip_infeasible_outliers(values, np.arange(6) < 4)
    assert clipped.tolist() == [*values[:-1], expected]
