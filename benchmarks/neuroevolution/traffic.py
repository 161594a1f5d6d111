"""The bytes that a run exchanges with its Ray workers."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from unittest import mock

from skerry.workers.pools.ray.actor_manager import ActorManager
from skerry.workers.pools.ray.connections import HEADER_BYTES
from skerry.workers.pools.ray.socket_transport import SocketTransport


@dataclass
class Traffic:
    """Lengths in bytes. Those of tasks and replies include their framing."""

    task_lengths: list[int] = field(default_factory=list)
    reply_lengths: list[int] = field(default_factory=list)
    broadcast_lengths: list[int] = field(default_factory=list)


@contextlib.contextmanager
def record_traffic() -> Iterator[Traffic]:
    """Record every message to and from local workers."""
    traffic = Traffic()
    send_task, on_reply = SocketTransport.send_task, ActorManager.on_reply

    def record_task(self: SocketTransport, worker: str, message: bytes, prefix: bytes) -> None:
        traffic.task_lengths.append(HEADER_BYTES + len(message))
        if prefix:
            traffic.broadcast_lengths.append(len(prefix))
        send_task(self, worker, message, prefix)

    def record_reply(self: ActorManager, worker: str, reply: bytes) -> None:
        traffic.reply_lengths.append(HEADER_BYTES + len(reply))
        on_reply(self, worker, reply)

    with (
        mock.patch.object(SocketTransport, "send_task", record_task),
        mock.patch.object(ActorManager, "on_reply", record_reply),
    ):
        yield traffic
