"""Many inexpensive islands: the simulated workers that one coordinator keeps busy.

The coordinator, its store and the serialization are real. The workers are a model, because they
would need 256 cores: one partition really runs, with real sockets, and every worker's epochs take
CPU times drawn from that trace. An island starts an epoch when it has finished the previous one and
its source's migrants have arrived. All of the coordinator's CPU time, on any thread, counts as time
in which every worker is idle.
"""

import pickle
import socket
import tempfile
import time
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np

import skerry as sk
from benchmarks.fitness_functions import evaluate_sphere_batch
from benchmarks.report import Measurement
from skerry.coordinator.engine.migrant_codec import MigrantCodec
from skerry.coordinator.engine.segment_task import SegmentPayload, SegmentResult
from skerry.coordinator.engine.termination import TerminationCriteria
from skerry.shared.pool import Pool
from skerry.shared.tasks import IslandTask, TaskCompleted, WorkerJoined
from skerry.workers.pools.inline import execute_task
from skerry.workers.pools.peer_sockets import PeerSockets

ISLANDS = sk.Islands(256)
POPULATION = 100
TRACED_EPOCH_COUNT = 200
TRACED_SAMPLE_COUNT = 2000
CHUNK_BYTES = 2**16


def run_benchmark(arguments: Namespace) -> Iterator[Measurement]:
    for latency, min_target in ((0.0001, 200), (0.0005, None)):
        yield _measure_busy_workers("default", latency, min_target, generations=100_000)
        yield _measure_busy_workers(
            "DE", latency, min_target, generations=400_000, algorithm=sk.DE()
        )


def _measure_busy_workers(
    label: str, latency: float, min_target: float | None, **options
) -> Measurement:
    """Simulate a whole run, with one island for each worker. `latency` is one-way, in seconds."""
    pools = []

    def open_pool(job, *_):
        pools.append(_SimulatedPool(job, latency))
        return pools[0]

    with tempfile.TemporaryDirectory() as directory:
        warm_up = {"generations": 1, "workers": 0, "store": Path(directory, "warm-up.db")}
        _run_islands(**options | warm_up)
        with mock.patch("skerry.api.runner.open_pool", open_pool):
            _run_islands(store=Path(directory, "run.db"), **options)
    (pool,) = pools
    coordinator_seconds = time.process_time() - pool.start_cpu_seconds - pool.model_cpu_seconds
    elapsed_seconds = pool.worker_seconds + coordinator_seconds
    epoch_count = ISLANDS.count * options["generations"] / ISLANDS.every
    return Measurement(
        f"{ISLANDS.count} simulated islands, {label}, latency {1000 * latency} ms: busy",
        pool.useful_seconds / elapsed_seconds,
        unit="workers",
        detail=(
            f"{elapsed_seconds:.1f} s; per island and epoch: work "
            f"{1e6 * pool.useful_seconds / epoch_count:,.0f} µs, messages "
            f"{1e6 * pool.trace.message_seconds:.0f} µs, coordinator "
            f"{1e6 * coordinator_seconds / epoch_count:.2f} µs, which saturates it at "
            f"{pool.useful_seconds / coordinator_seconds:,.0f} workers"
        ),
        min_target=min_target,
    )


def _run_islands(**options) -> None:
    space = sk.Reals(-5, 5, size=10)
    options |= {"islands": ISLANDS, "population": POPULATION, "seed": 1, "progress": False}
    sk.minimize(evaluate_sphere_batch, space, vectorized=True, **options)


class _Trace(NamedTuple):
    """The CPU time of one real partition.

    Attributes:
        epoch_seconds: (n,) each epoch's duration, including `message_seconds`.
        message_seconds: The mean time to encode, send, receive and decode the migrants.
        fixed_seconds: The rest of the task: its connections, tables and serialization.
    """

    result: SegmentResult
    epoch_seconds: np.ndarray
    message_seconds: float
    fixed_seconds: float


class _EchoSockets(PeerSockets):
    """Returns the migrants of a ring's first island to it, as those of the last island."""

    def __init__(self, codec: MigrantCodec) -> None:
        super().__init__("127.0.0.1")
        self._codec = codec
        self.receive_times: list[float] = []
        self.message_seconds = self.echo_seconds = 0.0

    def send_message(self, target, message):
        start_time = time.thread_time()
        generation, _, emigrants = self._codec.decode_emigrants(message)
        message = self._codec.encode_emigrants(generation, ISLANDS.count - 1, emigrants)
        self.echo_seconds += time.thread_time() - start_time  # as much as the partition's encoding
        super().send_message(target, message)
        self.message_seconds += time.thread_time() - start_time

    def receive_message(self, source):
        start_time = time.thread_time()
        message = super().receive_message(0)
        end_time = time.thread_time()
        self.message_seconds += end_time - start_time
        self.receive_times.append(end_time - self.echo_seconds)
        return message


def _record_trace(job, payload: SegmentPayload) -> _Trace:
    peers = _EchoSockets(MigrantCodec(job.space, job.objective_count))
    start = payload.plan.start_generation
    last = start + TRACED_EPOCH_COUNT * ISLANDS.every
    sampled_generations = np.linspace(start + 1, last, TRACED_SAMPLE_COUNT, dtype=np.int64)
    plan = payload.plan._replace(
        last_generation=last, sampled_generations=sampled_generations, timeout=np.inf
    )
    payload.cost_model.record_duration(10**30, 0.0)  # so that preemption does not end the trace
    message = pickle.dumps(replace(payload, plan=plan, targets={1: peers.start_listening()}))
    start_time = time.thread_time()
    result = execute_task(job, IslandTask(pickle.loads(message)), "trace", peers).result
    pickle.dumps(result, pickle.HIGHEST_PROTOCOL)
    total_seconds = time.thread_time() - start_time - peers.echo_seconds
    peers.stop_listening()
    epoch_seconds = np.diff(peers.receive_times)
    fixed_seconds = max(total_seconds - TRACED_EPOCH_COUNT * epoch_seconds.mean(), 0.0)
    message_seconds = peers.message_seconds / len(peers.receive_times)
    return _Trace(result, epoch_seconds, message_seconds, fixed_seconds)


class _SimulatedPool(Pool):
    """One worker for each island. Tasks other than segments really run, one after the other.

    Attributes:
        worker_seconds: The simulated time in which any worker had a task.
        useful_seconds: The sum of the workers' time, without waiting and messages.
        model_cpu_seconds: The CPU time that this process spent on behalf of the workers.
    """

    def __init__(self, job, latency: float):
        self.trace = None
        self.worker_seconds = self.useful_seconds = self.model_cpu_seconds = 0.0
        self.start_cpu_seconds = time.process_time()
        self._job, self._latency, self._rng = job, latency, np.random.default_rng(0)
        self._joins = [WorkerJoined(f"w{index}") for index in range(ISLANDS.count)]
        self._messages: dict[str, bytes] = {}
        self._sender, self._receiver = socket.socketpair()
        self._peers = PeerSockets("127.0.0.1")

    def submit(self, worker, task):
        self._messages[worker] = self._transfer(pickle.dumps(task, pickle.HIGHEST_PROTOCOL))

    def wait_for_events(self, timeout):
        if self._joins:
            joins, self._joins = self._joins, []
            return joins
        start_time = time.thread_time()
        tasks = {worker: pickle.loads(message) for worker, message in self._messages.items()}
        self._messages.clear()
        payloads = {worker: getattr(task, "payload", None) for worker, task in tasks.items()}
        if any(isinstance(payload, SegmentPayload) for payload in payloads.values()):
            events, seconds = self._simulate_segment(payloads)
        else:
            events, seconds = self._execute_tasks(tasks)
        replies = [pickle.dumps(event, pickle.HIGHEST_PROTOCOL) for event in events]
        self.worker_seconds += seconds + 2 * self._latency
        self.model_cpu_seconds += time.thread_time() - start_time
        time.sleep(seconds)  # the store's checkpoints and metrics follow the real clock
        return [pickle.loads(self._transfer(reply)) for reply in replies]

    def close(self):
        self._sender.close()
        self._receiver.close()
        self._peers.stop_listening()

    def _transfer(self, message: bytes) -> bytes:
        """Pass `message` through a socket. The coordinator is charged for both ends."""
        received = bytearray()
        while len(received) < len(message):
            count = self._sender.send(memoryview(message)[len(received) :][:CHUNK_BYTES])
            received += self._receiver.recv(count, socket.MSG_WAITALL)
        return bytes(received)

    def _execute_tasks(self, tasks) -> tuple[list[TaskCompleted], float]:
        events = []
        for worker, task in tasks.items():
            start_time = time.thread_time()
            event = execute_task(self._job, task, worker, self._peers)
            events.append(replace(event, seconds=time.thread_time() - start_time))
        self.useful_seconds += sum(event.seconds for event in events)
        return events, max(event.seconds for event in events)

    def _simulate_segment(self, payloads) -> tuple[list[TaskCompleted], float]:
        first = next(iter(payloads.values()))
        plan = first.plan
        assert plan.partition_count == ISLANDS.count
        trace = self.trace = self.trace or _record_trace(self._job, first)
        epoch_count = (plan.last_generation - plan.start_generation) // ISLANDS.every
        durations = self._rng.choice(trace.epoch_seconds, (epoch_count, ISLANDS.count))
        end_times = durations[0]
        for row in durations[1:]:
            end_times = np.maximum(end_times, np.roll(end_times, 1) + self._latency) + row
        self.useful_seconds += durations.sum() - durations.size * trace.message_seconds
        events = [
            TaskCompleted(worker, _extrapolate(trace, payload, end_time / epoch_count), seconds)
            for (worker, payload), end_time, seconds in zip(
                payloads.items(), end_times.tolist(), durations.sum(axis=0).tolist(), strict=True
            )
        ]
        return events, end_times.max() + trace.fixed_seconds + 2 * self._latency  # to connect


def _extrapolate(trace: _Trace, payload: SegmentPayload, epoch_seconds: float) -> SegmentResult:
    """Return the traced result, with the counts and the sizes that `payload` would have given."""
    plan, (original,), (traced,) = payload.plan, payload.islands, trace.result.islands
    count = POPULATION * (plan.last_generation - plan.start_generation)
    stats = traced.stats._replace(
        generation=plan.last_generation, evaluation_count=original.stats.evaluation_count + count
    )
    termination = TerminationCriteria(max_generations=plan.last_generation)
    island = replace(traced, index=original.index, stats=stats, termination=termination)
    return trace.result._replace(
        segment_id=payload.segment_id,
        islands=[island],
        tables=trace.result.tables.take(range(len(plan.sampled_generations)), -1, mode="wrap"),
        evaluation_count=count,
        seconds_per_epoch=epoch_seconds,
        expensive_results=[],
        slow_generations={},
    )
