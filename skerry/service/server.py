"""The HTTP servers behind `skerry serve` and `skerry show --web`."""

import html
import ipaddress
import os
import signal
import socket
import tempfile
import threading
import webbrowser
from collections.abc import Sequence
from pathlib import Path
from types import FrameType

import uvicorn
from fastapi import FastAPI

from skerry.api.config import validate_options
from skerry.service.data_directory import TOKEN_VARIABLE, DataDirectory, generate_token
from skerry.service.logs import configure_json_logging, logger
from skerry.service.runs.run import LocalRun
from skerry.service.runs.supervisor import Supervisor
from skerry.service.web.app import create_app
from skerry.shared.errors import InputError, ServiceError
from skerry.shared.operating_system import HAS_TERMINATION_SIGNAL, has_desktop
from skerry.workers.pools.ray.jobs import find_job_address

_STORE_POLL_SECONDS = 0.5
_LOOPBACK_BY_WILDCARD = {"0.0.0.0": "127.0.0.1", "::": "::1"}


class _Server(uvicorn.Server):
    """A uvicorn server that ends the application's event streams when it shuts down."""

    def __init__(
        self, app: FastAPI, certificate_path: Path | None = None, key_path: Path | None = None
    ) -> None:
        self._app = app
        config = uvicorn.Config(
            app,
            ws="none",
            timeout_graceful_shutdown=3,
            ssl_certfile=certificate_path,
            ssl_keyfile=key_path,
            log_config=None,
            access_log=False,
            server_header=False,
        )
        super().__init__(config)
        try:
            self.config.load()
        except OSError as error:
            raise InputError(f"--certificate and --key cannot be loaded: {error}") from None

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Start the shutdown. Unlike the base method, do not raise the signal again after it."""
        self._app.state.shutdown_event.set()
        self.should_exit = True


def run_service(
    *,
    directory: Path | None,
    host: str,
    port: int,
    ray_address: str | None,
    certificate_path: Path | None,
    key_path: Path | None,
) -> None:
    """Serve the API and the dashboard, and execute queued runs, until SIGINT or SIGTERM."""
    if not HAS_TERMINATION_SIGNAL:
        raise ServiceError(
            "the service is not available on Windows, which has no signal that lets a stopped run "
            "write its store; start it in WSL or in a container"
        )
    validate_options({"address": ray_address})
    if key_path and not certificate_path:
        raise InputError("--key: requires --certificate")
    configure_json_logging()
    data_directory = DataDirectory(directory)
    data_directory.acquire_lock()
    token = data_directory.load_token()
    supervisor = Supervisor(data_directory, ray_address or find_job_address())
    tempfile.tempdir = str(data_directory.scratch_path)  # Starlette spools uploads to it
    app = create_app(supervisor, token, data_directory.scratch_path)
    server = _Server(app, certificate_path, key_path)
    with _create_listener(host, port) as listener:
        url = _format_url(listener, use_tls=bool(certificate_path))
        link = f"{url}#token={token}"
        data_directory.write_link(link)
        is_loopback = ipaddress.ip_address(listener.getsockname()[0]).is_loopback
        if not (certificate_path or is_loopback):
            logger.warning("without TLS, the token is sent unencrypted", extra={"host": host})
        logger.info("listening", extra={"url": url, "folder": str(data_directory.path)})
        printed_url = url if os.environ.get(TOKEN_VARIABLE) else link
        print(f"skerry is listening at {printed_url}", flush=True)
        supervisor.start()
        app.state.analyzer.start()
        try:
            server.run([listener])
        finally:
            # A second signal must not interrupt the runs while they write their stores.
            for signal_number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(signal_number, signal.SIG_IGN)
            supervisor.close()


class _StoreRegistry:
    """A `RunRegistry` of local stores. The run list shows them in the order of `store_paths`."""

    def __init__(self, store_paths: Sequence[Path]) -> None:
        has_unique_names = len({path.name for path in store_paths}) == len(store_paths)
        runs = [
            LocalRun(path, f"local{index or ''}", path.name if has_unique_names else str(path))
            for index, path in enumerate(store_paths)
        ]
        self.runs = {run.id: run for run in reversed(runs)}

    def poll_stores(self, shutdown_event: threading.Event) -> None:
        while not shutdown_event.wait(_STORE_POLL_SECONDS):
            for run in self.runs.values():
                run.refresh_progress()


def serve_stores(store_paths: Sequence[Path], port: int) -> None:
    """Serve a read-only dashboard of local stores on loopback, until SIGINT or SIGTERM."""
    registry = _StoreRegistry(store_paths)
    token = generate_token()
    with (
        _create_listener("127.0.0.1", port) as listener,
        tempfile.TemporaryDirectory() as scratch_directory,
    ):
        app = create_app(registry, token, Path(scratch_directory))
        link = f"{_format_url(listener, use_tls=False)}#token={token}"
        print(f"The dashboard is at {link}\nCtrl-C stops the dashboard, not the run.", flush=True)
        _open_browser(link, Path(scratch_directory))
        shutdown_event = app.state.shutdown_event
        threading.Thread(target=registry.poll_stores, args=(shutdown_event,), daemon=True).start()
        _Server(app).run([listener])


def _open_browser(link: str, scratch_path: Path) -> None:
    """Open `link` through a redirect file, because all users can read a process's arguments."""
    redirect_path = scratch_path / "open.html"
    page = f'<meta http-equiv="refresh" content="0; url={html.escape(link)}">'
    redirect_path.write_text(page, encoding="utf-8")
    if has_desktop():
        uri = redirect_path.as_uri()
        threading.Thread(target=webbrowser.open, args=(uri,), daemon=True).start()


def _create_listener(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        raise ServiceError(f"cannot listen on {host} at port {port}: {error}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # connections inherit it
    return listener


def _format_url(listener: socket.socket, use_tls: bool) -> str:
    host, port = listener.getsockname()[:2]
    host = _LOOPBACK_BY_WILDCARD.get(host, host)
    if ":" in host:
        host = f"[{host}]"
    scheme = "https" if use_tls else "http"
    return f"{scheme}://{host}:{port}/"
