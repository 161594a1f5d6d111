"""The peer libraries behind one ask-and-tell interface, and their runs on a simulated clock.

`ask` returns a genome and a function to call with its evaluation, or None if the peer must wait.
"""

import heapq
import importlib.metadata
import itertools
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from benchmarks.model_based.problems import Evaluation, Problem
from benchmarks.model_based.runs import Run, measure_run
from benchmarks.model_based.schedule import Schedule
from benchmarks.optuna_adapter import suggest_value

Proposal = tuple[Any, Callable[[Evaluation], object]]
Ask = Callable[[], Proposal | None]


def start_optuna(sampler_name: str, problem: Problem, _: Schedule, seed: int, **options) -> Ask:
    """Start a study. Both samplers take the running trials into account."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(
        sampler=getattr(optuna.samplers, sampler_name)(seed=seed, **options),
        directions=["minimize"] * len(problem.objectives),
    )
    space = problem.space

    def tell(trial, evaluation):
        for name in problem.constraints:
            trial.set_constraint(name, evaluation[name])
        study.tell(trial, [evaluation[name] for name in problem.objectives])

    def ask():
        trial = study.ask()
        if isinstance(space, dict):
            genome = {name: suggest_value(trial, name, domain) for name, domain in space.items()}
        else:
            genome = _suggest_reals(trial, space)
        return genome, partial(tell, trial)

    return ask


def start_rustuna(problem: Problem, _: Schedule, seed: int) -> Ask:
    """Start a study with TPE, for one objective on unconstrained reals."""
    import rustuna

    study = rustuna.create_study(sampler=rustuna.samplers.TPESampler(seed=seed))

    def ask():
        trial = study.ask()
        genome = _suggest_reals(trial, problem.space)
        return genome, lambda evaluation: study.tell(trial.number, evaluation["f0"])

    return ask


def _suggest_reals(trial, space) -> list[float]:
    bounds = enumerate(zip(space.low, space.high, strict=True))
    return [trial.suggest_float(f"x{index}", *pair) for index, pair in bounds]


def start_nevergrad(problem: Problem, schedule: Schedule, seed: int) -> Ask:
    import nevergrad

    # Some of the optimizers that NGOpt selects draw from the global generator.
    np.random.seed(seed)  # noqa: NPY002
    low, high = problem.space.low, problem.space.high
    parameter = nevergrad.p.Array(shape=low.shape, lower=low, upper=high)
    parameter.random_state.seed(seed)
    optimizer = nevergrad.optimizers.NGOpt(parameter, schedule.budget, schedule.width)

    def ask():
        candidate = optimizer.ask()
        return candidate.value, lambda evaluation: optimizer.tell(candidate, evaluation["f0"])

    return ask


def start_pycma(problem: Problem, schedule: Schedule, seed: int) -> Ask:
    """Start CMA-ES with one genome per worker. It waits for each whole generation."""
    import cma

    low, high = problem.space.low, problem.space.high
    mean = low + (high - low) * np.random.default_rng(seed).uniform(0.1, 0.9, len(low))
    options = {"bounds": [low, high], "popsize": schedule.width, "seed": seed + 1, "verbose": -9}
    strategy = cma.CMAEvolutionStrategy(mean, np.mean(high - low) / 5, options)
    unsent_genomes, told_genomes, told_values = strategy.ask(), [], []

    def tell(genome, evaluation):
        told_genomes.append(genome)
        told_values.append(evaluation["f0"])
        if len(told_genomes) == schedule.width:
            strategy.tell(told_genomes.copy(), told_values.copy())
            told_genomes.clear()
            told_values.clear()
            unsent_genomes.extend(strategy.ask())

    def ask():
        if not unsent_genomes:
            return None
        genome = unsent_genomes.pop()
        return genome, partial(tell, genome)

    return ask


class Peer(NamedTuple):
    start: Callable[[Problem, Schedule, int], Ask]
    settings: str
    packages: tuple[str, ...]

    def describe_method(self) -> str:
        versions = (f"{name} {importlib.metadata.version(name)}" for name in self.packages)
        return f"{self.settings}; {', '.join(versions)}"


def _make_optuna_peer(sampler_name: str, packages: tuple[str, ...], **options) -> Peer:
    arguments = ", ".join(f"{name}={value}" for name, value in options.items())
    start = partial(start_optuna, sampler_name, **options)
    return Peer(start, f"{sampler_name}({arguments})", ("optuna", *packages))


PEERS = {
    "GPSampler": _make_optuna_peer("GPSampler", ("torch",)),
    "noiseless GPSampler": _make_optuna_peer("GPSampler", ("torch",), deterministic_objective=True),
    "TPE": _make_optuna_peer("TPESampler", (), constant_liar=True),
    "Rustuna TPE": Peer(start_rustuna, "TPESampler()", ("rustuna",)),
    "Nevergrad": Peer(start_nevergrad, "NGOpt(budget, num_workers=width)", ("nevergrad",)),
    "pycma": Peer(start_pycma, "CMAEvolutionStrategy(popsize=width)", ("cma",)),
}


def run_peer(peer_name: str, problem: Problem, schedule: Schedule, seed: int) -> Run:
    """Score the evaluations that end within the schedule, in the order in which they end."""

    peer = PEERS[peer_name]

    def solve(problem):
        simulate_workers(peer.start(problem, schedule, seed), problem, schedule, seed)

    with warnings.catch_warnings(action="ignore"):
        for package in peer.packages:  # An import is not part of the peer's time.
            importlib.import_module(package)
        return measure_run(problem, solve)


def simulate_workers(ask: Ask, problem: Problem, schedule: Schedule, seed: int) -> None:
    """Ask whenever a worker is idle, after telling every result that has arrived."""
    durations, indices = schedule.generate_durations(seed), itertools.count()
    running: list[tuple[float, int, Proposal]] = []
    now = 0.0
    while now < schedule.steps:
        while len(running) < schedule.width and (proposal := ask()):
            heapq.heappush(running, (now + next(durations), next(indices), proposal))
        now = running[0][0]
        while running and running[0][0] == now <= schedule.steps:
            _, _, (genome, tell) = heapq.heappop(running)
            tell(problem.evaluate(genome))
