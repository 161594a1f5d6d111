"""The default search's scores against the peers' at the same width, on both halves of a family."""

from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from benchmarks.model_based.peers import run_peer
from benchmarks.model_based.problems import HALVES, Problem, list_names, make_problem, needs_data
from benchmarks.model_based.records import RecordFile
from benchmarks.model_based.runs import Run, load_kernels, run_skerry_on_schedule
from benchmarks.model_based.schedule import LOGNORMAL_SIGMA, Schedule
from benchmarks.report import Measurement

RunsByProblem = dict[str, list[Run]]


class Baseline(NamedTuple):
    """A peer whose score after `steps` is a target.

    Attributes:
        min_speedup: The target for the peer's CPU time per proposal over skerry's.
    """

    peer_name: str
    steps: int
    is_recorded: bool = False
    min_speedup: float | None = None


def compare_sequential_bbob(arguments: Namespace) -> Iterator[Measurement]:
    """Rustuna also gets ten times the evaluations, for which it needs about skerry's CPU time."""
    baselines = [Baseline("TPE", 100), Baseline("Rustuna TPE", 100), Baseline("Rustuna TPE", 1000)]
    return compare_scores(arguments, "bbob", Schedule(1, 100), baselines, default_seed_count=1)


def compare_batches_of_32(arguments: Namespace) -> Iterator[Measurement]:
    baselines = [Baseline("pycma", 80), Baseline("Nevergrad", 20, is_recorded=True)]
    return compare_scores(arguments, "bbob", Schedule(32, 20), baselines)


def compare_batches_of_256(arguments: Namespace) -> Iterator[Measurement]:
    baselines = [Baseline("pycma", 40), Baseline("Nevergrad", 20, is_recorded=True)]
    return compare_scores(arguments, "bbob", Schedule(256, 20), baselines, default_seed_count=1)


def compare_asynchronous(arguments: Namespace) -> Iterator[Measurement]:
    baselines = [Baseline(name, 40, is_recorded=True) for name in ("TPE", "Nevergrad")]
    schedule = Schedule(32, 20, LOGNORMAL_SIGMA)
    return compare_scores(arguments, "bbob", schedule, [*baselines, Baseline("pycma", 40)])


def compare_fronts(arguments: Namespace) -> Iterator[Measurement]:
    gp_sampler = Baseline("GPSampler", 100, is_recorded=True)
    baselines = [gp_sampler._replace(min_speedup=20), Baseline("TPE", 100)]
    yield from compare_scores(arguments, "fronts", Schedule(1, 100), baselines)
    yield from compare_scores(arguments, "fronts", Schedule(1, 50), [gp_sampler])


def compare_fronts_in_batches(arguments: Namespace) -> Iterator[Measurement]:
    for steps in (3, 6):
        baselines = _list_optuna_baselines("GPSampler", 2 * steps)
        yield from compare_scores(arguments, "fronts", Schedule(16, steps), baselines)


def compare_constrained(arguments: Namespace) -> Iterator[Measurement]:
    return _compare_sequential(arguments, "constrained")


def compare_mixed(arguments: Namespace) -> Iterator[Measurement]:
    return _compare_sequential(arguments, "mixed")


def compare_scores(
    arguments: Namespace,
    family: str,
    schedule: Schedule,
    baselines: Sequence[Baseline],
    default_seed_count: int = 3,
) -> Iterator[Measurement]:
    """Yield a line per half and baseline. A line covers the problems that the peer has runs on."""
    seeds = range(arguments.seeds or default_seed_count)
    record_file = RecordFile()
    for half in HALVES:
        names = list_names(family, [half])
        problems = {
            name: [make_problem(name, seed, arguments.data) for seed in seeds]
            for name in names
            if arguments.data or not needs_data(name)
        }
        load_kernels(next(iter(problems.values()))[0])
        runs = _collect_runs(run_skerry_on_schedule, problems, schedule)
        label = f"{family}, {half}, {schedule.steps} steps of {schedule.width}"
        if schedule.time_sigma:
            label += ", lognormal"
        for baseline in baselines:
            get_run = record_file.find_run if baseline.is_recorded else run_peer
            peer_runs = _collect_runs(
                partial(get_run, baseline.peer_name),
                problems,
                schedule._replace(steps=baseline.steps),
            )
            yield from _report_comparison(label, runs, baseline, peer_runs, len(names))


def _compare_sequential(arguments: Namespace, family: str) -> Iterator[Measurement]:
    # In the recorded runs of both settings, the noiseless one leads with one objective only.
    for budget in (100, 300):
        baselines = _list_optuna_baselines("noiseless GPSampler", budget)
        yield from compare_scores(arguments, family, Schedule(1, budget), baselines)


def _list_optuna_baselines(recorded_name: str, steps: int) -> list[Baseline]:
    return [Baseline(recorded_name, steps, is_recorded=True), Baseline("TPE", steps)]


def _collect_runs(
    get_run: Callable[[Problem, Schedule, int], Run | None],
    problems: dict[str, list[Problem]],
    schedule: Schedule,
) -> RunsByProblem:
    runs: RunsByProblem = {}
    for name, problem_by_seed in problems.items():
        for seed, problem in enumerate(problem_by_seed):
            if run := get_run(problem, schedule, seed):
                runs.setdefault(name, []).append(run)
    return runs


def _report_comparison(
    label: str,
    runs: RunsByProblem,
    baseline: Baseline,
    peer_runs: RunsByProblem,
    problem_count: int,
) -> Iterator[Measurement]:
    peer_label = f"{baseline.peer_name} in {baseline.steps} steps"
    if not peer_runs:
        yield Measurement(label, _average_runs(runs)[0], detail=f"{peer_label}: not recorded")
        return
    score, seconds = _average_runs({name: runs[name] for name in peer_runs})
    peer_score, peer_seconds = _average_runs(peer_runs)
    yield Measurement(
        label,
        round(score, 3),
        unit="score",
        detail=(
            f"{peer_label}, {sum(map(len, peer_runs.values()))} runs on {len(peer_runs)} of "
            f"{problem_count} problems; CPU per proposal: skerry {1000 * seconds:.1f} ms, "
            f"peer {1000 * peer_seconds:.1f} ms"
        ),
        min_target=round(peer_score, 3),
    )
    if baseline.min_speedup:
        yield Measurement(
            f"{label}: proposal speed",
            peer_seconds / seconds,
            unit=f"x {baseline.peer_name}",
            detail="the peer's time is the recorded one",
            min_target=baseline.min_speedup,
        )


def _average_runs(runs: RunsByProblem) -> list[float]:
    """Return the final score and the seconds per proposal, with each problem weighted equally."""
    problem_means = [
        np.mean([(run.curve[-1], run.seconds_per_proposal) for run in problem_runs], axis=0)
        for problem_runs in runs.values()
    ]
    return np.mean(problem_means, axis=0).tolist()
