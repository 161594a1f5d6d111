"""The built-in losses: their values, and the minima that kernels and numpy find for them."""

import numpy as np
import pytest
from scipy.optimize import minimize
from sklearn.linear_model import HuberRegressor, LogisticRegression

from skerry.regression.data.training_data import TrainingData
from skerry.regression.search import opcodes as ops
from skerry.regression.search.builtin_losses import (
    AbsoluteLoss,
    HuberLoss,
    LogisticLoss,
    estimate_threshold,
)
from skerry.regression.search.problem import RegressionProblem
from skerry.regression.search.space import ExpressionSpace

RNG = np.random.default_rng(0)
X = RNG.uniform(1, 3, (1000, 1))
SIGNAL = 40 * np.exp(-1.5 * X[:, 0]) - 3
NUMBERS = SIGNAL + RNG.standard_t(2, 1000)
CLASSES = (SIGNAL + RNG.logistic(size=1000) > 0) * 1.0
WEIGHTS = np.full(1000, 1e-3)


@pytest.mark.parametrize("row_count", [200, 1000], ids=["all rows", "sampled"])
@pytest.mark.parametrize(
    "loss",
    [AbsoluteLoss(), HuberLoss(), HuberLoss(0.5), LogisticLoss()],
    ids=["absolute", "huber", "fixed huber", "logistic"],
)
def test_kernel_reaches_minimum_of_loss(loss, row_count):
    is_logistic = isinstance(loss, LogisticLoss)
    x, y = X[:row_count], (CLASSES if is_logistic else NUMBERS)[:row_count]
    weights = np.linspace(1, 3, row_count) / (2 * row_count)
    space = ExpressionSpace(
        builtin_opcodes=[ops.EXP], user_functions=(), column_count=1, max_size=3
    )
    trees = space.allocate_genomes(1)
    trees[0, :2] = [(0, ops.EXP, 2), (-0.5, ops.LEAF + 1, 1)]
    trees["value"][:, -1] = np.inf
    errors = np.empty(1)
    domain = np.array([[1.0, 1.0], [1.0, 3.0]])
    RegressionProblem(space, x, y, weights, domain, loss).compute_fitness(trees, errors)

    expected = minimize(
        lambda p: loss.compute_error(y, p[0] * np.exp(p[1] * x[:, 0]) + p[2], weights),
        [40, -1.5, -3],
        method="Nelder-Mead",
    ).fun
    scale = 1 if is_logistic else np.sqrt(np.cov(y, aweights=weights, ddof=0))
    assert errors[0] * scale == pytest.approx(expected, rel=0.005)


@pytest.mark.parametrize(("outlier_count", "tolerance"), [(0, 0.05), (50, 0.2)])
@pytest.mark.parametrize("scale", [1e-100, 1, 1e100])
def test_threshold_is_multiple_of_standard_deviation(scale, outlier_count, tolerance):
    residuals = np.random.default_rng(1).normal(size=1000)
    residuals[:outlier_count] = 1e6
    assert estimate_threshold(scale * residuals, WEIGHTS) / scale == pytest.approx(1.345, tolerance)


@pytest.mark.parametrize(
    ("loss", "target", "reference"),
    [
        (HuberLoss(), NUMBERS, HuberRegressor(epsilon=1.345, alpha=0)),
        (LogisticLoss(), CLASSES, LogisticRegression(C=1e9)),
    ],
    ids=["huber", "logistic"],
)
def test_linear_scaling_agrees_with_scikit_learn(loss, target, reference):
    data = TrainingData.from_arrays(X, target, WEIGHTS, loss)
    reference.fit(X, target)
    expected = reference.coef_.item(), float(np.squeeze(reference.intercept_))
    assert data.fit_scaling(data.columns[0]) == pytest.approx(expected, rel=0.03)


def test_logistic_leave_one_out_error_agrees_with_refitting():
    x, y = X[:150], CLASSES[:150]
    data = TrainingData.from_arrays(x, y, np.ones(150), LogisticLoss())
    features = np.stack([data.columns[0], np.ones(150)])
    prediction = np.array(data.fit_scaling(data.columns[0])) @ features
    weights, _ = data.linearize_loss(prediction)
    leverage = np.square(np.linalg.qr((features * np.sqrt(weights)).T).Q).sum(axis=1)

    refitted = [
        data.loss.fit_linear_model(features, data.target, others / 149, np.zeros(2)) @ row
        for others, row in zip(1 - np.eye(150), features.T, strict=True)
    ]
    training_error = data.compute_error(prediction)
    expected = data.compute_error(np.array(refitted)) - training_error
    actual = data.estimate_leave_one_out_error(prediction, leverage) - training_error
    assert actual == pytest.approx(expected, rel=0.1)


@pytest.mark.parametrize("positive_count", [10, 50])
def test_kernel_scales_indicator_of_rare_class(positive_count):
    ranks = np.random.default_rng(2).permutation(1000)
    x, y = (ranks < 1.5 * positive_count)[:, None] * 1.0, (ranks < positive_count) * 1.0
    space = ExpressionSpace(builtin_opcodes=[], user_functions=(), column_count=1, max_size=1)
    trees, errors = space.allocate_genomes(1), np.empty(1)
    trees[0] = [(1, ops.LEAF + 1, 1), (np.inf, 0, 0)]
    domain = np.array([[1.0, 1.0], [0.0, 1.0]])
    RegressionProblem(space, x, y, WEIGHTS, domain, LogisticLoss()).compute_fitness(trees, errors)

    entropy = np.log(3) - 2 / 3 * np.log(2)  # of the rows in which x is 1
    assert errors[0] == pytest.approx(x.mean() * entropy, rel=0.01)
