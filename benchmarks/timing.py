"""Interleaved timing, which compares workloads fairly on a machine whose speed varies."""

import statistics
import time
from collections.abc import Callable
from functools import partial


def measure_rates(*workloads: Callable[[], int], repeats: int = 7) -> list[float]:
    """Return the median operations per second of each workload.

    The workloads run round-robin, so that a period of high system load affects all of them
    equally. One warm-up round precedes the `repeats` rounds that count.

    Args:
        workloads: Functions that return the number of operations (usually evaluations) performed.
        repeats: Number of timed calls of each workload.
    """
    rates_by_workload: list[list[float]] = [[] for _ in workloads]
    for _ in range(1 + repeats):
        for workload, rates in zip(workloads, rates_by_workload, strict=True):
            start_time = time.perf_counter()
            operation_count = workload()
            rates.append(operation_count / (time.perf_counter() - start_time))
    return [statistics.median(rates[1:]) for rates in rates_by_workload]


def measure_durations(*workloads: Callable[[], object], repeats: int = 3) -> list[float]:
    """Return the median seconds per call of each workload, interleaved as in `measure_rates`."""

    def call_once(workload: Callable[[], object]) -> int:
        workload()
        return 1

    counted_workloads = [partial(call_once, workload) for workload in workloads]
    return [1 / rate for rate in measure_rates(*counted_workloads, repeats=repeats)]
