"""Connecting this process to Ray as a driver, and disconnecting it."""

import contextlib
import logging
import os
import socket
from collections.abc import Callable

from skerry.shared.errors import WorkerError
from skerry.workers.pools.ray import compat, jobs
from skerry.workers.pools.ray.environment import make_local_environment

ray = compat.import_ray()

CONNECT_TIMEOUT = 10.0
_DEFAULT_CLIENT_PORT = 10001


def resolve_address(address: str) -> str:
    """Replace "auto" with the value of RAY_ADDRESS, if that names a cluster.

    Raises:
        WorkerError: The address is that of a dashboard, which accepts only jobs.
    """
    if address == "auto" and os.environ.get(jobs.ADDRESS_VARIABLE, "") not in ("", "local"):
        address = os.environ[jobs.ADDRESS_VARIABLE]
    if address.startswith(jobs.DASHBOARD_PREFIXES):
        raise _make_address_error(address, f"{address} accepts only jobs")
    return address


def check_reachable(address: str) -> None:
    """Raise `WorkerError` if `address` accepts no connection. Ray would retry for many minutes."""
    if address == "auto":
        return
    host, _, port = address.removeprefix(jobs.CLIENT_PREFIX).rpartition(":")
    if address.startswith(jobs.CLIENT_PREFIX) and not (host and port.isdecimal()):
        host, port = address.removeprefix(jobs.CLIENT_PREFIX), str(_DEFAULT_CLIENT_PORT)
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=CONNECT_TIMEOUT).close()
    except (OSError, OverflowError, ValueError) as error:
        raise _make_address_error(address, f"cannot connect to {address} ({error})") from None


def check_same_cluster(address: str) -> None:
    """Raise `WorkerError` if this process is connected to another Ray than that at `address`."""
    if address == "auto" or (is_client_connected() and address.startswith(jobs.CLIENT_PREFIX)):
        return
    connected_address = ray.get_runtime_context().gcs_address
    if "://" in address or compat.resolve_address(address) != connected_address:
        raise WorkerError(
            f"address: this process is already connected to the Ray at {connected_address}"
        )


def is_client_connected() -> bool:
    """Return whether this process is connected through Ray Client, and so is on no node."""
    return bool(ray.is_initialized()) and compat.get_driver_node() is None


def connect_driver(address: str, local_token: str | None) -> Callable[[], None]:
    """Call `ray.init`, and return the function that undoes it. A failure is undone at once.

    Args:
        address: The head's "host:port", "ray://host:port", or "auto".
        local_token: The token of a Ray that skerry started. If None, the user's RAY_* apply.
    """
    with contextlib.ExitStack() as cleanup:
        cleanup.enter_context(compat.silence_worker_messages())
        cleanup.callback(compat.reload_configuration)
        with compat.preserve_process_state(), compat.disable_uv_upload():
            if local_token:
                _connect_to_local_ray(address, local_token)
            else:
                compat.reload_configuration()
                _initialize_ray(address)
        node = compat.get_driver_node()
        deferred_cleanup = cleanup.pop_all()

    def disconnect_driver() -> None:
        if compat.get_driver_node() is node:  # otherwise the user has called ray.shutdown()
            ray.shutdown()
        deferred_cleanup.close()

    return disconnect_driver


def _connect_to_local_ray(address: str, token: str) -> None:
    """Connect on loopback and with `token`, since a driver listens for connections too."""
    with compat.bind_driver_to_loopback():
        compat.set_ray_variables(make_local_environment(token))
        compat.reload_configuration()
        compat.require_token_authentication()
        _initialize_ray(address)


def _initialize_ray(address: str) -> None:
    try:
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except BaseException as error:
        ray.shutdown()
        if isinstance(error, Exception):
            problem = f"cannot join the Ray at {address}: {error}"
            raise _make_address_error(address, problem) from None
        raise


def _make_address_error(address: str, problem: str) -> WorkerError:
    if "://" in address:
        problem += f"\n\nTo run the program as a job: {jobs.format_submit_command(address)}"
    return WorkerError(f"address: {problem}")
