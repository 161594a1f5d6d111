"""The lifecycle of the Ray actors of one run.

A worker is started, checked for compatibility, loaded with the job and connected. It has then
joined, and runs tasks until it is stopped or lost. A worker that fails a check is rejected.
"""

import contextlib
import functools
import gc
import itertools
import re
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from skerry.shared.errors import SkerryError, WorkerError
from skerry.shared.packages import get_reproducibility_versions
from skerry.shared.tasks import (
    EvaluationTask,
    PoolEvent,
    VariationTask,
    WorkerJoined,
    WorkerLost,
    WorkerTask,
)
from skerry.workers.evaluation.log_capture import LogSettings
from skerry.workers.packaging.serialization import SerializedJob
from skerry.workers.pools.ray.actor import Worker, WorkerConfig, WorkerReport, deserialize_reply
from skerry.workers.pools.ray.caller import count_borrowing_workers, get_borrowing_options
from skerry.workers.pools.ray.compat import import_ray
from skerry.workers.pools.ray.connections import LOOPBACK_HOST
from skerry.workers.pools.ray.driver_connection import is_client_connected
from skerry.workers.pools.ray.event_queue import EventQueue
from skerry.workers.pools.ray.messages import (
    is_single_evaluation,
    serialize_task,
    unpack_completion,
)
from skerry.workers.pools.ray.relay import Relay
from skerry.workers.pools.ray.relay_transport import RelayTransport
from skerry.workers.pools.ray.sample_messages import HeldDistributions, SampleTaskEncoder
from skerry.workers.pools.ray.session import IdleActor, RaySession
from skerry.workers.pools.ray.socket_transport import SocketTransport
from skerry.workers.pools.ray.transport import (
    RayCallTransport,
    Transport,
    TransportListener,
    is_tls_enabled,
)
from skerry.workers.pools.resources import Resources

if TYPE_CHECKING:
    from ray import ObjectRef
    from ray.actor import ActorHandle

ray = import_ray()

MAX_START_FAILURES_PER_WORKER = 3
"""The consecutive deaths before joining, per worker, that end the run."""
SIMULTANEOUS_DEATH_SECONDS = 0.05
"""The interval within which the deaths of workers that were killed together are all detected."""
HEALTH_CHECK_TIMEOUT = 120.0
"""Seconds after which an unresponsive node counts as failed, if Ray has not reported it."""
MIN_GC_TUNED_WORKERS = 1000
GC_THRESHOLDS = (100_000, 100)
"""The arguments of `gc.set_threshold` with that many workers. By default, their tasks outlive two
collections, and cause a scan of the whole heap every few seconds."""

_Result = TypeVar("_Result")

_worker_numbers = itertools.count()


@dataclass(eq=False, slots=True)
class _WorkerHandle:
    number: int
    name: str
    actor: "ActorHandle"
    is_borrowing: bool
    """Whether it uses the CPUs of the task or actor that started the run."""
    node_id: str = ""
    node_address: str = ""
    task: WorkerTask | None = None
    """None while it is idle."""
    is_dead: bool = False
    """Whether it has died, and awaits the health check of its node."""
    held_distributions: HeldDistributions = field(default_factory=dict)


def create_transport(listener: TransportListener, is_local: bool) -> Transport:
    """Return the socket transport, unless TLS is enabled or this process is on no node."""
    if is_tls_enabled() or is_client_connected():
        return RayCallTransport(listener)
    if is_local:
        return SocketTransport(listener, LOOPBACK_HOST)
    relay_class = ray.remote(num_cpus=0)(Relay)

    def start_relay(node_id: str) -> "ActorHandle":
        actor: ActorHandle = relay_class.options(scheduling_strategy=_pin_to_node(node_id)).remote()
        return actor

    return RelayTransport(listener, ray.util.get_node_ip_address(), start_relay)


def _pin_to_node(node_id: str) -> object:
    return ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy(node_id, soft=False)


class ActorManager:
    """Starts and stops workers, and converts their replies and failures to pool events.

    Attributes:
        workers: All workers by name, including those that are starting or rejected.
        joined_workers: The names of the workers that can run tasks.
        has_any_worker_joined: Whether any worker has ever joined.
        rejection_reasons: An error message for each rejected worker. Those workers stay alive,
            or Ray would schedule their replacements on the same node.
    """

    def __init__(
        self,
        session: RaySession,
        config: WorkerConfig,
        serialized_job: SerializedJob,
        file_contents: dict[Path, bytes] | None,
    ) -> None:
        self.workers: dict[str, _WorkerHandle] = {}
        self.joined_workers: set[str] = set()
        self.has_any_worker_joined = False
        self.rejection_reasons: dict[str, str] = {}
        self._session = session
        self._config = config
        self._is_local = bool(session.local_token)
        self._required_packages = sorted(serialized_job.packages)
        self._load_arguments = {
            "config": ray.put(config),
            "pickled_job": ray.put((serialized_job.pickle_bytes, serialized_job.buffers)),
            "file_contents": [ray.put(file_contents)],
            "log_settings": LogSettings.from_process(),
        }
        actor_options = (config.resources or Resources()).to_ray_options()
        if self._is_local:  # it runs no other jobs, and `workers` may exceed the core count
            actor_options["num_cpus"] = 0
        self._actor_class = ray.remote(**actor_options)(Worker)
        self._unused_borrow_count = count_borrowing_workers(config.resources or Resources())
        self._transport = create_transport(self, self._is_local)
        self._sample_encoder = SampleTaskEncoder()
        self._events = EventQueue()
        self._health_check_deadlines: dict[_WorkerHandle, float] = {}
        self._unprobed_workers: dict[str, list[_WorkerHandle]] = {}
        """By node id, the dead workers whose health check has yet to start."""
        self._idle_workers: set[_WorkerHandle] = set()
        self._has_new_death = False
        self._start_failure_count = 0
        self._previous_gc_thresholds: tuple[int, ...] = ()
        session.idle_actors = [idle for idle in session.idle_actors if idle.config == config]

    def start_worker(self) -> None:
        """Start one worker, reusing an idle actor if there is one."""
        idle_actors = self._session.idle_actors
        is_borrowing = self._unused_borrow_count > 0
        self._unused_borrow_count -= is_borrowing
        actor_class = self._actor_class
        if is_borrowing:
            actor_class = actor_class.options(**get_borrowing_options())
        actor = idle_actors.pop().actor if idle_actors else actor_class.remote()
        number = next(_worker_numbers)
        worker = _WorkerHandle(number, f"worker {number}", actor, is_borrowing)
        self.workers[worker.name] = worker
        self._idle_workers.add(worker)
        if len(self.workers) == MIN_GC_TUNED_WORKERS and (1,) < gc.get_threshold() < GC_THRESHOLDS:
            self._previous_gc_thresholds = gc.get_threshold()
            gc.set_threshold(*GC_THRESHOLDS)
        self._watch_call(worker, actor.report.remote(self._required_packages), self._on_report)

    def stop_idle_workers(self, count: int) -> None:
        """Stop up to `count` idle workers: first those that have not joined, then the newest."""
        idle_workers = [
            worker for worker in self._idle_workers if worker.name not in self.rejection_reasons
        ]
        idle_workers.sort(
            key=lambda worker: (
                worker.is_borrowing,
                worker.name in self.joined_workers,
                -worker.number,
            )
        )
        for worker in idle_workers[:count]:
            self._remove_worker(worker)

    def send_task(self, name: str, task: WorkerTask) -> None:
        worker = self.workers[name]
        encoded = self._sample_encoder.encode_task(task, worker.held_distributions)
        message, prefix = encoded or (serialize_task(task), b"")
        worker.task = task
        self._idle_workers.remove(worker)
        self._transport.send_task(name, message, prefix)

    def flush_tasks(self) -> None:
        self._transport.flush_tasks()

    def poll_workers(self, timeout: float) -> None:
        """Collect events for `take_events`, waiting up to `timeout` seconds if there are none."""
        self._transport.poll(0 if self.has_events else timeout)
        for worker, deadline in self._health_check_deadlines.items():
            if time.monotonic() > deadline:
                self._attribute_death(worker, is_node_failure=True)
            break  # the first is the earliest
        # A task that was sent to another dead worker would appear to have killed it.
        while self._has_new_death:
            self._has_new_death = False
            time.sleep(SIMULTANEOUS_DEATH_SECONDS)
            self._transport.poll(0)
        if self._unprobed_workers:
            self._probe_nodes()

    @property
    def has_events(self) -> bool:
        return bool(self._events)

    def take_events(self) -> list[PoolEvent]:
        return self._events.take_events()

    def shut_down(self) -> None:
        """Kill the workers, except for idle ones on a local Ray, which the next run can reuse."""
        if self._previous_gc_thresholds:
            gc.set_threshold(*self._previous_gc_thresholds)
        self._transport.close()
        if not self._session.is_broken:
            for worker in self.workers.values():
                # On any other Ray, an idle actor would keep its CPU reserved.
                if self._session.local_cluster and worker.task is None:
                    worker.actor.unload_job.remote()
                    self._session.idle_actors.append(IdleActor(self._config, worker.actor))
                else:
                    ray.kill(worker.actor)
        self.workers.clear()
        self._idle_workers.clear()
        # This object and its transport refer to each other, so release the job explicitly.
        self._load_arguments.clear()
        self._sample_encoder = SampleTaskEncoder()

    # The methods of `TransportListener`.

    def on_connected(self, name: str, /) -> None:
        if worker := self._find_live_worker(name):
            self.joined_workers.add(name)
            self.has_any_worker_joined = True
            self._start_failure_count = 0
            self._events.add_event(WorkerJoined(name, node_address=worker.node_address))

    def on_reply(self, name: str, reply: bytes, /) -> None:
        if (worker := self.workers.get(name)) and not worker.is_dead:
            task, worker.task = worker.task, None
            self._idle_workers.add(worker)
            if is_single_evaluation(reply):
                assert isinstance(task, EvaluationTask)
                # A relay's copy of the name would be compared in each lookup, and kept in a record.
                self._events.add_evaluation(worker.name, task, reply)
                return
            result = deserialize_reply(reply)
            if isinstance(result, tuple | bytes):
                assert isinstance(task, EvaluationTask)
                result = unpack_completion(name, task, result)
            elif isinstance(result, SkerryError):
                raise result
            assert result is not None
            # Idle workers may be waiting for the genomes of a variation task.
            self._events.add_event(result, is_urgent=isinstance(task, VariationTask))

    def on_failure(self, name: str, cause: str, /) -> None:
        worker = self._find_live_worker(name)
        if worker is None:
            return
        if name not in self.joined_workers:
            if missing_module := re.search(r"No module named '(\w+)", cause):
                address_match = re.search(r"\bip[=:] ?([\w.:]+)", cause)
                worker.node_address = address_match[1] if address_match else ""
                self._reject_worker(worker, f"it lacks the package {missing_module[1]!r}")
                return
            self._start_failure_count += 1
            if self._start_failure_count >= MAX_START_FAILURES_PER_WORKER * len(self.workers):
                raise WorkerError(f"Workers repeatedly died during startup:\n\n{cause}")
        if worker.task and not self._is_local:
            self._start_health_check(worker)
        else:
            self._attribute_death(worker, is_node_failure=False)

    def _find_live_worker(self, name: str) -> _WorkerHandle | None:
        worker = self.workers.get(name)
        return None if worker is None or worker.is_dead else worker

    def _watch_call(
        self,
        worker: _WorkerHandle,
        reference: "ObjectRef",
        on_success: Callable[[_WorkerHandle, _Result], None],
    ) -> None:
        """Pass the result of a call on `worker` to `on_success`, or handle the worker's death."""

        def handle_completion(future: Future[_Result]) -> None:
            if error := future.exception():
                self.on_failure(worker.name, str(error))
            elif self._find_live_worker(worker.name):
                on_success(worker, future.result())

        self._transport.watch_call(reference, handle_completion)

    def _on_report(self, worker: _WorkerHandle, report: WorkerReport) -> None:
        """Load the job on `worker` if its packages match the coordinator's, or else reject it."""
        worker.node_id, worker.node_address, worker_versions, missing_packages = report
        mismatches = []
        if not self._is_local:
            mismatches += [f"it lacks the package {name!r}" for name in missing_packages]
        mismatches += [
            f"it has {name} {worker_versions.get(name)}, and the coordinator has {version}"
            for name, version in get_reproducibility_versions().items()
            if worker_versions.get(name) != version
        ]
        if mismatches:
            self._reject_worker(worker, "; ".join(mismatches))
        else:
            reference = worker.actor.load_job.remote(**self._load_arguments)
            self._watch_call(worker, reference, self._on_job_loaded)

    def _on_job_loaded(self, worker: _WorkerHandle, reply: bytes) -> None:
        if error := deserialize_reply(reply):
            self._reject_worker(worker, str(error))
        else:
            self._transport.connect_worker(worker.name, worker.actor, worker.node_id)

    def _reject_worker(self, worker: _WorkerHandle, reason: str) -> None:
        subject = "A worker"
        if worker.node_address and not self._is_local:
            subject += f" on the node {worker.node_address}"
        self.rejection_reasons[worker.name] = f"{subject} cannot join the run: {reason}"

    def _start_health_check(self, worker: _WorkerHandle) -> None:
        worker.is_dead = True
        self._health_check_deadlines[worker] = time.monotonic() + HEALTH_CHECK_TIMEOUT
        self._transport.disconnect_worker(worker.name)
        self._unprobed_workers.setdefault(worker.node_id, []).append(worker)

    def _probe_nodes(self) -> None:
        """Test whether the node of each dead worker is alive, by running an empty task on it."""
        self._session.get_live_nodes()  # raises if the head is lost: a probe would block
        workers_by_node, self._unprobed_workers = self._unprobed_workers, {}
        for node_id, workers in workers_by_node.items():
            strategy = _pin_to_node(node_id)
            probe = ray.remote(num_cpus=0, max_retries=0, scheduling_strategy=strategy)(
                lambda: None
            )
            handler = functools.partial(self._on_health_check, workers)
            self._transport.watch_call(probe.remote(), handler)

    def _on_health_check(self, workers: list[_WorkerHandle], future: Future[None]) -> None:
        for worker in workers:
            if worker.name in self.workers:
                self._attribute_death(worker, is_node_failure=future.exception() is not None)

    def _attribute_death(self, worker: _WorkerHandle, is_node_failure: bool) -> None:
        """Remove a dead worker, or all workers of its node if that has failed.

        Only a worker whose node outlived it can have been killed by its task.
        """
        self._has_new_death = True
        lost_workers = [worker]
        if is_node_failure:
            lost_workers = [
                peer for peer in self.workers.values() if peer.node_id == worker.node_id
            ]
        for lost_worker in lost_workers:
            self._remove_worker(lost_worker, is_node_failure)

    def _remove_worker(self, worker: _WorkerHandle, is_node_failure: bool = False) -> None:
        del self.workers[worker.name]
        self._idle_workers.discard(worker)
        self._unused_borrow_count += worker.is_borrowing
        self.rejection_reasons.pop(worker.name, None)
        self._health_check_deadlines.pop(worker, None)
        self._transport.disconnect_worker(worker.name)
        with contextlib.suppress(ray.exceptions.RayError):
            ray.kill(worker.actor)
        if worker.name in self.joined_workers:
            self.joined_workers.remove(worker.name)
            self._events.add_event(WorkerLost(worker.name, is_node_failure))
