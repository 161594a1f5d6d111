"""How `resources` determines the worker count and what each worker reserves."""

import sys

import pytest

import skerry as sk
from skerry.workers.pools.resources import Resources

NODES = [{"CPU": 8, "GPU": 1, "memory": 9e9}, {"CPU": 4, "memory": 64e9}]


@pytest.mark.parametrize(
    ("resources", "expected_count"),
    [({"cpus": 3}, 3), ({"gpus": 0.25}, 4), ({"memory": "4GB"}, 2 + 4)],
)
def test_worker_count_is_limited_by_scarcest_resource(resources, expected_count):
    count = Resources(**resources).resolve_worker_count(
        NODES, None, allow_cpu_oversubscription=False
    )
    assert count == expected_count


def test_worker_count_may_oversubscribe_cpus_but_not_gpus():
    assert Resources(cpus=3).resolve_worker_count(NODES, 7, allow_cpu_oversubscription=True) == 7
    with pytest.raises(sk.WorkerError, match="capacity for 1 workers with cpus = 1, gpus = 1"):
        Resources(gpus=1).resolve_worker_count(NODES, 2, allow_cpu_oversubscription=True)


def test_unavailable_resource_is_named_in_error():
    with pytest.raises(sk.WorkerError, match="needs gpus = 64"):
        sk.minimize(sum, sk.Bits(9), resources={"gpus": 64})


def test_worker_reserves_requested_memory():
    def get_reserved_memory(genome):
        return sys.modules["ray"].get_runtime_context().get_assigned_resources()["memory"]

    options = {"population": 24, "generations": 0, "seed": 3, "workers": 1}
    result = sk.minimize(get_reserved_memory, sk.Bits(9), resources={"memory": "20MB"}, **options)
    assert result.best.fitness == 20e6
