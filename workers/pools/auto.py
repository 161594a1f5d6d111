"""The pool for `workers="auto"`: it starts inline, and uses Ray for as long as that is faster."""

import functools
import logging
import math
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from skerry.shared.errors import WorkerError
from skerry.shared.pool import Job, Pool
from skerry.shared.tasks import (
    PoolEvent,
    TaskCompleted,
    WorkerJoined,
    WorkerLost,
    WorkerTask,
    WorkloadEstimate,
)
from skerry.workers.packaging.serialization import SerializedJob, serialize_job, take_snapshot
from skerry.workers.pools.cpu_count import count_local_cores
from skerry.workers.pools.inline import InlinePool, execute_task
from skerry.workers.pools.memory import (
    count_local_workers,
    count_workers_in_memory,
    get_total_memory,
)

if TYPE_CHECKING:  # importing Ray takes a second
    from skerry.workers.pools.ray.pool import RayPool

# Ray's costs are overestimated, because a wrong switch is worse than a missed one.
COLD_START_SECONDS = 6.0
"""The time that a switch must save if Ray is not running yet."""
WARM_START_SECONDS = 2.0
"""The time that it must save if only the workers must start."""
BARRIER_SECONDS = 0.006
"""The time for all workers to receive a task and reply."""
BYTES_PER_SECOND = 200e6
MIN_SAVED_FRACTION = 0.15
MAX_LOST_FRACTION = 0.1
"""The slowdown at which the run switches back to the inline worker."""
REQUIRED_ESTIMATE_COUNT = 5
"""The consecutive estimates that must favor workers. One pause of the process inflates a few."""
MIN_RELIABLE_INTERVAL_SECONDS = 1.0
"""With this much work between two barriers, and as much measured, one estimate suffices.
Less may be a first call that imports a library or loads data."""

_log = logging.getLogger("skerry")


def estimate_saved_time_fraction(workload: WorkloadEstimate, core_count: int) -> float:
    """Return the fraction of the run's time that workers would save, which may be negative."""
    serial_seconds, task_count = workload.barrier_interval_seconds, workload.max_parallel_tasks
    if not serial_seconds:
        return 0.0
    parallel_seconds = serial_seconds * math.ceil(task_count / core_count) / task_count
    overhead_seconds = BARRIER_SECONDS + workload.transfer_bytes / BYTES_PER_SECOND
    return 1 - (parallel_seconds + overhead_seconds) / serial_seconds


def count_planned_workers() -> int:
    """Return the workers that an `AutoPool` may have: on the user's Ray, or on this machine."""
    if "ray" in sys.modules:
        from skerry.workers.pools.ray.session import RaySession, get_connected_worker_capacity

        session = RaySession.current
        is_local = session is not None and session.local_cluster is not None
        if not is_local and (worker_count := get_connected_worker_capacity()) is not None:
            return worker_count
    return _count_machine_workers()


@functools.cache  # reading the cgroup limits takes as long as a small run
def _count_machine_workers() -> int:
    """The count affects results, so it follows the total memory, and not what is free now."""
    return min(count_local_cores(), count_workers_in_memory(get_total_memory()))


class AutoPool(Pool):
    """The user's function runs on the thread that called skerry, or on a Ray worker.

    Inline tasks go to the driver through `take_blocking_task`, so that it can keep using this
    pool from a second thread while one of them runs.
    """

    def __init__(
        self,
        job: Job,
        files: Sequence[Path] = (),
        on_capacity: Callable[[int], None] | None = None,
    ) -> None:
        self._job = job
        self._on_capacity = on_capacity
        self._files = files
        self._events: list[PoolEvent] = []
        self._inline_pool: InlinePool | None = None
        self._start_inline_worker("inline")
        self._is_inline_busy = False
        self._ray_pool: RayPool | None = None
        self._has_tried_ray = False
        self._favorable_estimate_count = 0
        self._serialize_snapshot: Callable[[], SerializedJob] | None = None
        self._serialization_error: WorkerError | None = None
        try:  # before the first call, during which the function's data may be half loaded
            self._serialize_snapshot = take_snapshot(job, job.has_state)
        except WorkerError as error:
            self._serialization_error = error

    def submit(self, worker: str, task: WorkerTask) -> None:
        if self._inline_pool and worker == self._inline_pool.worker:
            self._inline_pool.submit(worker, task)
        elif self._ray_pool:
            self._ray_pool.submit(worker, task)

    def take_blocking_task(self) -> Callable[[], TaskCompleted] | None:
        inline_pool = self._inline_pool
        if inline_pool is None or inline_pool.queued_task is None or self._events:
            return None
        task, inline_pool.queued_task = inline_pool.queued_task, None
        self._is_inline_busy = True

        def run_task() -> TaskCompleted:
            return execute_task(self._job, task, inline_pool.worker)

        return run_task

    def finish_blocking_task(self) -> list[PoolEvent]:
        self._is_inline_busy = False
        return self._poll_ray(0.0) if self._ray_pool else []

    def wait_for_events(self, timeout: float) -> list[PoolEvent]:
        if self._events:
            events, self._events = self._events, []
            return events
        if self._ray_pool:
            return self._poll_ray(timeout)
        if self._is_inline_busy:
            time.sleep(timeout)
        return []

    def update_workload(self, workload: WorkloadEstimate) -> None:
        if self._ray_pool:
            self._ray_pool.update_workload(workload)
            if self._inline_pool is None:
                core_count, _ = self._get_capacity()
                if estimate_saved_time_fraction(workload, core_count) < -MAX_LOST_FRACTION:
                    self._switch_to_inline()
        elif self._should_switch_to_ray(workload):
            self._switch_to_ray()

    def close(self) -> None:
        if self._ray_pool:
            self._ray_pool.close()

    def _should_switch_to_ray(self, workload: WorkloadEstimate) -> bool:
        if self._has_tried_ray or not self._favors_ray(workload):
            self._favorable_estimate_count = 0
            return False
        self._favorable_estimate_count += 1
        if self._is_inline_busy and self._serialize_snapshot is None:
            return False  # without a snapshot, the job can be pickled only between calls
        observed_seconds = min(workload.barrier_interval_seconds, workload.measured_seconds)
        return (
            self._favorable_estimate_count >= REQUIRED_ESTIMATE_COUNT
            or observed_seconds >= MIN_RELIABLE_INTERVAL_SECONDS
        )

    def _favors_ray(self, workload: WorkloadEstimate) -> bool:
        if workload.remaining_seconds <= WARM_START_SECONDS:
            return False
        # Reading the capacity takes a millisecond, so first assume a core for every task.
        if (
            estimate_saved_time_fraction(workload, workload.max_parallel_tasks)
            <= MIN_SAVED_FRACTION
        ):
            return False
        core_count, start_seconds = self._get_capacity()
        fraction = estimate_saved_time_fraction(workload, core_count)
        saved_seconds = fraction * workload.remaining_seconds
        return fraction > MIN_SAVED_FRACTION and saved_seconds > start_seconds

    def _get_capacity(self) -> tuple[int, float]:
        """Return the number of workers that Ray would provide, and the seconds to start them."""
        if "ray" in sys.modules:
            from skerry.workers.pools.ray.session import get_connected_worker_capacity

            if (worker_count := get_connected_worker_capacity()) is not None:
                return max(worker_count, 1), WARM_START_SECONDS
        return count_local_workers(), COLD_START_SECONDS

    def _switch_to_ray(self) -> None:
        self._has_tried_ray = True
        try:
            if self._serialization_error:
                raise self._serialization_error
            snapshot, self._serialize_snapshot = self._serialize_snapshot, None
            serialized_job = snapshot() if snapshot else serialize_job(self._job)
            from skerry.workers.pools.ray.local_cluster import start_cluster_early

            with start_cluster_early(address=None):
                from skerry.workers.pools.ray.pool import RayPool

                self._ray_pool = RayPool(
                    serialized_job, None, files=self._files, on_capacity=self._on_capacity
                )
        except WorkerError as error:
            _log.warning("skerry stays on one core. %s", error)

    def _switch_to_inline(self) -> None:
        ray_pool, self._ray_pool = self._ray_pool, None
        assert ray_pool
        self._events += [WorkerLost(worker) for worker in ray_pool.joined_workers]
        if self._inline_pool is None:
            self._start_inline_worker("inline again")
        ray_pool.close()

    def _start_inline_worker(self, worker: str) -> None:
        self._inline_pool = InlinePool(self._job, worker)
        self._events.append(WorkerJoined(worker, is_remote=False))

    def _poll_ray(self, timeout: float) -> list[PoolEvent]:
        """Return Ray's events, and retire the idle inline worker once a remote one has joined."""
        ray_pool = self._ray_pool
        assert ray_pool
        try:
            events = ray_pool.wait_for_events(timeout)
        except WorkerError as error:
            if ray_pool.joined_workers:
                raise  # the function may be what kills workers, so it must not run in this process
            _log.warning("skerry stays on one core. %s", error)
            self._switch_to_inline()
            return []
        if self._inline_pool and ray_pool.joined_workers and not self._is_inline_busy:
            events.append(WorkerLost(self._inline_pool.worker))
            self._inline_pool = None
        return events
