"""`SymbolicClassifier`: the formulas that it finds, its labels and its errors."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sympy
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.multiclass import OneVsRestClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

import skerry as sk
from skerry.regression.data.training_data import TrainingData
from skerry.regression.formula import find_formula_names
from skerry.regression.search.builtin_losses import LogisticLoss

X = np.random.default_rng(0).uniform(1, 3, (600, 3))
A, B, C = X.T
NOISE = np.random.default_rng(1).logistic(size=600)


def fit_classifier(x, y, sample_weight=None, **options):
    options = {"generations": 20, "random_state": 0} | options
    return sk.SymbolicClassifier(**options).fit(x, y, sample_weight)


@parametrize_with_checks([sk.SymbolicClassifier(generations=1, max_size=5, functions=["add"])])
def test_classifier_passes_scikit_learn_checks(estimator, check):
    check(estimator)


def test_fit_recovers_log_odds_and_scores_its_front():
    log_odds = 3 * A * B - 12
    y = np.where(log_odds + NOISE > 0, "yes", "no")
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    model = pickle.loads(pickle.dumps(fit_classifier(frame, y)))

    assert model.classes_.tolist() == ["no", "yes"]
    assert sorted(find_formula_names(model.formula_)[0]) == ["a", "b"]
    assert model.predict_proba(frame)[:, 1] == pytest.approx(1 / (1 + np.exp(-log_odds)), abs=0.12)
    function = sympy.lambdify(sympy.symbols("a b"), model.sympy())
    assert model.decision_function(frame) == pytest.approx(function(A, B))
    for row in model.front_:
        assert row.loss == pytest.approx(log_loss(y, model.predict_proba(frame, size=row.size)))
        assert row.accuracy == pytest.approx(np.mean(model.predict(frame, size=row.size) == y))


def test_fit_of_separable_classes_stops_early_with_moderate_constants():
    has_margin = np.abs(A * B - 4) > 0.3
    x, y = X[has_margin], (A * B > 4)[has_margin]
    model = fit_classifier(x, y, generations=500)
    assert model.score(x, y) == 1
    assert model.model_.size <= 7
    assert max(map(abs, model.sympy().atoms(sympy.Number))) < 200
    assert model.evaluations_ < 100 * 300


def test_fit_counts_repeated_rows_as_evidence():
    x = np.repeat([[0.0], [0.0], [1.0], [1.0]], [900, 100, 300, 700], axis=0)
    y = np.repeat([0, 1, 0, 1], [900, 100, 300, 700])
    probabilities = fit_classifier(x, y, generations=2).predict_proba([[0], [1]])[:, 1]
    assert probabilities == pytest.approx([0.1, 0.7], abs=0.04)


def test_fit_gives_each_category_its_log_odds():
    frame = pd.DataFrame({"site": np.where(A > 2, "north", "south")})
    model = fit_classifier(frame, np.where(A > 2, 1.5, -1.5) + NOISE > 0, generations=2)
    sites = pd.DataFrame({"site": ["north", "south"]})
    assert model.decision_function(sites) == pytest.approx([1.5, -1.5], abs=0.4)


def test_sample_keeps_rare_class_and_its_total_weight():
    x = np.arange(40_000.0)[:, None]
    data = TrainingData.from_arrays(x, x[:, 0] < 80, np.ones(len(x)), LogisticLoss())
    for sample in (data, data.select_first_rows(1000)):
        assert sample.target.sum() == 80
        assert sample.target[: len(sample) // 4].sum() == 20
        assert sample.target @ sample.weights == pytest.approx(80 / 40_000)
        assert sample.sample_count == pytest.approx(40_000)


def test_fit_of_random_labels_gives_constant():
    model = fit_classifier(X, NOISE > 1)
    assert float(model.formula_) == pytest.approx(-1, abs=0.3)


def test_fit_matches_logistic_regression_on_many_weak_columns():
    rng = np.random.default_rng(2)
    x = rng.normal(size=(4000, 8))
    y = x @ rng.uniform(0.4, 0.8, 8) + rng.logistic(size=4000) > 0
    models = fit_classifier(x[:1500], y[:1500], generations=3), LogisticRegression()
    models[1].fit(x[:1500], y[:1500])
    actual, expected = (log_loss(y[1500:], model.predict_proba(x[1500:])) for model in models)
    assert actual < expected + 0.005


@pytest.mark.parametrize(("max_size", "tolerance"), [(80, 0.03), (30, 0.08)])
def test_fit_of_few_rows_combines_many_columns_by_shrinkage(max_size, tolerance):
    rng = np.random.default_rng(3)
    y = np.arange(2000) % 2
    standardized = rng.normal(size=(2000, 12)) + 0.9 * y[:, None]
    expected = LogisticRegression().fit(standardized[:80], y[:80]).score(standardized[80:], y[80:])
    x = standardized * 10.0 ** np.arange(-6, 6) + 1000
    model = fit_classifier(x[:80], y[:80], generations=1, max_size=max_size)
    assert 20 < model.model_.size <= max_size
    assert model.score(x[80:], y[80:]) > expected - tolerance
    assert any(2 < formula.size < 20 for formula in model.front_)


@pytest.mark.parametrize(("class_weight", "expected"), [("balanced", 0.5), ({True: 4}, 0.6)])
def test_class_weight_shifts_probabilities(class_weight, expected):
    model = fit_classifier(X, NOISE > 1, class_weight=class_weight, generations=2)
    assert model.predict_proba(X)[:, 1] == pytest.approx(expected, abs=0.06)


def test_undefined_formula_warns_and_predicts_smallest_formula():
    model = fit_classifier(X[:, :1], np.log(A) * 20 - 6 + NOISE > 0, generations=1)
    root = type(model.front_[0])(6, 0.1, 0.9, "sqrt(x0) - 1", 0.9)
    model.model_ = type(model.model_)([model.front_[0], root], 6, {})
    assert np.isnan(model.decision_function([[-1.0]])).all()
    with pytest.warns(RuntimeWarning, match="NaN on 1 of 2 rows"):
        assert model.predict([[-1.0], [0.5]]).tolist() == [True, False]


def test_three_classes_need_one_vs_rest():
    y = np.digitize(A, [1.6, 2.4])
    with pytest.raises(sk.InputError, match=r"got 3: \[0, 1, 2\].*OneVsRestClassifier"):
        fit_classifier(X, y)
    classifier = sk.SymbolicClassifier(generations=4, max_size=9, random_state=0)
    assert OneVsRestClassifier(classifier).fit(X, y).score(X, y) > 0.97


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": "huber"}, "loss: expected 'log_loss'"),
        ({"class_weight": {True: -1}}, "class_weight: expected positive"),
        ({"sample_weight": A > 2}, "positive weight in both classes"),
        ({"sample_weight": -A}, "none below zero"),
    ],
)
def test_fit_rejects_invalid_parameters(options, message):
    with pytest.raises(sk.InputError, match=message):
        fit_classifier(X, A > 2, **options)
