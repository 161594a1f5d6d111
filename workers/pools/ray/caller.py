"""The CPUs of the Ray task or actor inside which a run was started.

Ray frees a task's CPUs only while it blocks in `ray.get`, and never frees an actor's. If callers
held every CPU and their workers waited for one, no run could end. So a run's first workers reserve
no CPU, and use the caller's on its node.
"""

from typing import Any

from skerry.workers.pools.ray import compat
from skerry.workers.pools.resources import Resources

ray = compat.import_ray()


def count_borrowing_workers(resources: Resources) -> int:
    """Return how many workers fit in the caller's CPUs: at least 1, unless it reserves none."""
    if not compat.is_worker_process():
        return 0
    cpus = ray.get_runtime_context().get_assigned_resources().get("CPU", 0)
    if not cpus:
        return 0
    return max(Resources(cpus=resources.cpus).compute_worker_capacity([{"CPU": cpus}]), 1)


def get_borrowing_options() -> dict[str, Any]:
    """Return the actor options of a worker that uses the caller's CPUs."""
    node_id = ray.get_runtime_context().get_node_id()
    # Soft, because this node may lack the worker's other resources.
    strategy = ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy(node_id, soft=True)
    return {"num_cpus": 0, "scheduling_strategy": strategy}
