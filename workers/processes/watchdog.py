"""The daemon that cleans up after a `SpawnLauncher`, whose process may be killed at any time.

Each message on the control socket is the pid of the current child, or `NO_CHILD`.
"""

import contextlib
import shutil
import signal
import socket

from skerry.workers.processes.channels import (
    make_function_command,
    open_parent_channel,
    start_with_socket,
)
from skerry.workers.processes.parent_death import wait_while_parent_alive
from skerry.workers.processes.process_tree import kill_process_tree

NO_CHILD = 0
PID_BYTES = 4


def start_watchdog(parent_pid: str, scratch_directory: str) -> None:
    """Start the watchdog and return. Ray kills the direct children of a worker that ends."""
    command = make_function_command(run_watchdog, parent_pid, scratch_directory)
    start_with_socket(command, open_parent_channel())


def run_watchdog(parent_pid: str, scratch_directory: str) -> None:
    """Once the socket closes or `parent_pid` dies, kill the child and remove the directory."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # batch systems signal every process
    child_pid = NO_CHILD
    with open_parent_channel() as control_socket:  # its end-of-file signals the end of cleanup
        with contextlib.suppress(OSError):
            while wait_while_parent_alive([control_socket], int(parent_pid)):
                if not (message := control_socket.recv(PID_BYTES, socket.MSG_WAITALL)):
                    break
                child_pid = int.from_bytes(message)
        if child_pid != NO_CHILD:
            kill_process_tree(child_pid)
        shutil.rmtree(scratch_directory, ignore_errors=True)
