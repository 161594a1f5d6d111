"""A single-node Ray cluster that stays on loopback, started in a launcher process.

By default Ray listens on every interface, probes cloud metadata addresses and writes to the home
directory. Environment variables and a temporary home directory prevent that. Setting them in a
separate process leaves the user's process unchanged, and lets the launcher clean up however the
user's process ends.

Only the launcher imports Ray, which is slow.
"""

import contextlib
import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NoReturn, TypedDict

from skerry.shared.errors import WorkerError
from skerry.shared.operating_system import HOME_VARIABLE, SHORT_TEMP_DIRECTORY
from skerry.workers.pools.cpu_count import count_local_cores
from skerry.workers.pools.memory import (
    compute_memory_budget,
    count_workers_in_memory,
)
from skerry.workers.pools.ray import compat
from skerry.workers.pools.ray.environment import make_local_environment
from skerry.workers.pools.ray.jobs import find_job_address
from skerry.workers.processes.channels import open_parent_channel, start_with_channel
from skerry.workers.processes.parent_death import wait_while_parent_alive
from skerry.workers.processes.process_tree import kill_descendants_and_session

_MAX_TEMP_PATH_LENGTH = 20
"""Ray creates its sockets below the scratch directory, and their paths have about 100 bytes."""
_HEALTH_CHECK_INTERVAL_SECONDS = 1.0


class _StartupStatus(TypedDict, total=False):
    """The message that the launcher sends once Ray has started. It has one of the keys."""

    address: str
    error: str


class LocalCluster:
    """A handle to the launcher process. The constructor returns while Ray is still starting.

    Attributes:
        token: The authentication token that a client needs to connect.
        worker_capacity: The number of workers for which there are CPUs and memory.
    """

    def __init__(self, cpu_count: int) -> None:
        self.token = secrets.token_hex(32)
        budget = compute_memory_budget()  # Ray detects a limit only at the root of /sys/fs/cgroup
        self.worker_capacity = min(cpu_count, count_workers_in_memory(budget.worker_bytes))
        self._status: _StartupStatus = {}
        self._scratch_directory = _create_scratch_directory()
        compat.disable_cloud_probes(Path(self._scratch_directory))
        environment = make_local_environment(self.token) | {
            HOME_VARIABLE: self._scratch_directory,
            "RAY_TMPDIR": self._scratch_directory,
            "PYTHONPATH": os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path),
        }
        launcher_arguments = {
            "scratch_directory": self._scratch_directory,
            "parent_pid": os.getpid(),
            "cpu_count": cpu_count,
            "worker_bytes": budget.worker_bytes,
            "object_store_bytes": budget.object_store_bytes,
        }
        self._process, channel = start_with_channel(
            [sys.executable, "-m", __name__, json.dumps(launcher_arguments)],
            cwd=self._scratch_directory,
            env=environment,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        self._channel = Connection(channel.detach())

    @property
    def is_alive(self) -> bool:
        """Whether Ray is starting or running."""
        self._read_status(timeout=0)  # the launcher reports an error some time before it exits
        return "error" not in self._status and self._process.poll() is None

    def wait_for_address(self, timeout: float) -> str | None:
        """Return Ray's address, or None if it is still starting after `timeout` seconds.

        Raises:
            WorkerError: If Ray failed to start or has been stopped.
        """
        self._read_status(timeout)
        if "error" in self._status:
            raise WorkerError(f"Ray did not start: {self._status['error']}")
        return self._status.get("address")

    def stop(self) -> None:
        """Kill Ray's processes, and remove the scratch directory."""
        with contextlib.suppress(OSError), self._channel:
            self._channel.send("stop")
        self._process.wait()
        self._status = {"error": "the local cluster was stopped"}
        # The launcher may have been killed, and on Windows it cannot delete its own open logs.
        shutil.rmtree(self._scratch_directory, ignore_errors=True)

    def _read_status(self, timeout: float) -> None:
        try:
            if not self._status and self._channel.poll(timeout):
                self._status = self._channel.recv()
        except (EOFError, OSError):
            self._status = {"error": "the launcher process exited"}


_early_clusters: list[LocalCluster] = []


@contextlib.contextmanager
def start_cluster_early(address: str | None) -> Iterator[None]:
    """Let a local Ray start while the block imports Ray, if its session is going to need one.

    The Ray is stopped after the block, unless `start_cluster` has returned it.
    """
    if address or "ray" in sys.modules or find_job_address():
        yield
        return
    _early_clusters.append(LocalCluster(count_local_cores()))
    try:
        yield
    finally:
        if cluster := _take_early_cluster():
            cluster.stop()


def start_cluster() -> LocalCluster:
    """Return a local Ray with this machine's cores, which is still starting."""
    return _take_early_cluster() or LocalCluster(count_local_cores())


def _take_early_cluster() -> LocalCluster | None:
    with contextlib.suppress(IndexError):  # no test beforehand, because of concurrent runs
        return _early_clusters.pop()
    return None


def _create_scratch_directory() -> str:
    is_short_enough = len(tempfile.gettempdir()) <= _MAX_TEMP_PATH_LENGTH
    return tempfile.mkdtemp(prefix="skerry-", dir=None if is_short_enough else SHORT_TEMP_DIRECTORY)


def _run_launcher(
    scratch_directory: str,
    parent_pid: int,
    cpu_count: int,
    worker_bytes: int,
    object_store_bytes: int,
) -> NoReturn:
    """Start Ray and report its status. Clean up on request, or when Ray or the parent dies."""
    channel = Connection(open_parent_channel().detach())
    threading.Thread(
        target=_exit_on_stop_request, args=(channel, scratch_directory, parent_pid), daemon=True
    ).start()
    try:
        address = compat.start_local_node(cpu_count, object_store_bytes, worker_bytes)
        channel.send(_StartupStatus(address=address))
        while not compat.has_local_node_failed():
            time.sleep(_HEALTH_CHECK_INTERVAL_SECONDS)
    except Exception as error:
        channel.send(_StartupStatus(error=str(error)))
    finally:
        _clean_up_and_exit(scratch_directory)


def _exit_on_stop_request(channel: Connection, scratch_directory: str, parent_pid: int) -> NoReturn:
    """Clean up once the parent writes to `channel`, closes it or dies."""
    wait_while_parent_alive([channel], parent_pid)
    _clean_up_and_exit(scratch_directory)


def _clean_up_and_exit(scratch_directory: str) -> NoReturn:
    kill_descendants_and_session()  # `ray.shutdown` takes seconds, and leaves agents running
    os.chdir(Path(scratch_directory).parent)  # Windows cannot delete a working directory
    shutil.rmtree(scratch_directory, ignore_errors=True)
    os._exit(0)


if __name__ == "__main__":
    _run_launcher(**json.loads(sys.argv[1]))
