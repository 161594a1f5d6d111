"""Child processes of the service, each with a message channel. They exit when the service does.

The service uses `ChildProcess`, and the child uses `ParentChannel`. Messages are pickled.
"""

import contextlib
import math
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from multiprocessing.connection import Connection
from typing import IO, Generic, NamedTuple, TypeVar

import psutil

from skerry.shared.operating_system import KILL_SIGNAL, kill_process_group, signal_main_thread
from skerry.workers.processes.channels import open_parent_channel, start_with_channel
from skerry.workers.processes.parent_death import wait_while_parent_alive
from skerry.workers.processes.process_tree import is_process_running, kill_processes

GRACE_PERIOD_SECONDS = 15.0
"""The time from SIGTERM to SIGKILL."""
_ORPHAN_POLL_SECONDS = 0.05

_Config = TypeVar("_Config")
_Update = TypeVar("_Update")


class ProcessIdentity(NamedTuple):
    """Identifies a process even after the system has reused its `pid`."""

    pid: int
    create_time: float


class ChildProcess:
    """A subprocess that runs `python -m module`, in a new session, which receives no Ctrl-C.

    Args:
        output: File that receives its standard output and standard error, or `DEVNULL`.
    """

    def __init__(
        self, module: str, environment: Mapping[str, str], output: IO[bytes] | int
    ) -> None:
        self._process, parent_socket = start_with_channel(
            [sys.executable, "-P", "-u", "-m", module],
            env=environment,
            stdout=output,
            stderr=subprocess.STDOUT,
        )
        self._channel = Connection(parent_socket.detach())
        self._last_sent_message: object = None
        self._kill_deadline = math.inf
        pid = self._process.pid
        self.identity = ProcessIdentity(pid=pid, create_time=psutil.Process(pid).create_time())

    def send_message(self, message: object) -> None:
        """Send `message`, unless it equals the previous one."""
        if message != self._last_sent_message:
            self._last_sent_message = message
            with contextlib.suppress(OSError):
                self._channel.send(message)

    def read_messages(self) -> Iterator[object]:
        """Yield the messages that have arrived, without waiting for more."""
        with contextlib.suppress(EOFError, OSError):
            while self._channel.poll():
                yield self._channel.recv()

    def wait_for_message(self, timeout: float) -> object:
        """Return the next message, or None after `timeout` seconds.

        Raises:
            EOFError: The process has exited.
        """
        return self._channel.recv() if self._channel.poll(timeout) else None

    def wait_for_exit(self) -> None:
        self._process.wait()

    def terminate(self, send_signal: bool = True) -> None:
        """Start the grace period, and send SIGTERM. Later calls have no effect.

        Args:
            send_signal: False for a process that is already exiting.
        """
        if self._kill_deadline == math.inf:
            self._kill_deadline = time.monotonic() + GRACE_PERIOD_SECONDS
            if send_signal:
                self._process.terminate()

    def poll(self) -> int | None:
        """Return the exit code, or None if it is running. Kill it after its grace period."""
        if time.monotonic() > self._kill_deadline:
            self._process.kill()
        return self._process.poll()

    def close(self) -> None:
        """Kill the processes that remain in its group, and close the channel."""
        kill_process_group(self._process.pid)
        self._channel.close()


def reap_orphans(identities: Iterable[ProcessIdentity]) -> None:
    """Wait for the children of a killed service, and kill those that outlast the grace period.

    They have detected its death, so they are either writing their stores or hung.
    """
    orphans = []
    for identity in identities:
        with contextlib.suppress(psutil.Error):
            process = psutil.Process(identity.pid)
            if process.create_time() == identity.create_time:
                orphans.append(process)
    deadline = time.monotonic() + GRACE_PERIOD_SECONDS
    for process in orphans:
        while is_process_running(process.pid) and time.monotonic() < deadline:
            time.sleep(_ORPHAN_POLL_SECONDS)
    kill_processes(orphans)


class ParentChannel(Generic[_Config, _Update]):
    """The child's end of the channel: it receives one `config` message, and then updates.

    SIGTERM, or the exit of the service, raises a single `KeyboardInterrupt` in the main thread.
    """

    def __init__(self) -> None:
        self._channel = Connection(open_parent_channel().detach())
        self._parent_pid = os.getppid()
        self._send_lock = threading.Lock()
        signal.signal(signal.SIGTERM, _interrupt_once)
        self.config: _Config = self._channel.recv()

    def send_message(self, message: object) -> None:
        with self._send_lock, contextlib.suppress(OSError):
            self._channel.send(message)

    def start_listener(self, on_update: Callable[[_Update], None]) -> None:
        """Start a thread that passes each update to `on_update`, and detects the service's exit."""

        def receive_updates() -> None:
            with contextlib.suppress(EOFError, OSError):
                while wait_while_parent_alive([self._channel], self._parent_pid):
                    on_update(self._channel.recv())
            signal_main_thread(signal.SIGTERM)
            time.sleep(GRACE_PERIOD_SECONDS)
            os.kill(os.getpid(), KILL_SIGNAL)

        threading.Thread(target=receive_updates, daemon=True).start()


def _interrupt_once(*_: object) -> None:
    signal.signal(signal.SIGTERM, lambda *_: None)
    raise KeyboardInterrupt
