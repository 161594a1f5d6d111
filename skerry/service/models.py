"""Request and response bodies of the HTTP API. Their field names are part of that API."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

MAX_UPLOAD_BYTES = 200_000_000
"""The limit on both the compressed and the extracted size of an archive."""
MAX_NAME_LENGTH = 200

RunStatus = Literal["queued", "running", "stopping", "stopped", "finished", "failed"]
ACTIVE_STATUSES: tuple[RunStatus, ...] = ("queued", "running", "stopping")


class Progress(BaseModel):
    """The latest statistics of a run.

    Attributes:
        objective: Name of the objective, or of the first of several.
        direction: Whether that objective is minimized or maximized.
        best: Best fitness so far, or None before the first successful evaluation.
        median: Median fitness of the population, or None if there is none yet.
        feasible: False while no genome satisfies the constraints.
        generations: Number of completed generations.
        evaluations: Number of evaluations, including cache hits.
        reused: Number of cache hits.
        failures: Number of failed evaluations.
        seconds: Running time, summed over all starts of the run.
        seed: Random seed of the run.
        concurrency: Number of simultaneous evaluations for which the search is planned.
        stopped: Why the run ended, as in `Result.stopped`, or None while it is running.
        share: Completed fraction of the run, from 0 to 1, or None if that is unknown.
        workers: Number of workers that the run has.
        utilisation: Fraction of time that the workers were busy, or None if that is unknown.
    """

    objective: str
    direction: Literal["min", "max"]
    best: float | None
    median: float | None
    feasible: Annotated[bool, Field(description="False while no genome satisfies the constraints.")]
    generations: int
    evaluations: int
    reused: int
    failures: int
    seconds: float
    seed: int
    concurrency: int = 1
    stopped: Annotated[str | None, Field(description="The termination criterion that was met.")]
    share: Annotated[float | None, Field(description="The completed fraction of the run.")] = None
    workers: int = 0
    utilisation: float | None = None


class RunView(BaseModel):
    """A snapshot of a run on a service.

    Attributes:
        id: Identifier that the service assigned.
        name: Display name.
        state: "queued", "running", "stopping", "stopped", "finished" or "failed".
        submitted: Time of submission.
        options: Keywords that override the spec's keys.
        error: Error message of a failed run, and otherwise None.
        warning: Latest warning, such as the resource that the run is waiting for, or None.
        progress: Latest statistics, or None before the run has written any.
    """

    id: str
    name: str
    state: RunStatus
    submitted: datetime
    options: dict[str, Any]
    error: Annotated[str | None, Field(description="The error message of a failed run.")]
    warning: Annotated[str | None, Field(description="The latest warning.")]
    progress: Progress | None


class ClusterView(BaseModel):
    """A snapshot of the Ray cluster: its total resources, and the CPUs allocated to runs."""

    connected: bool = False
    error: str | None = None
    nodes: int = 0
    cpus: float = 0
    gpus: float = 0
    cpus_taken: float = 0


class ErrorBody(BaseModel):
    """The body of every error response."""

    detail: str
