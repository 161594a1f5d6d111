"""Calling a function in a process that can be killed. Every evaluation timeout works this way."""

import contextlib
import pickle
import secrets
import sys
import tempfile
from collections.abc import Callable
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any

import cloudpickle

from skerry.shared.errors import EvaluationError, make_setup_error
from skerry.shared.population import CRASHED, RAISED, TIMED_OUT
from skerry.workers.processes.call_server import ChildSetup
from skerry.workers.processes.exit_codes import (
    EXTERNAL_KILL_EXIT_CODES,
    MAX_ATTEMPT_COUNT,
    describe_exit_code,
)
from skerry.workers.processes.launchers import create_launcher

_MAX_POLL_SECONDS = 2e6
"""poll(2) takes its timeout in milliseconds, as a 32-bit integer."""


class SubprocessRunner:
    """Runs calls in a child process, which is started on demand and replaced after it dies.

    Args:
        serialized_factory: See `ChildSetup`. None makes `call` run `run_program`.
        timeout: Seconds for each call, or None for no limit.
        on_side_effects: Receives the result of the function's `take_side_effects()` after a call.
    """

    def __init__(
        self,
        serialized_factory: bytes | None,
        timeout: float | None,
        on_side_effects: Callable[..., None] | None = None,
    ) -> None:
        self._serialized_factory = serialized_factory
        self._timeout = timeout
        self._on_side_effects = on_side_effects
        self._child_connection: Connection | None = None
        self._has_started_child = False
        self._scratch_directory = Path(tempfile.gettempdir(), f"skerry-{secrets.token_hex(8)}")
        self._launcher = create_launcher(self._scratch_directory)

    def ensure_scratch_directory(self) -> Path:
        """Return a private directory, which is removed on `close` or when this process dies."""
        self._launcher.ensure_daemon()
        self._scratch_directory.mkdir(mode=0o700, exist_ok=True)
        return self._scratch_directory

    def call(self, *args: object, **kwargs: object) -> Any:
        """Call the function in the child process, and return its value.

        Raises:
            EvaluationError: If the function raises, times out or crashes.
            FitnessError: If the function cannot be created in the child process.
        """
        message = cloudpickle.dumps((args, kwargs))
        for _ in range(MAX_ATTEMPT_COUNT):
            try:
                value, traceback_text = self._send_call(message)
            except (EOFError, OSError):
                exit_code = self.kill_child(has_disconnected=True)
                if exit_code in EXTERNAL_KILL_EXIT_CODES:
                    continue
                break
            except BaseException:
                self.kill_child()
                raise
            if traceback_text:
                raise EvaluationError(RAISED, traceback_text)
            return value
        raise EvaluationError(CRASHED, f"The evaluation's process {describe_exit_code(exit_code)}.")

    def kill_child(self, has_disconnected: bool = False) -> int:
        """Kill the child process and its descendants, and return the child's exit code."""
        connection, self._child_connection = self._child_connection, None
        if connection is None:
            return 0
        with contextlib.closing(connection):
            return self._launcher.kill_child(has_disconnected)

    def close(self) -> None:
        """Kill the child process, and block until the scratch directory is removed."""
        self._child_connection = None
        self._launcher.close()

    def _send_call(self, message: bytes) -> tuple[object, str | None]:
        connection = self._child_connection or self._start_child(message)
        connection.send_bytes(message)
        return self._receive_outcome(connection, self._timeout)

    def _receive_outcome(
        self, connection: Connection, timeout: float | None
    ) -> tuple[object, str | None]:
        """Return the value and the traceback of a call. Raise `EOFError` if the child has died."""
        poll_seconds = timeout and min(timeout, _MAX_POLL_SECONDS)
        readable = wait([connection, self._launcher.ensure_daemon()], poll_seconds)
        if not readable:
            raise EvaluationError(
                TIMED_OUT,
                f"The evaluation took over {timeout:g} s (evaluation_timeout) and was killed.",
            )
        if connection not in readable:
            raise EOFError
        outcome, side_effects = pickle.loads(connection.recv_bytes())
        if side_effects and self._on_side_effects:
            self._on_side_effects(side_effects)
        value, traceback_text = pickle.loads(outcome)
        return value, traceback_text

    def _start_child(self, first_call: bytes) -> Connection:
        """Start a child and wait, with no timeout, until it has created the function."""
        self._child_connection = connection = Connection(self._launcher.start_child().detach())
        setup = ChildSetup(
            sys_path=sys.path,
            sys_argv=sys.argv,
            serialized_factory=self._serialized_factory,
            first_call=first_call,
            is_restart=self._has_started_child,
        )
        connection.send(setup)
        self._has_started_child = True
        _, traceback_text = self._receive_outcome(connection, timeout=None)
        if traceback_text:
            raise make_setup_error(traceback_text)
        return connection
