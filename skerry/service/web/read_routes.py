"""The routes that read runs."""

import asyncio
import contextlib
import shutil
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from typing import Literal

from fastapi import APIRouter, Request, Response
from fastapi.responses import FileResponse, PlainTextResponse
from fastapi.sse import EventSourceResponse, ServerSentEvent
from starlette.background import BackgroundTask

from skerry.service.models import RunView
from skerry.service.runs.run import Run
from skerry.service.web.dependencies import RunDependency, RunRegistry
from skerry.service.web.responses import (
    describe_errors,
    describe_success,
    make_json_response,
    translate_store_errors,
)
from skerry.shared.errors import StoreError
from skerry.storage.database import Database
from skerry.storage.reader import load_summary

_EVENT_POLL_SECONDS = 0.2

router = APIRouter(prefix="/api/runs", tags=["runs"], responses=describe_errors(401, 403, 422))


@router.get("", response_model=list[RunView])
async def list_runs(request: Request) -> Response:
    """List all runs, newest first."""
    registry: RunRegistry = request.app.state.run_registry
    views = [run.view_json for run in registry.runs.values()]
    return make_json_response(f"[{','.join(reversed(views))}]")


@router.get("/{id}", response_model=RunView, responses=describe_errors(404))
async def get_run(run: RunDependency) -> Response:
    """Return the status and progress of a run."""
    return make_json_response(run.view_json)


@router.get("/{id}/events", response_class=EventSourceResponse, responses=describe_errors(404))
async def watch_run(
    request: Request, run: RunDependency, detail: bool = False
) -> AsyncIterator[ServerSentEvent]:
    """Send a server-sent event `run` now and after each change, until the run ends.

    With `detail=true`, each follows an event `detail` with the data of the dashboard's panels.
    The fields of that event may change between releases.
    """
    last_sent_json = None
    while not request.app.state.shutdown_event.is_set():
        view_json = run.view_json
        if view_json != last_sent_json:
            if detail:
                detail_json = await asyncio.to_thread(run.read_detail_json)
                yield ServerSentEvent(event="detail", raw_data=detail_json)
            yield ServerSentEvent(event="run", raw_data=view_json)
            last_sent_json = view_json
            # The run may have ended during the send, and then its final view is still to be sent.
            if not run.is_active and run.view_json == last_sent_json:
                return
        await asyncio.sleep(_EVENT_POLL_SECONDS)


@router.get("/{id}/detail", response_model=dict[str, object], responses=describe_errors(404))
def get_detail(run: RunDependency) -> Response:
    """Return the data of the dashboard's overview. The fields may change between releases."""
    return make_json_response(run.read_detail_json())


@router.get("/{id}/result", responses=describe_errors(404, 409))
def get_result(run: RunDependency) -> dict[str, object]:
    """Return the final result, or the result so far, as `skerry show --json` prints it."""
    with translate_store_errors(run):
        return load_summary(run.store_path).to_dict()


@router.get(
    "/{id}/output",
    response_class=Response,
    responses=describe_success("text/plain") | describe_errors(404, 409),
)
def get_output(run: RunDependency) -> Response:
    """Return the end of the run's standard output and standard error."""
    return PlainTextResponse(run.read_output())


@router.get(
    "/{id}/evaluations",
    response_class=Response,
    responses=describe_success("text/csv", "application/octet-stream") | describe_errors(404, 409),
)
def get_evaluations(
    request: Request, run: RunDependency, format: Literal["csv", "parquet"] = "csv"
) -> Response:
    """Return the table that `skerry export` writes.

    If the table contains only the final population, the header `Skerry-Notice` says so.
    """
    with _prepare_download(request, run, format) as (path, response):
        # In this process, exporting a large table would delay all other requests.
        command = [sys.executable, "-P", "-Xutf8", "-m", "skerry", "export"]
        command += [str(run.store_path), str(path)]
        process = subprocess.run(command, capture_output=True, encoding="utf-8")
        stderr = process.stderr.strip()
        if process.returncode:
            raise StoreError(stderr.removeprefix("skerry: "))
    if notice := stderr.rpartition("\n")[2]:
        response.headers["Skerry-Notice"] = notice.encode("ascii", "replace").decode()
    return response


@router.get(
    "/{id}/store",
    response_class=Response,
    responses=describe_success("application/octet-stream") | describe_errors(404, 409),
)
def get_store(request: Request, run: RunDependency) -> Response:
    """Return a copy of the run's store."""
    with (
        _prepare_download(request, run, "db") as (path, response),
        contextlib.closing(Database(run.store_path)) as database,
    ):
        database.copy_to(path)
    return response


@contextlib.contextmanager
def _prepare_download(request: Request, run: Run, suffix: str) -> Iterator[tuple[Path, Response]]:
    """Yield a temporary path to write, and a response that sends that file and then deletes it."""
    directory = Path(tempfile.mkdtemp(dir=request.app.state.scratch_path))
    path = directory / f"{run.id}.{suffix}"
    try:
        response = FileResponse(
            path,
            media_type="text/csv" if suffix == "csv" else "application/octet-stream",
            background=BackgroundTask(shutil.rmtree, directory),
            filename=path.name,
        )
        with translate_store_errors(run):
            yield path, response
    except BaseException:
        shutil.rmtree(directory)
        raise
