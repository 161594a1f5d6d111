"""The order of parameter importances on functions with known variance shares, beside Optuna's.

The true indices are Monte Carlo estimates from the functions themselves. An order is right if it
has every clearly separated pair right. skerry is judged by the total-effect indices. Optuna's
evaluators define importance differently, so they may match either those or the first-order ones.
"""

import argparse
import itertools
import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import optuna
import pandas as pd

import skerry as sk
from benchmarks.report import Measurement
from skerry.results.importances import compute_importances

REFERENCE_SAMPLE_COUNT = 400_000
MIN_RATIO, MIN_DIFFERENCE = 1.2, 0.005
"""Two shares are clearly separated if they differ by both."""
MAX_FANOVA_EVALUATIONS = 300
"""Optuna's fANOVA is too slow for the large samples."""
SAMPLES = (("random", 300), ("random", 10_000), ("run", 300), ("run", 10_000))


class Task(NamedTuple):
    """A function of (..., size) quantiles. `categories` has the count for each categorical one."""

    function: Callable[[np.ndarray], np.ndarray]
    size: int
    categories: dict[int, int]


def compute_ishigami(u):
    x = (2 * u.T - 1) * np.pi
    return np.sin(x[0]) * (1 + 0.1 * x[2] ** 4) + 7 * np.sin(x[1]) ** 2


def compute_sobol_g(u):
    coefficients = np.array([0, 1, 4.5, 9, 99, 99, 99, 99])
    return ((abs(4 * u - 2) + coefficients) / (1 + coefficients)).prod(axis=-1)


def compute_friedman(u):
    x = u.T
    return 10 * np.sin(np.pi * x[0] * x[1]) + 20 * (x[2] - 0.5) ** 2 + 10 * x[3] + 5 * x[4]


def compute_categorical(u):
    x = u.T
    offsets = np.array([0.0, 3.0, 0.5, 2.0])[(4 * x[0]).astype(int)]
    return offsets + 8 * (x[1] - 0.4) ** 2 + np.array([0.6, 0.0, 0.3])[(3 * x[2]).astype(int)]


def compute_piston(u):
    low = np.array([30, 0.005, 0.002, 1000, 90_000, 290, 340])
    high = np.array([60, 0.02, 0.01, 5000, 110_000, 296, 360])
    mass, area, volume, spring, pressure, ambient, gas = (low + u * (high - low)).T
    force = pressure * area + 19.62 * mass - spring * volume / area
    work = pressure * volume * ambient / gas
    final_volume = area / (2 * spring) * (np.sqrt(force**2 + 4 * spring * work) - force)
    return 2 * np.pi * np.sqrt(mass / (spring + area**2 * work / final_volume**2))


def compute_rosenbrock(u):
    x = 2 * u - 0.7
    return (10 * (x[..., 1:5] - x[..., :4] ** 2) ** 2 + (1 - x[..., :4]) ** 2) @ [1, 0.5, 0.1, 0.02]


def compute_rastrigin(u):
    return (4 * (u - 0.4) ** 2 - 0.3 * np.cos(6 * np.pi * (u - 0.4))) @ 0.6 ** np.arange(8)


def compute_borehole(u):
    low = np.array([0.05, 100, 63_070, 990, 63.1, 700, 1120, 9855])
    high = np.array([0.15, 50_000, 115_600, 1110, 116, 820, 1680, 12_045])
    bore, reach, upper, top, lower, bottom, length, conductivity = (low + u * (high - low)).T
    log_ratio = np.log(reach / bore)
    resistance = 1 + 2 * length * upper / (log_ratio * bore**2 * conductivity) + upper / lower
    return 2 * np.pi * upper * (top - bottom) / (log_ratio * resistance)


TASKS_BY_GROUP = {
    "tuning": {
        "Ishigami": Task(compute_ishigami, 4, {}),
        "Sobol g": Task(compute_sobol_g, 8, {}),
        "weighted sum": Task(lambda u: u @ [5, 4, 3, 2, 1, 0], 6, {}),
        "weighted sphere": Task(lambda u: (u - 0.3) ** 2 @ [16, 8, 4, 2, 1, 0], 6, {}),
    },
    "held-out": {
        "Friedman": Task(compute_friedman, 7, {}),
        "categorical": Task(compute_categorical, 5, {0: 4, 2: 3, 4: 3}),
        "piston": Task(compute_piston, 7, {}),
        "weighted distances": Task(lambda u: abs(u - 0.6) @ 0.7 ** np.arange(12), 12, {}),
    },
    "additional": {
        "Rosenbrock": Task(compute_rosenbrock, 6, {}),
        "Rastrigin": Task(compute_rastrigin, 8, {}),
        "borehole": Task(compute_borehole, 8, {}),
        "steps": Task(lambda u: abs(np.floor(5 * u) - 3) @ [1, 0.7, 0.5, 0.3, 0.2, 0, 0], 7, {}),
        "exponential": Task(lambda u: np.exp((u - 0.3) ** 2 @ [3, 2, 1.3, 0.8, 0.4, 0]), 6, {}),
        "Gaussian": Task(lambda u: -np.exp(-((u - 0.6) ** 2) @ [12, 7, 4, 2, 1, 0]), 6, {}),
        "square roots": Task(lambda u: np.sqrt(abs(u - 0.25)) @ 0.75 ** np.arange(10), 10, {}),
    },
}


def compute_true_shares(task: Task) -> tuple[np.ndarray, np.ndarray]:
    """Return the normalized total-effect and first-order indices."""
    first, second = np.random.default_rng(0).random((2, REFERENCE_SAMPLE_COUNT, task.size))
    values, other_values = task.function(first), task.function(second)
    effects = []
    for is_replaced in np.eye(task.size, dtype=bool):
        changes = task.function(np.where(is_replaced, second, first)) - values
        effects.append([np.mean(changes**2), np.mean((other_values - values.mean()) * changes)])
    total, first_order = (np.array(effects) / np.sum(effects, axis=0)).T
    return total, first_order


def has_right_order(shares: np.ndarray, expected: np.ndarray) -> bool:
    return all(
        shares[i] > shares[j]
        for i, j in itertools.permutations(range(len(shares)), 2)
        if expected[i] > max(MIN_RATIO * expected[j], expected[j] + MIN_DIFFERENCE)
    )


def collect_sample(task: Task, source: str, count: int, seed: int):
    """Return a table of evaluations, and a function that computes skerry's importances."""
    levels = {f"x{i}": (np.arange(n) + 0.5) / n for i, n in task.categories.items()}
    names = [f"x{index}" for index in range(task.size)]
    if source == "random":
        rng = np.random.default_rng(seed)
        table = pd.DataFrame(rng.random((count, task.size)), columns=names)
        table = table.assign(**{name: rng.choice(values, count) for name, values in levels.items()})
        fitness = pd.DataFrame({"fitness": task.function(table.to_numpy())})
        return table.join(fitness), lambda: compute_importances(table, fitness, categorical=levels)
    space = {
        name: sk.Choice(levels[name].tolist()) if name in levels else sk.Real(0, 1)
        for name in names
    }
    result = sk.minimize(
        lambda genome: task.function(np.array(list(genome.values()))),
        space,
        evaluations=count,
        seed=seed,
        workers=0,
        progress=False,
    )
    return result.get_top(count)[[*names, "fitness"]], result.get_importances


def create_study(task: Task, table: pd.DataFrame) -> optuna.Study:
    distributions = {
        name: optuna.distributions.CategoricalDistribution(sorted(set(table[name])))
        if index in task.categories
        else optuna.distributions.FloatDistribution(0, 1)
        for index, name in enumerate(table.columns[:-1])
    }
    study = optuna.create_study()
    for row in table.to_dict("records"):
        value = row.pop("fitness")
        trial = optuna.trial.create_trial(params=row, distributions=distributions, value=value)
        study.add_trial(trial)
    return study


def compare_methods(task: Task, source: str, count: int, seed: int):
    """Yield each method's name, shares and CPU seconds."""
    table, get_importances = collect_sample(task, source, count, seed)
    names, study = table.columns[:-1], create_study(task, table)
    start = time.process_time()
    yield "skerry", get_importances()["fitness"][names].to_numpy(), time.process_time() - start
    evaluators = {
        "PED-ANOVA": optuna.importance.PedAnovaImportanceEvaluator(),
        "impurity": optuna.importance.MeanDecreaseImpurityImportanceEvaluator(seed=0),
    }
    if count <= MAX_FANOVA_EVALUATIONS:
        evaluators["fANOVA"] = optuna.importance.FanovaImportanceEvaluator(seed=0)
    for method, evaluator in evaluators.items():
        start = time.process_time()
        shares = optuna.importance.get_param_importances(study, evaluator=evaluator)
        yield method, np.array([shares[name] for name in names]), time.process_time() - start


def run_benchmark(arguments: argparse.Namespace) -> Iterator[Measurement]:
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    warnings.filterwarnings("ignore", category=optuna.exceptions.ExperimentalWarning)
    seconds = defaultdict(list)
    for (group, tasks), (source, count) in itertools.product(TASKS_BY_GROUP.items(), SAMPLES):
        verdicts, errors, missed = defaultdict(list), [], []
        for task_name, task in tasks.items():
            total, first_order = compute_true_shares(task)
            for seed in range(arguments.seeds or 3):
                for method, shares, duration in compare_methods(task, source, count, seed):
                    references = [total] if method == "skerry" else [total, first_order]
                    verdicts[method].append(any(has_right_order(shares, r) for r in references))
                    seconds[method, count].append(duration)
                    if method == "skerry":
                        errors.append(np.abs(shares - total).max())
                        missed += [] if verdicts[method][-1] else [task_name]
        fractions = {method: np.mean(values) for method, values in verdicts.items()}
        yield Measurement(
            f"importances: right order, {group} tasks, {source}, {count:,}",
            fractions.pop("skerry"),
            detail=", ".join(f"{method} {fraction:.2f}" for method, fraction in fractions.items())
            + f"; mean largest error {np.mean(errors):.3f}; missed {missed}",
            min_target=1 if count == SAMPLES[-1][1] else None,
        )
    for (method, count), durations in seconds.items():
        yield Measurement(
            f"importances: longest CPU time, {method}, {count:,} evaluations",
            max(durations),
            unit="s",
            max_target=1 if method == "skerry" else None,
        )
