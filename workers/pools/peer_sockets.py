"""TCP connections between workers, which carry the migrants of a segment.

A worker listens only once the coordinator has asked for its address. That address includes a random
secret, and nothing else is read from a connection that does not start with it. After that, each
message has a length prefix. The traffic is not encrypted.
"""

import contextlib
import hmac
import secrets
import selectors
import socket
import struct
import time
from collections.abc import Mapping
from dataclasses import dataclass, field

from skerry.shared.peers import PeerStoppedError, PeerUnreachableError

CONNECT_TIMEOUT = 2.0
PEER_TIMEOUT = 5.0
"""Seconds to wait for a peer, whose node may have failed without closing its connections."""
_SECRET_BYTES = 32
_HANDSHAKE = struct.Struct(f"!{_SECRET_BYTES}sQQ")
"""The target's secret, the segment's id and the source's index."""
_HEADER_BYTES = 8
_RECEIVE_BYTES = 2**16
_LISTEN_BACKLOG = 1024


@dataclass(eq=False)
class _IncomingConnection:
    socket: socket.socket
    received: bytearray = field(default_factory=bytearray)
    is_authenticated: bool = False
    is_closed: bool = False


class PeerSockets:
    """A `PeerNetwork`. It uses no thread, so it reads only while its caller waits.

    Args:
        host: The address to listen on, or None if workers must not connect to each other.
    """

    def __init__(self, host: str | None) -> None:
        self._host = host
        self._secret = secrets.token_bytes(_SECRET_BYTES)
        self._server_socket: socket.socket | None = None
        self._selector: selectors.BaseSelector | None = None
        self._segment_id = 0
        self._sockets: list[socket.socket] = []
        self._targets: dict[int, socket.socket] = {}
        self._sources: dict[int, _IncomingConnection] = {}
        self._wait_seconds = 0.0

    def start_listening(self) -> bytes | None:
        if self._host is None:
            return None
        if self._server_socket is None:
            family = socket.AF_INET6 if ":" in self._host else socket.AF_INET
            try:
                self._server_socket = socket.create_server(
                    (self._host, 0), family=family, backlog=_LISTEN_BACKLOG
                )
            except OSError:
                return None
            self._server_socket.setblocking(False)
        return self._secret + f"{self._host} {self._server_socket.getsockname()[1]}".encode()

    def stop_listening(self) -> None:
        if self._server_socket:
            self._server_socket.close()
            self._server_socket = None

    def open_connections(self, segment_id: int, index: int, targets: Mapping[int, bytes]) -> None:
        assert self._server_socket
        self._segment_id = segment_id
        try:
            self._selector = selectors.DefaultSelector()
            self._selector.register(self._server_socket, selectors.EVENT_READ)
            for target, address in targets.items():
                host, port = address[_SECRET_BYTES:].decode().split()
                connection = socket.create_connection((host, int(port)), CONNECT_TIMEOUT)
                self._sockets.append(connection)
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                connection.sendall(_HANDSHAKE.pack(address[:_SECRET_BYTES], segment_id, index))
                connection.setblocking(False)
                self._targets[target] = connection
        except OSError as error:
            raise PeerUnreachableError from error

    def send_message(self, target: int, message: bytes) -> None:
        assert self._selector
        connection = self._targets[target]
        unsent = memoryview(len(message).to_bytes(_HEADER_BYTES) + message)
        deadline = time.monotonic() + PEER_TIMEOUT
        while unsent:
            try:
                unsent = unsent[connection.send(unsent) :]
            except BlockingIOError:
                # Reading meanwhile prevents a deadlock with a target that is also sending.
                self._selector.register(connection, selectors.EVENT_WRITE)
                self._poll_sockets(deadline)
                self._selector.unregister(connection)
            except OSError as error:
                raise PeerStoppedError from error

    def receive_message(self, source: int) -> bytes:
        deadline = time.monotonic() + PEER_TIMEOUT
        while True:
            if connection := self._sources.get(source):
                received = connection.received
                end = _HEADER_BYTES + int.from_bytes(received[:_HEADER_BYTES])
                if len(received) >= end:
                    message = bytes(received[_HEADER_BYTES:end])
                    del received[:end]
                    return message
                if connection.is_closed:
                    raise PeerStoppedError
            self._poll_sockets(deadline)

    def close_connections(self) -> None:
        if self._selector:
            self._selector.close()
        for connection in self._sockets:
            with connection, contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)  # a forked child may hold it open
        self._selector, self._sockets, self._targets, self._sources = None, [], {}, {}

    def take_wait_seconds(self) -> float:
        """Return the time spent waiting for peers since the last call."""
        seconds, self._wait_seconds = self._wait_seconds, 0.0
        return seconds

    def _poll_sockets(self, deadline: float) -> None:
        """Wait until any socket is ready, and accept and read what has arrived."""
        assert self._selector
        start_time = time.monotonic()
        if start_time > deadline:
            raise PeerStoppedError
        events = self._selector.select(deadline - start_time)
        self._wait_seconds += time.monotonic() - start_time
        for key, _ in events:
            if key.data:
                self._read_connection(key.data)
            elif key.fileobj is self._server_socket:
                self._accept_connection()

    def _accept_connection(self) -> None:
        assert self._selector and self._server_socket
        try:
            connection, _ = self._server_socket.accept()
        except (BlockingIOError, ConnectionError):
            return
        except OSError as error:  # no file descriptor is left
            raise PeerUnreachableError from error
        self._sockets.append(connection)
        connection.setblocking(False)
        self._selector.register(connection, selectors.EVENT_READ, _IncomingConnection(connection))

    def _read_connection(self, connection: _IncomingConnection) -> None:
        try:
            data = connection.socket.recv(_RECEIVE_BYTES)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        connection.received += data
        if not data:
            self._close_connection(connection)
        elif not connection.is_authenticated and len(connection.received) >= _HANDSHAKE.size:
            secret, segment_id, source = _HANDSHAKE.unpack_from(connection.received)
            if hmac.compare_digest(secret, self._secret) and segment_id == self._segment_id:
                del connection.received[: _HANDSHAKE.size]
                connection.is_authenticated, self._sources[source] = True, connection
            else:
                self._close_connection(connection)

    def _close_connection(self, connection: _IncomingConnection) -> None:
        assert self._selector
        self._selector.unregister(connection.socket)
        self._sockets.remove(connection.socket)
        connection.socket.close()
        connection.is_closed = True
