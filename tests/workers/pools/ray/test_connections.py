"""The framing and authentication of the connections between the pool and its workers."""

import socket
import threading

from skerry.workers.pools.ray.connections import (
    SECRET_BYTES,
    ConnectionEvent,
    ConnectionServer,
    serve_requests,
)


def wait_for_events(server):
    while not (events := server.poll(1)):
        pass
    return events


def test_server_carries_large_messages_and_closes_unauthenticated_connections():
    server = ConnectionServer("127.0.0.1")
    info = server.register_worker("a")
    message = bytes(range(256)) * 100_000
    worker = threading.Thread(target=serve_requests, args=(info, lambda request: request[::-1]))

    with socket.create_connection((info.host, info.port)) as unauthenticated:
        unauthenticated.sendall(bytes(SECRET_BYTES))
        assert server.is_expected("a")
        worker.start()
        assert wait_for_events(server) == [("a", ConnectionEvent.CONNECTED)]
        assert not server.is_expected("a")
        server.send_message("a", message)
        assert wait_for_events(server) == [("a", message[::-1])]
        assert unauthenticated.recv(1) == b""
    server.close()
    worker.join()
