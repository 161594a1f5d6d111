"""Selection of the pool that executes a run's tasks: inline, automatic or Ray."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path

from skerry.api.config import RunConfig
from skerry.api.config_types import parse_resources
from skerry.shared.errors import InputError
from skerry.shared.pool import Job, Pool
from skerry.workers.packaging.serialization import serialize_job
from skerry.workers.pools.auto import AutoPool, count_planned_workers
from skerry.workers.pools.inline import InlinePool


def open_pool(
    job: Job, config: RunConfig, on_capacity: Callable[[int], None] | None = None
) -> Pool:
    """Return the pool that `workers`, `address` and `resources` select. The caller closes it.

    `on_capacity` receives the number of workers that the run may have, once it uses Ray.
    """
    if config.workers == 0:
        if config.address:
            raise InputError("workers: 0 runs in this process; omit either workers or address")
        return InlinePool(job)
    files = [Path(file) for file in config.files]
    if uses_auto_pool(config):
        return AutoPool(job, files, on_capacity)
    # Serializing before Ray starts reports an unpicklable object without delay.
    serialized_job = serialize_job(job)
    worker_count = None if config.workers == "auto" else config.workers
    resources = None if config.resources is None else parse_resources(config.resources)
    with _start_cluster_early(config.address):
        from skerry.workers.pools.ray.pool import RayPool  # importing Ray is slow

        return RayPool(serialized_job, worker_count, config.address, resources, files, on_capacity)


def count_available_workers(config: RunConfig) -> int:
    """Return the number of workers that the run may use, if it starts now."""
    if config.workers != "auto":
        return config.workers
    if uses_auto_pool(config):
        return count_planned_workers()
    resources = parse_resources(config.resources or {})
    with _start_cluster_early(config.address):
        from skerry.workers.pools.ray.capacity import query_worker_capacity  # it imports Ray

        return query_worker_capacity(config.address, resources)


def _start_cluster_early(address: str | None) -> AbstractContextManager[None]:
    from skerry.workers.pools.ray.local_cluster import start_cluster_early  # unused by most runs

    return start_cluster_early(address)


def uses_auto_pool(config: RunConfig) -> bool:
    """Return whether the run starts inline, and moves to workers when that is faster."""
    return config.workers == "auto" and not config.requires_ray


def get_thread_count(config: RunConfig) -> int:
    """Return the number of BLAS and OpenMP threads that one evaluation may use."""
    return 1 if config.resources is None else math.ceil(parse_resources(config.resources).cpus)
