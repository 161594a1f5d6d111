"""The two ways in which a `SubprocessRunner` starts and kills its child process."""

import abc
import contextlib
import os
import socket
import subprocess
import weakref
from collections.abc import Callable
from pathlib import Path

from skerry.shared import operating_system
from skerry.workers.processes import reaper, watchdog
from skerry.workers.processes.call_server import serve_parent
from skerry.workers.processes.channels import make_function_command, start_with_channel
from skerry.workers.processes.process_tree import kill_process_tree

_EXIT_TIMEOUT_SECONDS = 1.0


class Launcher(abc.ABC):
    """Runs one child at a time, and a daemon that cleans up even if this process is killed.

    Args:
        run_daemon: The daemon's main function.
        scratch_directory: The directory that the daemon removes.
    """

    def __init__(self, run_daemon: Callable[[str, str], None], scratch_directory: Path) -> None:
        self._run_daemon = run_daemon
        self._scratch_directory = scratch_directory
        self._control_socket: socket.socket | None = None

    @abc.abstractmethod
    def start_child(self) -> socket.socket:
        """Start a child that runs a `CallServer`, and return the socket to it."""

    @abc.abstractmethod
    def kill_child(self, has_disconnected: bool) -> int:
        """Kill the child and its descendants, and return the child's exit code."""

    def ensure_daemon(self) -> socket.socket:
        """Start the daemon if necessary. Its socket is readable once it or a child ends."""
        if self._control_socket is None:
            command = make_function_command(self._run_daemon, os.getpid(), self._scratch_directory)
            process, self._control_socket = start_with_channel(command)
            weakref.finalize(self, self._control_socket.close)
            if process.wait():
                raise subprocess.CalledProcessError(process.returncode, command)
        return self._control_socket

    def close(self) -> None:
        """Stop the daemon, and block until it has cleaned up."""
        control_socket, self._control_socket = self._control_socket, None
        if control_socket:
            with control_socket, contextlib.suppress(OSError):
                control_socket.shutdown(socket.SHUT_WR)
                while control_socket.recv(64):
                    pass


class ForkLauncher(Launcher):
    """On Linux, the reaper forks each child, which takes about a millisecond."""

    def __init__(self, scratch_directory: Path) -> None:
        super().__init__(reaper.run_reaper, scratch_directory)

    def start_child(self) -> socket.socket:
        parent_socket, child_socket = socket.socketpair()
        with child_socket, contextlib.suppress(OSError):  # the next call detects a dead reaper
            request = reaper.START_REQUEST
            operating_system.send_descriptor(self.ensure_daemon(), request, child_socket.fileno())
        return parent_socket

    def kill_child(self, has_disconnected: bool) -> int:
        with contextlib.suppress(OSError):
            control_socket = self.ensure_daemon()
            control_socket.sendall(reaper.KILL_REQUEST)
            if reply := control_socket.recv(reaper.EXIT_CODE_BYTES, socket.MSG_WAITALL):
                return int.from_bytes(reply, signed=True)
        self.close()  # the reaper itself was killed
        return -operating_system.KILL_SIGNAL


class SpawnLauncher(Launcher):
    """On macOS and Windows, each child is a new interpreter, of which the watchdog is told."""

    def __init__(self, scratch_directory: Path) -> None:
        super().__init__(watchdog.start_watchdog, scratch_directory)
        self._child: subprocess.Popen[bytes] | None = None

    def start_child(self) -> socket.socket:
        self.ensure_daemon()
        self._child, parent_socket = start_with_channel(make_function_command(serve_parent))
        self._report_child(self._child.pid)
        return parent_socket

    def kill_child(self, has_disconnected: bool) -> int:
        child, self._child = self._child, None
        if child is None:
            return 0
        if has_disconnected:  # on Windows, a kill would replace the exit code of a crash
            with contextlib.suppress(subprocess.TimeoutExpired):
                child.wait(_EXIT_TIMEOUT_SECONDS)
        kill_process_tree(child.pid)
        self._report_child(watchdog.NO_CHILD)
        return child.wait()

    def close(self) -> None:
        self.kill_child(has_disconnected=False)
        super().close()

    def _report_child(self, pid: int) -> None:
        try:
            self.ensure_daemon().sendall(pid.to_bytes(watchdog.PID_BYTES))
        except OSError:  # the watchdog was killed, and the next child gets a new one
            super().close()


def create_launcher(scratch_directory: Path) -> Launcher:
    return (ForkLauncher if operating_system.CAN_FORK else SpawnLauncher)(scratch_directory)
