"""Assembly of the FastAPI application, for a service or for read-only local stores."""

import contextlib
import importlib.util
import mimetypes
import threading
from collections.abc import AsyncIterator
from importlib import metadata
from pathlib import Path

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    ProcessCollector,
    generate_latest,
)

from skerry.service.analysis.analyzer import Analyzer
from skerry.service.analysis.queries import TopQuery
from skerry.service.runs.supervisor import StateConflictError, Supervisor
from skerry.service.web import analysis_routes, control_routes, read_routes
from skerry.service.web.auth import STATIC_PREFIX, AuthMiddleware
from skerry.service.web.dependencies import RunRegistry
from skerry.service.web.metrics import MetricsCollector, RequestMetricsMiddleware
from skerry.service.web.responses import describe_errors, describe_success
from skerry.shared.errors import InputError

_DASHBOARD_PATH = Path(__file__).parent.parent / "dashboard"

_BEARER_SCHEME = Depends(HTTPBearer(auto_error=False))
"""Declares the token in the OpenAPI schema. `AuthMiddleware` enforces it."""


def create_app(run_registry: RunRegistry, token: str, scratch_path: Path) -> FastAPI:
    """Create the application. It is read-only unless `run_registry` is a `Supervisor`.

    Setting `app.state.shutdown_event` ends all event streams.
    """
    app: FastAPI = FastAPIOffline(
        title="skerry",
        version=metadata.version("skerry"),
        redoc_url=None,
        static_url=f"{STATIC_PREFIX}docs",
        redirect_slashes=False,
        lifespan=_manage_analyzer,
    )
    app.state.run_registry = run_registry
    app.state.analyzer = Analyzer()
    app.state.scratch_path = scratch_path
    app.state.shutdown_event = threading.Event()
    app.add_middleware(AuthMiddleware, token=token)
    app.include_router(read_routes.router, dependencies=[_BEARER_SCHEME])
    app.include_router(analysis_routes.router, dependencies=[_BEARER_SCHEME])
    if isinstance(run_registry, Supervisor):
        app.include_router(control_routes.router, dependencies=[_BEARER_SCHEME])
        _add_monitoring(app, run_registry)
    _add_dashboard(app)
    for error_type in (InputError, StateConflictError, RequestValidationError):
        app.add_exception_handler(error_type, _handle_request_error)
    app.add_exception_handler(405, _handle_method_not_allowed)
    return app


@contextlib.asynccontextmanager
async def _manage_analyzer(app: FastAPI) -> AsyncIterator[None]:
    with contextlib.closing(app.state.analyzer) as analyzer:
        registry = app.state.run_registry
        if not isinstance(registry, Supervisor):  # read the store while the browser starts
            *_, run = registry.runs.values()
            analyzer.submit_query(run.store_path, run.is_active, TopQuery())
        yield


def _handle_method_not_allowed(request: Request, _: Exception) -> Response:
    """List all methods of the path. Starlette would list only those of its first route."""
    path = getattr(request.scope.get("route"), "path", None)
    methods = ", ".join(request.app.openapi()["paths"].get(path, ["get"])).upper()
    return JSONResponse({"detail": f"expected one of: {methods}"}, 405, {"Allow": methods})


def _handle_request_error(_: Request, error: Exception) -> Response:
    message = str(error)
    if isinstance(error, RequestValidationError):
        first_error = error.errors()[0]
        field_name = first_error["loc"][:2][-1]  # ("body", field, ...), or only ("body",)
        message = f"{field_name}: {first_error['msg'].removeprefix('Value error, ')}"
    message = message.encode(errors="replace").decode()  # JSON input may have a lone surrogate
    status_code = 409 if isinstance(error, StateConflictError) else 422
    return JSONResponse({"detail": message}, status_code)


def _add_monitoring(app: FastAPI, supervisor: Supervisor) -> None:
    registry = CollectorRegistry()
    registry.register(MetricsCollector(supervisor))
    ProcessCollector(registry=registry)
    app.add_middleware(RequestMetricsMiddleware, registry=registry)

    @app.get("/health", name="health", tags=["service"], responses={503: {"model": dict[str, str]}})
    async def check_health(response: Response) -> dict[str, str]:
        """Return 200 while Ray is connected, and 503 otherwise. No token is required."""
        if supervisor.cluster_view.connected:
            return {"status": "ok"}
        response.status_code = 503
        return {"status": "waiting for Ray"}

    @app.get(
        "/metrics",
        name="metrics",
        tags=["service"],
        response_class=Response,
        dependencies=[_BEARER_SCHEME],
        responses=describe_errors(401, 403) | describe_success("text/plain"),
    )
    def get_metrics() -> Response:
        """Return metrics in the Prometheus text format."""
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)


def _add_dashboard(app: FastAPI) -> None:
    @app.get("/", include_in_schema=False)
    async def get_dashboard() -> Response:
        return FileResponse(_DASHBOARD_PATH / "index.html")

    # The Windows registry may say text/plain, which a browser refuses for a module.
    mimetypes.add_type("text/javascript", ".js")
    app.mount(f"{STATIC_PREFIX}plotly", StaticFiles(directory=_find_plotly_assets()))
    app.mount(f"{STATIC_PREFIX}dashboard", StaticFiles(directory=_DASHBOARD_PATH))


def _find_plotly_assets() -> Path:
    """Return the directory of `plotly.min.js`, without importing plotly."""
    module_spec = importlib.util.find_spec("plotly")
    assert module_spec and module_spec.origin, "the extra `service` includes plotly"
    return Path(module_spec.origin).with_name("package_data")
