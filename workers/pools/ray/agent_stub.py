"""A small program that takes the place of one of the two agent processes of a local Ray.

Each agent imports Ray, and a node starts no worker until both have reported their ports. skerry
uses neither. The dashboard's agent has nothing to serve. The agent that installs a `runtime_env` is
needed only if the user's own Ray calls have one, so it starts on the first request.
"""

import os
import runpy
import socket
import sys
from collections.abc import Sequence
from pathlib import Path

from skerry.workers.processes.parent_death import wait_while_parent_alive

_HOST_FLAG = "--node-ip-address="
_PORT_FLAG = "--runtime-env-agent-port="


def format_idle_command() -> list[str]:
    """Return a command that does nothing until its parent dies. A node fails if an agent exits."""
    return [sys.executable, "-m", __name__]


def format_deferring_command(port_file: str) -> list[str]:
    """Return a prefix for an agent's command, which defers that until its port gets a connection.

    Args:
        port_file: The file in which the node expects the number of that port.
    """
    return [*format_idle_command(), port_file]


def _run_agent_on_demand(port_file: str, command: Sequence[str], parent_pid: int) -> None:
    script_index = next(index for index, word in enumerate(command) if word.endswith(".py"))
    script, *arguments = command[script_index:]
    host, requested_port = _read_flag(arguments, _HOST_FLAG), int(_read_flag(arguments, _PORT_FLAG))
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with socket.create_server((host, requested_port), family=family) as listener:
        port = listener.getsockname()[1]
        partial_file = Path(f"{port_file}.partial")
        partial_file.write_text(str(port), encoding="ascii")
        partial_file.replace(port_file)
        if not wait_while_parent_alive([listener], parent_pid):
            return
        import ray  # noqa: F401  # the port stays reserved during the agent's slowest step
    # Closing the listener has reset the connection, so Ray retries its request.
    sys.argv[:] = [script, *arguments, f"{_PORT_FLAG}{port}"]
    sys.path[0] = str(Path(script).parent)
    runpy.run_path(script, run_name="__main__")


def _read_flag(arguments: Sequence[str], prefix: str) -> str:
    return next(word.removeprefix(prefix) for word in arguments if word.startswith(prefix))


def _wait_for_parent_death(parent_pid: int) -> None:
    silent_socket, peer = socket.socketpair()  # Windows cannot wait on an empty list
    with silent_socket, peer:
        wait_while_parent_alive([silent_socket], parent_pid)


if __name__ == "__main__":
    if len(sys.argv) > 1:
        _run_agent_on_demand(sys.argv[1], sys.argv[2:], os.getppid())
    else:
        _wait_for_parent_death(os.getppid())
