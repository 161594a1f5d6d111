"""This process's connection to Ray. There is at most one.

Ray terminates a connected process about 60 s after it loses the head, even an idle one. So only a
connection to skerry's local Ray stays open between runs, and a thread closes it if that Ray exits.
"""

import atexit
import contextlib
import logging
import os
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, ClassVar, NamedTuple

from skerry.shared.errors import WorkerError
from skerry.workers.pools.ray import compat, jobs
from skerry.workers.pools.ray.autoscaling import WorkerQuota
from skerry.workers.pools.ray.caller import count_borrowing_workers
from skerry.workers.pools.ray.driver_connection import (
    check_reachable,
    check_same_cluster,
    connect_driver,
    resolve_address,
)
from skerry.workers.pools.ray.local_cluster import LocalCluster, start_cluster
from skerry.workers.pools.resources import Resources

if TYPE_CHECKING:
    from ray.actor import ActorHandle

    from skerry.workers.pools.ray.actor import WorkerConfig

ray = compat.import_ray()

HEAD_TIMEOUTS = (1, 2, 3, 4, 5, 5, 5, 5)
"""Seconds for each attempt to reach the head. The sum must stay well below Ray's 60 s."""
HEAD_POLL_SECONDS = 0.5

_lock = threading.RLock()
_logger = logging.getLogger("skerry")


class IdleActor(NamedTuple):
    """An actor from an earlier run, which a run with an equal `config` can reuse."""

    config: "WorkerConfig"
    actor: "ActorHandle"


class RaySession:
    """A reference-counted connection to Ray.

    It uses the Ray that the user has connected to, or else the cluster at `address`, or else the
    cluster that runs this process as a job, or else a local Ray that it starts.

    Attributes:
        local_cluster: The local Ray, if this session started it.
        local_token: The token of the Ray, if this or another skerry process started it on this
            machine.
    """

    current: ClassVar["RaySession | None"] = None

    def __init__(self, address: str | None, worker_quota: WorkerQuota | None = None) -> None:
        self.address = address
        self.worker_quota = worker_quota
        self.is_connected: bool = ray.is_initialized()
        self.local_cluster: LocalCluster | None = None
        self.local_token = worker_quota.local_token if worker_quota else None
        if not (self.is_connected or address):
            _report_ignored_address()
            self.local_cluster = start_cluster()
            self.local_token = self.local_cluster.token
        self.reference_count = 0
        self.idle_actors: list[IdleActor] = []
        self._driver_node = compat.get_driver_node()
        self._disconnect: Callable[[], None] | None = None
        self._has_failed = False
        self._closed = threading.Event()

    @classmethod
    def acquire(cls, address: str | None) -> "RaySession":
        """Return the session for `address`, and increment its reference count.

        Raises:
            WorkerError: This process is using another Ray.
        """
        if not address and jobs.find_job_address():
            address = "auto"
        with _lock:
            existing = cls.current
            if existing and (existing.address != address or existing.is_broken):
                if existing.reference_count and not existing.is_broken:
                    raise WorkerError("address: another run in this process uses a different Ray")
                close_current_session()
            if cls.current is None:
                if address and ray.is_initialized():
                    check_same_cluster(address)
                cls.current = cls(address)
            cls.current.reference_count += 1
            return cls.current

    def release(self) -> None:
        """Undo one `acquire`. The last one closes the session, unless the next run can reuse it."""
        with _lock:
            self.reference_count -= 1
            if self.reference_count:
                self.idle_actors.clear()  # they hold resources that another run may be waiting for
                return
            if self.worker_quota:  # the process is a service's runner, which exits next
                return
            if self.is_broken or not self.local_cluster:
                self.close()

    @property
    def is_broken(self) -> bool:
        """Whether Ray has failed or exited, or the user has connected or disconnected since."""
        return (
            self._has_failed
            or self._closed.is_set()
            or self.is_connected != ray.is_initialized()
            or self._driver_node is not compat.get_driver_node()
            or (self.local_cluster is not None and not self.local_cluster.is_alive)
        )

    def try_connect(self, timeout: float) -> bool:
        """Connect, or return False if the local Ray is still starting after `timeout` seconds."""
        with _lock:
            if self.is_connected:
                return True
            try:
                address = self.address
                if self.local_cluster:
                    address = self.local_cluster.wait_for_address(timeout)
                if address:
                    self._connect(address)
            except WorkerError:
                self._has_failed = True
                raise
            return self.is_connected

    def get_live_nodes(self) -> list[dict[str, float]]:
        """Return the resources of each live node.

        Call this before any Ray call that needs the head: those block until Ray ends the process.

        Raises:
            WorkerError: Ray has exited, or its head did not reply within `HEAD_TIMEOUTS`.
        """
        for timeout in HEAD_TIMEOUTS:
            if self.is_broken:
                break
            with contextlib.suppress(ray.exceptions.RayError):
                return compat.query_live_nodes(timeout)
        self._has_failed = True
        raise WorkerError("Ray ended in the middle of the run.")

    def close(self) -> None:
        """Disconnect, and stop the local Ray if this session started one."""
        with _lock:
            if self._closed.is_set():
                return
            self._closed.set()
            self.idle_actors.clear()
            try:
                if self._disconnect:
                    self._disconnect()
            finally:
                if RaySession.current is self:
                    RaySession.current = None
                if self.local_cluster:
                    self.local_cluster.stop()

    def _connect(self, address: str) -> None:
        if self.is_broken:
            raise WorkerError("Ray was stopped, or ray.init() was called, while skerry connected.")
        if not self.local_cluster:
            address = resolve_address(address)
            check_reachable(address)
        self._disconnect = connect_driver(address, self.local_token)
        self.is_connected = True
        self._driver_node = compat.get_driver_node()
        if self.local_cluster:
            threading.Thread(
                target=self._monitor_local_cluster, args=(self.local_cluster,), daemon=True
            ).start()

    def _monitor_local_cluster(self, cluster: LocalCluster) -> None:
        """Close the session if `cluster` exits between runs. During a run, `release` does."""
        while cluster.is_alive and not self._closed.wait(HEAD_POLL_SECONDS):
            pass
        with _lock:
            if not self.reference_count:
                self.close()


def close_current_session() -> None:
    """Stop the workers, and any Ray that skerry started. A Ray that the user started stays."""
    with _lock:
        if RaySession.current:
            RaySession.current.close()


def request_autoscaler_resources(bundles: list[dict[str, float]]) -> None:
    """Ask Ray's autoscaler for capacity for all `bundles`, replacing the previous request."""
    from ray.autoscaler.sdk import request_resources

    request_resources(bundles=bundles)


def get_connected_worker_capacity() -> int | None:
    """Return how many workers fit on the connected Ray, or None if there is no connection."""
    session = RaySession.current  # read first: the monitor thread disconnects, and then clears it
    if not ray.is_initialized():
        return None
    if session and session.local_cluster and session.is_connected:
        # This also avoids a call that blocks if Ray has exited.
        return session.local_cluster.worker_capacity
    if compat.is_worker_process():
        return max(count_borrowing_workers(Resources()), 1)  # the CPUs of the calling task
    return int(ray.cluster_resources().get("CPU", 0))


def _report_ignored_address() -> None:
    """Warn that a local Ray starts, although Ray's own programs would use another cluster."""
    address = os.environ.get(jobs.ADDRESS_VARIABLE, "")
    if address in ("", "local"):
        return
    remedy = 'pass address="auto"'
    if address.startswith((jobs.CLIENT_PREFIX, *jobs.DASHBOARD_PREFIXES)):
        remedy = f"submit the program: {jobs.format_submit_command(address)}"
    _logger.warning(
        "skerry starts its workers on this machine. To use the cluster in %s=%s, %s",
        jobs.ADDRESS_VARIABLE,
        address,
        remedy,
    )


def _close_at_exit(owner_pid: int) -> None:
    if os.getpid() == owner_pid:  # not in a forked child
        close_current_session()


atexit.register(_close_at_exit, os.getpid())  # after Ray's handler, so that it runs first
