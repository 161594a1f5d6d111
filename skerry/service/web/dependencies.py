"""FastAPI dependencies that give routes the application's runs and supervisor."""

from collections.abc import Mapping
from typing import Annotated, Protocol

from fastapi import Depends, HTTPException, Request

from skerry.service.runs.run import Run
from skerry.service.runs.supervisor import Supervisor


class RunRegistry(Protocol):
    """The source of an application's runs: a `Supervisor`, or local stores."""

    @property
    def runs(self) -> Mapping[str, Run]:
        """The runs by id, oldest first."""


# The dependencies are coroutines, so that FastAPI does not send them to its thread pool.


async def _get_run(request: Request, id: str) -> Run:
    registry: RunRegistry = request.app.state.run_registry
    if run := registry.runs.get(id):
        return run
    raise HTTPException(404, "run not found")


async def _get_supervisor(request: Request) -> Supervisor:
    supervisor: Supervisor = request.app.state.run_registry
    return supervisor


RunDependency = Annotated[Run, Depends(_get_run)]
SupervisorDependency = Annotated[Supervisor, Depends(_get_supervisor)]
