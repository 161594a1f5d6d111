"""Worker counts agree with what Ray can schedule."""

import pytest

import skerry as sk
from skerry.service.runs.allocation import ResourceRequest, allocate_workers
from skerry.workers.pools.resources import Resources

TWO_GPUS = [{"CPU": 64, "GPU": 2}]


@pytest.mark.parametrize(
    ("resources", "nodes", "expected_count"),
    [
        (Resources(gpus=0.6), TWO_GPUS, 2),
        (Resources(gpus=0.4), TWO_GPUS, 4),
        (Resources(gpus=1 / 3), TWO_GPUS, 6),
        (Resources(gpus=0.1), TWO_GPUS, 20),
        (Resources(gpus=2), [{"CPU": 8, "GPU": 3}] * 2, 2),
        (Resources(cpus=0.6), [{"CPU": 2}], 3),
        (Resources(cpus=0.6), [{"CPU": 1}] * 2, 2),
        (Resources(cpus=3), [{"CPU": 5}] * 3, 3),
    ],
)
def test_pool_and_service_count_the_workers_that_fit(resources, nodes, expected_count):
    count = resources.resolve_worker_count(nodes, None, allow_cpu_oversubscription=False)
    assert count == expected_count
    assert allocate_workers(
        nodes, [ResourceRequest(resources, 99, is_elastic=True, is_running=True)], 9
    ) == [expected_count]


def test_resolve_worker_count_rejects_count_above_gpu_capacity():
    with pytest.raises(sk.WorkerError, match=r"capacity for 2 workers .* must fit on one GPU"):
        Resources(gpus=0.6).resolve_worker_count(TWO_GPUS, 3, allow_cpu_oversubscription=True)


def test_resources_reject_amount_below_ray_precision():
    with pytest.raises(sk.InputError, match=r"gpus: expected at least 0\.0001"):
        Resources(gpus=1e-5)


@pytest.mark.parametrize(("gpus", "expected_count"), [(0.6, 0), (1, 0), (0.4, 1)])
def test_queued_run_starts_only_if_one_gpu_can_hold_it(gpus, expected_count):
    running = ResourceRequest(Resources(gpus=0.6), 2, is_elastic=False, is_running=True)
    queued = ResourceRequest(Resources(gpus=gpus), 1, is_elastic=False, is_running=False)
    assert allocate_workers(TWO_GPUS, [running, queued], 9) == [2, expected_count]
