"""Allocation of a cluster's resources to runs, first come, first served."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from skerry.service.runs.capacity import FreeCapacity
from skerry.workers.pools.memory import WORKER_BYTES
from skerry.workers.pools.resources import Resources

MAX_INFEASIBLE_RUNS = 4
"""How many runs whose workers fit on no node are started anyway, to request such a node."""


@dataclass(frozen=True)
class ResourceRequest:
    """The workers that one run requests.

    Attributes:
        resources: Resources of each worker.
        worker_count: Number of workers; an upper limit if `is_elastic`.
        is_elastic: Whether the run can start with one worker, and shares spare capacity.
        is_running: Whether the run has started, or is still queued.
    """

    resources: Resources
    worker_count: int
    is_elastic: bool
    is_running: bool

    @property
    def min_worker_count(self) -> int:
        return 1 if self.is_elastic else self.worker_count

    @property
    def bytes_per_worker(self) -> float:
        """The memory that a worker uses, even if it reserves none."""
        return max(self.resources.memory, WORKER_BYTES)


def allocate_workers(
    nodes: Sequence[Mapping[str, float]], requests: Sequence[ResourceRequest], max_running: int
) -> list[int]:
    """Return the worker quota of each request, which is 0 if its run stays queued.

    No run overtakes an earlier one that is waiting for capacity. A request that exceeds the
    cluster reserves all of it. Elastic runs share the remainder until another run needs it.

    Args:
        nodes: Total resources of each node, under Ray's names.
        requests: One request per active run, in queue order.
        max_running: No queued run starts while this many are running.
    """
    capacity = FreeCapacity(nodes)
    free_bytes = sum(node.get("memory", math.inf) for node in nodes)
    quotas = [0] * len(requests)
    running_count = infeasible_count = 0
    is_queue_blocked = False
    running_first = sorted(enumerate(requests), key=lambda item: not item[1].is_running)
    for index, request in running_first:
        feasible_count = min(
            request.min_worker_count, request.resources.compute_worker_capacity(nodes)
        )
        is_infeasible = feasible_count == 0
        if not request.is_running:
            is_queue_blocked = (
                is_queue_blocked
                or running_count >= max_running
                or feasible_count > capacity.count_fitting(request.resources)
            )
            if is_queue_blocked or (is_infeasible and infeasible_count >= MAX_INFEASIBLE_RUNS):
                continue
        reserved_count = capacity.reserve(request.resources, feasible_count)
        free_bytes -= reserved_count * request.bytes_per_worker
        quotas[index] = request.min_worker_count
        running_count += 1
        if is_infeasible:
            infeasible_count += 1
    _grow_elastic_quotas(quotas, requests, capacity, free_bytes)
    return quotas


def compute_share(
    nodes: Sequence[Mapping[str, float]],
    requests: Sequence[ResourceRequest],
    max_running: int,
    index: int,
) -> int:
    """Return the quota of `requests[index]`, if each new elastic run takes all that it can."""
    maximal_requests = [
        replace(request, worker_count=request.resources.compute_worker_capacity(nodes))
        if request.is_elastic and not request.is_running
        else request
        for request in requests
    ]
    return allocate_workers(nodes, maximal_requests, max_running)[index]


def _grow_elastic_quotas(
    quotas: list[int],
    requests: Sequence[ResourceRequest],
    capacity: FreeCapacity,
    free_bytes: float,
) -> None:
    """Add workers to the elastic runs' `quotas`, round-robin, while capacity and memory remain."""
    unsatisfied_indices = [
        index for index, request in enumerate(requests) if request.is_elastic and quotas[index]
    ]
    while unsatisfied_indices:
        for index in list(unsatisfied_indices):
            request = requests[index]
            if (
                quotas[index] < request.worker_count
                and request.bytes_per_worker <= free_bytes
                and capacity.reserve(request.resources, 1)
            ):
                free_bytes -= request.bytes_per_worker
                quotas[index] += 1
            else:
                unsatisfied_indices.remove(index)
