"""Detecting that the process which started this one has died."""

import socket
from collections.abc import Sequence
from multiprocessing.connection import Connection, wait
from typing import TypeVar

from skerry.workers.processes.process_tree import is_process_running

POLL_INTERVAL_SECONDS = 1.0

_Readable = TypeVar("_Readable", bound=Connection | socket.socket | int)


def wait_while_parent_alive(channels: Sequence[_Readable], parent_pid: int) -> list[_Readable]:
    """Block until one of `channels` is readable or the parent dies.

    End-of-file on a channel does not suffice to detect the parent's death, because a fork of the
    parent may hold the channel open.

    Args:
        channels: Connections, sockets or file descriptors.
        parent_pid: The process to watch. It need not be the direct parent.

    Returns:
        The readable channels, or an empty list if the parent has died.
    """
    while is_process_running(parent_pid):
        if readable := wait(channels, POLL_INTERVAL_SECONDS):
            return [channel for channel in channels if channel in readable]
    return []
