"""Authenticated TCP connections from workers and relays, and the server that accepts them.

A client authenticates with a single-use secret that it received through Ray, and nothing else is
read from an unauthenticated connection. After that, each message has a length prefix. The traffic
is not encrypted.
"""

import contextlib
import enum
import secrets
import selectors
import socket
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from skerry.shared.operating_system import enable_keepalive

LOOPBACK_HOST = "127.0.0.1"
SECRET_BYTES = 32
HEADER_BYTES = 8
RECEIVE_BUFFER_BYTES = 2**20
LISTEN_BACKLOG = 4096
CONNECT_TIMEOUT = 5.0
"""Seconds for a worker to connect, and for a new connection to send its secret."""
KEEPALIVE_IDLE_SECONDS = 60


class ConnectionInfo(NamedTuple):
    """What one worker needs to connect to a `ConnectionServer`."""

    host: str
    port: int
    secret: bytes


class ConnectionEvent(enum.Enum):
    CONNECTED = enum.auto()
    DISCONNECTED = enum.auto()


ServedRequests = tuple[int, bytes]
"""The number of requests that a worker handled on one connection, and its last reply."""


def serve_requests(
    info: ConnectionInfo, handle_request: Callable[[bytes], bytes]
) -> ServedRequests:
    """Connect to a server and reply to its requests, until the connection closes or fails."""
    request_count, reply = 0, b""
    with (
        contextlib.suppress(OSError),
        _open_socket(info) as connection,
        connection.makefile("rb") as reader,
    ):
        while size := int.from_bytes(reader.read(HEADER_BYTES)):
            request = reader.read(size)
            if len(request) < size:
                break
            request_count, reply = request_count + 1, handle_request(request)
            connection.sendall(_frame_message(reply))
    return request_count, reply


@dataclass(eq=False)
class _Connection:
    socket: socket.socket
    worker: str | None = None
    """None until the connection has authenticated."""
    received: bytearray = field(default_factory=bytearray)
    unsent: bytearray = field(default_factory=bytearray)


class ConnectionServer:
    """The pool's or a relay's end of the connections, each of which has a name.

    It never blocks on one connection, because a node may become unreachable in mid-message.
    """

    def __init__(self, host: str) -> None:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self._server_socket = socket.create_server((host, 0), family=family, backlog=LISTEN_BACKLOG)
        self._wakeup_reader, self._wakeup_writer = socket.socketpair()
        self._wakeup_writer.setblocking(False)
        self._selector = selectors.DefaultSelector()
        for readable in (self._server_socket, self._wakeup_reader):
            readable.setblocking(False)
            self._selector.register(readable, selectors.EVENT_READ)
        self._workers_by_secret: dict[bytes, str] = {}
        self._secrets_by_worker: dict[str, bytes] = {}
        self._connections: dict[str, _Connection] = {}
        self._authentication_deadlines: dict[_Connection, float] = {}
        self._buffer = memoryview(bytearray(RECEIVE_BUFFER_BYTES))

    def is_connected(self, worker: str) -> bool:
        return worker in self._connections

    def is_expected(self, worker: str) -> bool:
        """Return whether `worker` is registered, and has yet to connect."""
        return worker in self._secrets_by_worker

    def register_worker(self, worker: str) -> ConnectionInfo:
        """Allow `worker` to connect once."""
        secret = secrets.token_bytes(SECRET_BYTES)
        self._workers_by_secret[secret], self._secrets_by_worker[worker] = worker, secret
        host, port = self._server_socket.getsockname()[:2]
        return ConnectionInfo(host=host, port=port, secret=secret)

    def disconnect_worker(self, worker: str) -> None:
        """Close the connection of `worker`, or revoke its secret if it has not connected."""
        if worker in self._connections:
            self._close_connection(self._connections[worker])
        elif secret := self._secrets_by_worker.pop(worker, None):
            del self._workers_by_secret[secret]

    def connect_to_server(self, name: str, info: ConnectionInfo) -> None:
        """Add a connection to another server, or raise `OSError`."""
        connection = self._connections[name] = self._add_connection(_open_socket(info))
        connection.worker = name

    def send_message(self, worker: str, message: bytes) -> None:
        """Start sending `message`. `poll` sends the part that the socket does not accept now."""
        connection, data = self._connections[worker], _frame_message(message)
        if connection.unsent:
            connection.unsent += data
        elif (byte_count := _send_bytes(connection, data)) < len(data):
            connection.unsent += memoryview(data)[byte_count:]
            mask = selectors.EVENT_READ | selectors.EVENT_WRITE
            self._selector.modify(connection.socket, mask, connection)

    def poll(self, timeout: float) -> list[tuple[str, bytes | ConnectionEvent]]:
        """Wait up to `timeout` seconds, and return workers with their reply or connection event."""
        events: list[tuple[str, bytes | ConnectionEvent]] = []
        for key, mask in self._selector.select(timeout):
            if connection := key.data:
                if mask & selectors.EVENT_WRITE:
                    self._write_unsent(connection)
                if mask & selectors.EVENT_READ:
                    self._read_events(connection, events)
            elif key.fileobj is self._server_socket:
                self._accept_connections()
            else:
                self._wakeup_reader.recv_into(self._buffer)
        while self._authentication_deadlines:  # the first is the earliest
            connection, deadline = next(iter(self._authentication_deadlines.items()))
            if time.monotonic() <= deadline:
                break
            self._close_connection(connection)
        return events

    def interrupt_poll(self) -> None:
        """Make the current or the next `poll` return. Any thread may call this."""
        with contextlib.suppress(OSError):
            self._wakeup_writer.send(b"!")

    def close(self) -> None:
        for connection in [*self._connections.values(), *self._authentication_deadlines]:
            self._close_connection(connection)
        self._selector.close()
        self._server_socket.close()
        self._wakeup_reader.close()
        self._wakeup_writer.close()

    def _accept_connections(self) -> None:
        with contextlib.suppress(BlockingIOError, ConnectionError):
            for _ in range(LISTEN_BACKLOG):
                client_socket, _ = self._server_socket.accept()
                _configure_socket(client_socket)
                connection = self._add_connection(client_socket)
                self._authentication_deadlines[connection] = time.monotonic() + CONNECT_TIMEOUT

    def _add_connection(self, connected_socket: socket.socket) -> _Connection:
        connected_socket.setblocking(False)
        connection = _Connection(connected_socket)
        self._selector.register(connected_socket, selectors.EVENT_READ, connection)
        return connection

    def _write_unsent(self, connection: _Connection) -> None:
        del connection.unsent[: _send_bytes(connection, connection.unsent)]
        if not connection.unsent:
            self._selector.modify(connection.socket, selectors.EVENT_READ, connection)

    def _read_events(
        self, connection: _Connection, events: list[tuple[str, bytes | ConnectionEvent]]
    ) -> None:
        """Read the available bytes, and append the messages or the event that they complete."""
        try:
            byte_count = connection.socket.recv_into(self._buffer)
        except BlockingIOError:
            return
        except OSError:
            byte_count = 0
        worker, received = connection.worker, connection.received
        if byte_count == 0:
            self._close_connection(connection)
            if worker is not None:
                events.append((worker, ConnectionEvent.DISCONNECTED))
            return
        received += self._buffer[:byte_count]
        if worker is None:
            if len(received) >= SECRET_BYTES and (worker := self._authenticate(connection)):
                events.append((worker, ConnectionEvent.CONNECTED))
            return
        while len(received) >= (stop := HEADER_BYTES + int.from_bytes(received[:HEADER_BYTES])):
            events.append((worker, bytes(memoryview(received)[HEADER_BYTES:stop])))
            del received[:stop]

    def _authenticate(self, connection: _Connection) -> str | None:
        """Return the worker whose secret `connection` has sent, or else close it."""
        worker = self._workers_by_secret.pop(bytes(connection.received), None)
        if worker is None:
            self._close_connection(connection)
            return None
        del self._authentication_deadlines[connection], self._secrets_by_worker[worker]
        connection.worker = worker
        connection.received.clear()
        self._connections[worker] = connection
        return worker

    def _close_connection(self, connection: _Connection) -> None:
        self._authentication_deadlines.pop(connection, None)
        if connection.worker:
            self._connections.pop(connection.worker, None)
        self._selector.unregister(connection.socket)
        with connection.socket, contextlib.suppress(OSError):
            connection.socket.shutdown(socket.SHUT_RDWR)  # a forked child may hold it open


def _frame_message(message: bytes) -> bytes:
    return len(message).to_bytes(HEADER_BYTES) + message


def _send_bytes(connection: _Connection, data: bytes | bytearray) -> int:
    """Send what the socket accepts without blocking, and return its length."""
    try:
        return connection.socket.send(data)
    except BlockingIOError:
        return 0
    except OSError:  # the next read reports the disconnection
        return len(data)


def _open_socket(info: ConnectionInfo) -> socket.socket:
    """Return a blocking socket that has sent its secret."""
    with contextlib.ExitStack() as stack:
        connection = stack.enter_context(
            socket.create_connection((info.host, info.port), CONNECT_TIMEOUT)
        )
        connection.settimeout(None)
        _configure_socket(connection)
        connection.sendall(info.secret)
        stack.pop_all()
    return connection


def _configure_socket(connection: socket.socket) -> None:
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    # A connection is idle during an evaluation, and a firewall must not drop it.
    enable_keepalive(connection, KEEPALIVE_IDLE_SECONDS)
