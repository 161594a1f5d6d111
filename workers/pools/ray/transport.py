"""The interface that carries tasks to workers, and its implementation with Ray calls."""

import functools
import os
import queue
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from ray import ObjectRef
    from ray.actor import ActorHandle

CallHandler = Callable[[Future[Any]], None]
"""Receives the completed future of a Ray call."""


def is_tls_enabled() -> bool:
    return os.environ.get("RAY_USE_TLS", "0").lower() in ("1", "true")


class TransportListener(Protocol):
    """The receiver of a transport's events. An event may name a worker that has been removed."""

    def on_connected(self, worker: str, /) -> None:
        """Handle a worker that can now receive tasks."""

    def on_reply(self, worker: str, reply: bytes, /) -> None:
        """Handle the reply to a worker's task."""

    def on_failure(self, worker: str, cause: str, /) -> None:
        """Handle a worker that has died or is unreachable. This may be called more than once."""


class Transport(ABC):
    """Carries one task at a time to each worker, and waits for the pool's other Ray calls too.

    Events and handlers run only inside `poll`, except that `connect_worker` may report success
    at once.
    """

    @abstractmethod
    def connect_worker(self, worker: str, actor: "ActorHandle", node_id: str = "") -> None:
        """Start connecting to `actor` on the node `node_id`, under the name `worker`."""

    @abstractmethod
    def disconnect_worker(self, worker: str) -> None:
        """Drop any connection to `worker`."""

    @abstractmethod
    def send_task(self, worker: str, message: bytes, prefix: bytes = b"") -> None:
        """Send the task `prefix + message` to an idle worker, without blocking.

        A relay receives `prefix` once for consecutive tasks that have the same object.
        """

    def flush_tasks(self) -> None:  # noqa: B027
        """Send the tasks that `send_task` has buffered. `poll` also does."""

    @abstractmethod
    def watch_call(self, reference: "ObjectRef", handler: CallHandler) -> None:
        """Call `handler` when the Ray call behind `reference` has returned or failed."""

    @abstractmethod
    def poll(self, timeout: float) -> None:
        """Dispatch all ready events, waiting up to `timeout` seconds for the first."""

    @abstractmethod
    def close(self) -> None:
        """Drop all connections and undispatched events."""


class RayCallTransport(Transport):
    """Sends each task as a call of `Worker.run_task`.

    Args:
        listener: The receiver of the events.
        on_ready: Called on one of Ray's threads whenever `poll` has a new event to dispatch.
    """

    def __init__(
        self, listener: TransportListener, on_ready: Callable[[], None] | None = None
    ) -> None:
        self._listener = listener
        self._on_ready = on_ready
        self._actors: dict[str, ActorHandle] = {}
        self._completed: queue.SimpleQueue[tuple[CallHandler, Future[Any]]] = queue.SimpleQueue()

    def connect_worker(self, worker: str, actor: "ActorHandle", node_id: str = "") -> None:
        self._actors[worker] = actor
        self._listener.on_connected(worker)

    def disconnect_worker(self, worker: str) -> None:
        self._actors.pop(worker, None)

    def send_task(self, worker: str, message: bytes, prefix: bytes = b"") -> None:
        reference = self._actors[worker].run_task.remote(worker, prefix + message)
        self.watch_call(reference, functools.partial(self._dispatch_reply, worker))

    def watch_call(self, reference: "ObjectRef", handler: CallHandler) -> None:
        reference.future().add_done_callback(functools.partial(self._enqueue, reference, handler))

    def poll(self, timeout: float) -> None:
        while timeout > 0 or not self._completed.empty():
            try:
                handler, future = self._completed.get(timeout=timeout)
            except queue.Empty:
                return
            handler(future)
            timeout = 0

    def close(self) -> None:
        self._actors.clear()
        self._completed = queue.SimpleQueue()

    def _enqueue(self, reference: "ObjectRef", handler: CallHandler, future: Future[Any]) -> None:
        """Queue a completed call. Ray would have dropped its result without `reference`."""
        self._completed.put((handler, future))
        if self._on_ready:
            self._on_ready()

    def _dispatch_reply(self, worker: str, future: Future[bytes]) -> None:
        if error := future.exception():
            self._listener.on_failure(worker, str(error))
        else:
            self._listener.on_reply(worker, future.result())
