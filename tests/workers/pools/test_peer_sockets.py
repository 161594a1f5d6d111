import threading

import pytest

from skerry.shared.peers import PeerStoppedError, PeerUnreachableError
from skerry.workers.pools import peer_sockets
from skerry.workers.pools.peer_sockets import PeerSockets


@pytest.fixture
def peers():
    """Yield two listening peers."""
    pair = PeerSockets("127.0.0.1"), PeerSockets("127.0.0.1")
    for peer in pair:
        peer.start_listening()
    yield pair
    for peer in pair:
        peer.close_connections()
        peer.stop_listening()


def test_peer_receives_messages_in_order_and_then_the_end(peers):
    source, target = peers
    source.open_connections(1, 0, {1: target.start_listening()})
    source.send_message(1, b"first")
    source.send_message(1, b"second")
    source.close_connections()
    target.open_connections(1, 1, {})
    assert [target.receive_message(0), target.receive_message(0)] == [b"first", b"second"]
    with pytest.raises(PeerStoppedError):
        target.receive_message(0)


def test_peers_exchange_messages_larger_than_their_buffers(peers, monkeypatch):
    monkeypatch.setattr(peer_sockets, "PEER_TIMEOUT", 60)
    message, received = bytes(range(256)) * 80_000, []

    def exchange_messages(index):
        peers[index].open_connections(1, index, {1 - index: peers[1 - index].start_listening()})
        peers[index].send_message(1 - index, message)
        received.append(peers[index].receive_message(1 - index) == message)

    thread = threading.Thread(target=exchange_messages, args=(1,))
    thread.start()
    exchange_messages(0)
    thread.join()
    assert received == [True, True]


@pytest.mark.parametrize(("segment_id", "has_secret"), [(1, True), (2, False)])
def test_peer_ignores_another_segment_or_secret(peers, segment_id, has_secret, monkeypatch):
    monkeypatch.setattr(peer_sockets, "PEER_TIMEOUT", 0.05)
    source, target = peers
    address = target.start_listening()
    source.open_connections(segment_id, 0, {1: address if has_secret else bytes(32) + address[32:]})
    source.send_message(1, b"message")
    target.open_connections(2, 1, {})
    with pytest.raises(PeerStoppedError):
        target.receive_message(0)


def test_peer_that_stopped_listening_is_unreachable(peers):
    source, target = peers
    address = target.start_listening()
    target.stop_listening()
    with pytest.raises(PeerUnreachableError):
        source.open_connections(1, 0, {1: address})
