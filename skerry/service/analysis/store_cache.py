"""A bounded cache of values that are derived from stores, which may still be changing."""

import contextlib
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

from skerry.shared.errors import StoreError
from skerry.storage import format_v1
from skerry.storage.database import Database

MAX_ENTRY_COUNT = 16
MAX_CACHE_BYTES = 500_000_000
_MAX_BLOCKING_SECONDS = 0.1
"""For an active run, a value that took longer to compute is updated in the background."""
_UPDATE_INTERVAL_FACTOR = 10
"""The minimum interval between background updates of a value, as a multiple of their duration."""

_Value = TypeVar("_Value")


class StoreVersion(NamedTuple):
    """A store's path, and numbers that change with its evaluations."""

    path: Path
    is_active: bool
    counters: tuple[int, ...]


class _Entry(NamedTuple, Generic[_Value]):
    value: _Value
    version: StoreVersion
    byte_count: int
    compute_seconds: float
    finish_time: float


def read_version(path: Path, is_active: bool) -> StoreVersion:
    """An active run's modification time is no use, because it writes its progress every second."""
    if not is_active:
        with contextlib.suppress(OSError):
            return StoreVersion(path, is_active, (path.stat().st_mtime_ns,))
    with contextlib.closing(Database(path)) as database:
        progress = database.read_metadata().get(format_v1.PROGRESS_KEY, {})
        counters = database.read_last_evaluation_id(), progress.get("evaluations", 0)
    return StoreVersion(path, is_active, counters)


class StoreCache(Generic[_Value]):
    """The most recently used values of `compute_value`. The latest one is kept at any size."""

    def __init__(
        self,
        compute_value: Callable[[StoreVersion], _Value],
        measure_bytes: Callable[[_Value], int] = lambda _: 0,
        max_bytes: int = MAX_CACHE_BYTES,
    ) -> None:
        self._compute_value = compute_value
        self._measure_bytes = measure_bytes
        self._max_bytes = max_bytes
        self._entries: dict[Path, _Entry[_Value]] = {}
        """From the least to the most recently used."""
        self._entries_lock = threading.Lock()
        self._compute_lock = threading.Lock()
        """Allows one computation at a time, because each needs much more memory than its value."""

    def get_value(self, version: StoreVersion) -> _Value:
        """Return the value for `version` or, if that is slow for an active run, a recent one."""
        entry = self._get_entry(version.path)
        if entry and entry.version == version:
            return entry.value
        if not (entry and version.is_active and entry.compute_seconds > _MAX_BLOCKING_SECONDS):
            return self._update_entry(version)
        if time.monotonic() - entry.finish_time > _UPDATE_INTERVAL_FACTOR * entry.compute_seconds:
            self.prefetch_value(version)
        return entry.value

    def has_value(self, path: Path) -> bool:
        return path in self._entries

    def prefetch_value(self, version: StoreVersion) -> None:
        """Compute the value on a background thread, unless a computation is in progress."""
        if not self._compute_lock.locked():
            threading.Thread(target=self._try_update, args=(version,), daemon=True).start()

    def _get_entry(self, path: Path) -> _Entry[_Value] | None:
        with self._entries_lock:
            if entry := self._entries.pop(path, None):
                self._entries[path] = entry
            return entry

    def _try_update(self, version: StoreVersion) -> None:
        try:
            self._update_entry(version)
        except StoreError:  # the next request then computes the value, and reports the error
            with self._entries_lock:
                self._entries.pop(version.path, None)

    def _update_entry(self, version: StoreVersion) -> _Value:
        request_time = time.monotonic()
        with self._compute_lock:
            entry = self._get_entry(version.path)
            is_recent = entry and version.is_active and entry.finish_time > request_time
            if entry and (entry.version == version or is_recent):  # from another thread
                return entry.value
            start_time = time.monotonic()
            value = self._compute_value(version)
            byte_count, now = self._measure_bytes(value), time.monotonic()
            with self._entries_lock:
                self._entries.pop(version.path, None)
                self._evict_entries(self._max_bytes - byte_count)
                self._entries[version.path] = _Entry(
                    value, version, byte_count, now - start_time, finish_time=now
                )
        return value

    def _evict_entries(self, max_bytes: int) -> None:
        entries = self._entries
        while entries and (
            len(entries) >= MAX_ENTRY_COUNT
            or sum(entry.byte_count for entry in entries.values()) > max_bytes
        ):
            del entries[next(iter(entries))]
