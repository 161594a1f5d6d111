"""Runs on Ray workers, on a local Ray and on a cluster that the run did not start."""

import json
import os
import re
import sys
import threading

import numba
import numpy as np
import pytest
from threadpoolctl import threadpool_info

import skerry as sk
from skerry.workers.pools.ray.local_cluster import LocalCluster

SPACE = sk.Reals(0, 1, size=2)


def maximize_on_workers(fitness, **options):
    return sk.maximize(fitness, SPACE, **{"seed": 1, "generations": 2, "workers": 2} | options)


class Model:
    def __init__(self, offset):
        self.offset = offset

    def score(self, genome):
        return genome[0] + self.offset


@pytest.mark.parametrize(
    "fitness", [lambda x: x[0] + 3, Model(3).score, numba.njit(lambda x: x[0] + 3)]
)
def test_pool_runs_lambdas_methods_and_jit_functions(fitness):
    assert (
        maximize_on_workers(fitness).history
        == maximize_on_workers(Model(3).score, workers=0).history
    )


def test_pool_reuses_worker_processes_in_the_next_run():
    def get_worker_pids():
        return set(maximize_on_workers(lambda x: os.getpid(), workers=1).population.fitness)

    first_pids = get_worker_pids()
    assert os.getpid() not in first_pids
    assert get_worker_pids() == first_pids


@pytest.mark.parametrize("workers", [0, 2])
def test_pool_limits_blas_to_one_thread_during_the_run(workers):
    def get_thread_count(genome=None):
        return max((library["num_threads"] for library in threadpool_info()), default=1)

    initial_count = get_thread_count()
    assert maximize_on_workers(get_thread_count, workers=workers, evaluations=4).best.fitness == 1
    assert get_thread_count() == initial_count


def test_pool_sends_the_current_state_of_a_user_module(write_file, tmp_path, monkeypatch):
    write_file("tuned.py", "OFFSET = 1\ndef score(genome):\n    return OFFSET\n")
    monkeypatch.syspath_prepend(tmp_path)
    import tuned

    try:
        for offset in (2, 3):
            tuned.OFFSET = offset
            assert maximize_on_workers(tuned.score, workers=1).best.fitness == offset
    finally:
        del sys.modules["tuned"]


def test_serialization_error_names_the_unpicklable_object(tmp_path):
    lock = threading.Lock()
    with pytest.raises(sk.WorkerError, match=r"'lock' \(a lock\) in .*lambda"):
        maximize_on_workers(lambda x: lock.locked())
    with (tmp_path / "log").open("w") as log, pytest.raises(sk.WorkerError, match="'offset'"):
        maximize_on_workers(Model(log).score)


def test_fitness_error_shows_only_the_user_traceback():
    with pytest.raises(sk.FitnessError, match="has no attribute 'summ'") as error_info:
        maximize_on_workers(lambda x: x.summ())
    assert str(error_info.value).count('File "') == 1


def test_pool_forwards_worker_output(capsys):
    maximize_on_workers(lambda x: print("output") or 0, population=5, evaluations=5)
    assert capsys.readouterr().out == "output\n" * 5


@pytest.mark.parametrize("vectorized", [False, True])
def test_pool_fails_only_the_genome_that_crashes_workers(vectorized):
    def fitness(genomes):
        if (genomes[..., 0] == 1).any():
            os._exit(1)
        return genomes[..., 0]

    initial = np.linspace(0, 1, 8).repeat(2).reshape(8, 2)
    result = maximize_on_workers(
        fitness, initial=initial, population=8, generations=0, vectorized=vectorized
    )
    assert (result.failures, result.evaluations) == (1, 8)
    assert result.population.fitness[:7].tolist() == initial[6::-1, 0].tolist()
    assert "worker died" in result.failure


def test_pool_rejects_unreachable_address():
    with pytest.raises(sk.WorkerError, match=r"address: cannot connect to 127\.0\.0\.1:1 "):
        maximize_on_workers(sum, address="127.0.0.1:1")


@pytest.fixture(scope="module")
def cluster_environment():
    """The environment of a script that joins a Ray which it did not start."""
    local_cluster = LocalCluster(cpu_count=2)
    try:
        variables = {
            "CLUSTER": local_cluster.wait_for_address(timeout=120),
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": local_cluster.token,
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
        }
        yield os.environ | variables
    finally:
        local_cluster.stop()


def test_cluster_worker_receives_modules_that_it_cannot_import(
    cluster_environment, run_script, write_file
):
    write_file("private/constants.py", "SCALE = 100")
    write_file("private/parts/__init__.py", "from .late import bonus")
    write_file("private/parts/late.py", "import constants\nbonus = constants.SCALE + 1")
    model = """
    import threading
    LOCK = threading.Lock()
    def score(genome):
        import parts
        with LOCK:
            return parts.bonus
    """
    write_file("private/model.py", model)
    script = """
    import functools, os, sys, skerry as sk
    sys.path.append("private")
    import model
    @functools.cache
    def double_value(value):
        return 2 * value
    options = {"address": os.environ["CLUSTER"], "generations": 1}
    print(sk.maximize(lambda x: double_value(model.score(x)), sk.Bits(4), **options).best.fitness)
    print("parts" in sys.modules)
    """
    assert run_script(script, env=cluster_environment).stdout == "202.0\nFalse\n"


def test_pool_uses_the_connected_ray_and_leaves_it_running(cluster_environment, run_script):
    script = """
    import os, psutil, ray, skerry as sk
    ray.init(os.environ["CLUSTER"])
    job_id = ray.get_runtime_context().get_job_id()
    for _ in range(2):
        is_same_job = lambda x: ray.get_runtime_context().get_job_id() == job_id
        assert sk.minimize(is_same_job, sk.Bits(4), workers=2, generations=1).best.fitness == 1
    sk.stop_workers()
    assert not psutil.Process().children()
    print(ray.get(ray.remote(num_cpus=2)(lambda: "free").remote(), timeout=60))
    """
    assert run_script(script, env=cluster_environment).stdout == "free\n"


def test_local_ray_starts_its_agent_for_the_first_runtime_env(cluster_environment, run_script):
    script = """
import os, ray
ray.init(os.environ["CLUSTER"], log_to_driver=False)
read_variable = ray.remote(runtime_env={"env_vars": {"NAME": "value"}})(lambda: os.environ["NAME"])
print(ray.get(read_variable.remote(), timeout=120))
"""
    assert run_script(script, env=cluster_environment).stdout == "value\n"


def test_rejection_names_missing_package_and_version_mismatch(
    cluster_environment, run_script, write_file
):
    write_file("site-packages/rare.py", "")
    write_file("old/numba-0.1.dist-info/METADATA", "Name: numba\nVersion: 0.1")
    script = """
    import os, sys, skerry as sk
    sys.path[:0] = ["site-packages", "old"]
    def fitness(genome):
        import rare
    try:
        sk.minimize(fitness, sk.Bits(4), address=os.environ["CLUSTER"], workers=1)
    except sk.WorkerError as error:
        print(error)
    """
    assert run_script(script, env=cluster_environment).stdout == (
        "A worker on the node 127.0.0.1 cannot join the run: it lacks the package 'rare'; "
        f"it has numba {numba.__version__}, and the coordinator has 0.1\n"
    )


def test_infeasible_request_is_reported_and_reaches_the_autoscaler(cluster_environment, run_script):
    script = """
    import logging, os, threading, time, skerry as sk
    from ray.autoscaler.v2.sdk import get_cluster_status
    def print_demand():
        while not (demand := get_cluster_status(address).resource_demands.ray_task_actor_demand):
            time.sleep(0.2)
        print([(entry.bundle["GPU"], entry.count) for entry in demand[0].bundles_by_count])
        os._exit(0)
    address = os.environ["CLUSTER"]
    def on_warning(record):
        threading.Thread(target=print_demand).start()
        return True
    logging.getLogger("skerry").addFilter(on_warning)
    sk.minimize(sum, sk.Bits(4), address=address, resources={"gpus": 64})
    """
    process = run_script(script, env=cluster_environment | {"PYTHONUNBUFFERED": "1"})
    assert process.stdout == "[(64.0, 1)]\n"
    assert "needs gpus = 64" in process.stderr


def test_pool_sends_tasks_through_a_relay_or_as_ray_calls(cluster_environment, run_script):
    script = """
    import os, socket, skerry as sk
    from skerry.workers.pools.ray import actor_manager, relay_transport
    from skerry.workers.pools.ray.connections import ConnectionServer
    from skerry.workers.pools.ray.transport import RayCallTransport
    def get_history(**options):
        return sk.minimize(sum, sk.Bits(40), seed=1, generations=5, **options).history
    expected = get_history(workers=0)

    # As in a large cluster, whose relay dies.
    relay_transport.MAX_DIRECT_WORKERS, relays = 0, []
    send_task = relay_transport.RelayTransport.send_task
    def send_task_and_kill_relay(transport, *arguments):
        send_task(transport, *arguments)
        if not relays:
            relays.extend(transport._relays.values())
            actor_manager.ray.kill(relays[0].actor)
    relay_transport.RelayTransport.send_task = send_task_and_kill_relay
    print(get_history(address=os.environ["CLUSTER"], workers=1) == expected and len(relays) == 1)
    relay_transport.MAX_DIRECT_WORKERS = 256

    # As behind a firewall: the port is bound, but accepts no connection.
    blocked_socket = socket.socket()
    blocked_socket.bind(("127.0.0.1", 0))
    host, port = blocked_socket.getsockname()
    register_worker = ConnectionServer.register_worker
    ConnectionServer.register_worker = lambda server, worker: (
        register_worker(server, worker)._replace(host=host, port=port)
    )
    print(get_history(address=os.environ["CLUSTER"]) == expected)

    # As with TLS.
    actor_manager.create_transport = lambda listener, is_local: RayCallTransport(listener)
    print(get_history(address=os.environ["CLUSTER"]) == expected)
    """
    assert run_script(script, env=cluster_environment).stdout == "True\n" * 3


def test_pool_attributes_worker_death_to_the_task_if_the_node_is_alive(
    cluster_environment, run_script
):
    script = """
    import os, skerry as sk
    def fitness(genome):
        return os._exit(1) if genome[0] == 1 else genome[0]
    options = {"address": os.environ["CLUSTER"], "workers": 1, "population": 4, "generations": 0}
    initial = [[0, 0], [0.25, 0], [0.5, 0], [1, 0]]
    result = sk.maximize(fitness, sk.Reals(0, 1, size=2), initial=initial, **options)
    print(result.failures, result.best.fitness)
    """
    assert run_script(script, env=cluster_environment).stdout == "1 0.5\n"


def test_job_uses_its_cluster_also_from_tasks_that_hold_every_cpu(cluster_environment, run_script):
    script = """
    import os, ray, skerry as sk
    def run_search(**options):
        caller_pid = os.getpid()
        def fitness(genome):
            return (os.getpid() != caller_pid) + int(os.getenv("JOB_KEY", 0))
        result = sk.minimize(fitness, sk.Bits(40), evaluations=8, **options)
        return result.best.fitness, result.concurrency
    print(run_search(), run_search(workers=0), ray.is_initialized())
    ray.init(log_to_driver=False)
    print(ray.get(ray.remote(num_cpus=2)(run_search).remote(workers=1), timeout=200)[0])
    """
    job_config = {
        "metadata": {"job_submission_id": "job"},
        "runtime_env": {"env_vars": {"JOB_KEY": "10"}},
    }
    variables = {
        "RAY_ADDRESS": cluster_environment["CLUSTER"],
        "RAY_JOB_CONFIG_JSON_ENV_VAR": json.dumps(job_config),
        "SKERRY_CONCURRENCY": "",
    }
    process = run_script(script, env=cluster_environment | variables)
    assert process.stdout == "(11.0, 2) (0.0, 1) False\n11.0\n"


def test_default_concurrency_is_cluster_capacity(cluster_environment, run_script):
    script = """
    import os, skerry as sk
    options = {"address": os.environ["CLUSTER"], "resources": {"cpus": 0.5}, "generations": 0}
    print(sk.minimize(sum, sk.Bits(40), **options).concurrency)
    """
    process = run_script(script, env=cluster_environment | {"SKERRY_CONCURRENCY": ""})
    assert process.stdout == "4\n"


def test_manual_cluster_example_runs(cluster_environment, run_script, examples_directory):
    (program,) = re.findall(
        r"```python\n(.*?)```", (examples_directory / "../docs/cluster.md").read_text(), re.S
    )
    program = program.replace("10.0.0.5:6379", cluster_environment["CLUSTER"])
    assert "2,000 evaluations" in run_script(program, env=cluster_environment).stdout


def test_cluster_worker_gets_object_references_and_named_variables(cluster_environment, run_script):
    script = """
    import os, ray, skerry as sk
    ray.init(os.environ["CLUSTER"])
    reference = ray.put(100)
    os.environ["SET_IN_SCRIPT"] = "20"
    def fitness(genome):
        variables = os.environ["SET_IN_SHELL"], os.environ["SET_IN_".lower().upper() + "SCRIPT"]
        return ray.get(reference) + sum(map(int, variables)) + len(os.getenv("API_TOKEN", ""))
    print(sk.minimize(fitness, sk.Bits(4), workers=1, evaluations=2).best.fitness)
    """
    variables = {"SET_IN_SHELL": "3", "API_TOKEN": "secret"}
    assert run_script(script, env=cluster_environment | variables).stdout == "123.0\n"
