"""The run queue, which starts a coordinator for each run that fits, and restarts one that dies."""

import logging
import os
import secrets
import shutil
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from skerry.service.data_directory import TOKEN_VARIABLE, DataDirectory, write_atomically
from skerry.service.logs import logger
from skerry.service.models import ClusterView, RunStatus
from skerry.service.runs.allocation import ResourceRequest, allocate_workers, compute_share
from skerry.service.runs.child_process import ChildProcess, reap_orphans
from skerry.service.runs.cluster import ClusterConnection
from skerry.service.runs.messages import (
    CoordinatorConfig,
    ResourceDemand,
    RunEnded,
    WarningLogged,
    WorkersRequested,
)
from skerry.service.runs.record import (
    RunRecord,
    get_utc_time,
    parse_record,
    serialize_record,
    split_retry_failed,
)
from skerry.service.runs.run import FILES_DIRECTORY_NAME, RECORD_FILE_NAME, STORE_FILE_NAME, Run
from skerry.service.runs.upload import extract_archive, parse_relative_path, read_requirements
from skerry.shared.errors import ServiceError
from skerry.workers.pools.memory import get_total_memory
from skerry.workers.pools.resources import Resources
from skerry.workers.processes.exit_codes import describe_exit_code

MAX_ATTEMPTS = 3
"""A run fails after this many consecutive interruptions without progress."""
COORDINATOR_BYTES = 500_000_000
"""The estimated memory of one coordinator, which limits the number of concurrent runs."""
MAX_DEMANDED_WORKERS = 10_000
"""The limit on the total number of workers that is requested from the autoscaler."""

_COORDINATOR_MODULE = "skerry.service.runs.runner"
_POLL_INTERVAL_SECONDS = 0.1
_ERROR_BACKOFF_SECONDS = 1.0
_EXIT_POLL_SECONDS = 0.02
# Timeouts for a locked store. A read during a run is repeated at the next poll; the last is not.
_LIVE_READ_TIMEOUT_SECONDS = 0.02
_FINAL_READ_TIMEOUT_SECONDS = 5.0


class StateConflictError(ServiceError):
    """The run's status does not permit the operation."""


@dataclass
class _CoordinatorHandle:
    process: ChildProcess
    start_generation: int
    requested_worker_count: int = 1


@dataclass
class _InterruptionHistory:
    """Counts the interruptions of a run since it last made progress."""

    consecutive_count: int = 0
    max_evaluation_count: int = 0

    def add_interruption(self, evaluation_count: int) -> None:
        if evaluation_count > self.max_evaluation_count:
            self.max_evaluation_count = evaluation_count
            self.consecutive_count = 0
        self.consecutive_count += 1


class Supervisor:
    """Owns a service's runs. Request threads call its methods, and one thread runs the queue.

    Attributes:
        runs: The runs by id, oldest first. The dict is replaced and never mutated, so requests
            can read it without the lock.
        cluster_view: The latest snapshot of the cluster.
    """

    def __init__(self, data_directory: DataDirectory, ray_address: str | None) -> None:
        self._data_directory = data_directory
        self._child_environment = {
            name: value for name, value in os.environ.items() if name != TOKEN_VARIABLE
        }
        self._cluster = ClusterConnection(ray_address, self._child_environment)
        self._max_running = max(2, get_total_memory() // COORDINATOR_BYTES)
        self._coordinators: dict[str, _CoordinatorHandle] = {}
        self._exiting_processes: list[ChildProcess] = []
        self._interruptions: dict[str, _InterruptionHistory] = {}
        self._lock = threading.Lock()
        self._shutdown_event = threading.Event()
        self._thread = threading.Thread(target=self._run_queue, name="skerry queue")
        self.cluster_view = ClusterView()
        _clear_scratch_directory(data_directory)
        self.runs = {run.id: run for run in _load_runs(data_directory)}

    def start(self) -> None:
        self._thread.start()

    def close(self) -> None:
        """Stop all child processes. Active runs keep their status, and resume at the next start."""
        self._shutdown_event.set()
        self._thread.join()

    def submit_run(
        self, archive: IO[bytes], spec_name: str, name: str, options: Mapping[str, object]
    ) -> Run:
        """Extract and validate `archive`, and queue the spec at path `spec_name` in it."""
        # The run's directory is staged and then renamed, so a rejected upload leaves no files.
        with tempfile.TemporaryDirectory(dir=self._data_directory.scratch_path) as scratch:
            staging_path = Path(scratch, "run")
            files_path = staging_path / FILES_DIRECTORY_NAME
            files_path.mkdir(parents=True)
            extract_archive(archive, files_path)
            requirements = read_requirements(files_path, spec_name, options)
            options, retry_failed = split_retry_failed(options)
            record = RunRecord(
                id=secrets.token_hex(5),
                name=name,
                spec_path=str(parse_relative_path(spec_name)),
                options=options,
                requirements=requirements,
                retry_failed=retry_failed,
            )
            write_atomically(staging_path / RECORD_FILE_NAME, serialize_record(record))
            run_directory = staging_path.rename(self._data_directory.runs_path / record.id)
        with self._lock:
            run = Run(record, run_directory / STORE_FILE_NAME)
            self.runs = self.runs | {run.id: run}
        logger.info("run submitted", extra={"run": run.id, "run_name": name})
        return run

    def stop_run(self, run: Run) -> None:
        """Dequeue `run`, or signal its coordinator without waiting for it to exit."""
        with self._lock:
            if coordinator := self._coordinators.get(run.id):
                run.update_record(status="stopping")
                coordinator.process.terminate()
            elif run.is_active:
                run.update_record(status="stopped")

    def resume_run(self, run: Run, new_options: Mapping[str, object]) -> None:
        """Queue `run` again, with `new_options` overriding its previous options."""
        with self._lock:
            self._check_ended(run, "resumed")
            previous_options = dict(run.record.options)
            previous_options.pop("accept_changes", None)  # it applies to one resume
            options, retry_failed = split_retry_failed({**previous_options, **new_options})
            files_path = run.directory / FILES_DIRECTORY_NAME
            requirements = read_requirements(files_path, run.record.spec_path, options)
            self._interruptions.pop(run.id, None)
            run.update_record(
                status="queued",
                error=None,
                queued_at=get_utc_time(),
                options=options,
                retry_failed=retry_failed,
                requirements=requirements,
            )

    def delete_run(self, run: Run) -> None:
        with self._lock:
            self._check_ended(run, "deleted")
            # The rename is atomic and fast; the slow removal happens outside the lock.
            trash_path = run.directory.rename(self._data_directory.scratch_path / run.id)
            self.runs = {run_id: other for run_id, other in self.runs.items() if other is not run}
        shutil.rmtree(trash_path, ignore_errors=True)
        logger.info("run deleted", extra={"run": run.id})

    def _check_ended(self, run: Run, operation: str) -> None:
        if run.id not in self.runs:
            raise StateConflictError("the run has been deleted")
        if run.is_active:
            raise StateConflictError(
                f"a run that is {run.record.status} cannot be {operation}; stop it first"
            )

    def _run_queue(self) -> None:
        with self._lock:
            self._recover_active_runs()
        while not self._shutdown_event.wait(_POLL_INTERVAL_SECONDS):
            try:
                with self._lock:
                    self._poll_children()
                    self._schedule_runs()
            except Exception:  # for example, no memory for a new process
                logger.exception("queue update failed and will be retried")
                self._shutdown_event.wait(_ERROR_BACKOFF_SECONDS)
        self._stop_children()

    def _recover_active_runs(self) -> None:
        """Requeue the runs that were active when the previous service process ended."""
        active_runs = [run for run in self.runs.values() if run.is_active]
        reap_orphans(run.record.process for run in active_runs if run.record.process)
        for run in active_runs:
            run.refresh_progress(_FINAL_READ_TIMEOUT_SECONDS)
            status = "stopped" if run.record.status == "stopping" else "queued"
            run.update_record(status=status, process=None)

    def _stop_children(self) -> None:
        self._exiting_processes += [handle.process for handle in self._coordinators.values()]
        for process in self._exiting_processes:
            process.terminate()
        while self._exiting_processes:
            self._reap_exited_processes()
            time.sleep(_EXIT_POLL_SECONDS)
        self._cluster.close()

    def _poll_children(self) -> None:
        self._cluster.poll()
        self._reap_exited_processes()
        for run_id, coordinator in list(self._coordinators.items()):
            if self._cluster.is_local and not self._cluster.address:
                coordinator.process.terminate()  # its cluster is gone, and a new one is starting
            self._poll_coordinator(self.runs[run_id], coordinator)

    def _schedule_runs(self) -> None:
        """Allocate workers to the active runs, and start the queued runs that receive some."""
        cluster = self._cluster
        allocated_cpus = 0.0
        if cluster.address:
            active_runs = [run for run in self.runs.values() if run.is_active]
            active_runs.sort(key=lambda run: run.record.queued_at)
            requests = [self._build_request(run) for run in active_runs]
            quotas = allocate_workers(cluster.nodes, requests, self._max_running)
            for index, run in enumerate(active_runs):
                request, quota = requests[index], quotas[index]
                if request.is_running:
                    self._coordinators[run.id].process.send_message(quota)
                elif quota:
                    share = compute_share(cluster.nodes, requests, self._max_running, index)
                    self._start_coordinator(run, cluster.address, quota, share)
                allocated_cpus += quota * request.resources.cpus
            cluster.request_resources(_sum_demand(requests))
        total_cpus = sum(node.get("CPU", 0) for node in cluster.nodes)
        self.cluster_view = ClusterView(
            connected=bool(cluster.address),
            error=cluster.error,
            nodes=len(cluster.nodes),
            cpus=total_cpus,
            gpus=sum(node.get("GPU", 0) for node in cluster.nodes),
            cpus_taken=min(allocated_cpus, total_cpus),
        )

    def _build_request(self, run: Run) -> ResourceRequest:
        coordinator = self._coordinators.get(run.id)
        workers = run.record.requirements.workers
        if workers == "auto":
            worker_count = coordinator.requested_worker_count if coordinator else 1
        else:
            worker_count = max(workers, 1)  # with `workers=0`, the coordinator itself evaluates
        return ResourceRequest(
            resources=run.worker_resources,
            worker_count=worker_count,
            is_elastic=workers == "auto",
            is_running=coordinator is not None,
        )

    def _start_coordinator(
        self, run: Run, ray_address: str, max_workers: int, planned_workers: int
    ) -> None:
        with run.output_log.path.open("ab") as output:
            process = ChildProcess(_COORDINATOR_MODULE, self._child_environment, output)
        start_generation = run.progress.generations if run.progress else 0
        self._coordinators[run.id] = _CoordinatorHandle(process, start_generation)
        run.warning = None
        run.update_record(status="running", process=process.identity)
        options = dict(run.record.options)
        if run.record.retry_failed is not None:
            options["retry_failed"] = run.record.retry_failed
        config = CoordinatorConfig(
            files_path=run.directory / FILES_DIRECTORY_NAME,
            spec_path=Path(run.record.spec_path),
            store_path=run.store_path,
            options=options,
            elapsed_seconds=run.progress.seconds if run.progress else 0,
            ray_address=ray_address,
            ray_token=self._cluster.token,
            max_workers=max_workers,
            planned_workers=planned_workers,
        )
        process.send_message(config)
        logger.info("run started", extra={"run": run.id, "pid": process.identity.pid})

    def _poll_coordinator(self, run: Run, coordinator: _CoordinatorHandle) -> None:
        """Apply the coordinator's messages and progress to `run`, and handle its exit."""
        exit_code = coordinator.process.poll()  # first, so that no last message is missed
        end_message = None
        for message in coordinator.process.read_messages():
            if isinstance(message, WorkersRequested):
                coordinator.requested_worker_count = message.count
            elif isinstance(message, WarningLogged):
                run.warning = message.text
                run.publish_view()
            elif isinstance(message, RunEnded):
                end_message = message
        if exit_code is not None and end_message is None:
            error = f"The coordinator process {describe_exit_code(exit_code)}."
            end_message = RunEnded(outcome="interrupted", error=error)

        timeout = _FINAL_READ_TIMEOUT_SECONDS if end_message else _LIVE_READ_TIMEOUT_SECONDS
        run.refresh_progress(timeout)
        run.output_log.rotate_if_full()
        has_advanced = run.progress and run.progress.generations > coordinator.start_generation
        if has_advanced and run.record.retry_failed:
            run.update_record(retry_failed=None)  # a restart must not repeat the completed retry

        if end_message:
            del self._coordinators[run.id]
            coordinator.process.terminate(send_signal=False)
            self._exiting_processes.append(coordinator.process)
            self._handle_run_end(run, end_message)

    def _handle_run_end(self, run: Run, message: RunEnded) -> None:
        """Set the final status of `run`, or requeue it after an unrequested interruption."""
        status: RunStatus
        if message.outcome != "interrupted":
            status, error = message.outcome, message.error
        elif run.record.status == "stopping":
            status, error = "stopped", None
        else:
            history = self._interruptions.setdefault(run.id, _InterruptionHistory())
            history.add_interruption(run.progress.evaluations if run.progress else 0)
            status = "queued" if history.consecutive_count < MAX_ATTEMPTS else "failed"
            cause = message.error or "The run was interrupted."
            error = f"{cause} This happened {history.consecutive_count} times in a row."
        level = logging.INFO if status in ("finished", "stopped") else logging.WARNING
        logger.log(level, "run ended", extra={"run": run.id, "state": status, "error": error})
        run.warning = None
        run.update_record(status=status, error=error if status == "failed" else None, process=None)

    def _reap_exited_processes(self) -> None:
        for process in list(self._exiting_processes):
            if process.poll() is not None:
                process.close()
                self._exiting_processes.remove(process)


def _sum_demand(requests: Sequence[ResourceRequest]) -> ResourceDemand:
    """Add up the requested workers by their resources, up to `MAX_DEMANDED_WORKERS` in total."""
    worker_counts: Counter[Resources] = Counter()
    for request in requests:
        remaining_count = MAX_DEMANDED_WORKERS - worker_counts.total()
        worker_counts[request.resources] += min(request.worker_count, remaining_count)
    return [(resources.to_ray_bundle(), count) for resources, count in worker_counts.items()]


def _clear_scratch_directory(data_directory: DataDirectory) -> None:
    for path in data_directory.scratch_path.iterdir():
        shutil.rmtree(path, ignore_errors=True)


def _load_runs(data_directory: DataDirectory) -> list[Run]:
    """Return the stored runs, oldest first. Log and skip a run whose record is unreadable."""
    runs = []
    for path in data_directory.runs_path.glob(f"*/{RECORD_FILE_NAME}"):
        try:
            runs.append(Run(parse_record(path.read_bytes()), path.parent / STORE_FILE_NAME))
        except (OSError, ValueError) as error:
            logger.error("run cannot be loaded", extra={"file": str(path), "error": str(error)})
    return sorted(runs, key=lambda run: run.record.submitted_at)
