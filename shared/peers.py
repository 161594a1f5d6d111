"""The interface through which the workers of a segment send each other migrants."""

from collections.abc import Mapping
from typing import Protocol


class PeerStoppedError(Exception):
    """A peer has closed its connection or died, or did not respond within the timeout."""


class PeerUnreachableError(PeerStoppedError):
    """A connection to a peer could not be opened."""


class PeerNetwork(Protocol):
    """One worker's ordered, one-way connections. A peer is named by its index in the segment."""

    def start_listening(self) -> bytes | None:
        """Return the address with which peers connect, or None if this worker cannot listen."""

    def open_connections(self, segment_id: int, index: int, targets: Mapping[int, bytes]) -> None:
        """Connect as the peer `index` to the addresses `targets`, and accept this segment's peers.

        Raises `PeerUnreachableError`.
        """

    def send_message(self, target: int, message: bytes) -> None:
        """Send `message` without waiting for its receipt. Raises `PeerStoppedError`."""

    def receive_message(self, source: int) -> bytes:
        """Wait for the next message from `source`. Raises `PeerStoppedError`."""

    def close_connections(self) -> None:
        """End the segment. Peers still receive the messages that were sent."""
