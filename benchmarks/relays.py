"""Relays on real Ray nodes: a run loses one relay and then a node, and keeps its result.

The scenario runs in isolated namespaces, as a script that prints its findings as JSON.
"""

import json
import os
import time
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

import skerry as sk
from benchmarks import network
from benchmarks.report import Measurement

WORKERS_PER_NODE = 2
GENERATIONS = 8
POPULATION_SIZE = 12
HEALTH_CHECK_CONFIG = {"health_check_period_ms": 1000, "health_check_failure_threshold": 3}


def run_benchmark(arguments: Namespace) -> Iterator[Measurement]:
    findings = network.run_isolated("-m", __name__)
    yield Measurement(
        "a relay and a node killed: result identical to an inline run",
        findings["is_identical"],
        unit="(1 = yes)",
        min_target=1,
    )
    yield Measurement(
        "a relay killed: workers lost",
        findings["lost_with_relay"],
        unit="workers",
        detail=f"{findings['lost_with_node']} with the node",
        max_target=0,
    )


def _run_scenario() -> dict:
    from skerry.workers.pools.ray import actor_manager, relay_transport

    def compute_cost(genome):
        time.sleep(0.2 if "NODE" in os.environ else 0.002)
        return genome @ genome

    network.start_head(**HEALTH_CHECK_CONFIG)
    nodes = {node.host: node for node in (network.Node(n, WORKERS_PER_NODE) for n in (1, 2))}
    send_task, task_count, findings, workers = actor_manager.ActorManager.send_task, 0, {}, set()

    def send_task_and_fail(manager, name, task):
        """Once all workers have joined, kill one node's relay, and later the other node."""
        nonlocal task_count
        if not task_count:
            network.wait_until(lambda: _poll_until_joined(manager, len(nodes) * WORKERS_PER_NODE))
            workers.update(manager.joined_workers)
        send_task(manager, name, task)
        task_count += 1
        relays = manager._transport._relays_by_node
        if task_count == 2 * POPULATION_SIZE:
            assert len(relays) == len(nodes)
            actor_manager.ray.kill(relays[manager.workers[name].node_id].actor)
        elif task_count == 5 * POPULATION_SIZE:
            findings["lost_with_relay"] = len(workers - manager.joined_workers)
            (relay,) = relays.values()
            nodes[manager.workers[min(relay.workers)].node_address].kill()
        findings["lost_with_node"] = len(workers - manager.joined_workers)

    options = {"population": POPULATION_SIZE, "generations": GENERATIONS, "seed": 1}
    options |= {"space": sk.Reals(-5, 5, 4), "algorithm": sk.DE(), "progress": False}
    with (
        mock.patch.object(relay_transport, "MAX_DIRECT_WORKERS", 0),
        mock.patch.object(actor_manager.ActorManager, "send_task", send_task_and_fail),
    ):
        worker_count = len(nodes) * WORKERS_PER_NODE
        result = sk.minimize(compute_cost, address=network.ADDRESS, workers=worker_count, **options)
    expected = sk.minimize(compute_cost, workers=0, **options)
    return findings | {"is_identical": result.history == expected.history}


def _poll_until_joined(manager, worker_count: int) -> bool:
    manager.poll_workers(0)
    return len(manager.joined_workers) == worker_count


if __name__ == "__main__":
    os.chdir(Path.home())
    print(json.dumps(_run_scenario()))
