"""The accuracy that 100 evaluations reach on YAHPO Gym's rbv2_super, with its 38 parameters.

The target is the accuracy of 200 evaluations in the flat space, which has no conditions. Optuna's
TPE samples only the active parameters of each trial.
"""

import argparse
from collections.abc import Iterator

import numpy as np
import optuna

import skerry as sk
from benchmarks.model_based.yahpo import YahpoTask
from benchmarks.optuna_adapter import suggest_value
from benchmarks.report import Measurement

TASK_IDS = {"tuning": ["1457", "1063", "15", "6"], "held-out": ["1053", "1479", "1468", "40979"]}
BUDGET = 100
DEFAULT_SEED_COUNT = 5


def run_skerry(task: YahpoTask, space: dict, budget: int, seed: int) -> float:
    """Return the best accuracy of the default algorithm."""
    result = sk.minimize(task, space, evaluations=budget, seed=seed, workers=0, progress=False)
    return -result.best.fitness


def run_tpe(task: YahpoTask, budget: int, seed: int) -> np.ndarray:
    """Return the best accuracy after each trial."""

    def evaluate_trial(trial):
        values = {}
        for name, parameter in task.conditional_space.items():  # parents precede their children
            condition = parameter.active_if or {}
            if all(values.get(parent) in condition[parent] for parent in condition):
                values[name] = suggest_value(trial, name, parameter)
        return task(values)

    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
    study.optimize(evaluate_trial, n_trials=budget)
    return np.maximum.accumulate([-trial.value for trial in study.trials])


def measure_accuracies(task: YahpoTask, seed: int) -> dict[str, float]:
    tpe_curve = run_tpe(task, 2 * BUDGET, seed)
    return {
        "conditional": run_skerry(task, task.conditional_space, BUDGET, seed),
        "flat": run_skerry(task, task.space, BUDGET, seed),
        "flat x2": run_skerry(task, task.space, 2 * BUDGET, seed),
        "TPE": tpe_curve[BUDGET - 1],
        "TPE x2": tpe_curve[-1],
    }


def summarize_runs(label: str, runs: list[dict[str, float]], has_target: bool) -> Measurement:
    means = {name: np.mean([run[name] for run in runs]) for name in runs[0]}
    return Measurement(
        f"rbv2_super, {BUDGET} evaluations, {label}",
        means["conditional"],
        unit="accuracy",
        detail=", ".join(f"{name} {mean:.4f}" for name, mean in means.items()),
        min_target=round(means["flat x2"], 4) if has_target else None,
    )


def run_benchmark(arguments: argparse.Namespace) -> Iterator[Measurement]:
    if arguments.data is None:
        return
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    seeds = range(arguments.seeds or DEFAULT_SEED_COUNT)
    all_runs = []
    for half, task_ids in TASK_IDS.items():
        half_runs = []
        for task_id in task_ids:
            task = YahpoTask(arguments.data, "rbv2_super", task_id)
            runs = [measure_accuracies(task, seed) for seed in seeds]
            half_runs += runs
            yield summarize_runs(f"task {task_id}", runs, has_target=False)
        all_runs += half_runs
        yield summarize_runs(f"{half} tasks", half_runs, has_target=True)
    yield summarize_runs("all tasks", all_runs, has_target=True)
