"""Every use of Ray's private names and undocumented switches.

Hooks are detected by name, not by Ray's version. One that keeps a local Ray on loopback or behind
its token is required: without it, `WorkerError` is raised before Ray starts or connects. A Ray that
has started is checked again by `isolation_check.py`.

Importing this module does not import Ray.
"""

import contextlib
import functools
import json
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from skerry.shared.errors import WorkerError
from skerry.shared.importing import disable_gc
from skerry.workers.pools.ray import agent_stub
from skerry.workers.pools.ray.isolation_check import find_isolation_fault, is_loopback

LOCAL_ONLY_VARIABLES = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # binds to loopback, on Linux too
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # under `uv run`, Ray would upload the working directory
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
    # Before Ray 2.56, unless this is set, `ray.init` prints a warning about it.
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",
}
"""The switches that keep Ray on this machine and off the terminal. Ray reads them on import."""
RESOURCE_OVERRIDE_VARIABLE = "RAY_OVERRIDE_RESOURCES"
"""A JSON object of resource amounts, which replace those that a node detects."""
GCS_METHOD = "/ray.rpc.NodeInfoGcsService/GetClusterId"
"""The gRPC method with which every client begins. It has no arguments, and changes nothing."""

_DASHBOARD_AGENT_FLAG = "--dashboard_agent_command"
_RUNTIME_ENV_AGENT_FLAG = "--runtime_env_agent_command"
_DASHBOARD_AGENT_PORT_NAMES = {
    "DASHBOARD_AGENT_LISTEN_PORT_NAME",
    "METRICS_AGENT_PORT_NAME",
    "METRICS_EXPORT_PORT_NAME",
}
_PORT_NAMES = {*_DASHBOARD_AGENT_PORT_NAMES, "GCS_SERVER_PORT_NAME", "RUNTIME_ENV_AGENT_PORT_NAME"}
_NO_PORT = -1
_REGISTRATION_TIMEOUT = 2.0
_REGISTRATION_POLL_SECONDS = 0.01


@functools.cache
def import_ray() -> ModuleType:
    """Import Ray without its side effects on the user's process."""
    with preserve_process_state(), disable_gc():
        import ray
    module: ModuleType = ray
    return module


@contextlib.contextmanager
def preserve_process_state() -> Iterator[None]:
    """Undo Ray's changes to its environment variables, the SIGTERM handler and `sys.excepthook`."""
    variables = dict(os.environ)
    exception_hook = sys.excepthook
    sigterm_handler = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        sys.excepthook = exception_hook
        if sigterm_handler is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, sigterm_handler)
        set_ray_variables(variables)


def set_ray_variables(environment: Mapping[str, str]) -> None:
    """Copy from `environment` the variables that Ray reads or sets, and unset those it lacks."""
    # One by one: the fitness function may be running on another thread.
    for name in {*os.environ, *environment}:
        if name.startswith("RAY_") or name == "PYTHONBREAKPOINT":
            if name in environment:
                os.environ[name] = environment[name]
            else:
                del os.environ[name]


# Starting a local Ray, in the helper process.


def disable_cloud_probes(home_directory: Path) -> None:
    """Stop a Ray that has this `HOME` from querying cloud metadata addresses.

    Relies on Ray skipping its provider detection if the autoscaler's bootstrap file exists. This
    still holds if the detection moves out of the process that `_disable_unused_services` omits.
    """
    (home_directory / "ray_bootstrap_config.yaml").write_text("{}", encoding="utf-8")


def start_local_node(cpu_count: int, object_store_bytes: int, worker_bytes: int) -> str:
    """Start a single-node Ray as a child of this process, and return its address.

    Relies on the `_memory` keyword of `ray.init`, `RESOURCE_OVERRIDE_VARIABLE` and `GCS_METHOD`.

    Raises:
        WorkerError: Ray would listen beyond loopback, or accept clients without a token. If that
            shows only after the start, the caller must kill Ray's processes.
    """
    with disable_gc():
        import ray  # not `import_ray`: Ray's processes inherit the variables that the import sets

    # In this order: with clusters enabled, Ray finds its address by a route to the internet.
    is_cluster_enabled = _get_required_hook("_private.ray_constants.ENABLE_RAY_CLUSTER")
    if is_cluster_enabled or not is_loopback(ray.util.get_node_ip_address()):
        raise _make_unsupported_error("it would listen on every network interface")
    require_token_authentication()
    # If Ray detects or is given TPUs, it queries a metadata address.
    resources = json.loads(os.environ.get(RESOURCE_OVERRIDE_VARIABLE) or "{}")
    os.environ[RESOURCE_OVERRIDE_VARIABLE] = json.dumps(resources | {"TPU": 0})
    if _find_hook("_raylet.persist_port") is None:
        # This Ray cannot be told that no agent collects metrics, so each worker would log an error.
        os.environ["RAY_BACKEND_LOG_LEVEL"] = "fatal"
    with _disable_unused_services(), _poll_node_registration():
        context = ray.init(
            address="local",
            num_cpus=cpu_count,
            object_store_memory=object_store_bytes,
            _memory=worker_bytes,
            include_dashboard=False,
            log_to_driver=False,
        )
    address = str(context.address_info["gcs_address"])
    if fault := find_isolation_fault(address, GCS_METHOD, os.environ["RAY_AUTH_TOKEN"]):
        raise _make_unsupported_error(fault)
    return address


@contextlib.contextmanager
def _disable_unused_services() -> Iterator[None]:
    """Make a node that starts inside this context omit the processes and servers it does not need.

    Relies on `Node.start_api_server`. The other hooks are used if Ray has them.
    """
    # Even without a dashboard, this process starts, and queries cloud metadata addresses.
    _get_required_hook("_private.node.Node.start_api_server")
    with (
        _override_optional_hook("_private.node.Node", "start_api_server"),
        # One node cannot scale, and workers send their own output. Each monitor would import Ray.
        _override_optional_hook("_private.node.Node", "start_monitor"),
        _override_optional_hook("_private.node.Node", "start_log_monitor"),
        # With `ray[default]`, an agent accepts jobs over HTTP: before Ray 2.54, without a token.
        _override_optional_hook("_private.utils", "get_dashboard_dependency_error", ImportError()),
        _replace_agents_with_stubs(),
    ):
        yield


def _replace_agents_with_stubs() -> contextlib.AbstractContextManager[None]:
    """Make a node that starts inside this context run `agent_stub.py` in place of its agents.

    Relies on `start_ray_process` and on the raylet's flags. It does nothing if Ray lacks that
    function, or has a port file that is not known here.
    """
    start_process = _find_hook("_private.services.start_ray_process")
    port_names = {name for name in dir(_find_hook("_raylet")) if name.endswith("_PORT_NAME")}
    if start_process is None or port_names not in (set(), _PORT_NAMES):
        return contextlib.nullcontext()

    def start_with_stubs(command: list[str], *args: object, **kwargs: object) -> object:
        flags = dict(word.split("=", 1) for word in command if "=" in word)
        if {_DASHBOARD_AGENT_FLAG, _RUNTIME_ENV_AGENT_FLAG} <= flags.keys():
            port_file = _prepare_port_files(flags)
            idle_command = subprocess.list2cmdline(agent_stub.format_idle_command())
            prefix = subprocess.list2cmdline(agent_stub.format_deferring_command(port_file))
            command = [
                *command,  # the last value of a flag applies
                f"{_DASHBOARD_AGENT_FLAG}={idle_command}",
                f"{_RUNTIME_ENV_AGENT_FLAG}={prefix} {flags[_RUNTIME_ENV_AGENT_FLAG]}",
            ]
        return start_process(command, *args, **kwargs)

    return _override_hook("_private.services", "start_ray_process", start_with_stubs)


def _prepare_port_files(raylet_flags: Mapping[str, str]) -> str:
    """Report that the dashboard's agent has no ports. Return the other agent's port file.

    From Ray 2.54, a raylet waits for these files. Relies on `persist_port` and `get_port_filename`.
    """
    raylet = import_ray()._raylet
    directory, node_id = raylet_flags["--session_dir"], raylet_flags.get("--node_id")
    if not hasattr(raylet, "persist_port"):
        return str(Path(directory, "unread_port"))
    for name in _DASHBOARD_AGENT_PORT_NAMES:
        raylet.persist_port(directory, node_id, getattr(raylet, name), _NO_PORT)
    filename = raylet.get_port_filename(node_id, raylet.RUNTIME_ENV_AGENT_PORT_NAME)
    return str(Path(directory, filename))


def _poll_node_registration() -> contextlib.AbstractContextManager[None]:
    """Make a start inside this context continue as soon as its node has registered.

    Ray asks once, too early, and then sleeps for a second. Relies on `get_node` and `GcsClient`,
    and does nothing if Ray lacks either.
    """
    get_node = _find_hook("_private.services.get_node")
    client_class = _find_hook("_raylet.GcsClient")
    if get_node is None or client_class is None:
        return contextlib.nullcontext()

    def get_registered_node(gcs_address: str, *args: object, **kwargs: object) -> object:
        deadline = time.monotonic() + _REGISTRATION_TIMEOUT
        with contextlib.suppress(Exception):  # `get_node` waits too, and reports any failure
            client = client_class(address=gcs_address)
            while time.monotonic() < deadline and not client.get_all_node_info(timeout=1):
                time.sleep(_REGISTRATION_POLL_SECONDS)
        return get_node(gcs_address, *args, **kwargs)

    return _override_hook("_private.services", "get_node", get_registered_node)


def has_local_node_failed() -> bool:
    """Return whether the raylet or the GCS of `start_local_node` has exited.

    Relies on `Node.dead_processes`, and on Ray's names for its process types.
    """
    node = import_ray()._private.worker._global_node
    return any(name in ("raylet", "gcs_server") for name, _ in node.dead_processes())


# Connecting a driver.


def bind_driver_to_loopback() -> contextlib.AbstractContextManager[None]:
    """Make a `ray.init` inside this context listen on loopback only.

    Relies on `ENABLE_RAY_CLUSTER`, which Ray read from the environment when it was imported.

    Raises:
        WorkerError: Ray lacks the constant.
    """
    _get_required_hook("_private.ray_constants.ENABLE_RAY_CLUSTER")
    return _override_hook("_private.ray_constants", "ENABLE_RAY_CLUSTER", False)


def disable_uv_upload() -> contextlib.AbstractContextManager[None]:
    """Stop a `ray.init` inside this context from uploading the directory of a `uv run`.

    Relies on `RAY_ENABLE_UV_RUN_RUNTIME_ENV`, which Ray read when it was imported.

    Raises:
        WorkerError: Ray lacks the constant.
    """
    _get_required_hook("_private.ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV")
    return _override_hook("_private.ray_constants", "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False)


def silence_worker_messages() -> contextlib.AbstractContextManager[None]:
    """Stop Ray from printing worker deaths to standard output, which ignores `log_to_driver`.

    Relies on `print_to_stdstream`, and does nothing if Ray lacks it.
    """
    return _override_optional_hook("_private.worker", "print_to_stdstream")


def reload_configuration() -> None:
    """Make a disconnected Ray read its settings and its token from `os.environ` again.

    Relies on `Config` and `AuthenticationTokenLoader`, which cache them for the process.

    Raises:
        WorkerError: Ray lacks either, and so might use a stale token or authentication mode.
    """
    if not import_ray().is_initialized():
        _get_required_hook("_raylet.Config.initialize")("")
        _get_required_hook("_raylet.AuthenticationTokenLoader.instance")().reset_cache()


def require_token_authentication() -> None:
    """Raise `WorkerError` unless Ray's servers in this process will require a token.

    Relies on `get_authentication_mode` and `AuthenticationMode`.
    """
    mode = _get_required_hook("_raylet.get_authentication_mode")()
    if mode != _get_required_hook("_raylet.AuthenticationMode.TOKEN"):
        raise _make_unsupported_error("it would accept clients without a token")


def resolve_address(address: str) -> str | None:
    """Return `address` in the form of `RuntimeContext.gcs_address`.

    Relies on `canonicalize_bootstrap_address`.
    """
    resolved: str | None = import_ray()._private.services.canonicalize_bootstrap_address(address)
    return resolved


# Querying a connected Ray.


def get_driver_node() -> object:
    """Return an object that identifies the current connection, or None if there is none.

    Relies on `_global_node`, which each `ray.init` replaces.
    """
    return import_ray()._private.worker._global_node


def get_session_directory() -> Path:
    """Return this node's temporary directory for the Ray session.

    Relies on `Node.get_session_dir_path`.
    """
    return Path(import_ray()._private.worker._global_node.get_session_dir_path())


def is_worker_process() -> bool:
    """Return whether this process is a Ray worker, as opposed to a driver.

    Relies on `global_worker.mode`.
    """
    ray = import_ray()
    return bool(ray._private.worker.global_worker.mode == ray.WORKER_MODE)


def query_live_nodes(timeout: float) -> list[dict[str, float]]:
    """Return the resources of each live node, or raise `RayError` after `timeout` seconds.

    Relies on the driver's GCS client, because `ray.nodes` has no timeout.
    """
    ray = import_ray()
    client = getattr(ray._private.worker.global_worker, "gcs_client", None)
    if client is None:  # Ray Client, which never terminates its process
        return [node["Resources"] for node in ray.nodes() if node["Alive"]]
    nodes = client.get_all_node_info(timeout=timeout).values()
    return [dict(node.resources_total) for node in nodes if node.state == node.ALIVE]


def _find_hook(dotted_name: str) -> Any:
    """Return `ray.<dotted_name>`, or None if it does not exist."""
    try:
        return functools.reduce(getattr, dotted_name.split("."), import_ray())
    except AttributeError:
        return None


def _get_required_hook(dotted_name: str) -> Any:
    hook = _find_hook(dotted_name)
    if hook is None:
        raise _make_unsupported_error(f"it lacks ray.{dotted_name}")
    return hook


def _make_unsupported_error(reason: str) -> WorkerError:
    return WorkerError(f"skerry cannot configure Ray {import_ray().__version__} safely: {reason}")


def _override_optional_hook(
    owner_name: str, name: str, result: object = None
) -> contextlib.AbstractContextManager[None]:
    """Make the function `ray.<owner_name>.<name>`, if it exists, only return `result`."""
    if _find_hook(f"{owner_name}.{name}") is None:
        return contextlib.nullcontext()
    return _override_hook(owner_name, name, lambda *_, **__: result)


@contextlib.contextmanager
def _override_hook(module_name: str, name: str, value: object) -> Iterator[None]:
    module = _find_hook(module_name)
    original = getattr(module, name)
    setattr(module, name, value)
    try:
        yield
    finally:
        setattr(module, name, original)
