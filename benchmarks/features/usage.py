"""Time and memory of an action, including the processes that it starts or uses."""

import contextlib
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass

import psutil

SAMPLING_INTERVAL_SECONDS = 0.1


@dataclass
class Usage:
    """Wall time, CPU time of all processes, and the largest growth of one process's memory."""

    seconds: float = 0
    cpu_seconds: float = 0
    megabytes: float = 0

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s (CPU {self.cpu_seconds:.2f} s, {self.megabytes:.0f} MB)"


@contextlib.contextmanager
def measure_usage(includes_running_children: bool) -> Iterator[Usage]:
    """Yield a `Usage`, which is filled at the exit.

    Processes are sampled, because Ray discards the CPU time of a worker that has exited.
    """
    usage, stop_event = Usage(), threading.Event()
    initial = _sample_processes()
    ignored = set() if includes_running_children else set(initial) - {psutil.Process()}
    latest = {}

    def update_usage() -> None:
        for process, (cpu_seconds, megabytes) in _sample_processes().items():
            if process not in ignored:
                initial_cpu_seconds, initial_megabytes = initial.get(process, (0, 0))
                latest[process] = cpu_seconds - initial_cpu_seconds
                usage.megabytes = max(usage.megabytes, megabytes - initial_megabytes)

    def sample_until_stopped() -> None:
        while not stop_event.wait(SAMPLING_INTERVAL_SECONDS):
            update_usage()
        update_usage()
        usage.cpu_seconds = max(0, sum(latest.values()) - time.thread_time())

    sampler = threading.Thread(target=sample_until_stopped)
    sampler.start()
    start_time = time.perf_counter()
    try:
        yield usage
    finally:
        usage.seconds = time.perf_counter() - start_time
        stop_event.set()
        sampler.join()


def _sample_processes() -> dict[psutil.Process, tuple[float, float]]:
    """Return the CPU seconds and the resident megabytes of this process and its descendants."""
    samples = {}
    for process in [psutil.Process(), *psutil.Process().children(recursive=True)]:
        with contextlib.suppress(psutil.NoSuchProcess):
            samples[process] = sum(process.cpu_times()[:2]), process.memory_info().rss / 1e6
    return samples
