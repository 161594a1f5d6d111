"""The transport of a large cluster: one connection for each node, to a relay (`relay.py`).

The loss of a relay loses no work. Each of its workers returns its last reply through Ray, connects
directly, and is sent its task again if that never arrived.
"""

import functools
import itertools
import pickle
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from skerry.workers.pools.ray.connections import ConnectionEvent, ConnectionInfo, ServedRequests
from skerry.workers.pools.ray.relay import Report, Request
from skerry.workers.pools.ray.socket_transport import CONNECTION_LOST, SocketTransport
from skerry.workers.pools.ray.transport import CallHandler, Transport, TransportListener

if TYPE_CHECKING:
    from ray import ObjectRef
    from ray.actor import ActorHandle

MAX_DIRECT_WORKERS = 256
"""Only further workers use relays, so a small run has no extra process or hop."""


@dataclass(eq=False)
class _RelayHandle:
    name: str
    node_id: str
    actor: "ActorHandle"
    """Ray ends the actor when this handle is dropped."""
    is_connected: bool = False
    workers: set[str] = field(default_factory=set)
    requests: list[Request] = field(default_factory=list)
    last_prefix: bytes = b""


@dataclass(eq=False, slots=True)
class _Route:
    """A worker that uses a relay or, once that is lost, has yet to connect directly."""

    actor: "ActorHandle"
    relay: _RelayHandle | None
    is_serving: bool = False
    has_connected: bool = False
    task: tuple[bytes, bytes] | None = None
    """The message and the prefix of the task that it has not replied to."""
    task_count: int = 0


class RelayTransport(Transport):
    """A `SocketTransport` whose clients are the first workers, and relays for the others.

    Args:
        listener: The receiver of the events.
        host: The address of this process's node.
        start_relay: Creates a `Relay` actor on the node with the given id.
    """

    def __init__(
        self, listener: TransportListener, host: str, start_relay: "Callable[[str], ActorHandle]"
    ) -> None:
        self._listener = listener
        self._start_relay = start_relay
        self._sockets = SocketTransport(self, host)
        self._direct_workers: set[str] = set()
        self._direct_nodes: set[str] = set()
        """The nodes on which a relay could not connect."""
        self._routes: dict[str, _Route] = {}
        self._relays: dict[str, _RelayHandle] = {}
        self._relays_by_node: dict[str, _RelayHandle] = {}
        self._unflushed_relays: set[_RelayHandle] = set()
        self._relay_numbers = itertools.count()

    def connect_worker(self, worker: str, actor: "ActorHandle", node_id: str = "") -> None:
        if len(self._direct_workers) < MAX_DIRECT_WORKERS or node_id in self._direct_nodes:
            self._connect_directly(worker, actor)
            return
        relay = self._relays_by_node.get(node_id) or self._add_relay(node_id)
        self._routes[worker] = _Route(actor, relay)
        relay.workers.add(worker)
        relay.requests.append((worker, None, b""))
        self._unflushed_relays.add(relay)

    def disconnect_worker(self, worker: str) -> None:
        self._direct_workers.discard(worker)
        self._sockets.disconnect_worker(worker)
        if route := self._routes.pop(worker, None):
            self._leave_relay(worker, route)

    def send_task(self, worker: str, message: bytes, prefix: bytes = b"") -> None:
        route = self._routes.get(worker)
        if route is None:
            self._sockets.send_task(worker, message, prefix)
            return
        route.task = message, prefix
        route.task_count += 1
        if relay := route.relay:
            is_repeated = prefix and prefix is relay.last_prefix
            relay.requests.append((worker, message, None if is_repeated else prefix))
            relay.last_prefix = prefix or relay.last_prefix
            self._unflushed_relays.add(relay)

    def flush_tasks(self) -> None:
        for relay in self._unflushed_relays:
            if relay.is_connected:
                message = pickle.dumps(relay.requests, pickle.HIGHEST_PROTOCOL)
                self._sockets.send_task(relay.name, message)
                relay.requests.clear()
        self._unflushed_relays.clear()

    def watch_call(self, reference: "ObjectRef", handler: CallHandler) -> None:
        self._sockets.watch_call(reference, handler)

    def poll(self, timeout: float) -> None:
        self.flush_tasks()
        self._sockets.poll(timeout)

    def close(self) -> None:
        self._sockets.close()
        for collection in (self._routes, self._relays, self._relays_by_node):
            collection.clear()
        self._unflushed_relays.clear()

    # The methods of `TransportListener`, for relays and for the workers that connect directly.

    def on_connected(self, name: str, /) -> None:
        if relay := self._relays.get(name):
            if self._sockets.has_socket(name):
                relay.is_connected = True
                self._unflushed_relays.add(relay)
            else:
                self.on_failure(name, CONNECTION_LOST)
            return
        route = self._routes.pop(name, None)
        if route is None or not route.has_connected:
            self._listener.on_connected(name)
        elif route.task:
            self._sockets.send_task(name, *route.task)

    def on_reply(self, name: str, reply: bytes, /) -> None:
        relay = self._relays.get(name)
        if relay is None:
            self._listener.on_reply(name, reply)
            return
        reports: list[Report] = pickle.loads(reply)
        for worker, report in reports:
            route = self._routes.get(worker)
            if route is None or route.relay is not relay:
                continue
            if isinstance(report, bytes):
                route.task = None
                self._listener.on_reply(worker, report)
            elif isinstance(report, ConnectionInfo):
                route.is_serving = True
                reference = route.actor.serve_connection.remote(worker, report)
                self.watch_call(reference, functools.partial(self._on_serving_ended, worker))
            elif report is ConnectionEvent.CONNECTED:
                route.has_connected = True
                self._listener.on_connected(worker)
            else:
                self._listener.on_failure(worker, CONNECTION_LOST)

    def on_failure(self, name: str, cause: str, /) -> None:
        relay = self._relays.get(name)
        if relay is None:
            self._listener.on_failure(name, cause)
            return
        if not relay.is_connected:
            self._direct_nodes.add(relay.node_id)
        self._remove_relay(relay)
        for worker in relay.workers:
            route = self._routes[worker]
            route.relay = None
            if not route.is_serving:  # the others return from `serve_connection` first
                self._connect_directly(worker, route.actor)

    def _on_serving_ended(self, worker: str, future: Future[ServedRequests]) -> None:
        route = self._routes.get(worker)
        if route is None:
            return
        if error := future.exception():
            self._listener.on_failure(worker, str(error))
            return
        self._leave_relay(worker, route)
        self._connect_directly(worker, route.actor)
        request_count, last_reply = future.result()
        if route.task and request_count == route.task_count:
            route.task = None
            self._listener.on_reply(worker, last_reply)

    def _connect_directly(self, worker: str, actor: "ActorHandle") -> None:
        self._direct_workers.add(worker)
        self._sockets.connect_worker(worker, actor)

    def _add_relay(self, node_id: str) -> _RelayHandle:
        name = f"relay {next(self._relay_numbers)}"
        relay = _RelayHandle(name, node_id, self._start_relay(node_id))
        self._relays[name] = self._relays_by_node[node_id] = relay
        self._sockets.connect_worker(name, relay.actor)
        return relay

    def _leave_relay(self, worker: str, route: _Route) -> None:
        """Detach `worker`. A relay ends with its last worker, so that Ray can release its node."""
        relay, route.relay = route.relay, None
        if relay:
            relay.workers.remove(worker)
            if not relay.workers:
                self._remove_relay(relay)

    def _remove_relay(self, relay: _RelayHandle) -> None:
        del self._relays[relay.name], self._relays_by_node[relay.node_id]
        self._unflushed_relays.discard(relay)
        self._sockets.disconnect_worker(relay.name)
