"""Hyperparameter optimization of scikit-learn models in mixed spaces, against Optuna's TPE."""

import warnings
from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import optuna
from sklearn import config_context, datasets
from sklearn.metrics import log_loss, mean_squared_error
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsRegressor
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import MinMaxScaler, RobustScaler, StandardScaler
from sklearn.svm import SVR
from sklearn.tree import DecisionTreeRegressor

import skerry as sk
from benchmarks.optuna_adapter import suggest_value
from benchmarks.report import Measurement

FIRST_SEED, DEFAULT_SEED_COUNT = 10, 16  # skerry's defaults were tuned with seeds 0 to 5
BUDGETS = (100, 300)

SCALERS = {"standard": StandardScaler, "range": MinMaxScaler, "robust": RobustScaler}
SCALER_CHOICE = sk.Choice(list(SCALERS))
SVR_SPACE = {
    "scaler": SCALER_CHOICE,
    "kernel": sk.Choice("rbf", "poly", "sigmoid"),
    "C": sk.Real(1e-2, 1e4, log=True),
    "gamma": sk.Real(1e-4, 10, log=True),
    "epsilon": sk.Real(1e-2, 100, log=True),
    "degree": sk.Integer(2, 5),
    "coef0": sk.Real(0, 3),
}
MLP_SPACE = {
    "scaler": SCALER_CHOICE,
    "hidden_layer_sizes": sk.Integer(2, 64, log=True),
    "activation": sk.Choice("relu", "tanh", "logistic"),
    "alpha": sk.Real(1e-6, 10, log=True),
    "learning_rate_init": sk.Real(1e-4, 1, log=True),
    "beta_1": sk.Real(0, 0.99),
}
TREE_SPACE = {
    "max_depth": sk.Integer(1, 20),
    "min_samples_leaf": sk.Integer(1, 50, log=True),
    "min_samples_split": sk.Integer(2, 50, log=True),
    "ccp_alpha": sk.Real(1e-4, 10, log=True),
    "splitter": sk.Choice("best", "random"),
    "max_features": sk.Real(0.1, 1),
}
# The name of the feature mask parameter. Renaming it changes TPE's results for a fixed seed.
FEATURE_MASK = "use"
KNN_SPACE = {
    "scaler": SCALER_CHOICE,
    FEATURE_MASK: sk.Bits(30),
    "n_neighbors": sk.Integer(1, 50, log=True),
    "weights": sk.Choice("uniform", "distance"),
    "p": sk.Integer(1, 2),
}


class TuningTask(NamedTuple):
    compute_error: Callable[[dict], float]
    space: dict


def run_benchmark(arguments: Namespace) -> Iterator[Measurement]:
    seeds = range(FIRST_SEED, FIRST_SEED + (arguments.seeds or DEFAULT_SEED_COUNT))
    ratios_by_task = []
    for name, task in _build_tasks().items():
        # (solvers, seeds, budgets)
        log_errors = np.log(
            [[run_solver(task, seed) for seed in seeds] for run_solver in (_run_skerry, _run_tpe)]
        )
        skerry_errors, tpe_errors = np.exp(log_errors.mean(axis=1))
        ratios = 100 * skerry_errors / tpe_errors
        standard_errors = 100 * np.sqrt(log_errors.var(axis=1, ddof=1).sum(axis=0) / len(seeds))
        ratios_by_task.append(ratios)
        for index, budget in enumerate(BUDGETS):
            yield Measurement(
                f"{name}, {budget} evaluations",
                ratios[index],
                unit="% of TPE",
                detail=(
                    f"± {standard_errors[index]:.1f}; "
                    f"error: skerry {skerry_errors[index]:.4f}, TPE {tpe_errors[index]:.4f}"
                ),
                max_target=100,
            )
    geometric_means = np.exp(np.log(ratios_by_task).mean(axis=0))
    for budget, ratio in zip(BUDGETS, geometric_means, strict=True):
        yield Measurement(
            f"all tasks, {budget} evaluations", ratio, unit="% of TPE", max_target=100
        )


def _build_tasks() -> dict[str, TuningTask]:
    friedman = datasets.make_friedman1(300, 12, noise=0.5, random_state=0)
    cancer = datasets.load_breast_cancer(return_X_y=True)
    diabetes = datasets.load_diabetes(return_X_y=True)
    make_svr = partial(SVR, max_iter=3000)
    make_mlp = partial(MLPClassifier, max_iter=12, random_state=0)
    make_tree = partial(DecisionTreeRegressor, random_state=0)
    make_knn = partial(KNeighborsRegressor, algorithm="brute")
    masked_svr_space = SVR_SPACE | {FEATURE_MASK: sk.Bits(12)}
    return {
        "SVR, diabetes": _build_task(diabetes, make_svr, SVR_SPACE),
        "SVR with feature mask, Friedman": _build_task(friedman, make_svr, masked_svr_space),
        "MLP, cancer": _build_task(cancer, make_mlp, MLP_SPACE),
        "decision tree, Friedman": _build_task(friedman, make_tree, TREE_SPACE),
        "k-NN with feature mask, cancer": _build_task(cancer, make_knn, KNN_SPACE),
    }


def _build_task(dataset, make_model, space: dict) -> TuningTask:
    """Build a task that minimizes the test error: log loss, or MSE over the target's variance."""
    x, y = dataset
    x_train, x_test, y_train, y_test = train_test_split(x, y, test_size=0.4, random_state=0)
    scaled_inputs = {}
    for name, scaler_class in SCALERS.items():
        scaler = scaler_class().fit(x_train)
        scaled_inputs[name] = (scaler.transform(x_train), scaler.transform(x_test))

    def compute_error(parameters):
        parameters = dict(parameters)
        train_inputs, test_inputs = scaled_inputs[parameters.pop("scaler", "standard")]
        mask = np.array(parameters.pop(FEATURE_MASK, np.ones(x_train.shape[1])), bool)
        if not mask.any():
            mask = ~mask
        with (
            warnings.catch_warnings(action="ignore"),
            config_context(skip_parameter_validation=True),
        ):
            model = make_model(**parameters).fit(train_inputs[:, mask], y_train)
            if hasattr(model, "predict_proba"):
                return log_loss(y_test, model.predict_proba(test_inputs[:, mask]))
            return mean_squared_error(y_test, model.predict(test_inputs[:, mask])) / y_test.var()

    return TuningTask(compute_error=compute_error, space=space)


def _run_skerry(task: TuningTask, seed: int) -> list[float]:
    """Return the best error for each of BUDGETS. The search depends on its budget."""
    run = partial(sk.minimize, task.compute_error, task.space, seed=seed, workers=0, progress=False)
    return [run(evaluations=budget).best.fitness for budget in BUDGETS]


def _run_tpe(task: TuningTask, seed: int) -> list[float]:
    """Return the best error for each of BUDGETS, from the prefixes of one run."""

    def objective(trial):
        return task.compute_error(
            {name: suggest_value(trial, name, domain) for name, domain in task.space.items()}
        )

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
    study.optimize(objective, n_trials=max(BUDGETS))
    return [min(trial.value for trial in study.trials[:budget]) for budget in BUDGETS]
