"""skerry's own engine and scheduler, with workers on a simulated clock."""

import heapq
import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple
from unittest import mock

import numpy as np

import skerry as sk
from skerry.shared.pool import Job, Pool
from skerry.shared.tasks import EvaluationTask, FusedTask, PoolEvent, WorkerJoined
from skerry.workers.pools.inline import execute_task

Durations = Iterator[float] | Callable[[np.ndarray], float]
"""The duration of each evaluation in turn, or a function of its encoded genome."""


class TimedEvaluation(NamedTuple):
    start_time: float
    end_time: float
    genome: np.ndarray


class VirtualTimePool(Pool):
    """Workers whose clock advances only with evaluations, as if each took hours.

    Attributes:
        evaluations: Every evaluation with its encoded genome, in order of submission.
    """

    def __init__(self, job: Job, worker_count: int, durations: Durations):
        self._job = job
        self._worker_count = worker_count
        self._get_duration = durations if callable(durations) else lambda _: next(durations)
        self._now = 0.0
        self._indices = itertools.count()
        self._event_heap: list[tuple[float, int, PoolEvent]] = [
            (0.0, next(self._indices), WorkerJoined(f"w{index}")) for index in range(worker_count)
        ]
        self.evaluations: list[TimedEvaluation] = []

    def submit(self, worker, task):
        reply = execute_task(self._job, task, worker)
        end_time = self._now
        if type(task) in (EvaluationTask, FusedTask):
            for genome in reply.result.genomes:
                start_time, end_time = end_time, end_time + self._get_duration(genome)
                self.evaluations.append(TimedEvaluation(start_time, end_time, genome.copy()))
        reply.seconds = end_time - self._now
        heapq.heappush(self._event_heap, (end_time, next(self._indices), reply))

    def wait_for_events(self, timeout):
        events = []
        if self._event_heap:
            self._now = self._event_heap[0][0]
        while self._event_heap and self._event_heap[0][0] == self._now:
            events.append(heapq.heappop(self._event_heap)[2])
        return events

    def compute_utilization(self, end_time: float) -> float:
        """Return the fraction of the workers' time up to `end_time` spent on evaluations."""
        times = np.minimum([evaluation[:2] for evaluation in self.evaluations], end_time)
        return float(np.diff(times).sum() / (self._worker_count * end_time))


def simulate_run(
    run: Callable[..., sk.Result], worker_count: int, durations: Durations
) -> tuple[sk.Result, VirtualTimePool]:
    """Call `run(workers=worker_count)` with simulated workers in place of Ray's."""
    pools = []

    def open_pool(job, *_):
        pools.append(VirtualTimePool(job, worker_count, durations))
        return pools[0]

    with mock.patch("skerry.api.runner.open_pool", open_pool):
        return run(workers=worker_count), pools[0]
