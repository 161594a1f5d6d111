"""`SearchCV` behaves as scikit-learn's own searches do."""

import joblib
import numpy as np
import pytest
import sklearn
from scipy import stats
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.datasets import make_regression
from sklearn.dummy import DummyRegressor
from sklearn.exceptions import FitFailedWarning
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_validate
from sklearn.pipeline import Pipeline
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import check_estimator

import skerry as sk

X, Y = make_regression(24, 2, noise=5, random_state=1)
ALPHAS = {"alpha": [0.01, 1.0, 100.0]}


class Quadratic(RegressorMixin, BaseEstimator):
    """Its score has a maximum at a=0.3, and it cannot be fitted above `max_a`."""

    def __init__(self, a=0.0, b=0, max_a=1.0):
        self.a, self.b, self.max_a = a, b, max_a

    def fit(self, x, y):
        if self.a > self.max_a:
            raise ValueError("a is too large")
        return self

    def score(self, x, y):
        return -((self.a - 0.3) ** 2)


def assert_same_results_as_grid_search(options, **fit_parameters):
    expected = GridSearchCV(Ridge(), ALPHAS, **options).fit(X, Y, **fit_parameters)
    actual = sk.SearchCV(Ridge(), ALPHAS, random_state=1, **options).fit(X, Y, **fit_parameters)
    assert actual.cv_results_.keys() == expected.cv_results_.keys()
    sort_order = np.argsort(actual.cv_results_["param_alpha"])
    for key in actual.cv_results_:
        if "_test_" in key or "_train_" in key:
            assert actual.cv_results_[key][sort_order] == pytest.approx(expected.cv_results_[key])
    assert (actual.best_params_, actual.best_score_) == (
        expected.best_params_,
        expected.best_score_,
    )
    assert actual.predict(X) == pytest.approx(expected.predict(X))


@pytest.mark.filterwarnings("ignore")
def test_search_cv_passes_estimator_checks():
    estimator = DecisionTreeClassifier(random_state=1)
    search = sk.SearchCV(estimator, {"max_depth": [20]}, cv=2, error_score="raise")
    results = check_estimator(search, on_fail=None)
    failures = {
        item["check_name"]: item["exception"] for item in results if item["status"] == "failed"
    }
    assert len(results) > 40 and not failures


def test_search_cv_matches_grid_search_with_metrics_groups_and_weights():
    options = {"scoring": ["r2", "neg_mean_absolute_error"], "refit": "r2", "cv": GroupKFold(2)}
    parameters = {"groups": np.arange(24) % 4, "sample_weight": np.arange(24.0)}
    assert_same_results_as_grid_search(options | {"return_train_score": True}, **parameters)


def test_search_cv_routes_metadata():
    with sklearn.config_context(enable_metadata_routing=True):
        assert_same_results_as_grid_search({"cv": GroupKFold(2)}, groups=np.arange(24) % 4)


@pytest.mark.parametrize("is_generator", [False, True])
def test_search_cv_uses_same_splits_for_every_candidate(is_generator):
    cv = KFold(2, shuffle=True, random_state=np.random.RandomState(1))
    search = sk.SearchCV(Ridge(), {"max_iter": [1, 2, 3]}, cv=cv.split(X) if is_generator else cv)
    scores = search.fit(X, Y).cv_results_["split0_test_score"]
    assert len(scores) == 3 and len(set(scores)) == 1


def test_search_cv_converges_and_records_failed_candidates():
    search = sk.SearchCV(Quadratic(max_a=0.6), {"a": sk.Real(0, 1)}, n_iter=16, cv=2)
    with pytest.warns(FitFailedWarning, match="a is too large"):
        search.set_params(error_score=-9, random_state=1).fit(X, Y)
    results = search.cv_results_
    assert list(results["mean_test_score"] == -9) == list(results["param_a"] > 0.6)
    assert len(results["params"]) == 16
    assert search.best_params_["a"] == pytest.approx(0.3, abs=0.005)


@pytest.mark.parametrize(
    ("error_score", "message"), [(0, "All the 2 fits"), ("raise", "^a is too")]
)
def test_search_cv_raises_if_every_fit_fails(error_score, message):
    search = sk.SearchCV(Quadratic(), {"a": [2, 3]}, cv=2, error_score=error_score)
    with pytest.raises(ValueError, match=message):
        search.fit(X, Y)


def test_search_cv_optimizes_all_metrics_without_refit_metric():
    def score(estimator, x, y):
        return {"low": -estimator.a, "high": estimator.a}

    search = sk.SearchCV(Quadratic(), {"a": sk.Real(0, 1)}, n_iter=6, cv=2, scoring=score)
    search.set_params(refit=lambda results: int(results["rank_test_high"].argmin()))
    assert search.fit(X, Y).best_params_["a"] == search.cv_results_["param_a"].max()


def test_search_cv_result_is_independent_of_n_jobs_with_concurrency():
    def search_parameters(n_jobs):
        options = {"n_iter": 7, "cv": 2, "concurrency": 3, "random_state": 1, "n_jobs": n_jobs}
        return sk.SearchCV(Quadratic(), {"a": sk.Real(0, 1)}, **options).fit(X, Y).cv_results_

    with joblib.parallel_config("threading"):
        assert search_parameters(1)["params"] == search_parameters(2)["params"]


def test_search_cv_keeps_conditions_on_estimators_in_nested_cross_validation():
    first, second = Ridge(), Ridge()
    space = {
        "model": sk.Choice(first, second, DummyRegressor()),
        "model__alpha": sk.Ordinal(0.5, 2.0, active_if={"model": second}),
    }
    search = sk.SearchCV(Pipeline([("model", Ridge())]), space, cv=2, random_state=1)
    outer = cross_validate(search, X, Y, cv=2, return_estimator=True, error_score="raise")
    assert min(outer["test_score"]) > 0.9
    assert sorted(outer["estimator"][0].cv_results_["param_model__alpha"].mask) == [0, 0, 1, 1]
    assert not hasattr(first, "coef_")


def test_search_cv_accepts_alternative_dicts_of_scipy_distributions():
    space = [
        {"a": stats.loguniform(0.1, 0.5), "b": stats.randint(1, 3)},
        {"a": stats.norm(-9, 1), "b": stats.poisson(50)},
    ]
    search = clone(sk.SearchCV(Quadratic(), space, n_iter=8, cv=2, random_state=1)).fit(X, Y)
    candidates = search.cv_results_["params"]
    assert {(item["a"] >= 0.1, item["b"] in (1, 2)) for item in candidates} == {(1, 1), (0, 0)}
    assert all(type(item["b"]) is int for item in candidates)


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ({}, "space: expected a dict of parameters"),
        ({"a": 0.5}, "space: a: expected a parameter such as sk.Real"),
        ([{"a": sk.Real(0, 1, active_if={"c": 1})}, {}], "space: a: active_if: unknown parameter"),
    ],
)
def test_search_cv_rejects_invalid_space(space, message):
    with pytest.raises(sk.InputError, match=message):
        sk.SearchCV(Quadratic(), space).fit(X, Y)
