"""The socket transport against Ray calls: python -m benchmarks.transport [--repeats N]

The transports take turns within each repeat, and every figure is the median over the repeats.
A ratio is the median of the ratios within a repeat, which cancels slow changes in machine load.
"""

import argparse
import functools
import statistics
import tempfile
import time
from concurrent.futures import Future
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import skerry as sk
from skerry.workers.pools.memory import WORKER_BYTES, get_available_memory
from skerry.workers.pools.ray import actor_manager
from skerry.workers.pools.ray.compat import import_ray
from skerry.workers.pools.ray.connections import serve_requests
from skerry.workers.pools.ray.session import RaySession
from skerry.workers.pools.ray.socket_transport import SocketTransport
from skerry.workers.pools.ray.transport import RayCallTransport

ray = import_ray()

MESSAGE = bytes(600)
"""About the size of a pickled task with one genome."""
ECHO_TASK_COUNT = 500
ECHO_WORKER_COUNT = 4


class BatchedWaitTransport(RayCallTransport):
    """Ray calls, collected with `ray.wait` and one `ray.get` in place of callbacks."""

    def __init__(self, listener):
        super().__init__(listener)
        self._handlers = {}

    def watch_call(self, reference, handler):
        self._handlers[reference] = handler

    def poll(self, timeout):
        if not self._handlers:
            time.sleep(timeout)
            return
        ready, pending = ray.wait(list(self._handlers), timeout=timeout)
        if ready and pending:
            ready += ray.wait(pending, num_returns=len(pending), timeout=0)[0]
        for reference, value in zip(ready, ray.get(ready), strict=True):
            future = Future()
            future.set_result(value)
            self._handlers.pop(reference)(future)


TRANSPORTS = {
    "socket": functools.partial(SocketTransport, host="127.0.0.1"),
    "callbacks": RayCallTransport,
    "ray.wait": BatchedWaitTransport,
}


class Scenario(NamedTuple):
    worker_count: int
    evaluation_seconds: float
    has_store: bool = False
    is_asynchronous: bool = False

    def __str__(self):
        parts = [f"{self.worker_count} workers", f"{1000 * self.evaluation_seconds:g} ms"]
        if self.has_store:
            parts.append("store")
        if self.is_asynchronous:
            parts.append("asynchronous")
        return ", ".join(parts)


SCENARIOS = [
    *(
        Scenario(2, seconds, has_store)
        for seconds in (0.001, 0.005, 0.05)
        for has_store in (False, True)
    ),
    Scenario(16, 0.005),
    Scenario(16, 0.05, has_store=True),
    Scenario(2, 0.005, is_asynchronous=True),
]


class EchoWorker:
    """The part of `Worker` that a transport calls. Each reply equals its task."""

    def run_task(self, name, message):
        return message

    def serve_connection(self, name, info):
        serve_requests(info, lambda message: message)


class EchoListener:
    def __init__(self):
        self.idle_workers = []

    def on_connected(self, worker):
        self.idle_workers.append(worker)

    def on_reply(self, worker, reply):
        self.idle_workers.append(worker)

    def on_failure(self, worker, cause):
        raise RuntimeError(f"{worker} failed: {cause}")


def measure_echo(create_transport, actors):
    """Return the figures of the transport alone, with one task in flight per actor."""
    listener = EchoListener()
    transport = create_transport(listener)
    for index, actor in enumerate(actors):
        transport.connect_worker(f"worker {index}", actor)

    def wait_until_idle(worker_count):
        while len(listener.idle_workers) < worker_count:
            transport.poll(1)

    wait_until_idle(len(actors))
    latencies = []
    for _ in range(ECHO_TASK_COUNT // 5):
        start_time = time.perf_counter()
        transport.send_task(listener.idle_workers.pop(), MESSAGE)
        wait_until_idle(len(actors))
        latencies.append(time.perf_counter() - start_time)

    start_time, start_cpu_time = time.perf_counter(), time.process_time()
    for _ in range(ECHO_TASK_COUNT):
        wait_until_idle(1)
        transport.send_task(listener.idle_workers.pop(), MESSAGE)
    wait_until_idle(len(actors))
    seconds, cpu_seconds = time.perf_counter() - start_time, time.process_time() - start_cpu_time
    transport.close()
    return {
        "round trip, ms": 1000 * statistics.median(latencies),
        "coordinator CPU ms/task": 1000 * cpu_seconds / ECHO_TASK_COUNT,
        "tasks/s": ECHO_TASK_COUNT / seconds,
    }


class Sample(NamedTuple):
    time: float
    cpu_time: float
    evaluation_count: int
    task_count: int


def measure_search(create_transport, scenario, duration):
    """Return the figures of `sk.minimize`, over whole generations after all workers have joined."""
    evaluation_seconds = scenario.evaluation_seconds
    managers, samples, task_count = [], [], 0

    def compute_fitness(genome):
        time.sleep(evaluation_seconds)
        return genome @ genome

    def create_counting_transport(manager, is_local):
        managers.append(manager)
        transport = create_transport(manager)
        send_task = transport.send_task

        def count_and_send_task(*arguments):
            nonlocal task_count
            task_count += 1
            send_task(*arguments)

        transport.send_task = count_and_send_task
        return transport

    def record_sample(result):
        if len(managers[0].joined_workers) < scenario.worker_count:
            return False
        now = time.perf_counter()
        samples.append(Sample(now, time.process_time(), result.evaluations, task_count))
        return now - samples[0].time > duration

    with (
        tempfile.TemporaryDirectory() as directory,
        mock.patch.object(actor_manager, "create_transport", create_counting_transport),
    ):
        sk.minimize(
            compute_fitness,
            sk.Reals(-5, 5, size=10),
            algorithm=sk.DE(),
            population=max(20, 4 * scenario.worker_count),
            evaluations=10**6,
            workers=scenario.worker_count,
            asynchronous=scenario.is_asynchronous,
            store=Path(directory, "run.db") if scenario.has_store else None,
            callback=record_sample,
            seed=1,
            progress=False,
        )
    first, last = samples[0], samples[-1]
    cpu_seconds = last.cpu_time - first.cpu_time
    return {
        "evaluations/s": (last.evaluation_count - first.evaluation_count)
        / (last.time - first.time),
        "coordinator CPU ms/task": 1000 * cpu_seconds / (last.task_count - first.task_count),
    }


def compare_transports(title, measure, repeat_count):
    """Print each figure of `measure` for each transport, and its ratio to the socket's."""
    names = list(TRANSPORTS)
    results = {name: [] for name in names}
    for repeat in range(repeat_count):
        offset = repeat % len(names)
        for name in names[offset:] + names[:offset]:
            results[name].append(measure(TRANSPORTS[name]))
    for figure in results["socket"][0]:
        values = {name: [result[figure] for result in results[name]] for name in names}
        cells = []
        for name in names:
            pairs = zip(values[name], values["socket"], strict=True)
            ratio = statistics.median(value / baseline for value, baseline in pairs)
            cells.append(f"{name} {statistics.median(values[name]):8.5g} ({ratio:.2f}x)")
        print(f"{title:30} {figure:24}", *cells, sep="  ", flush=True)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.transport")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=1.0, help="the duration of each search")
    arguments = parser.parse_args()

    session = RaySession.acquire(None)
    while not session.try_connect(1):
        pass
    actors = [ray.remote(num_cpus=0)(EchoWorker).remote() for _ in range(ECHO_WORKER_COUNT)]
    measure = functools.partial(measure_echo, actors=actors)
    compare_transports("echo", measure, arguments.repeats)
    for actor in actors:
        ray.kill(actor)
    session.release()

    for scenario in SCENARIOS:
        if scenario.worker_count * WORKER_BYTES > get_available_memory():
            print(f"{scenario}: skipped for lack of memory")
            continue
        measure = functools.partial(measure_search, scenario=scenario, duration=arguments.seconds)
        compare_transports(str(scenario), measure, arguments.repeats)
    sk.stop_workers()


if __name__ == "__main__":
    main()
