"""The memory that this process can use, and the number of local workers that fit in it."""

from typing import NamedTuple

import psutil

from skerry.workers.pools.cgroups import read_memory_limits
from skerry.workers.pools.cpu_count import count_local_cores

RAY_BYTES = 350_000_000
"""The allowance for a local Ray's system processes, which were measured at 280 MB."""
WORKER_BYTES = 200_000_000
"""The allowance for a worker, which was measured at 120 MB without any user data."""
OBJECT_STORE_DIVISOR = 10
"""The object store gets the available memory divided by this, within the bounds below."""
MIN_OBJECT_STORE_BYTES = 80_000_000
"""Ray refuses less than 75 MiB."""
MAX_OBJECT_STORE_BYTES = 2_000_000_000
"""The object store holds only the job. Ray spills an object that does not fit to disk."""


class MemoryBudget(NamedTuple):
    """The division of memory for a local Ray."""

    object_store_bytes: int
    worker_bytes: int
    """For all workers together: the node's "memory" resource."""


def get_total_memory() -> int:
    """Return the bytes of physical memory, or the cgroup limit if that is lower."""
    limits = [limit.limit_bytes for limit in read_memory_limits()]
    return int(min([psutil.virtual_memory().total, *limits]))


def get_available_memory() -> int:
    """Return the bytes that new processes can use, within the machine and every cgroup limit."""
    free_bytes = [limit.limit_bytes - limit.used_bytes for limit in read_memory_limits()]
    return max(int(min([psutil.virtual_memory().available, *free_bytes])), 0)


def compute_memory_budget() -> MemoryBudget:
    """Divide the available memory for a local Ray that starts now. One worker always fits."""
    available_bytes = get_available_memory()
    store_bytes = available_bytes // OBJECT_STORE_DIVISOR
    store_bytes = min(max(store_bytes, MIN_OBJECT_STORE_BYTES), MAX_OBJECT_STORE_BYTES)
    worker_bytes = max(available_bytes - RAY_BYTES - store_bytes, WORKER_BYTES)
    return MemoryBudget(object_store_bytes=store_bytes, worker_bytes=worker_bytes)


def count_workers_in_memory(memory_bytes: float, job_bytes: int = 0) -> int:
    """Return how many workers fit in `memory_bytes`, and at least 1."""
    # While it loads, a worker holds the job both pickled and unpickled.
    return max(int(memory_bytes // (WORKER_BYTES + 2 * job_bytes)), 1)


def count_local_workers() -> int:
    """Return how many workers `workers="auto"` would have on a local Ray that starts now."""
    return min(count_local_cores(), count_workers_in_memory(compute_memory_budget().worker_bytes))
