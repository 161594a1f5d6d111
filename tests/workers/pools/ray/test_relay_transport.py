"""Relays and workers on threads, over real loopback sockets."""

import collections
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from skerry.workers.pools.ray import relay_transport
from skerry.workers.pools.ray.connections import SECRET_BYTES, ConnectionEvent, serve_requests
from skerry.workers.pools.ray.relay import MAX_DELAY_SECONDS, Relay, ReportBuffer
from skerry.workers.pools.ray.relay_transport import RelayTransport


class Cluster:
    """Actors on threads, and the listener of their transport. A worker echoes its tasks."""

    def __init__(self):
        self.executor = ThreadPoolExecutor(20)
        self.transport = RelayTransport(self, "127.0.0.1", self.start_relay)
        self.relays, self.infos, self.tasks = {}, {}, collections.defaultdict(list)
        self.connected_workers, self.replies, self.failed_workers = [], [], []
        self.may_reply = threading.Event()
        self.may_reply.set()
        self.serve_relay = Relay.serve_connection

    def create_actor(self, serve_connection):
        def call_method(*arguments):
            future = self.executor.submit(serve_connection, *arguments)
            return SimpleNamespace(future=lambda: future)

        return SimpleNamespace(serve_connection=SimpleNamespace(remote=call_method))

    def start_relay(self, node_id):
        relay = self.relays[node_id] = Relay()
        return self.create_actor(lambda *arguments: self.serve_relay(relay, *arguments))

    def serve_worker(self, worker, info):
        def run_task(task):
            self.tasks[worker].append(task)
            self.may_reply.wait()
            if task == b"exit":
                raise SystemExit
            return task

        self.infos[worker] = info
        return serve_requests(info, run_task)

    def connect_workers(self, **nodes_by_worker):
        for worker, node in nodes_by_worker.items():
            self.transport.connect_worker(worker, self.create_actor(self.serve_worker), node)
        self.wait_until(lambda: set(self.connected_workers) >= set(nodes_by_worker))

    def wait_until(self, condition):
        deadline = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < deadline
            self.transport.poll(0.01)

    def on_connected(self, worker):
        self.connected_workers.append(worker)

    def on_reply(self, worker, reply):
        self.replies.append((worker, reply))

    def on_failure(self, worker, cause):
        if worker in self.infos:  # an event may also name a relay that was removed
            self.failed_workers.append(worker)


@pytest.fixture
def cluster(monkeypatch):
    monkeypatch.setattr(relay_transport, "MAX_DIRECT_WORKERS", 1)
    cluster = Cluster()
    with cluster.executor:  # it waits for every relay and worker to end
        yield cluster
        cluster.may_reply.set()
        cluster.transport.close()


def test_transport_starts_one_relay_per_node_after_the_direct_workers(cluster):
    cluster.connect_workers(a="first", b="second", c="second", d="third")
    assert sorted(cluster.relays) == ["second", "third"]
    assert cluster.infos["b"].port == cluster.infos["c"].port != cluster.infos["a"].port
    prefix = bytes(3_000_000)
    for worker in "abcd":
        cluster.transport.send_task(worker, worker.encode(), prefix)
    cluster.wait_until(lambda: len(cluster.replies) == 4)
    assert dict(cluster.replies) == {worker: prefix + worker.encode() for worker in "abcd"}
    cluster.transport.send_task("b", b"plain")
    cluster.wait_until(lambda: len(cluster.replies) == 5)
    assert cluster.replies[-1] == ("b", b"plain") and not cluster.failed_workers


def test_relay_listens_on_loopback_and_accepts_each_secret_once(cluster):
    cluster.connect_workers(a="node", b="node")
    host, port, used_secret = cluster.infos["b"]
    assert host == "127.0.0.1"
    for secret in (used_secret, bytes(SECRET_BYTES)):
        with socket.create_connection((host, port), timeout=60) as client:
            client.sendall(secret)
            assert client.recv(1) == b""


def test_lost_relay_neither_loses_nor_repeats_a_task(cluster):
    cluster.connect_workers(a="node", running="node", unsent="node", idle="node")
    cluster.may_reply.clear()
    cluster.transport.send_task("running", b"1")
    cluster.wait_until(lambda: cluster.tasks["running"])
    cluster.transport.send_task("unsent", b"2")
    cluster.transport.on_failure("relay 0", "it was killed")
    cluster.may_reply.set()
    cluster.wait_until(lambda: len(cluster.replies) == 2)
    cluster.transport.send_task("idle", b"3")
    cluster.transport.send_task("running", b"4")
    cluster.wait_until(lambda: len(cluster.replies) == 4)
    assert cluster.tasks == {"running": [b"1", b"4"], "unsent": [b"2"], "idle": [b"3"]}
    assert sorted(reply for _, reply in cluster.replies) == [b"1", b"2", b"3", b"4"]
    assert len(cluster.connected_workers) == 4 and not cluster.failed_workers


def test_workers_connect_directly_if_their_relay_cannot_start(cluster):
    cluster.serve_relay = lambda *_: 1 / 0
    cluster.connect_workers(a="node", b="node")
    cluster.relays.clear()
    cluster.connect_workers(c="node")
    assert len({info.port for info in cluster.infos.values()}) == 1
    assert not (cluster.relays or cluster.failed_workers)


def test_transport_reports_only_the_dead_worker_of_a_relay(cluster):
    cluster.connect_workers(a="node", b="node", c="node")
    cluster.transport.send_task("b", b"exit")
    cluster.wait_until(lambda: cluster.failed_workers)
    cluster.transport.disconnect_worker("b")
    cluster.transport.send_task("c", b"1")
    cluster.wait_until(lambda: cluster.replies)
    assert set(cluster.failed_workers) == {"b"} and cluster.replies == [("c", b"1")]


@pytest.mark.parametrize(
    ("seconds", "report", "other_workers", "expected_delay"),
    [
        (0.5, b"reply", "b", 0.03),
        (100, b"reply", "b", MAX_DELAY_SECONDS),
        (0.01, b"reply", "b", 0),
        (100, b"reply", "", 0),
        (100, ConnectionEvent.DISCONNECTED, "b", 0),
    ],
)
def test_report_waits_only_after_a_long_task_and_for_busy_workers(
    seconds, report, other_workers, expected_delay
):
    buffer = ReportBuffer()
    for worker in "a" + other_workers:
        buffer.on_task_started(worker, 0.0)
    buffer.add_report(("a", report), seconds)
    assert buffer.deadline == pytest.approx(seconds + expected_delay, abs=1e-9)


@pytest.mark.parametrize(("worker_count", "expected_count"), [(8, 2), (32, 2), (64, 4)])
def test_reports_are_due_once_a_fraction_of_the_workers_waits(worker_count, expected_count):
    buffer = ReportBuffer()
    for index in range(worker_count):
        buffer.on_task_started(str(index), 0.0)
    for index in range(expected_count):
        assert buffer.deadline > 1
        buffer.add_report((str(index), b"reply"), 1.0)
    assert buffer.deadline == 1
