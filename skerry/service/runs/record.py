"""The persistent record of a run, and its file format, `run.json` format 1.

Every later release must read that format. Its keys are written out in this module and nowhere
else, so renaming a field of `RunRecord` or `Resources` does not change it.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Literal, Required

from pydantic import TypeAdapter
from typing_extensions import TypedDict

from skerry.service.models import RunStatus
from skerry.service.runs.child_process import ProcessIdentity
from skerry.workers.pools.resources import Resources


def get_utc_time() -> datetime:
    return datetime.now(UTC)


@dataclass(frozen=True)
class RunRequirements:
    """The settings of a run that the service itself uses.

    Attributes:
        resources: Resources of each worker, or None if the spec does not set them.
        time_limit_seconds: Limit on the running time, summed over all starts.
    """

    workers: Literal["auto"] | int = "auto"
    resources: Resources | None = None
    time_limit_seconds: float | None = None


@dataclass(frozen=True)
class RunRecord:
    """The part of a run's state that is not in its store.

    Attributes:
        spec_path: Path of the spec among the uploaded files.
        options: Keywords that override the spec's keys, except `retry_failed`.
        queued_at: Time of the submission or the latest resume, which orders the queue.
        process: The coordinator process, while the run has one.
        retry_failed: Option of the current start. It is cleared after the retry, or at the end.
    """

    id: str
    name: str
    spec_path: str = ""
    options: Mapping[str, object] = field(default_factory=dict)
    requirements: RunRequirements = RunRequirements()
    submitted_at: datetime = field(default_factory=get_utc_time)
    queued_at: datetime = field(default_factory=get_utc_time)
    status: RunStatus = "queued"
    error: str | None = None
    process: ProcessIdentity | None = None
    retry_failed: bool | None = None


def split_retry_failed(options: Mapping[str, object]) -> tuple[dict[str, object], bool | None]:
    """Return `options` without `retry_failed`, and the value of that option or None."""
    other_options = dict(options)
    retry_failed = other_options.pop("retry_failed", None)
    return other_options, None if retry_failed is None else bool(retry_failed)


class _RunJsonV1(TypedDict, total=False):
    """The stored keys, in their stored order. Do not rename or reorder them."""

    format: Literal[1]
    id: Required[str]
    name: Required[str]
    spec: str
    options: dict[str, object]
    workers: Literal["auto"] | int
    resources: dict[str, float]
    submitted: datetime
    queued: datetime
    state: RunStatus
    error: str | None
    seconds: float | None
    process: tuple[int, float] | None
    retry_failed: bool | None


_RUN_JSON_V1 = TypeAdapter(_RunJsonV1)


def serialize_record(record: RunRecord) -> str:
    """Return the contents of `run.json` for `record`."""
    process = record.process
    document: _RunJsonV1 = {
        "format": 1,
        "id": record.id,
        "name": record.name,
        "spec": record.spec_path,
        "options": dict(record.options),
        "workers": record.requirements.workers,
        "resources": _serialize_resources(record.requirements.resources),
        "submitted": record.submitted_at,
        "queued": record.queued_at,
        "state": record.status,
        "error": record.error,
        "seconds": record.requirements.time_limit_seconds,
        "process": (process.pid, process.create_time) if process else None,
    }
    if record.retry_failed is not None:
        document["retry_failed"] = record.retry_failed
    return _RUN_JSON_V1.dump_json(document).decode()


def parse_record(text: str | bytes) -> RunRecord:
    """Parse the contents of `run.json`. Raise `ValueError` if they are invalid."""
    document = _RUN_JSON_V1.validate_json(text)
    # An earlier release stored `retry_failed` among the options.
    options, retry_failed = split_retry_failed(document.get("options", {}))
    if retry_failed is None:
        retry_failed = document.get("retry_failed")
    process = document.get("process")
    return RunRecord(
        id=document["id"],
        name=document["name"],
        spec_path=document.get("spec", ""),
        options=options,
        requirements=RunRequirements(
            workers=document.get("workers", "auto"),
            resources=_parse_resources(document.get("resources", {})),
            time_limit_seconds=document.get("seconds"),
        ),
        submitted_at=document.get("submitted", get_utc_time()),
        queued_at=document.get("queued", get_utc_time()),
        status=document.get("state", "queued"),
        error=document.get("error"),
        process=ProcessIdentity(pid=process[0], create_time=process[1]) if process else None,
        retry_failed=retry_failed,
    )


def _serialize_resources(resources: Resources | None) -> dict[str, float]:
    if resources is None:
        return {}
    return {"cpus": resources.cpus, "gpus": resources.gpus, "memory": resources.memory}


def _parse_resources(amounts: Mapping[str, float]) -> Resources | None:
    if not amounts:
        return None
    return Resources(
        cpus=amounts.get("cpus", 1), gpus=amounts.get("gpus", 0), memory=amounts.get("memory", 0)
    )
