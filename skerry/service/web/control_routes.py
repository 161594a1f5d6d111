"""The routes that need a supervisor: those that modify runs, and the cluster's status."""

from pathlib import PurePosixPath
from typing import Annotated

from fastapi import APIRouter, Form, Response, UploadFile
from pydantic import BaseModel

from skerry.api.request_models import build_request_model
from skerry.service.models import MAX_NAME_LENGTH, ClusterView, RunView
from skerry.service.web.dependencies import RunDependency, SupervisorDependency
from skerry.service.web.responses import describe_errors, make_json_response
from skerry.shared.validation import error_context, translate_errors

router = APIRouter(prefix="/api", tags=["runs"], responses=describe_errors(400, 401, 403, 413, 422))

RunOptions = build_request_model(
    "RunOptions", "Keywords that override the spec's keys when a run is submitted.", is_resume=False
)
ResumeOptions = build_request_model(
    "ResumeOptions", "Keywords that may change when a run is resumed.", is_resume=True
)

_OPTIONS_DESCRIPTION = (
    f"A JSON object that overrides the spec's keys: {', '.join(RunOptions.model_fields)}."
)


@router.post("/runs", status_code=201, response_model=RunView)
def submit_run(
    supervisor: SupervisorDependency,
    archive: UploadFile,
    spec: Annotated[str, Form(description="The spec's path in the zip archive.")] = "spec.toml",
    name: Annotated[str, Form(max_length=MAX_NAME_LENGTH)] = "",
    options: Annotated[str, Form(description=_OPTIONS_DESCRIPTION, max_length=10_000)] = "{}",
) -> Response:
    """Queue the run that a spec describes. The service will execute the archive's code."""
    with error_context("options"), translate_errors(list(RunOptions.model_fields)):
        overrides = RunOptions.model_validate_json(options).model_dump(exclude_none=True)
    name = name.strip() or PurePosixPath(spec).stem[:MAX_NAME_LENGTH]
    run = supervisor.submit_run(archive.file, spec, name, overrides)
    return make_json_response(run.view_json, 201)


@router.post("/runs/{id}/stop", response_model=RunView, responses=describe_errors(404))
def stop_run(supervisor: SupervisorDependency, run: RunDependency) -> Response:
    """Stop a run, which saves its state and can be resumed. A run that has ended is unchanged."""
    supervisor.stop_run(run)
    return make_json_response(run.view_json)


@router.post("/runs/{id}/resume", response_model=RunView, responses=describe_errors(404, 409))
def resume_run(
    supervisor: SupervisorDependency,
    run: RunDependency,
    options: ResumeOptions | None = None,  # type: ignore[valid-type]
) -> Response:
    """Queue a stopped or failed run again, or extend a finished one with a higher limit."""
    body: BaseModel | None = options
    supervisor.resume_run(run, body.model_dump(exclude_none=True) if body else {})
    return make_json_response(run.view_json)


@router.delete("/runs/{id}", status_code=204, responses=describe_errors(404, 409))
def delete_run(supervisor: SupervisorDependency, run: RunDependency) -> None:
    """Permanently delete a run that has ended, with its store and files."""
    supervisor.delete_run(run)


@router.get("/cluster", tags=["service"])
async def get_cluster(supervisor: SupervisorDependency) -> ClusterView:
    """Return the connection status and the resources of the Ray cluster."""
    return supervisor.cluster_view
