"""Each adapter's result and cost per trial, beside `sk.minimize` and its host's default search.

Tune's searchers are driven through their interface, without Ray's scheduling.
"""

import time
import warnings
from collections.abc import Iterator

import numpy as np
import optuna
from ray import tune
from ray.tune.search.variant_generator import generate_variants
from scipy import stats
from sklearn.base import BaseEstimator
from sklearn.model_selection import RandomizedSearchCV

import skerry as sk
from benchmarks.model_based.yahpo import YahpoTask
from benchmarks.optuna_adapter import suggest_value
from benchmarks.report import Measurement

EVALUATION_COUNT = 60
DEFAULT_SEED_COUNT = 3
TASK_IDS = {
    "lcbench": ["3945", "7593", "126025", "167104", "167168", "189873"],
    "rbv2_super": ["41138", "40981", "4134", "1220", "1457", "1053"],
}
HOST_DEFAULTS = {
    "SearchCV": "RandomizedSearchCV",
    "OptunaSampler": "TPESampler",
    "TuneSearcher": "Tune's random search",
}
MAX_ACCURACY_LOSS = 0.5
"""In percentage points, relative to `sk.minimize`."""


class TaskEstimator(BaseEstimator):
    """An estimator whose score is a task's accuracy for the parameters that were set."""

    def __init__(self, compute_loss=None):
        self.compute_loss = compute_loss

    def set_params(self, **parameters):
        self.parameters = parameters
        return self

    def fit(self, x, y=None):
        return self

    def score(self, x, y=None):
        return -self.compute_loss(self.parameters)


def run_scikit_learn(search_class, task: YahpoTask, space: dict, seed: int) -> float:
    estimator = TaskEstimator(lambda parameters: task(parameters))  # `clone` would copy `task`
    options = {"n_iter": EVALUATION_COUNT, "cv": [([0], [1])], "refit": False}
    search = search_class(estimator, space, random_state=seed, error_score="raise", **options)
    return -search.fit(np.zeros((2, 1))).best_score_


def convert_to_scipy(parameter):
    if isinstance(parameter, sk.Choice):
        return parameter.values
    low, high = parameter.low, parameter.high
    if isinstance(parameter, sk.Real):
        return stats.loguniform(low, high) if parameter.log else stats.uniform(low, high - low)
    values = np.geomspace(low, high, 1000) if parameter.log else np.arange(low, high + 1)
    return values.round().astype(int).tolist()


def run_optuna(sampler, task: YahpoTask) -> float:
    space = task.conditional_space
    names = sorted(space, key=lambda name: count_ancestors(space, name))

    def compute_loss(trial):
        values = {}
        for name in names:
            condition = space[name].active_if or {}
            if all(values.get(parent) in allowed for parent, allowed in condition.items()):
                values[name] = suggest_value(trial, name, space[name])
        return task(values)

    study = optuna.create_study(sampler=sampler)
    study.optimize(compute_loss, EVALUATION_COUNT)
    return study.best_value


def count_ancestors(space: dict, name: str) -> int:
    return sum(1 + count_ancestors(space, parent) for parent in space[name].active_if or ())


def convert_to_tune(parameter):
    if isinstance(parameter, sk.Choice):
        return tune.choice(parameter.values)
    if isinstance(parameter, sk.Real):
        return (tune.loguniform if parameter.log else tune.uniform)(parameter.low, parameter.high)
    return (tune.lograndint if parameter.log else tune.randint)(parameter.low, parameter.high + 1)


def run_tune_searcher(task: YahpoTask, seed: int) -> float:
    searcher = sk.TuneSearcher(task.conditional_space, seed=seed)
    searcher.set_search_properties("loss", "min", {}, num_samples=EVALUATION_COUNT)
    losses = []
    for trial_id in map(str, range(EVALUATION_COUNT)):
        losses.append(task(searcher.suggest(trial_id)))
        searcher.on_trial_complete(trial_id, {"loss": losses[-1]})
    return min(losses)


def run_tune_default(task: YahpoTask, seed: int) -> float:
    param_space = {name: convert_to_tune(parameter) for name, parameter in task.space.items()}
    rng = np.random.default_rng(seed)
    variants = (generate_variants(param_space, random_state=rng) for _ in range(EVALUATION_COUNT))
    return min(task(next(variant)[1]) for variant in variants)


def run_minimize(task: YahpoTask, seed: int) -> float:
    options = {"evaluations": EVALUATION_COUNT, "seed": seed, "workers": 0, "progress": False}
    return sk.minimize(task, task.conditional_space, **options).best.fitness


SEARCHES = {
    "minimize": run_minimize,
    "SearchCV": lambda task, seed: run_scikit_learn(
        sk.SearchCV, task, task.conditional_space, seed
    ),
    "RandomizedSearchCV": lambda task, seed: run_scikit_learn(
        RandomizedSearchCV, task, {k: convert_to_scipy(v) for k, v in task.space.items()}, seed
    ),
    "OptunaSampler": lambda task, seed: run_optuna(
        sk.OptunaSampler(evaluations=EVALUATION_COUNT, seed=seed), task
    ),
    "TPESampler": lambda task, seed: run_optuna(optuna.samplers.TPESampler(seed=seed), task),
    "TuneSearcher": run_tune_searcher,
    "Tune's random search": run_tune_default,
}


def run_benchmark(arguments) -> Iterator[Measurement]:
    if arguments.data is None:
        return
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    warnings.simplefilter("ignore", UserWarning)
    seeds = range(arguments.seeds or DEFAULT_SEED_COUNT)
    for scenario, task_ids in TASK_IDS.items():
        tasks = [YahpoTask(arguments.data, scenario, task_id) for task_id in task_ids]
        percent = 1 if scenario == "lcbench" else 100
        run_minimize(tasks[0], 0)  # loads the compiled kernels
        accuracy, details = {}, {}
        for name, run_search in SEARCHES.items():
            start_time = time.process_time()
            losses = np.array([[run_search(task, seed) for seed in seeds] for task in tasks])
            seconds = (time.process_time() - start_time) / losses.size / EVALUATION_COUNT
            accuracy[name] = -percent * losses.mean()
            error = percent * np.sqrt(losses.var(axis=1).mean() / max(losses.size - len(tasks), 1))
            details[name] = f"{name} {accuracy[name]:.2f} ± {error:.2f}%, {1000 * seconds:.1f} ms"
        for adapter, default in HOST_DEFAULTS.items():
            for reference, min_target in (("minimize", -MAX_ACCURACY_LOSS), (default, 0)):
                yield Measurement(
                    f"{scenario}: {adapter} minus {reference}",
                    accuracy[adapter] - accuracy[reference],
                    unit="points",
                    detail=f"{details[adapter]}; {details[reference]}",
                    min_target=min_target,
                )
