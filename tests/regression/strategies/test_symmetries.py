"""The reduction of a table to the variables that a formula's symmetries leave."""

import numpy as np
import pytest

import skerry as sk
from skerry.regression.data.training_data import TrainingData
from skerry.regression.strategies.kernel_ridge import fit_kernel_ridge
from skerry.regression.strategies.symmetries import Reduction, estimate_gradient

X = np.random.default_rng(0).uniform(1, 3, (300, 5))


@pytest.mark.parametrize(
    ("function", "group_count"),
    [
        (lambda a, b, c, d, e: a**2 * np.exp(-b * c / d), 1),
        (lambda a, b, c, d, e: np.cos(a - b) * np.sqrt(c) / d, 1),
        (lambda a, b, c, d, e: a * np.tanh(b / c**2) + a * np.sin(d * e), 2),
    ],
)
def test_reduction_keeps_only_independent_groups(function, group_count):
    data = TrainingData.from_arrays(X, function(*X.T), np.ones(len(X)), None)
    gradient = estimate_gradient(data, lambda rows: function(*rows.columns))
    reduction = Reduction.from_gradient(gradient, data, tolerance=0.03)
    assert np.linalg.matrix_rank(reduction.groups) == group_count
    assert reduction.is_useful(data)
    if group_count == 1:  # the reduced target is then a smooth function of the group
        reduced = reduction.transform_data(data)
        steps = np.diff(reduced.target[reduced.columns[0].argsort()])
        assert np.abs(steps).sum() <= 2 * np.ptp(reduced.target)


@pytest.mark.parametrize("scale", [1.0, -1e140, 1e-110])
def test_kernel_ridge_gradient_reveals_difference_group_and_simplest_prefactor(scale):
    a, b, c, d, _ = X.T
    inputs = np.column_stack([a, b + 3, c, d, np.full(len(X), 0.1)])
    target = scale * a / (1 + ((b + 3 - c) / d) ** 2 / 10)
    data = TrainingData.from_arrays(inputs, target, np.ones(len(X)), None)
    model = fit_kernel_ridge(data)
    assert model.relative_error < 1e-4
    reduction = Reduction.from_gradient(estimate_gradient(data, model.predict_rows), data, 0.15)
    assert reduction.variables.tolist() == [[1, 0, 0, 0, 0], [0, 1, -1, 0, 0], [0, 0, 0, 1, 0]]
    assert reduction.prefactor.tolist() == [1, 0, 0]
    assert sorted(reduction.groups.tolist()) == [[0, -1, 1], [0, 1, -1]]


def test_fit_recovers_function_of_a_product_of_many_columns():
    a, b, c, d, e = X.T
    model = sk.SymbolicRegressor(generations=300, random_state=0)
    model.fit(X, a / np.sqrt(1 + (b * c / (d * e)) ** 2))
    assert model.model_.get_formula().loss < 1e-24
