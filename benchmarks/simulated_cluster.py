"""Simulated Ray nodes behind the real actor manager, transports and sockets, on a simulated clock.

The workers and the relays run on the coordinator's thread. The clock advances with all CPU time of
this process except theirs, and skips the time in which the coordinator would wait. So it counts the
store's thread as if the coordinator had one core, and does not depend on the machine's load. The
store's commits and metrics are periodic, so they follow that clock too.
"""

import contextlib
import gc
import heapq
import itertools
import math
import pickle
import random
import threading
import time
from concurrent.futures import Future
from types import SimpleNamespace
from unittest import mock

from skerry.shared.packages import get_reproducibility_versions
from skerry.shared.pool import Pool
from skerry.shared.tasks import EvaluationMetadata, VariationTask
from skerry.storage import metrics_recorder, metrics_writer
from skerry.storage.writer import StoreWriter
from skerry.workers.pools.inline import execute_task
from skerry.workers.pools.ray import actor_manager
from skerry.workers.pools.ray.connections import (
    LOOPBACK_HOST,
    ConnectionEvent,
    ConnectionInfo,
    ConnectionServer,
)
from skerry.workers.pools.ray.messages import deserialize_task, pack_completion
from skerry.workers.pools.ray.pool import MAX_STARTS_PER_STEP
from skerry.workers.pools.ray.relay import Relay, ReportBuffer

WORKERS_PER_NODE = 64
ROUND_TRIP_SECONDS = 0.001
WARMUP_SECONDS = 3
"""The time from the start of the last worker to the start of the measurement."""
MAX_PAUSE_SECONDS = 2
"""The real time after which the store continues, because the clock stops with the run."""

_RELAY_INFO = ConnectionInfo("relay", 0, b"")


class SimulationEndError(Exception):
    """Ends the run when the measurement is complete."""


class SimulatedPool(Pool):
    """Workers on which an evaluation takes 0.8 to 1.2 s, measured for `seconds`.

    Attributes:
        busy_seconds: The workers' time in evaluations, during the measurement.
        evaluation_count: The evaluations that started during it.
        idle_seconds: The coordinator's time without work, during it.
    """

    def __init__(self, job, worker_count: int, seconds: float):
        self.busy_seconds = self.idle_seconds = 0.0
        self.evaluation_count = 0
        self._job, self._worker_count, self._seconds = job, worker_count, seconds
        self._random = random.Random(0)
        self._clock_offset = time.monotonic() - time.process_time()
        self._step_time = self._read_clock()
        self._store_pauses: list[tuple[float, threading.Event]] = []
        self._start_time = self._end_time = math.inf
        self._connections = ConnectionServer(LOOPBACK_HOST)
        self._buffers: dict[str, ReportBuffer] = {}
        self._relays_by_worker: dict[str, str] = {}
        # Entries are (time, sequence number, function, arguments).
        self._schedule: list[tuple] = []
        self._numbers, self._actor_numbers = itertools.count(), itertools.count()
        self._stack = contextlib.ExitStack()
        ray = self._stack.enter_context(mock.patch.object(actor_manager, "ray"))
        ray.remote = lambda **_: self._create_actor_class
        ray.kill = lambda actor: None
        ray.util.get_node_ip_address.return_value = LOOPBACK_HOST
        self._patch_store_clock()
        session = mock.MagicMock(local_token=None, local_cluster=None, idle_actors=[])
        config = mock.MagicMock(resources=None)
        self._manager = actor_manager.ActorManager(session, config, mock.MagicMock(), None)

    def submit(self, worker, task):
        self._manager.send_task(worker, task)

    def flush_tasks(self):
        self._manager.flush_tasks()

    def wait_for_events(self, timeout):
        manager = self._manager
        manager.flush_tasks()
        now, remote_start_time = self._read_clock(), time.thread_time()
        self._step_time = now
        if now > self._end_time:
            raise SimulationEndError
        gc.disable()  # so that every collection counts as the coordinator's time
        try:
            self._run_nodes(now, timeout)
        finally:
            gc.enable()
        self._clock_offset -= time.thread_time() - remote_start_time
        if self._store_pauses and self._store_pauses[0][0] <= now:
            self._store_pauses.pop(0)[1].set()
        manager.poll_workers(0)
        for _ in range(min(self._worker_count - len(manager.workers), MAX_STARTS_PER_STEP)):
            manager.start_worker()
            self._start_time = now + WARMUP_SECONDS
            self._end_time = self._start_time + self._seconds
        return manager.take_events()

    def close(self):
        with self._stack, contextlib.closing(self._connections):
            self._manager.shut_down()

    def _read_clock(self) -> float:
        return time.process_time() + self._clock_offset

    def _patch_store_clock(self) -> None:
        def pause_inserts(writer, seconds):
            self._store_pauses[:] = [(self._step_time + seconds, writer._task_enqueued)]
            writer._task_enqueued.wait(MAX_PAUSE_SECONDS)

        self._stack.enter_context(mock.patch.object(StoreWriter, "_pause_inserts", pause_inserts))
        clock = SimpleNamespace(monotonic=self._read_clock, thread_time=time.thread_time)
        for module in (metrics_recorder, metrics_writer):
            self._stack.enter_context(mock.patch.object(module, "time", clock))

    def _run_nodes(self, now: float, timeout: float) -> None:
        """Receive the coordinator's messages, and advance until one is sent to it."""
        for name, message in self._connections.poll(0):
            if name not in self._buffers:
                self._start_task(name, message, now)
                continue
            for worker, task, _ in pickle.loads(message):
                if task is None:
                    self._relays_by_worker[worker] = name
                    self._add_event(now, self._send_report, worker, _RELAY_INFO)
                else:
                    self._buffers[name].on_task_started(worker, now)
                    self._start_task(worker, task, now)
        is_starting = len(self._manager.joined_workers) < self._worker_count
        wake_time = now if is_starting or self._manager.has_events else now + timeout
        while self._schedule and self._schedule[0][0] <= wake_time:
            event_time, _, function, arguments = heapq.heappop(self._schedule)
            if function(event_time, *arguments):
                wake_time = max(event_time, now)
        self._clock_offset += wake_time - now
        self.idle_seconds += self._measure_overlap(now, wake_time)

    def _start_task(self, worker: str, message: bytes, now: float) -> None:
        task, start_time = deserialize_task(message, {}), time.thread_time()
        event = execute_task(self._job, task, worker)
        if isinstance(task, VariationTask):
            event.seconds = min(event.seconds, time.thread_time() - start_time)
        else:
            metadata, event.seconds = event.result.metadata, 0.0
            for row in range(len(event.result.genomes)):
                seconds = self._random.uniform(0.8, 1.2)
                metadata[row] = metadata.get(row, EvaluationMetadata())._replace(seconds=seconds)
                event.seconds += seconds
                self.evaluation_count += now >= self._start_time
            self.busy_seconds += self._measure_overlap(now, now + event.seconds)
        event.compile_seconds = 1e-6  # a real worker's is never exactly 0
        reply = pack_completion(task, event)
        if not isinstance(reply, bytes):
            reply = pickle.dumps((reply, [], b"", b""), pickle.HIGHEST_PROTOCOL)
        self._add_event(now + event.seconds + ROUND_TRIP_SECONDS, self._send_report, worker, reply)

    def _send_report(self, now: float, worker: str, report) -> bool:
        """Like `_flush_relay`, return whether a message was sent to the coordinator."""
        relay = self._relays_by_worker.get(worker)
        if relay is None:
            self._connections.send_message(worker, report)
            return True
        buffer = self._buffers[relay]
        previous_deadline = buffer.deadline
        buffer.add_report((worker, report), now)
        if buffer.deadline < previous_deadline:
            self._add_event(buffer.deadline, self._flush_relay, relay)
        return False

    def _flush_relay(self, now: float, relay: str) -> bool:
        if is_due := self._buffers[relay].deadline <= now:
            self._connections.send_message(relay, self._buffers[relay].take_message())
        return is_due

    def _add_event(self, event_time: float, function, *arguments) -> None:
        heapq.heappush(self._schedule, (event_time, next(self._numbers), function, arguments))

    def _measure_overlap(self, start_time: float, end_time: float) -> float:
        return max(min(end_time, self._end_time) - max(start_time, self._start_time), 0.0)

    def _create_actor_class(self, actor_type):
        create_actor = self._create_relay if actor_type is Relay else self._create_worker
        actor_class = SimpleNamespace(remote=create_actor)
        actor_class.options = lambda **_: actor_class
        return actor_class

    def _create_relay(self):
        def serve_connection(name, info):
            self._buffers[name] = ReportBuffer()
            self._connections.connect_to_server(name, info)

        return _Actor(serve_connection=serve_connection)

    def _create_worker(self):
        node = f"node {next(self._actor_numbers) // WORKERS_PER_NODE}"
        return _Actor(
            report=lambda packages: (node, node, get_reproducibility_versions(), []),
            load_job=lambda **_: pickle.dumps((None, [], b"", b"")),
            serve_connection=self._connect_worker,
        )

    def _connect_worker(self, name: str, info: ConnectionInfo) -> None:
        if info == _RELAY_INFO:
            self._add_event(0.0, self._send_report, name, ConnectionEvent.CONNECTED)
        else:
            self._connections.connect_to_server(name, info)


class _Actor:
    """An actor handle whose calls run at once. A call that returns None never completes."""

    def __init__(self, **methods):
        self._methods = methods

    def __getattr__(self, name):
        def call_method(*arguments, **keywords):
            future = Future()
            if (result := self._methods[name](*arguments, **keywords)) is not None:
                future.set_result(result)
            return SimpleNamespace(future=lambda: future)

        return SimpleNamespace(remote=call_method)
