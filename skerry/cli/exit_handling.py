"""The end of a command: its result on stdout, its error on stderr, and its exit code."""

import atexit
import contextlib
import functools
import gc
import json
import os
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import typer

from skerry.shared.errors import InputError, SkerryError, format_user_traceback

EXIT_FAILURE = 1
EXIT_INVALID_INPUT = 2
EXIT_INFEASIBLE = 3
"""No genome satisfied the constraints."""
SIGNAL_EXIT_OFFSET = 128
"""A shell reports termination by a signal as this plus the signal's number."""

_STDOUT_DESCRIPTOR = 1
_STDERR_DESCRIPTOR = 2

_Result = TypeVar("_Result")


class _Terminated(KeyboardInterrupt):
    """Raised on SIGTERM, so that a batch system ends a run in the same way as Ctrl-C."""


def get_result_formatter(as_json: bool) -> Callable[[Any], str]:
    """Return a function that formats a result as JSON, using its `to_dict`, or as text."""
    if as_json:
        return lambda result: json.dumps(result.to_dict())
    return str


def run_and_exit(
    run: Callable[[], _Result],
    format_result: Callable[[_Result], str],
    redirects_stdout: bool,
    interrupt_exit_code: int | None = None,
) -> None:
    """Call `run`, print its result, and raise `typer.Exit`.

    If `run` fails or is interrupted, the partial result on the exception is printed.

    Args:
        run: The command's work. If it returns None, no result is printed.
        format_result: Converts the result to the text for standard output.
        redirects_stdout: Whether all other output goes to standard error.
        interrupt_exit_code: The exit code after a signal. The default is the shell's convention.
    """
    signal.signal(signal.SIGTERM, functools.partial(_handle_sigterm, main_pid=os.getpid()))
    result: _Result | None
    try:
        with _redirect_stdout() if redirects_stdout else contextlib.nullcontext():
            result = run()
        exit_code = 0 if getattr(result, "feasible", True) else EXIT_INFEASIBLE
    except KeyboardInterrupt as interruption:
        result = getattr(interruption, "result", None)
        signal_number = signal.SIGTERM if isinstance(interruption, _Terminated) else signal.SIGINT
        exit_code = interrupt_exit_code or SIGNAL_EXIT_OFFSET + signal_number
        if result is None:
            print("skerry: interrupted before any result", file=sys.stderr)
    except Exception as error:
        print(f"skerry: {_describe_error(error)}", file=sys.stderr)
        result = vars(error).get("result")
        exit_code = EXIT_INVALID_INPUT if isinstance(error, InputError) else EXIT_FAILURE
    if result is not None:
        typer.echo(format_result(result))
    raise typer.Exit(exit_code)


def shorten_interpreter_exit(arguments: Sequence[str]) -> None:
    """Skip the garbage collections at exit, a fifth of a short command, if no user code can run.

    Without any one of them, a file that a user's module left open can lose its buffered data.
    `fit` and `predict` import such a module only for an argument of the form file.py:name.
    """
    is_regression = bool(arguments) and arguments[0] in ("fit", "predict")
    if is_regression and not any(":" in argument for argument in arguments):
        atexit.register(gc.freeze)


def _describe_error(error: Exception) -> str:
    if isinstance(error, SkerryError):
        return str(error)
    if isinstance(error, MemoryError):
        return f"out of memory. {error}"
    return f"the run ended with an error:\n\n{format_user_traceback(error)}"


def _handle_sigterm(*_: object, main_pid: int) -> None:
    if os.getpid() != main_pid:  # a process that the fitness forked, such as a pool's worker
        os._exit(SIGNAL_EXIT_OFFSET + signal.SIGTERM)
    # Slurm and the batch script each send SIGTERM. The second must not interrupt the store's write.
    signal.signal(signal.SIGTERM, lambda *_: None)
    raise _Terminated


@contextlib.contextmanager
def _redirect_stdout() -> Iterator[None]:
    """Redirect the file descriptor to standard error, which covers C code and subprocesses."""
    sys.stdout.flush()
    original_descriptor = os.dup(_STDOUT_DESCRIPTOR)
    os.dup2(_STDERR_DESCRIPTOR, _STDOUT_DESCRIPTOR)
    try:
        yield
    finally:
        sys.stdout.flush()
        # C's buffer may not be flushed until exit, so the descriptor stays redirected.
        sys.stdout = os.fdopen(original_descriptor, "w", encoding=sys.stdout.encoding)
