"""A connection to Ray ends before Ray would terminate the process, and failures are not cached."""

import os

import pytest

from skerry.workers.pools.ray.local_cluster import LocalCluster

PRELUDE = """
import os, time, psutil, ray, skerry as sk

def run_search(**options):
    options.setdefault("workers", 1)
    try:
        return sk.minimize(sum, sk.Bits(8), population=4, evaluations=8, **options)
    except sk.WorkerError as error:
        return error
"""


@pytest.fixture(scope="module")
def cluster_environment():
    """The environment of a script that joins a Ray which it did not start. It has two fake GPUs."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_OVERRIDE_RESOURCES", '{"GPU": 2}')
        patch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        cluster = LocalCluster(cpu_count=4)
    try:
        yield os.environ | {
            "CLUSTER": cluster.wait_for_address(timeout=120),
            "CLUSTER_PID": str(cluster._process.pid),
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": cluster.token,
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        }
    finally:
        cluster.stop()


def test_local_ray_restarts_after_failed_start_and_disconnects_when_it_dies_idle(run_script):
    script = """
os.environ["RAY_OVERRIDE_RESOURCES"] = "not JSON"
assert "Ray did not start" in str(run_search())
del os.environ["RAY_OVERRIDE_RESOURCES"]
assert run_search().evaluations == 8 and ray.is_initialized()

descendants = psutil.Process().children(recursive=True)
next(process for process in descendants if process.name() == "gcs_server").kill()
deadline = time.monotonic() + 40
while ray.is_initialized() and time.monotonic() < deadline:
    time.sleep(0.1)
print(ray.is_initialized())
"""
    assert run_script(PRELUDE + script).stdout == "False\n"


def test_cluster_connection_is_retried_and_closed_with_each_run(cluster_environment, run_script):
    """The last run kills the cluster, so no later test can use the fixture."""
    script = """
from skerry.workers.pools.ray import session

address, token = os.environ["CLUSTER"], os.environ["RAY_AUTH_TOKEN"]
os.environ["RAY_AUTH_TOKEN"] = "incorrect"
assert "cannot join" in str(run_search(address=address))
os.environ["RAY_AUTH_TOKEN"] = token
assert run_search(address=address, workers=3, resources={"gpus": 0.6}).evaluations == 8
print(ray.is_initialized())

def kill_cluster(result):
    processes = psutil.Process(int(os.environ["CLUSTER_PID"])).children(recursive=True)
    for process in sorted(processes, key=lambda process: process.name() != "gcs_server"):
        process.kill()

session.HEAD_TIMEOUTS = (2,)
error = run_search(address=address, callback=kill_cluster)
print(error, error.result.evaluations, ray.is_initialized())
"""
    process = run_script(PRELUDE + script, env=cluster_environment)
    assert process.stdout == "False\nRay ended in the middle of the run. 4 False\n"
    assert "workers: 1 of 3 stay pending until a node joins the cluster" in process.stderr
