"""The failure of a real node while inexpensive islands stay on their workers.

The scenario runs in isolated namespaces, as a script that prints its findings as JSON.
"""

import json
import os
import threading
import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np

import skerry as sk
from benchmarks import network
from benchmarks.report import Measurement
from skerry.coordinator.engine.segment_task import SegmentPayload
from skerry.workers.pools.ray.pool import RayPool

JOIN_TIMEOUT = 150
FAULT_DELAY_SECONDS = 0.01
FAULT_SEGMENT_NUMBER = 2
"""The first segment is short, because the cost of an epoch is not yet known."""


def run_benchmark(arguments: Namespace) -> Iterator[Measurement]:
    for fault, is_identical in network.run_isolated("-m", __name__).items():
        label = f"a node {fault} in a segment: as an inline run"
        yield Measurement(label, is_identical, unit="(1 = yes)", min_target=1)


def _run_scenario() -> dict[str, bool]:
    network.start_head()
    nodes = [network.Node(number) for number in (1, 2, 3)]
    return {
        "killed": _is_identical_after_fault(3, nodes[0].kill),
        "disconnected": _is_identical_after_fault(2, nodes[1].disconnect),
    }


def _is_identical_after_fault(worker_count: int, cause_fault: Callable[[], None]) -> bool:
    """Call `cause_fault` during a segment on the cluster, and compare with an inline run."""
    timer, segment_ids = threading.Timer(FAULT_DELAY_SECONDS, cause_fault), set()

    class FaultPool(RayPool):
        def wait_for_events(self, timeout):
            events, deadline = super().wait_for_events(timeout), time.monotonic() + JOIN_TIMEOUT
            while not segment_ids and len(self.joined_workers) < worker_count:
                assert time.monotonic() < deadline, f"fewer than {worker_count} workers joined"
                events += super().wait_for_events(timeout)
            return events

        def submit(self, worker, task):
            payload = getattr(task, "payload", None)
            if isinstance(payload, SegmentPayload) and payload.segment_id not in segment_ids:
                segment_ids.add(payload.segment_id)
                if len(segment_ids) == FAULT_SEGMENT_NUMBER:
                    timer.start()
            super().submit(worker, task)

    with mock.patch("skerry.workers.pools.ray.pool.RayPool", FaultPool):
        actual = _run_islands(address=network.ADDRESS, workers=worker_count)
    assert len(segment_ids) > FAULT_SEGMENT_NUMBER, "no segment followed the fault"
    return actual == _run_islands(workers=0)


def _run_islands(**options):
    result = sk.minimize(
        partial(np.linalg.norm, axis=1),
        sk.Reals(-5, 5, size=30),
        algorithm=sk.DE(),
        population=20,
        islands=sk.Islands(4, every=5),
        generations=2000,
        vectorized=True,
        seed=1,
        progress=False,
        **options,
    )
    return result.history, result.population.genomes.tobytes()


if __name__ == "__main__":
    os.chdir(Path.home())
    print(json.dumps(_run_scenario()))
