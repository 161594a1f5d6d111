"""The worker count that `workers="auto"` requests on a shared cluster."""

import pytest

from skerry.shared.tasks import WorkloadEstimate
from skerry.workers.pools.ray.autoscaling import compute_target_worker_count


@pytest.mark.parametrize(
    ("remaining_seconds", "barrier_interval_seconds", "cluster_capacity", "expected_count"),
    [
        pytest.param(3600, 0.001, 64, 1, id="little work between barriers"),
        pytest.param(30, 10, 8, 8, id="short run stays within capacity"),
        pytest.param(600, 10, 8, 18, id="long run requests nodes"),
        pytest.param(10**6, 10, 0, 100, id="limited by parallel tasks"),
        pytest.param(0, 0, 0, 1, id="unknown workload"),
    ],
)
def test_target_count_converges_to_what_the_workload_can_use(
    remaining_seconds, barrier_interval_seconds, cluster_capacity, expected_count
):
    workload = WorkloadEstimate(
        remaining_seconds, barrier_interval_seconds, max_parallel_tasks=100, transfer_bytes=0
    )
    count = 0
    for _ in range(20):
        count = compute_target_worker_count(workload, cluster_capacity, count)
    assert count == expected_count
