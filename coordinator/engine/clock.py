"""The elapsed time of a run, without kernel compilation and the wait for the first worker."""

from collections.abc import Sequence

from skerry.shared.jit import read_work_clock
from skerry.shared.tasks import PoolEvent, TaskCompleted

_MIN_COMPILE_SECONDS = 0.001
"""A shorter time is the overhead of a task."""


class RunClock:
    def __init__(self) -> None:
        self.start_time = self.last_result_time = read_work_clock()
        self._compile_seconds_by_worker: dict[str, float] = {}
        self._max_compile_seconds = 0.0
        """Workers compile in parallel, so the run has waited only for the slowest."""

    def reset_start_time(self) -> None:
        self.start_time = self.last_result_time = read_work_clock()

    def on_events(self, events: Sequence[PoolEvent]) -> None:
        for event in events:
            if isinstance(event, TaskCompleted) and event.compile_seconds > _MIN_COMPILE_SECONDS:
                seconds = self._compile_seconds_by_worker.get(event.worker, 0.0)
                seconds += event.compile_seconds
                self._compile_seconds_by_worker[event.worker] = seconds
                self._max_compile_seconds = max(self._max_compile_seconds, seconds)

    @property
    def elapsed_seconds(self) -> float:
        return max(read_work_clock() - self.start_time - self._max_compile_seconds, 0.0)
