"""The process that forks a `ForkLauncher`'s children and kills everything that they start.

The reaper is a subreaper, so no descendant escapes by starting a new session. It is also a daemon
in its own session, so it survives whatever kills the runner's process, and cleans up afterwards.
It starts in a few hundredths of a second: keep its imports light.

On the control socket, `START_REQUEST` with a file descriptor forks a child that serves calls on
that descriptor, and `KILL_REQUEST` kills the child. Whenever a child exits, the reaper kills its
descendants and then sends its exit code.
"""

import os
import shutil
import signal
import socket
import sys
from collections.abc import Iterable
from multiprocessing.connection import Connection
from typing import NoReturn

from skerry.shared import operating_system
from skerry.workers.processes.call_server import CallServer
from skerry.workers.processes.channels import open_parent_channel
from skerry.workers.processes.parent_death import wait_while_parent_alive
from skerry.workers.processes.process_tree import kill_and_reap_descendants

START_REQUEST = b"+"
KILL_REQUEST = b"x"
EXIT_CODE_BYTES = 2


def run_reaper(parent_pid: str, scratch_directory: str) -> None:
    """Fork a daemon that serves the control socket until it closes or `parent_pid` dies.

    The daemon then kills its descendants and removes `scratch_directory`.
    """
    if operating_system.fork_process():
        return
    try:
        operating_system.start_session()
        operating_system.become_subreaper()
        signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # batch systems signal every process
        # The socket stays open until the process exits: its end-of-file signals the end of cleanup.
        control_socket = open_parent_channel()
        _serve_requests(control_socket, int(parent_pid))
    finally:
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        kill_and_reap_descendants()
        shutil.rmtree(scratch_directory, ignore_errors=True)
        os._exit(0)


def _serve_requests(control_socket: socket.socket, parent_pid: int) -> None:
    wakeup_reader, wakeup_writer = socket.socketpair()
    wakeup_writer.setblocking(False)
    signal.set_wakeup_fd(wakeup_writer.fileno())
    operating_system.set_child_exit_handler(lambda *_: None)  # or it would write no wakeup byte
    child_pid = None
    while readable := wait_while_parent_alive([control_socket, wakeup_reader], parent_pid):
        if wakeup_reader in readable:
            wakeup_reader.recv(4096)
        if control_socket in readable:
            request, descriptor = operating_system.receive_descriptor(control_socket)
            if not request:
                return
            if descriptor is not None:
                child_pid = operating_system.fork_process()
                if child_pid == 0:
                    _run_child(descriptor, [control_socket, wakeup_reader, wakeup_writer])
                os.close(descriptor)
            elif child_pid:
                os.kill(child_pid, operating_system.KILL_SIGNAL)
        exit_code = _poll_child(child_pid) if child_pid else None
        if exit_code is not None:
            child_pid = None
            kill_and_reap_descendants()
            control_socket.sendall(exit_code.to_bytes(EXIT_CODE_BYTES, signed=True))


def _poll_child(child_pid: int) -> int | None:
    """Return the child's exit code, or None if it is running. Adopted orphans are reaped too."""
    while True:
        pid, exit_code = operating_system.reap_child(blocks=False)
        if pid == 0:
            return None
        if pid == child_pid:
            return exit_code


def _run_child(descriptor: int, reaper_sockets: Iterable[socket.socket]) -> NoReturn:
    """Drop the signal handlers and sockets inherited from the reaper, and serve `descriptor`."""
    try:
        signal.set_wakeup_fd(-1)
        operating_system.set_child_exit_handler(signal.SIG_DFL)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        for reaper_socket in reaper_sockets:
            reaper_socket.close()
        # An evaluation that signals its process group must not hit the reaper.
        operating_system.start_process_group()
        os.set_inheritable(descriptor, False)
        CallServer(Connection(descriptor)).serve_forever()
    finally:
        os._exit(1)
