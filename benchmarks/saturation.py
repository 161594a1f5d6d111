"""Coordinator capacity: the simulated workers that it keeps busy, and its task rate on real Ray."""

import contextlib
import tempfile
import time
from argparse import Namespace
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np

import skerry as sk
from benchmarks.fitness_functions import evaluate_sphere_batch
from benchmarks.report import Measurement
from benchmarks.simulated_cluster import SimulatedPool, SimulationEndError
from skerry.shared.tasks import EvaluationsCompleted, EvaluationTask, TaskCompleted
from skerry.workers.packaging.serialization import serialize_job
from skerry.workers.pools.ray.pool import RayPool

SPACE = sk.Reals(-5, 5, size=10)
DICT_SPACE = {
    "rate": sk.Real(1e-4, 1, log=True),
    "momentum": sk.Real(0, 1),
    "decay": sk.Real(0, 1),
    "depth": sk.Integer(1, 20),
    "kind": sk.Choice(["a", "b", "c"]),
}

WORKER_COUNT = 16_000
SATURATING_WORKER_COUNT = 40_000
SIMULATION_SECONDS = 15
EVALUATIONS = 10**6
"""The budget for which the defaults are chosen. The simulation ends before it does."""

RAY_WORKER_COUNT = 8
RAY_RUN_SECONDS = 25
RAY_WINDOW_SECONDS = 10


def evaluate_parameters(parameters):
    return parameters["rate"] + parameters["momentum"] * parameters["decay"] + parameters["depth"]


def evaluate_two_objectives(genome):
    return {"f": genome @ genome, "g": (genome - 1) @ (genome - 1)}


def evaluate_with_extras(genome):
    return {"f": genome @ genome, "first": genome[0], "label": "sphere"}


class Scenario(NamedTuple):
    """A run with the default algorithm, and with `concurrency` equal to the worker count."""

    fitness: object = evaluate_sphere_batch
    space: object = SPACE
    objectives: tuple[str, ...] = ("f",)
    is_asynchronous: bool = True
    min_target: float | None = 95


SCENARIOS = {
    "reals": Scenario(),
    "dict space": Scenario(evaluate_parameters, DICT_SPACE),
    "200 bits": Scenario(np.count_nonzero, sk.Bits(200)),
    "two objectives": Scenario(evaluate_two_objectives, objectives=("f", "g")),
    "extra values": Scenario(evaluate_with_extras),
    # Each generation waits for its slowest evaluation, which limits the utilization to 83%.
    "synchronous": Scenario(is_asynchronous=False, min_target=None),
}


def run_benchmark(arguments: Namespace) -> Iterator[Measurement]:
    for name, scenario in SCENARIOS.items():
        yield measure_utilization(name, scenario, WORKER_COUNT)
    yield measure_utilization("reals", Scenario(min_target=None), SATURATING_WORKER_COUNT)
    yield measure_ray_task_rate()
    sk.stop_workers()


def measure_utilization(
    name: str, scenario: Scenario, worker_count: int, seconds: float = SIMULATION_SECONDS
) -> Measurement:
    options = {"asynchronous": scenario.is_asynchronous, "evaluations": EVALUATIONS}
    # A small run first loads the kernels.
    for count, duration in ((100, 1), (worker_count, seconds)):
        make_pool = partial(SimulatedPool, worker_count=count, seconds=duration)
        pool = _run_on_pool(make_pool, scenario, concurrency=count, **options)
    microseconds = 1e6 * (seconds - pool.idle_seconds) / max(pool.evaluation_count, 1)
    return Measurement(
        f"{worker_count:,} simulated workers, 1 s fitness, {name}: utilization",
        100 * pool.busy_seconds / seconds / worker_count,
        unit="%",
        detail=(
            f"{pool.evaluation_count / seconds:,.0f} evaluations/s, "
            f"{microseconds:.0f} µs of the coordinator each"
        ),
        min_target=scenario.min_target,
    )


def _run_on_pool(make_pool, scenario: Scenario, **options):
    """Run the real coordinator and store on the pool `make_pool(job)`, and return that pool."""
    pools = []

    def open_pool(job, *_):
        pools.append(make_pool(job))
        return pools[0]

    with (
        tempfile.TemporaryDirectory() as directory,
        mock.patch("skerry.api.runner.open_pool", open_pool),
        contextlib.suppress(SimulationEndError),
    ):
        options |= {"store": Path(directory, "run.db"), "seed": 1, "progress": False}
        objectives = dict.fromkeys(scenario.objectives, "min")
        sk.evolve(scenario.fitness, scenario.space, objectives=objectives, **options)
    return pools[0]


class _UnbatchedRayPool(RayPool):
    """Real Ray workers that report 1 s per evaluation, so that each task holds one genome.

    Attributes:
        submit_times: When each single-genome task was submitted, once all workers had joined.
    """

    def __init__(self, job):
        super().__init__(serialize_job(job), worker_count=RAY_WORKER_COUNT)
        self.submit_times = []

    def submit(self, worker, task):
        is_single_evaluation = isinstance(task, EvaluationTask) and len(task.genomes) == 1
        if is_single_evaluation and len(self.joined_workers) == RAY_WORKER_COUNT:
            self.submit_times.append(time.perf_counter())
        super().submit(worker, task)

    def wait_for_events(self, timeout):
        events = super().wait_for_events(timeout)
        for event in events:
            if isinstance(event, TaskCompleted):
                event.seconds = len(event.result.genomes)
            elif isinstance(event, EvaluationsCompleted):
                for evaluation in event.evaluations:
                    evaluation.task_seconds = 1
        return events


def measure_ray_task_rate() -> Measurement:
    pool = _run_on_pool(_UnbatchedRayPool, Scenario(), population=1000, seconds=RAY_RUN_SECONDS)
    submit_times = np.array(pool.submit_times)
    task_count = (submit_times > submit_times[-1] - RAY_WINDOW_SECONDS).sum()
    return Measurement(
        "real Ray with a store: single-evaluation tasks",
        task_count / RAY_WINDOW_SECONDS,
        unit="tasks/s",
        min_target=5000,
    )
