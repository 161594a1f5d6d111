"""Allocation of workers to runs, on a cluster with 10 CPUs and 1 GPU."""

from skerry.service.runs.allocation import ResourceRequest, allocate_workers, compute_share
from skerry.workers.pools.resources import Resources

NODES = [{"CPU": 8}, {"CPU": 2, "GPU": 1}]


def make_request(worker_count, *, is_elastic=False, is_running=False, gpus=0):
    return ResourceRequest(
        Resources(gpus=gpus), worker_count, is_elastic=is_elastic, is_running=is_running
    )


def compute_quotas(requests, max_running=99):
    return allocate_workers(NODES, requests, max_running)


def test_allocation_does_not_let_later_run_overtake():
    requests = [make_request(6, is_running=True), make_request(5), make_request(1)]
    assert compute_quotas(requests) == [6, 0, 0]


def test_allocation_shrinks_elastic_run_for_queued_run_that_fits():
    elastic_request = make_request(99, is_elastic=True, is_running=True)
    assert compute_quotas([elastic_request, make_request(4)]) == [6, 4]
    assert compute_quotas([elastic_request, make_request(10)]) == [10, 0]


def test_allocation_divides_capacity_evenly_among_elastic_runs():
    requests = [make_request(count, is_elastic=True, is_running=True) for count in (99, 2, 99)]
    assert compute_quotas(requests) == [4, 2, 4]


def test_allocation_reserves_entire_cluster_for_oversized_request():
    assert compute_quotas([make_request(50), make_request(1)]) == [50, 0]


def test_allocation_queues_run_while_gpu_is_reserved():
    assert compute_quotas([make_request(1, gpus=1)] * 2) == [1, 0]


def test_allocation_limits_infeasible_runs_without_blocking_queue():
    infeasible_requests = [make_request(1, gpus=2)] * 5
    assert compute_quotas([*infeasible_requests, make_request(9)]) == [1, 1, 1, 1, 0, 9]


def test_allocation_respects_max_running():
    assert compute_quotas([make_request(1)] * 3, max_running=2) == [1, 1, 0]


def test_compute_share_divides_free_capacity_between_new_elastic_runs():
    running = ResourceRequest(Resources(), worker_count=4, is_elastic=False, is_running=True)
    new = ResourceRequest(Resources(), worker_count=1, is_elastic=True, is_running=False)
    assert compute_share([{"CPU": 16}], [running, new], max_running=9, index=1) == 12
    assert compute_share([{"CPU": 16}], [running, new, new], max_running=9, index=1) == 6
