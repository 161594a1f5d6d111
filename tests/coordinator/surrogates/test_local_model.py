"""The local Gaussian process: its likelihood's gradient, and what its fit learns."""

import numpy as np
import pytest
from scipy.stats import spearmanr

from skerry.coordinator.surrogates.local_model import LogPosterior, fit_local_model

GENE_COUNT = 4


def sample_points(count, seed=0):
    points = np.random.default_rng(seed).standard_normal((count, GENE_COUNT))
    return points[(-np.linalg.norm(points, axis=1)).argsort()]


def fit_repeatedly(points, values):
    parameters, log_root = np.empty(0), np.zeros((GENE_COUNT, GENE_COUNT))
    for _ in range(3):
        model = fit_local_model(points, values, parameters, log_root)
        stretches, axes = np.linalg.eigh(model.metric_root)
        parameters, log_root = np.array(model.parameters), (axes * np.log(stretches)) @ axes.T
    return model


def test_log_posterior_gradient_matches_finite_differences():
    points, rng = sample_points(100), np.random.default_rng(1)
    posterior = LogPosterior(points, np.abs(points).sum(axis=1) ** 3)
    matrices = rng.normal(size=(2, GENE_COUNT, GENE_COUNT))
    # The logarithm of the metric is symmetric, with a trace of 0.
    log_root, root_step = (m + m.T - 2 * np.eye(GENE_COUNT) * m.trace() / 4 for m in matrices)
    variables = np.append([0.5, 0.2, -1, 1, 0.5, 4, -1], log_root / 3)
    _, gradient = posterior.compute_loss(variables)
    for step in [*np.eye(len(variables))[:7], np.append(np.zeros(7), root_step)]:
        losses = [posterior.compute_loss(variables + size * step)[0] for size in (-1e-4, 1e-4)]
        assert gradient @ step == pytest.approx(np.diff(losses)[0] / 2e-4, rel=1e-3, abs=1e-3)


def test_local_model_ranks_a_transformed_ill_conditioned_quadratic():
    matrix = np.random.default_rng(2).normal(size=(GENE_COUNT, GENE_COUNT)) * [1, 3, 10, 30]

    def evaluate(points):
        return np.square((points - 0.3) @ matrix).sum(axis=1) ** 2

    model = fit_repeatedly(sample_points(60), evaluate(sample_points(60)))
    new_points = sample_points(200, seed=3)
    assert spearmanr(model.predict_means(new_points), evaluate(new_points)).statistic > 0.995


def test_local_model_metric_finds_the_only_relevant_direction():
    points, direction = sample_points(80), np.full(GENE_COUNT, 0.5)
    model = fit_repeatedly(points, np.sin(3 * points @ direction))
    assert abs(np.linalg.eigh(model.metric_root).eigenvectors[:, -1] @ direction) > 0.99


def test_local_model_is_more_uncertain_away_from_its_points():
    points = sample_points(60)
    model = fit_repeatedly(points, np.abs(points).sum(axis=1))
    assert model.compute_uncertainty(points + 5) > 10 * model.compute_uncertainty(points)


def test_fit_local_model_returns_none_for_equal_values():
    assert fit_local_model(sample_points(20), np.ones(20), np.empty(0), np.zeros((4, 4))) is None
