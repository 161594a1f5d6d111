"""The check of a running Ray's authentication, against a server that sends fixed HTTP/2 frames."""

import socketserver
import threading

import pytest

from skerry.workers.pools.ray import isolation_check

SETTINGS_FRAME = bytes.fromhex("000000 04 00 00000000")
ANSWER = bytes.fromhex("000001 01 04 00000001 88  000005 00 00 00000001 0000000000")
ERROR = bytes.fromhex("000001 01 05 00000001 88")  # headers that end the stream


@pytest.mark.parametrize(
    ("reply_without_token", "reply_with_token", "expected_fault"),
    [
        (ERROR, ANSWER, None),
        (b"", ANSWER, None),
        (ANSWER, ANSWER, "it accepts clients without a token"),
        (ERROR, ERROR, "its authentication cannot be verified, because it does not answer /a/b"),
    ],
    ids=["error", "closed", "open", "unknown-method"],
)
def test_find_isolation_fault_requires_answer_only_with_token(
    reply_without_token, reply_with_token, expected_fault, monkeypatch
):
    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            has_token = b"authorization\x0dBearer secret" in self.request.recv(4096)
            reply = reply_with_token if has_token else reply_without_token
            self.request.sendall(SETTINGS_FRAME + reply)

    # Other tests' servers may be among this process's descendants.
    monkeypatch.setattr("psutil.Process.children", lambda *_, **__: [])
    with socketserver.TCPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        address = f"127.0.0.1:{server.server_address[1]}"
        fault = isolation_check.find_isolation_fault(address, "/a/b", "secret")
        server.shutdown()

    assert fault == expected_fault
