"""The pool of Ray workers, which maintains a target worker count as the cluster changes."""

import logging
import math
import os
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from skerry.shared.errors import WorkerError
from skerry.shared.pool import Pool
from skerry.shared.tasks import PoolEvent, WorkerTask, WorkloadEstimate
from skerry.workers.inspection.environment import select_shipped_variables
from skerry.workers.packaging.file_bundle import create_file_bundle
from skerry.workers.packaging.serialization import SerializedJob
from skerry.workers.pools.ray import compat
from skerry.workers.pools.ray.actor import ProcessEnvironment, WorkerConfig
from skerry.workers.pools.ray.actor_manager import ActorManager
from skerry.workers.pools.ray.autoscaling import compute_target_worker_count
from skerry.workers.pools.ray.caller import count_borrowing_workers
from skerry.workers.pools.ray.session import RaySession
from skerry.workers.pools.resources import NodeResources, Resources

WORKER_WAIT_TIMEOUT = 15.0
"""Seconds without a usable worker, after which the reason is reported."""
CLUSTER_CHECK_INTERVAL = 1.0
"""The minimum seconds between queries of the cluster's nodes."""
CLUSTER_CHECK_TIME_FRACTION = 0.01
"""The maximum fraction of the CPU time for those queries, which is linear in the nodes."""
MAX_STARTS_PER_STEP = 64
"""Starting an actor takes about a millisecond, during which finished workers wait."""

_logger = logging.getLogger("skerry")


class RayPool(Pool):
    """A pool of Ray actors. A worker that dies is replaced.

    Args:
        serialized_job: The job that every worker loads.
        worker_count: The number of workers, or None to follow the workload and the capacity.
        address: The head of a cluster. If None, the connected Ray or a new local one is used.
        resources: The resources of each worker, if the user specified them.
        files: Files and directories to send to a cluster, besides those that the job names.
        on_capacity: Receives the number of workers that the run may have, at every check.
    """

    def __init__(
        self,
        serialized_job: SerializedJob,
        worker_count: int | None,
        address: str | None = None,
        resources: Resources | None = None,
        files: Sequence[Path] = (),
        on_capacity: Callable[[int], None] | None = None,
    ) -> None:
        self._serialized_job = serialized_job
        self._fixed_count = worker_count
        self._requested_resources = resources
        self._resources = resources or Resources()
        self._files = files
        self._on_capacity = on_capacity
        self._session = RaySession.acquire(address)
        self._manager: ActorManager | None = None
        self._workload: WorkloadEstimate | None = None
        self._target_count = 0
        self._next_check_time = 0.0
        self._no_workers_since = math.inf
        self._rejections_since = math.inf
        self._logged_warnings: set[str] = set()
        self._is_shortage_reported = False

    @property
    def joined_workers(self) -> set[str]:
        return self._manager.joined_workers if self._manager else set()

    def submit(self, worker: str, task: WorkerTask) -> None:
        assert self._manager
        self._manager.send_task(worker, task)

    def flush_tasks(self) -> None:
        if self._manager:
            self._manager.flush_tasks()

    def update_workload(self, workload: WorkloadEstimate) -> None:
        self._workload = workload

    def wait_for_events(self, timeout: float) -> list[PoolEvent]:
        if self._manager is None:
            if not self._session.try_connect(timeout):
                return []
            is_local = bool(self._session.local_token)
            self._manager = self._create_local_manager() if is_local else self._create_manager()
        manager = self._manager
        if time.monotonic() >= self._next_check_time:
            start_time = time.thread_time()
            self._check_cluster(manager)
            interval = (time.thread_time() - start_time) / CLUSTER_CHECK_TIME_FRACTION
            self._next_check_time = time.monotonic() + max(interval, CLUSTER_CHECK_INTERVAL)
        if manager.workers:
            manager.poll_workers(timeout)
        self._scale_workers(manager)
        return manager.take_events()

    def close(self) -> None:
        manager, self._manager = self._manager, None
        try:
            if manager:
                manager.shut_down()
        finally:
            self._session.release()

    def _create_local_manager(self) -> ActorManager:
        """Prepare workers on skerry's local Ray, which share this process's files and variables."""
        job = self._serialized_job
        environment = ProcessEnvironment(
            variables=dict(os.environ),
            working_directory=Path.cwd(),
            import_path=tuple(sys.path),
            sources=job.sources,
        )
        nodes = self._session.get_live_nodes()
        # This raises if the workers do not fit, since no other node will join.
        self._resources.resolve_worker_count(
            nodes, self._fixed_count, allow_cpu_oversubscription=True
        )
        if not (self._fixed_count or self._session.worker_quota):
            self._fixed_count = self._resources.count_auto_workers(nodes, job.byte_count)
        config = WorkerConfig(
            argv=tuple(sys.argv), resources=self._requested_resources, environment=environment
        )
        return ActorManager(self._session, config, job, file_contents=None)

    def _create_manager(self) -> ActorManager:
        """Prepare workers on any other Ray, which are sent the files and variables they need."""
        job = self._serialized_job
        bundle, file_contents = create_file_bundle(job.sources, job.referenced_names, self._files)
        config = WorkerConfig(
            argv=tuple(sys.argv),
            resources=self._requested_resources,
            environment=bundle,
            variables=select_shipped_variables(job.referenced_names, compat.is_worker_process()),
        )
        if not (self._fixed_count or self._session.address or self._requested_resources):
            # Inside a task or an actor, "auto" keeps to the CPUs that it has reserved.
            self._fixed_count = count_borrowing_workers(self._resources) or None
        return ActorManager(self._session, config, job, file_contents)

    def _scale_workers(self, manager: ActorManager) -> None:
        """Start or stop workers to reach the target count, within the quota."""
        allowed_count = self._target_count
        if quota := self._session.worker_quota:
            allowed_count = min(allowed_count, quota.max_worker_count)
        current_count = len(manager.workers)
        if manager.has_any_worker_joined:  # some node is usable, so replace rejected workers
            current_count -= len(manager.rejection_reasons)
        if current_count > allowed_count:
            manager.stop_idle_workers(current_count - allowed_count)
        elif current_count < allowed_count:
            self._session.get_live_nodes()  # raises if the head is lost
            for _ in range(min(allowed_count - current_count, MAX_STARTS_PER_STEP)):
                manager.start_worker()

    def _check_cluster(self, manager: ActorManager) -> None:
        """Update the target count, and report why any workers are missing."""
        nodes = self._session.get_live_nodes()
        capacity = self._resources.compute_worker_capacity(nodes)
        self._target_count = self._fixed_count or compute_target_worker_count(
            self._workload, capacity, self._target_count
        )
        if quota := self._session.worker_quota:
            quota.request_workers(self._target_count)
        if self._on_capacity:
            share = quota.planned_worker_count if quota else None
            self._on_capacity(self._fixed_count or share or capacity)
        self._report_rejections(manager)
        if not self._session.local_token:
            self._report_shortage(capacity)
            self._report_waiting(manager, nodes)

    def _report_rejections(self, manager: ActorManager) -> None:
        """Warn about rejected workers, or raise `WorkerError` if no worker is likely to join."""
        reasons = list(manager.rejection_reasons.values())
        if not reasons:
            self._rejections_since = math.inf
            return
        now = time.monotonic()
        self._rejections_since = min(self._rejections_since, now)
        has_timed_out = now - self._rejections_since > WORKER_WAIT_TIMEOUT
        if manager.has_any_worker_joined:
            for reason in reasons:
                self._warn_once(f"The run continues with fewer workers. {reason}")
        elif has_timed_out or len(reasons) == len(manager.workers):
            raise WorkerError(reasons[0])

    def _report_shortage(self, capacity: int) -> None:
        """Warn, once per run, if only some of the requested workers fit on the cluster."""
        count = self._fixed_count
        if count and 0 < capacity < count and not self._is_shortage_reported:
            self._is_shortage_reported = True
            self._warn_once(
                f"workers: {count - capacity} of {count} stay pending until a node joins the "
                f"cluster: {self._resources.describe_capacity(capacity)}"
            )

    def _report_waiting(self, manager: ActorManager, nodes: NodeResources) -> None:
        """Warn if the run has no worker. The service recognizes the prefix "skerry is waiting"."""
        if manager.joined_workers:
            self._no_workers_since = math.inf
            return
        now = time.monotonic()
        self._no_workers_since = min(self._no_workers_since, now)
        waited_seconds = now - self._no_workers_since
        has_timed_out = waited_seconds > WORKER_WAIT_TIMEOUT
        # Explicit resources may be a mistake, so they are checked without the delay.
        if has_timed_out or (self._requested_resources and waited_seconds > 0):
            try:
                self._resources.resolve_worker_count(nodes, None, allow_cpu_oversubscription=False)
            except WorkerError as error:
                self._warn_once(f"skerry is waiting for a node to join the cluster. {error}")
            else:
                if has_timed_out:
                    self._warn_once(
                        "skerry is waiting for the cluster to have capacity for a worker."
                    )

    def _warn_once(self, message: str) -> None:
        if message not in self._logged_warnings:
            self._logged_warnings.add(message)
            _logger.warning("%s", message)
