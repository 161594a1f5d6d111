"""A supervisor process for `skerry run` and `skerry resume`, which survives a crash of the fitness.

An inline evaluation can terminate its process with any exit code, including 0. The supervisor then
restarts the run once, with each evaluation in a subprocess. The child reports its state through a
temporary file: first the flags that continue the run, and then an orderly exit.
"""

import atexit
import contextlib
import json
import math
import os
import signal
import sys
import tempfile
import time
from typing import IO, NoReturn

from skerry.cli.exit_handling import SIGNAL_EXIT_OFFSET
from skerry.shared import operating_system
from skerry.workers.processes.exit_codes import describe_exit_code

_FORWARDED_SIGNALS = {signal.SIGINT, signal.SIGTERM}
_EXTERNAL_SIGNALS = {operating_system.KILL_SIGNAL, *_FORWARDED_SIGNALS}
_UNLIMITED_TIMEOUT = 1e9
"""Any `evaluation_timeout` moves the evaluations to a subprocess."""
_DUPLICATE_SIGNAL_SECONDS = 0.5
_ORDERLY_EXIT = "exited"

restart_flags: dict[str, object] = {}
"""In a restarted child, the flags that continue the run that crashed."""
_status_file: IO[str] | None = None
_last_interrupt_time = -math.inf


def report_start(flags: dict[str, object], timeout: float | None) -> None:
    """Report to the supervisor, if there is one, the `flags` that continue this run."""
    _write_status(flags | {"evaluation_timeout": timeout or _UNLIMITED_TIMEOUT})


def fork_supervised_child() -> None:
    """Fork, and return in the child. The parent exits as the child does, unless that crashes."""
    global _status_file
    while True:
        _status_file = tempfile.TemporaryFile("w+", encoding="utf-8")  # noqa: SIM115
        operating_system.set_signals_blocked(_FORWARDED_SIGNALS, True)
        child_pid = operating_system.fork_process()
        if child_pid == 0:
            operating_system.die_with_parent()
            if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
                signal.signal(signal.SIGINT, _interrupt_once)
            operating_system.set_signals_blocked(_FORWARDED_SIGNALS, False)
            atexit.register(_report_exit, os.getpid())
            return
        exit_code = _wait_for_child(child_pid)
        _status_file.seek(0)
        status = json.loads(_status_file.read() or "null")
        if status == _ORDERLY_EXIT or -exit_code in _EXTERNAL_SIGNALS:
            _exit_like_child(exit_code)
        cause = describe_exit_code(exit_code)
        if status is None or restart_flags:
            sys.exit(f"skerry: the process {cause}, outside an evaluation")
        print(
            f"skerry: during an evaluation, the process {cause}. The run continues with each "
            "evaluation in a subprocess.",
            file=sys.stderr,
            flush=True,
        )
        restart_flags.update(status)


def _interrupt_once(*_: object) -> None:
    """Raise once for a Ctrl-C, which arrives both from the terminal and from the supervisor."""
    global _last_interrupt_time
    if time.monotonic() - _last_interrupt_time > _DUPLICATE_SIGNAL_SECONDS:
        _last_interrupt_time = time.monotonic()
        raise KeyboardInterrupt


def _wait_for_child(child_pid: int) -> int:
    """Forward signals to the child, and return its exit code; minus the number of a signal."""
    previous_handlers = {
        number: signal.signal(number, lambda number, _: _send_signal(child_pid, number))
        for number in _FORWARDED_SIGNALS
    }
    operating_system.set_signals_blocked(_FORWARDED_SIGNALS, False)
    _, exit_code = operating_system.reap_child(child_pid, blocks=True)
    for number, handler in previous_handlers.items():
        signal.signal(number, handler)
    return exit_code


def _send_signal(pid: int, number: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, number)


def _exit_like_child(exit_code: int) -> NoReturn:
    os._exit(exit_code if exit_code >= 0 else SIGNAL_EXIT_OFFSET - exit_code)


def _report_exit(pid: int) -> None:
    """Record an orderly exit. Python skips this for `os._exit`, C's `exit` and signals."""
    if os.getpid() == pid:
        _write_status(_ORDERLY_EXIT)


def _write_status(status: object) -> None:
    if _status_file:
        _status_file.seek(0)
        _status_file.truncate()
        json.dump(status, _status_file)
        _status_file.flush()
