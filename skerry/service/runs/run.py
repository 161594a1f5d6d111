"""The service's in-memory state of one run: its record, and the progress in its store."""

import contextlib
import dataclasses
import functools
import json
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from skerry.service.data_directory import write_atomically
from skerry.service.logs import logger
from skerry.service.models import ACTIVE_STATUSES, Progress, RunStatus, RunView
from skerry.service.runs.output_log import OutputLog
from skerry.service.runs.record import RunRecord, serialize_record
from skerry.shared.errors import StoreError
from skerry.storage.database import Database
from skerry.storage.reader import is_store_locked, open_store, read_store_metrics
from skerry.workers.pools.resources import Resources

# The entries of a run's directory.
RECORD_FILE_NAME = "run.json"
STORE_FILE_NAME = "run.db"
OUTPUT_FILE_NAME = "output.log"
FILES_DIRECTORY_NAME = "files"

_WAITING_PREFIX = "skerry is waiting"
"""The start of those warnings from the pool that apply only while the run has no worker."""
_PROGRESS_TIMEOUT_SECONDS = 0.05
_DETAIL_TIMEOUT_SECONDS = 10.0


class _CachedDetail(NamedTuple):
    view_json: str
    detail_json: str


class Run:
    """A run that the service manages.

    Attributes:
        view_json: The serialized `RunView`. It is precomputed, so that no request for a run's
            status waits for its store.
    """

    view_json: str

    def __init__(self, record: RunRecord, store_path: Path) -> None:
        self.id = record.id
        self.record = record
        self.store_path = store_path
        self.directory = store_path.parent
        self.output_log = OutputLog(self.directory / OUTPUT_FILE_NAME)
        self.warning: str | None = None
        self.progress: Progress | None = None
        self._store_mtime_ns = 0
        """The store's modification time when `progress` was read."""
        self._is_progress_outdated = False
        """Whether `progress` is from before the current start of the run."""
        self._has_started = False
        self._cached_detail: _CachedDetail | None = None
        self.refresh_progress()
        self.publish_view()

    @property
    def is_active(self) -> bool:
        return self.record.status in ACTIVE_STATUSES

    @functools.cached_property
    def worker_resources(self) -> Resources:
        return self.record.requirements.resources or Resources()

    def publish_view(self) -> None:
        """Recompute `view_json`."""
        record, progress = self.record, self.progress
        if progress and self.is_active and self._is_progress_outdated:
            progress = progress.model_copy(update={"stopped": None, "share": None, "workers": 0})
        time_limit = record.requirements.time_limit_seconds
        if progress and time_limit:  # the coordinator knows only the time left at its start
            fraction = min(1.0, max(progress.share or 0, progress.seconds / time_limit))
            progress = progress.model_copy(update={"share": fraction})
        view = RunView(
            id=record.id,
            name=record.name,
            state=record.status,
            submitted=record.submitted_at,
            options=dict(record.options),
            error=record.error,
            warning=self.warning,
            progress=progress,
        )
        self.view_json = view.model_dump_json()

    def update_record(self, **changes: Any) -> None:
        """Replace fields of the record, publish the view, and write the record to disk."""
        record = dataclasses.replace(self.record, **changes)
        if record.status not in ACTIVE_STATUSES:
            record = dataclasses.replace(record, retry_failed=None)
        self.record = record
        if record.status == "queued":
            self._is_progress_outdated = True
        self._cached_detail = None
        self.publish_view()
        try:
            write_atomically(self.directory / RECORD_FILE_NAME, serialize_record(record))
        except OSError:  # on a full disk, it must still be possible to stop and delete runs
            logger.exception("run record cannot be written", extra={"run": self.id})

    def refresh_progress(self, timeout: float = _PROGRESS_TIMEOUT_SECONDS) -> None:
        """Read the progress from the store, if the store has changed.

        Do nothing if the store does not exist yet, or stays locked for `timeout` seconds.
        """
        with contextlib.suppress(OSError, StoreError):
            mtime_ns = self.store_path.stat().st_mtime_ns
            if mtime_ns == self._store_mtime_ns:
                return
            if progress_json := self._read_metadata("progress", timeout):
                self._set_progress(Progress.model_validate_json(progress_json))
            self._store_mtime_ns = mtime_ns

    def read_detail_json(self) -> str:
        """Return the data of the dashboard's panels. All viewers of an active run share a read."""
        view_json, cached_detail = self.view_json, self._cached_detail
        if cached_detail and cached_detail.view_json == view_json:
            return cached_detail.detail_json
        detail_json = "{}"
        with contextlib.suppress(StoreError):
            detail_json = self._read_metadata("detail", _DETAIL_TIMEOUT_SECONDS) or detail_json
        self._cached_detail = _CachedDetail(view_json, detail_json) if self.is_active else None
        return detail_json

    def check_started(self) -> None:
        """Raise `StoreError` unless the store describes a run, which decoding its rows requires."""
        if not self._has_started:
            with open_store(self.store_path):
                self._has_started = True

    def read_output(self) -> str:
        return self.output_log.read_tail()

    def _set_progress(self, progress: Progress) -> None:
        if progress == self.progress:
            return
        has_advanced = progress.evaluations > (self.progress.evaluations if self.progress else 0)
        if progress.workers and has_advanced and (self.warning or "").startswith(_WAITING_PREFIX):
            self.warning = None
        self.progress = progress
        self._is_progress_outdated = False
        self.publish_view()

    def _read_metadata(self, key: str, timeout: float) -> str | None:
        with contextlib.closing(Database(self.store_path, timeout=timeout)) as database:
            return database.read_metadata_json(key)


class LocalRun(Run):
    """A store that no service manages, for `skerry show --web`. Its status is inferred."""

    def __init__(self, store_path: Path, run_id: str, name: str) -> None:
        Database(store_path).close()  # raise now if the file is not a store
        modified_at = datetime.fromtimestamp(store_path.stat().st_mtime, UTC)
        record = RunRecord(id=run_id, name=name, submitted_at=modified_at)
        super().__init__(record, store_path)

    def refresh_progress(self, timeout: float = _PROGRESS_TIMEOUT_SECONDS) -> None:
        is_running = is_store_locked(self.store_path)
        super().refresh_progress(timeout)
        stop_reason = self.progress.stopped if self.progress else None
        self._is_progress_outdated = bool(stop_reason)
        status = "running" if is_running else _infer_final_status(stop_reason)
        self.record = dataclasses.replace(self.record, status=status)
        self.publish_view()

    def read_output(self) -> str:
        return ""

    def _read_metadata(self, key: str, timeout: float) -> str | None:
        """Derive the entry from the result if the store has none, as for an `Optimizer`."""
        return super()._read_metadata(key, timeout) or json.dumps(
            read_store_metrics(self.store_path)[key]
        )


def _infer_final_status(stop_reason: str | None) -> RunStatus:
    if stop_reason == "error":
        return "failed"
    if stop_reason in (None, "interrupted", "unfinished"):
        return "stopped"
    return "finished"
