"""Load test of the service: API latency with 20 concurrent runs and 50 event stream subscribers."""

import contextlib
import itertools
import subprocess
import sys
import tempfile
import time
from argparse import Namespace
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import skerry as sk
from benchmarks.report import Measurement
from skerry.api.spec import read_spec

RUN_COUNT = 20
SUBSCRIBER_COUNT = 50
REQUEST_INTERVAL_SECONDS = 0.02
SPEC = Path(__file__).parent.parent / "examples/rastrigin/spec.toml"


def run_benchmark(arguments: Namespace) -> Iterator[Measurement]:
    options = read_spec(SPEC, SPEC.read_text())
    expected_histories = [
        sk.evolve(**options, seed=seed, workers=0, progress=False).history
        for seed in range(RUN_COUNT)
    ]
    with start_service() as client:
        yield from _measure_under_load(client, expected_histories)


@contextlib.contextmanager
def start_service():
    """Run the service on a free port with a temporary data directory, and yield a client."""
    with tempfile.TemporaryDirectory() as directory:
        command = [sys.executable, "-m", "skerry", "serve", "--port", "0", "--folder", directory]
        process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        try:
            yield connect_client(process)
        finally:
            process.terminate()
            process.wait()


def connect_client(process: subprocess.Popen[bytes]):
    """Return a client for a `skerry serve` process, whose first output line ends with its URL."""
    assert process.stdout
    return sk.Client(process.stdout.readline().split()[-1].decode())


def _measure_under_load(client, expected_histories: list) -> Iterator[Measurement]:
    start_time = time.perf_counter()
    latencies = []
    with ThreadPoolExecutor(SUBSCRIBER_COUNT) as executor:
        runs = list(executor.map(lambda seed: client.submit(SPEC, seed=seed), range(RUN_COUNT)))
        subscribers = [
            executor.submit(_count_events, client, runs[index % RUN_COUNT])
            for index in range(SUBSCRIBER_COUNT)
        ]
        run_cycle = itertools.cycle(runs)
        while not all(subscriber.done() for subscriber in subscribers):
            latencies += _time_requests(client, next(run_cycle))
    seconds = time.perf_counter() - start_time

    event_count = sum(subscriber.result() for subscriber in subscribers)
    identical_count = sum(
        run.wait().history == history for run, history in zip(runs, expected_histories, strict=True)
    )
    yield Measurement(
        f"{RUN_COUNT} concurrent runs: results identical to inline runs",
        identical_count,
        unit="runs",
        detail=f"in {seconds:.0f} s; {event_count} events",
        min_target=RUN_COUNT,
    )
    median_ms, p95_ms, max_ms = 1000 * np.percentile(latencies, [50, 95, 100])
    yield Measurement(
        "API read latency under load, 95th percentile",
        p95_ms,
        unit="ms",
        detail=f"{len(latencies):,} reads; median {median_ms:.1f} ms, maximum {max_ms:.0f} ms",
        max_target=100,
    )


def _count_events(client, run) -> int:
    """Read the run's event stream to its end, and return the number of run events."""
    with client.stream("GET", f"runs/{run.id}/events?detail=true") as response:
        return response.read().count(b"event: run")


def _time_requests(client, run) -> list[float]:
    """Return the latencies, in seconds, of five read requests about the service and `run`."""
    paths = ["runs", "cluster", f"runs/{run.id}", f"runs/{run.id}/output"]
    paths.append(f"runs/{run.id}/result" if run.refresh().state == "finished" else "runs")
    latencies = []
    for path in paths:
        start_time = time.perf_counter()
        with client.stream("GET", path) as response:
            response.read()
        latencies.append(time.perf_counter() - start_time)
        time.sleep(REQUEST_INTERVAL_SECONDS)
    return latencies
