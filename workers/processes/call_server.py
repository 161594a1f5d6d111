"""The loop in a `SubprocessRunner`'s child process, which receives calls and sends replies.

The first message is a `ChildSetup`, and each later one is a pickled `(args, kwargs)`. Every message
is answered with a pickled `(outcome, side_effects)`, in which `outcome` is itself a pickled
`(value, traceback_text)`. The traceback is None unless the call raised.
"""

import os
import pickle
import sys
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import NamedTuple, NoReturn

from skerry.shared.errors import format_user_traceback
from skerry.shared.operating_system import kill_descendants_on_exit
from skerry.workers.processes.channels import open_parent_channel
from skerry.workers.processes.program_runner import run_program


class ChildSetup(NamedTuple):
    """What a child process needs before its first call.

    Attributes:
        sys_path: The parent's `sys.path`.
        sys_argv: The parent's `sys.argv`.
        serialized_factory: A pickled `factory(is_restart)`, whose result is the function to call
            and has a method `take_side_effects()`. None selects `run_program`.
        first_call: The first call's message. Unpickling it imports what the arguments need, before
            any timeout applies.
        is_restart: Whether an earlier child process served the same runner.
    """

    sys_path: list[str]
    sys_argv: list[str]
    serialized_factory: bytes | None
    first_call: bytes
    is_restart: bool


class CallServer:
    """Serves one connection until the process is killed or the connection is closed."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._function: Callable[..., object] = run_program
        self._take_side_effects: Callable[[], object] = lambda: None

    def serve_forever(self) -> NoReturn:
        outcome = _capture_outcome(self._set_up, self._connection.recv())
        while True:
            self._connection.send_bytes(pickle.dumps((outcome, self._take_side_effects())))
            outcome = _capture_outcome(self._call_function, self._connection.recv_bytes())

    def _set_up(self, setup: ChildSetup) -> None:
        sys.path[:] = setup.sys_path
        sys.argv[:] = setup.sys_argv
        if setup.serialized_factory:
            function = pickle.loads(setup.serialized_factory)(setup.is_restart)
            self._function = function
            self._take_side_effects = function.take_side_effects
        pickle.loads(setup.first_call)

    def _call_function(self, message: bytes) -> object:
        args, kwargs = pickle.loads(message)
        return self._function(*args, **kwargs)


def serve_parent() -> NoReturn:
    """Serve the channel of a child that a `SpawnLauncher` has started."""
    try:
        kill_descendants_on_exit()
        CallServer(Connection(open_parent_channel().detach())).serve_forever()
    finally:
        os._exit(1)


def _capture_outcome(handler: Callable[..., object], message: ChildSetup | bytes) -> bytes:
    """Call `handler`, and pickle either `(value, None)` or `(None, traceback_text)`."""
    try:
        outcome = pickle.dumps((handler(message), None), pickle.HIGHEST_PROTOCOL)
    except BaseException as error:
        outcome = pickle.dumps((None, format_user_traceback(error)))
    sys.stdout.flush()
    sys.stderr.flush()
    return outcome
