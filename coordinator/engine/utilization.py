"""The busy time of each worker, and the utilization of the remote ones."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

from skerry.shared.tasks import EvaluationsCompleted, PoolEvent, TaskCompleted, WorkerJoined


@dataclass(slots=True)
class WorkerUsage:
    node: str
    is_remote: bool
    start_time: float
    """When it joined, plus the time that it has spent compiling."""
    task_seconds: float = 0.0
    dispatch_time: float | None = None
    """When it received its running task."""

    def compute_busy_seconds(self, now: float) -> float:
        return self.task_seconds + (0.0 if self.dispatch_time is None else now - self.dispatch_time)


class UtilizationTracker:
    def __init__(self) -> None:
        self.usage_by_worker: dict[str, WorkerUsage] = {}
        self.lost_worker_count = 0
        """The remote workers that were lost during a task."""
        # Sums over the remote workers, so that no query is linear in their number.
        self._former_lifetime_seconds = self._task_seconds = 0.0
        self._live_count = self._busy_count = 0
        self._start_time_sum = self._dispatch_time_sum = 0.0

    def on_task_submitted(self, worker: str) -> None:
        usage = self.usage_by_worker[worker]
        usage.dispatch_time = time.monotonic()
        if usage.is_remote:
            self._busy_count += 1
            self._dispatch_time_sum += usage.dispatch_time

    def on_events(self, events: Sequence[PoolEvent]) -> None:
        for event in events:
            if isinstance(event, TaskCompleted):
                if usage := self.usage_by_worker.get(event.worker):
                    usage.start_time += event.compile_seconds
                    self._start_time_sum += event.compile_seconds * usage.is_remote
                    self._end_task(usage, event.seconds)
            elif isinstance(event, EvaluationsCompleted):
                for evaluation in event.evaluations:
                    self._end_task(self.usage_by_worker[evaluation.worker], evaluation.task_seconds)
            elif isinstance(event, WorkerJoined):
                usage = WorkerUsage(event.node_address, event.is_remote, time.monotonic())
                self.usage_by_worker[event.worker] = usage
                if usage.is_remote:
                    self._live_count += 1
                    self._start_time_sum += usage.start_time
            elif event.worker in self.usage_by_worker:
                self._remove_worker(event.worker)

    @property
    def has_enough_data(self) -> bool:
        """Whether the remote workers have worked long enough for their start-up not to dominate."""
        return self._task_seconds > 1

    def compute_utilization(self) -> float | None:
        """Return the busy fraction of the remote workers' time, or None if there were none."""
        now = time.monotonic()
        lifetime_seconds, busy_seconds = self._former_lifetime_seconds, self._task_seconds
        if self._live_count:
            lifetime_seconds += self._live_count * now - self._start_time_sum
        if self._busy_count:
            busy_seconds += max(self._busy_count * now - self._dispatch_time_sum, 0.0)
        return min(busy_seconds / lifetime_seconds, 1.0) if lifetime_seconds > 0 else None

    def _end_task(self, usage: WorkerUsage, seconds: float) -> None:
        usage.task_seconds += seconds
        if usage.is_remote and usage.dispatch_time is not None:
            self._task_seconds += seconds
            self._busy_count -= 1
            self._dispatch_time_sum -= usage.dispatch_time
        usage.dispatch_time = None

    def _remove_worker(self, worker: str) -> None:
        usage = self.usage_by_worker.pop(worker)
        if usage.is_remote:
            self.lost_worker_count += usage.dispatch_time is not None
            self._end_task(usage, 0.0)
            self._live_count -= 1
            self._start_time_sum -= usage.start_time
            self._former_lifetime_seconds += time.monotonic() - usage.start_time
