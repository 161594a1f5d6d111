"""Checks that a running local Ray listens only on loopback, and rejects clients without its token.

They observe its sockets and replies, so they also apply to a Ray whose switches have changed their
meaning. Ray's own client cannot make the request without a token, because it keeps one token for
the whole process.
"""

import contextlib
import ipaddress
import socket
import struct

import psutil

_REQUEST_TIMEOUT_SECONDS = 60.0

# HTTP/2, on which gRPC runs (RFC 9113).
_CONNECTION_PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
_FRAME_HEADER = struct.Struct(">3sBBI")  # payload length, type, flags, stream
_DATA, _HEADERS, _RESET_STREAM, _SETTINGS = 0, 1, 3, 4
_END_STREAM, _END_HEADERS = 1, 4
_REQUEST_STREAM = 1
_EMPTY_GRPC_MESSAGE = bytes(5)


def find_isolation_fault(address: str, method: str, token: str) -> str | None:
    """Describe how the Ray below this process is exposed, or return None if it is not.

    Args:
        address: The "host:port" of its GCS.
        method: The path of a gRPC method of the GCS that answers an empty request.
        token: The token that it must require.
    """
    if hosts := sorted(host for host in _get_listening_hosts() if not is_loopback(host)):
        return f"it listens on {', '.join(hosts)}"
    if _is_request_answered(address, method, {}):
        return "it accepts clients without a token"
    # Otherwise, the rejection above may have had another cause.
    if not _is_request_answered(address, method, {"authorization": f"Bearer {token}"}):
        return f"its authentication cannot be verified, because it does not answer {method}"
    return None


def is_loopback(host: str) -> bool:
    """Return whether the IP address `host` is a loopback address, possibly mapped to IPv6."""
    address = ipaddress.ip_address(host)
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def _get_listening_hosts() -> set[str]:
    """Return the IP addresses on which this process and its descendants accept connections."""
    hosts = set()
    for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
        with contextlib.suppress(psutil.NoSuchProcess):
            for connection in process.net_connections("tcp"):
                if connection.status == psutil.CONN_LISTEN:
                    hosts.add(connection.laddr.ip)
    return hosts


def _is_request_answered(address: str, method: str, metadata: dict[str, str]) -> bool:
    """Call a gRPC method, and return whether the reply has a message. An error has only headers."""
    host, _, port = address.rpartition(":")
    with (
        socket.create_connection((host.strip("[]"), int(port)), _REQUEST_TIMEOUT_SECONDS) as client,
        client.makefile("rb") as replies,
    ):
        client.sendall(_encode_request(address, method, metadata))
        while len(header := replies.read(_FRAME_HEADER.size)) == _FRAME_HEADER.size:
            length, frame_type, flags, stream = _FRAME_HEADER.unpack(header)
            payload = replies.read(int.from_bytes(length))
            if stream != _REQUEST_STREAM:
                continue
            if frame_type == _DATA and payload:
                return True
            if frame_type == _RESET_STREAM or flags & _END_STREAM:
                break
    return False


def _encode_request(address: str, method: str, metadata: dict[str, str]) -> bytes:
    headers = {":method": "POST", ":scheme": "http", ":path": method, ":authority": address}
    headers |= {"content-type": "application/grpc", "te": "trailers"} | metadata
    # HPACK's uncompressed literals, in which a length below 127 takes one byte (RFC 7541).
    header_block = b"".join(
        b"\0%c%b%c%b" % (len(name), name.encode(), len(value), value.encode())
        for name, value in headers.items()
    )
    frames = [
        (_SETTINGS, 0, 0, b""),
        (_HEADERS, _END_HEADERS, _REQUEST_STREAM, header_block),
        (_DATA, _END_STREAM, _REQUEST_STREAM, _EMPTY_GRPC_MESSAGE),
    ]
    return _CONNECTION_PREFACE + b"".join(
        _FRAME_HEADER.pack(len(payload).to_bytes(3), *fields) + payload
        for *fields, payload in frames
    )
