"""Runs that enter a cluster in Ray's own ways: as a job, in a task or an actor, and through ray://.

The head has no CPU, and each of two nodes has one. The scenario needs `ray[default]`. It runs in
isolated namespaces, as a script that prints the outcome of each check as JSON:

    python -m benchmarks.entry_points [CHECK...]
"""

import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path

import skerry as sk
from benchmarks import network

DASHBOARD_URL = "http://127.0.0.1:8265"
EVALUATIONS = 120
MAX_NODE_START_COUNT = 6
TIMEOUT_SECONDS = 240
RAY_VARIABLES = {
    "GRPC_ENABLE_FORK_SUPPORT": "0",  # or the server for a Ray Client may not start
    # On a busy machine, the dashboard exceeds its default limits.
    "RAY_DASHBOARD_STARTUP_TIMEOUT_S": str(TIMEOUT_SECONDS),
    "RAY_DASHBOARD_SUBPROCESS_MODULE_WAIT_READY_TIMEOUT": str(TIMEOUT_SECONDS),
}

# Only the job's working_dir supplies scale-1.txt, whose name the code does not contain. Only skerry
# supplies center.txt, which the script writes on the head.
PROJECT_FILES = {
    "scale-1.txt": "1.7",
    "spec.toml": f"""
objectives = {{ cost = "min" }}
evaluations = {EVALUATIONS}
population = 8
seed = 5
space = {{ type = "reals", low = -5, high = 5, size = 4 }}
fitness = {{ function = "model.py:compute_slowly" }}
""",
    "model.py": """
import os, time, psutil

def get_node():
    addresses = psutil.net_if_addrs().get("eth0")
    return addresses[0].address if addresses else "head"

def compute_slowly(genome):
    time.sleep(0.02 if get_node() == "head" else 0.2)  # a store omits inexpensive evaluations
    return {"cost": genome @ genome, "node": get_node()}

def compute_from_files(genome):
    scale = float(open("-".join(["scale", os.environ["SCALE_KEY"]]) + ".txt").read())
    return compute_slowly(scale * genome - float(open("center.txt").read()))
""",
    "script.py": """
import model, skerry as sk
with open("center.txt", "w") as file:
    file.write("0.5")
arguments = model.compute_from_files, sk.Reals(-5, 5, 4)
options = {"objectives": {"cost": "min"}, "evaluations": 100, "seed": 1}
result = sk.evolve(*arguments, **options)
assert (result.concurrency, result.failures) == (2, 0), (result.concurrency, result.failure)
nodes = set(result.get_top(100)["node"])
assert len(nodes) == 2 and "head" not in nodes, nodes
assert result.history == sk.evolve(*arguments, workers=0, concurrency=2, **options).history
""",
}

SEARCH_SOURCE = """
import asyncio, os, sys, ray, skerry as sk

def run_search(**options):
    caller_pid = os.getpid()
    fitness = lambda x: {"cost": x @ x, "is_remote": os.getpid() != caller_pid}
    options |= {"evaluations": 60, "concurrency": 2, "seed": 1}
    result = sk.evolve(fitness, sk.Reals(-5, 5, 4), objectives={"cost": "min"}, **options)
    assert result.best.extras["is_remote"] == bool(options.get("workers") or "address" in options)
    return result.best.fitness

expected = run_search(workers=0)
"""

CALLERS_SOURCE = """
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

ray.init(sys.argv[1])
task = ray.remote(num_cpus=1)(run_search)
references = [task.remote(workers=2), task.remote(address="auto"), task.remote()]
references += [task.remote(workers=1, store=os.path.expanduser("~/run.db"))]
assert ray.get(references) == [expected] * 4

@ray.remote(num_cpus=1)
class Caller:
    async def run_in_threads(self):
        return await asyncio.gather(*(asyncio.to_thread(run_search, workers=1) for _ in range(2)))

    async def run_in_event_loop(self):
        return [run_search(workers=1), await ray.remote(num_cpus=0)(lambda: expected).remote()]

group = ray.util.placement_group([{"CPU": 1}])
strategy = PlacementGroupSchedulingStrategy(group, placement_group_capture_child_tasks=True)
callers = [Caller.options(scheduling_strategy=strategy).remote(), Caller.remote()]
references = [callers[0].run_in_threads.remote(), callers[1].run_in_event_loop.remote()]
assert ray.get(references) == [[expected] * 2] * 2
"""

CLIENT_SOURCE = """
assert run_search(address=sys.argv[1]) == expected and not ray.is_initialized()
os.environ["RAY_ADDRESS"] = sys.argv[1]
assert run_search(address="auto") == expected
ray.init()
assert run_search(workers=2) == expected and ray.is_initialized()
"""


def check_script_job() -> bool:
    environment = json.dumps({"env_vars": {"SCALE_KEY": "1"}})
    return _submit_job(["--runtime-env-json", environment], ["python", "script.py"])


def check_stopped_job() -> bool:
    """Stop a `skerry run`, check that its workers end, and resume it in another job."""
    store, inline_store = Path.home() / "job.db", Path.home() / "inline.db"
    command = ["skerry", "run", "spec.toml", "--store"]
    _submit_job(["--submission-id", "stopped", "--no-wait"], [*command, str(store)])
    network.wait_until(lambda: len(_select_evaluations(store)) >= 16)
    _run_command(["ray", "job", "stop", "--address", DASHBOARD_URL, "stopped"])
    network.wait_until(lambda: not _count_live_actors(), timeout=30)
    was_stopped = len(_select_evaluations(store)) < EVALUATIONS
    _submit_job([], ["skerry", "resume", str(store)])
    _run_command([*command, str(inline_store), "--workers", "0"])
    return (
        was_stopped
        and sk.load(store).best.extras["node"] != "head"
        and _select_evaluations(store) == _select_evaluations(inline_store)
    )


def check_callers() -> bool:
    """Run inside tasks and actors that hold every CPU."""
    return _run_command([sys.executable, "-c", SEARCH_SOURCE + CALLERS_SOURCE, network.ADDRESS])


def check_client() -> bool:
    """Run through Ray Client, on a machine that is not a node."""
    address = f"ray://{network.HEAD_HOST}:10001"
    command = [sys.executable, "-c", SEARCH_SOURCE + CLIENT_SOURCE, address]
    return network.Node(MAX_NODE_START_COUNT + 1, command=command).wait(TIMEOUT_SECONDS) == 0


CHECKS = {
    "script job": check_script_job,
    "stopped job": check_stopped_job,
    "tasks and actors": check_callers,
    "Ray Client": check_client,
}


def _run_command(command: list[str]) -> bool:
    return subprocess.run(command, stdout=sys.stderr, timeout=TIMEOUT_SECONDS).returncode == 0


def _submit_job(flags: list[str], entry_point: list[str]) -> bool:
    command = ["ray", "job", "submit", "--address", DASHBOARD_URL, "--working-dir", "."]
    return _run_command([*command, *flags, "--", *entry_point])


def _count_live_actors() -> int:
    from ray.util.state import list_actors

    return len(list_actors(DASHBOARD_URL, filters=[("state", "!=", "DEAD")]))


def _select_evaluations(store: Path) -> list[tuple]:
    with (
        suppress(sqlite3.OperationalError),  # the run has yet to create the store
        closing(sqlite3.connect(f"{store.as_uri()}?mode=rw", uri=True)) as database,
    ):
        return sorted(database.execute("SELECT genome, score FROM evaluations"))
    return []


def _run_scenario(check_names: list[str]) -> dict[str, bool]:
    os.chdir(network.write_project(PROJECT_FILES))
    os.environ.update(RAY_VARIABLES)
    network.start_head(has_dashboard=True)
    network.wait_until(lambda: network.HEAD_HOST in _list_live_hosts(), TIMEOUT_SECONDS)
    numbers = iter(range(1, MAX_NODE_START_COUNT + 1))
    while len(_list_live_hosts()) < 3:  # on a busy machine, a node may give up during its start
        _start_node(next(numbers))
    return {name: CHECKS[name]() for name in check_names}


def _start_node(number: int) -> None:
    """Return when the node has joined the cluster or exited."""
    node = network.Node(number)
    network.wait_until(lambda: node.has_exited or node.host in _list_live_hosts())


def _list_live_hosts() -> list[str]:
    from ray.util.state import list_nodes

    with suppress(Exception):  # the dashboard is starting
        return [node.node_ip for node in list_nodes(DASHBOARD_URL) if node.state == "ALIVE"]
    return []


if __name__ == "__main__":
    print(json.dumps(_run_scenario(sys.argv[1:] or list(CHECKS))))
