"""Starting a subprocess with a socket to it. Windows can wait on a socket, but not on a pipe."""

import socket
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from skerry.shared.operating_system import get_session_options, open_inherited_socket

_IMPORT_ROOT = Path(__file__).parents[3]
# `-m` would fail if skerry is importable only through this process's sys.path, and PYTHONPATH
# would be inherited by the user's programs.
_SCRIPT_TEMPLATE = """\
import sys
sys.path.insert(0, sys.argv.pop(1))
import skerry
del sys.path[0]
from {module} import {function}
{function}(*sys.argv[1:-1])
"""


def make_function_command(function: Callable[..., object], *arguments: object) -> list[str]:
    """Return a command for `start_with_channel`, which calls `function` with text arguments."""
    script = _SCRIPT_TEMPLATE.format(module=function.__module__, function=function.__name__)
    return [sys.executable, "-P", "-c", script, *map(str, (_IMPORT_ROOT, *arguments))]


def start_with_channel(
    command: Sequence[str], **options: Any
) -> tuple[subprocess.Popen[bytes], socket.socket]:
    """Start a process that calls `open_parent_channel`. Return it, and this end of the channel.

    Args:
        command: The program and its arguments.
        **options: Keywords of `Popen`.
    """
    parent_socket, child_socket = socket.socketpair()
    with child_socket:
        for end in (parent_socket, child_socket):
            end.setblocking(True)  # whatever `socket.setdefaulttimeout` says
        return start_with_socket(command, child_socket, **options), parent_socket


def start_with_socket(
    command: Sequence[str], child_socket: socket.socket, **options: Any
) -> subprocess.Popen[bytes]:
    """Start a process in a new session, whose `open_parent_channel` returns `child_socket`."""
    return subprocess.Popen(
        [*command, str(child_socket.fileno())],
        stdin=subprocess.DEVNULL,
        **get_session_options(child_socket),
        **options,
    )


def open_parent_channel() -> socket.socket:
    """Return the child's end of the channel, and remove its descriptor from `sys.argv`."""
    return open_inherited_socket(int(sys.argv.pop()))
