"""Fault tolerance of a submitted run on a Ray cluster whose nodes lack the user's files.

The run starts on three nodes. One is killed, one is disconnected temporarily, and a fourth joins.
The scenario runs in isolated namespaces, as a script that prints its findings as JSON:

    python -m benchmarks.cluster DISCONNECT_SECONDS EVALUATIONS RAY_CONFIG_JSON
"""

import collections
import contextlib
import importlib.util
import json
import os
import sqlite3
import subprocess
import sys
import time
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

import skerry as sk
from benchmarks import network
from benchmarks.report import Measurement
from benchmarks.service import connect_client

DISCONNECT_SECONDS = 60
EVALUATIONS = 1200

# The fitness function needs a lazily imported module, a file relative to the working directory
# and a file relative to its source. All three must reach the nodes.
PROJECT_FILES = {
    "spec.toml": """
objectives = { cost = "min" }
population = 12
islands = { count = 2, every = 3 }
seed = 5
space = { type = "reals", low = -5, high = 5, size = 4 }
fitness = { function = "model.py:compute_cost" }
""",
    "model.py": """
import os, time
from pathlib import Path
import numpy as np

def compute_cost(genome):
    import functions.sphere
    # The third node is slow, so that it cannot finish the run before the fourth has a worker.
    node = os.environ.get("NODE")
    time.sleep(0.002 if node is None else 0.75 if node == "192.0.2.4" else 0.25)
    center = np.loadtxt("data/center.txt")
    scale = float(Path(__file__).with_name("scale").read_text())
    cost = scale * functions.sphere.evaluate(genome - center)
    return {"cost": cost, "node": node}
""",
    "functions/sphere.py": "def evaluate(x):\n    return x @ x\n",
    "data/center.txt": "0.1 0.2 0.3 0.4\n",
    "scale": "1.7",
}

# Checks that a script that connects by address, without the service, also matches an inline run.
DIRECT_CONNECTION_SCRIPT = """
import sys, model, skerry as sk
space = sk.Reals(-5, 5, 4)
options = {"evaluations": 12, "seed": 1, "objectives": {"cost": "min"}}
remote = sk.evolve(model.compute_cost, space, address=sys.argv[1], workers=1, **options)
inline = sk.evolve(model.compute_cost, space, workers=0, **options)
assert remote.history == inline.history and remote.best.extras["node"], remote.failure
"""


def run_benchmark(arguments: Namespace) -> Iterator[Measurement]:
    findings = network.run_isolated("-m", __name__, str(DISCONNECT_SECONDS), str(EVALUATIONS), "{}")
    yield Measurement(
        "nodes killed, disconnected and added: mismatches",
        findings["mismatch_count"],
        unit="evaluations",
        detail=f"{findings['evaluation_count']:,} evaluations, by node {findings['by_node']}",
        max_target=0,
    )
    yield Measurement(
        "result identical to an inline run",
        findings["is_identical"],
        unit="(1 = yes)",
        min_target=1,
    )
    if not importlib.util.find_spec("aiohttp"):
        print("The checks of benchmarks/entry_points.py need ray[default].", file=sys.stderr)
        return
    for name, has_passed in network.run_isolated("-m", "benchmarks.entry_points").items():
        yield Measurement(f"{name}: as an inline run", has_passed, unit="(1 = yes)", min_target=1)


def _run_scenario(disconnect_seconds: float, evaluations: int, ray_config: dict) -> dict:
    """Run the scenario, and compare its evaluations with those of an inline run."""
    home = Path.home()
    spec = network.write_project(PROJECT_FILES) / "spec.toml"
    network.start_head(**ray_config)
    service_directory = home / "service"
    serve_command = ["skerry", "serve", "--port", "0", "--address", network.ADDRESS]
    service = subprocess.Popen(
        [*serve_command, "--folder", service_directory], stdout=subprocess.PIPE
    )
    nodes = [network.Node(number) for number in (1, 2, 3)]
    run = connect_client(service).submit(spec, evaluations=evaluations)
    store = service_directory / "runs" / run.id / "run.db"

    network.wait_until(lambda: len(_count_evaluations_by_node(run, store)) == 3)
    nodes[0].kill()
    nodes[1].disconnect()
    reconnect_time = time.monotonic() + disconnect_seconds
    nodes.append(network.Node(4))
    time.sleep(max(0, reconnect_time - time.monotonic()))
    nodes[1].reconnect()
    result = run.wait()

    inline_store = home / "inline.db"
    inline_command = ["skerry", "run", str(spec), "--evaluations", str(evaluations)]
    inline_command += ["--workers", "0", "--store", str(inline_store), "--no-progress"]
    subprocess.run(inline_command, cwd=spec.parent, check=True, capture_output=True)
    direct_command = [sys.executable, "-c", DIRECT_CONNECTION_SCRIPT, network.ADDRESS]
    subprocess.run(direct_command, cwd=spec.parent, check=True)

    actual = _select_evaluations(store, "genome, score")
    expected = _select_evaluations(inline_store, "genome, score")
    duplicate_count = len(actual) - len(set(actual))
    return {
        "is_identical": result.history == sk.load(inline_store).history,
        "mismatch_count": len(set(actual) ^ set(expected)) + duplicate_count,
        "evaluation_count": len(actual),
        "by_node": _count_evaluations_by_node(run, store),
    }


def _count_evaluations_by_node(run, store: Path) -> dict[str, int]:
    assert run.refresh().state != "failed", run.status.error
    if not run.status.progress:  # The store may not exist yet.
        return {}
    rows = _select_evaluations(store, "json_extract(extras, '$.node')")
    counts = collections.Counter(node for (node,) in rows)
    return {node: counts[node] for node in sorted(counts, key=str)}


def _select_evaluations(store: Path, columns: str) -> list[tuple]:
    with contextlib.closing(sqlite3.connect(store)) as database:
        return database.execute(f"SELECT {columns} FROM evaluations").fetchall()


if __name__ == "__main__":
    disconnect_seconds, evaluations, ray_config = map(json.loads, sys.argv[1:])
    os.chdir(Path.home())
    print(json.dumps(_run_scenario(disconnect_seconds, evaluations, ray_config)))
