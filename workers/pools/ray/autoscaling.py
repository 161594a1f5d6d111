"""The number of workers for a run that shares a cluster or a machine with others."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from skerry.shared.tasks import WorkloadEstimate

MIN_SECONDS_PER_WORKER = 0.01
"""The work between two barriers that justifies one more worker."""
MIN_SECONDS_PER_NEW_CORE = 60.0
"""The remaining work that justifies one more worker on a node that has yet to start."""
INITIAL_WORKER_COUNT = 2
"""The worker count while the cost of an evaluation is unknown."""
GROWTH_INCREMENT = 8
"""One step may double the worker count, and add this many."""


@dataclass
class WorkerQuota:
    """The limit on a run that shares a Ray with other runs.

    Attributes:
        max_worker_count: The current limit. The quota's creator may change it during the run.
        request_workers: Receives the number of workers that the run could use.
        local_token: The token of the Ray, if skerry started it on this machine.
        planned_worker_count: The run's share of the Ray at its start, if it requests all it can.
    """

    max_worker_count: int
    request_workers: Callable[[int], None]
    local_token: str | None = None
    planned_worker_count: int | None = None


def compute_target_worker_count(
    workload: WorkloadEstimate | None, cluster_capacity: int, current_count: int
) -> int:
    """Return the number of workers to request when `workers="auto"`.

    A result above `cluster_capacity` leaves actors pending, which triggers Ray's autoscaler.
    """
    if workload is None or workload.barrier_interval_seconds == 0:
        return max(current_count, min(INITIAL_WORKER_COUNT, cluster_capacity), 1)
    parallelism = min(
        workload.max_parallel_tasks,
        math.ceil(workload.barrier_interval_seconds / MIN_SECONDS_PER_WORKER),
    )
    scale_up_count = int(workload.remaining_seconds / MIN_SECONDS_PER_NEW_CORE)
    target_count = max(1, min(parallelism, cluster_capacity + scale_up_count))
    # Early estimates are rough, and a worker takes seconds to start. So scale down only below
    # half of current_count, and scale up in steps.
    if current_count / 2 <= target_count < current_count:
        return current_count
    return min(target_count, 2 * current_count + GROWTH_INCREMENT)
