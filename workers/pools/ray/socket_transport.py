"""A TCP connection from each worker to the pool, for tasks and replies.

A Ray call costs several times more CPU time than a message on a socket, which limits the task rate
of one coordinator; `benchmarks/transport.py` measures both. Ray still starts, schedules, loads and
monitors the workers.
"""

import functools
from concurrent.futures import Future
from typing import TYPE_CHECKING

from skerry.workers.pools.ray.connections import ConnectionEvent, ConnectionServer, ServedRequests
from skerry.workers.pools.ray.transport import (
    CallHandler,
    RayCallTransport,
    Transport,
    TransportListener,
)

if TYPE_CHECKING:
    from ray import ObjectRef
    from ray.actor import ActorHandle

CONNECTION_LOST = "its connection was lost"


class SocketTransport(Transport):
    """Sends tasks over sockets, and as Ray calls to any worker that cannot connect to `host`."""

    def __init__(self, listener: TransportListener, host: str) -> None:
        self._listener = listener
        self._server = ConnectionServer(host)
        self._ray_calls = RayCallTransport(listener, on_ready=self._server.interrupt_poll)

    def has_socket(self, worker: str) -> bool:
        return self._server.is_connected(worker)

    def connect_worker(self, worker: str, actor: "ActorHandle", node_id: str = "") -> None:
        reference = actor.serve_connection.remote(worker, self._server.register_worker(worker))
        self.watch_call(reference, functools.partial(self._on_serving_ended, worker, actor))

    def disconnect_worker(self, worker: str) -> None:
        self._server.disconnect_worker(worker)
        self._ray_calls.disconnect_worker(worker)

    def send_task(self, worker: str, message: bytes, prefix: bytes = b"") -> None:
        if self._server.is_connected(worker):
            self._server.send_message(worker, prefix + message)
        else:
            self._ray_calls.send_task(worker, message, prefix)

    def watch_call(self, reference: "ObjectRef", handler: CallHandler) -> None:
        self._ray_calls.watch_call(reference, handler)

    def poll(self, timeout: float) -> None:
        for worker, event in self._server.poll(timeout):
            if isinstance(event, bytes):
                self._listener.on_reply(worker, event)
            elif event is ConnectionEvent.CONNECTED:
                self._listener.on_connected(worker)
            else:
                self._listener.on_failure(worker, CONNECTION_LOST)
        self._ray_calls.poll(0)

    def close(self) -> None:
        self._server.close()
        self._ray_calls.close()

    def _on_serving_ended(
        self, worker: str, actor: "ActorHandle", future: Future[ServedRequests]
    ) -> None:
        if error := future.exception():
            self._listener.on_failure(worker, str(error))
        elif self._server.is_expected(worker):  # it never connected, probably because of a firewall
            self._server.disconnect_worker(worker)
            self._ray_calls.connect_worker(worker, actor)
        else:
            self._listener.on_failure(worker, CONNECTION_LOST)
