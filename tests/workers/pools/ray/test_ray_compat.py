"""Without one of the hooks that keep it private, a local Ray is neither started nor joined."""

from unittest import mock

import pytest

import skerry as sk
from skerry.workers.pools.ray import compat
from skerry.workers.pools.ray.driver_connection import connect_driver

ray = compat.import_ray()

LOOPBACK_CONSTANT = "ray._private.ray_constants.ENABLE_RAY_CLUSTER"


@pytest.fixture(autouse=True)
def ray_init(monkeypatch):
    """A mock of `ray.init` in a disconnected process, so that no test here opens a socket."""
    sk.stop_workers()
    monkeypatch.setattr(ray, "init", mock.MagicMock())
    yield ray.init
    monkeypatch.undo()
    compat.reload_configuration()


@pytest.mark.parametrize(
    "hook",
    [
        LOOPBACK_CONSTANT,
        "ray._private.ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV",
        "ray._raylet.Config",
        "ray._raylet.AuthenticationTokenLoader",
        "ray._raylet.get_authentication_mode",
    ],
)
def test_connect_driver_fails_without_required_hook(hook, ray_init, monkeypatch):
    monkeypatch.delattr(hook)
    with pytest.raises(sk.WorkerError, match=f"it lacks {hook}"):
        connect_driver("127.0.0.1:1", local_token="token")
    ray_init.assert_not_called()


def test_connect_driver_succeeds_without_optional_hook(ray_init, monkeypatch):
    monkeypatch.delattr("ray._private.worker.print_to_stdstream")
    disconnect = connect_driver("127.0.0.1:1", local_token="token")
    disconnect()
    ray_init.assert_called_once()


@pytest.mark.parametrize(
    ("is_cluster_enabled", "expected_message"),
    [(True, "every network interface"), (False, "without a token")],
)
def test_start_local_node_fails_if_ray_ignores_a_setting(
    is_cluster_enabled, expected_message, ray_init, monkeypatch
):
    disabled_mode = ray._raylet.AuthenticationMode.DISABLED
    monkeypatch.setattr("ray._raylet.get_authentication_mode", lambda: disabled_mode)
    monkeypatch.setattr(LOOPBACK_CONSTANT, is_cluster_enabled)
    with pytest.raises(sk.WorkerError, match=expected_message):
        compat.start_local_node(cpu_count=1, object_store_bytes=10**8, worker_bytes=10**8)
    ray_init.assert_not_called()


@pytest.fixture
def start_local_node(monkeypatch):
    """Return `compat.start_local_node`, with the settings that the launcher process has."""
    monkeypatch.setattr(LOOPBACK_CONSTANT, False)
    monkeypatch.setenv("RAY_AUTH_MODE", "token")
    monkeypatch.setenv("RAY_AUTH_TOKEN", "token")
    monkeypatch.setenv(compat.RESOURCE_OVERRIDE_VARIABLE, "{}")
    compat.reload_configuration()
    return lambda: compat.start_local_node(1, object_store_bytes=10**8, worker_bytes=10**8)


def test_start_local_node_fails_if_ray_selects_another_address(
    start_local_node, ray_init, monkeypatch
):
    monkeypatch.setattr("ray.util.get_node_ip_address", lambda: "192.0.2.2")
    with pytest.raises(sk.WorkerError, match="every network interface"):
        start_local_node()
    ray_init.assert_not_called()


def test_start_local_node_fails_if_it_cannot_omit_the_probing_process(
    start_local_node, ray_init, monkeypatch
):
    monkeypatch.delattr("ray._private.node.Node.start_api_server")
    with pytest.raises(sk.WorkerError, match=r"it lacks ray\.[\w.]+start_api_server"):
        start_local_node()
    ray_init.assert_not_called()


def test_start_local_node_fails_if_the_started_ray_is_exposed(start_local_node, monkeypatch):
    monkeypatch.setattr(compat, "find_isolation_fault", lambda *_: "it listens on 0.0.0.0")
    with pytest.raises(sk.WorkerError, match=f"Ray {ray.__version__} safely: it listens on"):
        start_local_node()


def test_start_local_node_hides_dashboard_packages_from_ray(
    start_local_node, ray_init, monkeypatch
):
    def initialize_ray(**_):
        assert ray._private.utils.get_dashboard_dependency_error() is not None
        return mock.DEFAULT

    monkeypatch.setattr("ray._private.utils.get_dashboard_dependency_error", lambda: None)
    monkeypatch.setattr(compat, "find_isolation_fault", lambda *_: None)
    ray_init.side_effect = initialize_ray
    start_local_node()
    ray_init.assert_called_once()


def test_compat_does_not_import_ray(run_script):
    script = "import sys, skerry.workers.pools.ray.compat; print('ray' in sys.modules)"
    assert run_script(script).stdout == "False\n"
