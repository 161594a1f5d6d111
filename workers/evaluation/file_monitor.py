"""Detecting the files that evaluations read and write, through audit events and file times.

A scratch file is one that an evaluation writes and then reads back. Concurrent evaluations that
share a scratch file corrupt each other's results.

This module uses `os.path`: the audit hook runs in every `open()`, where pathlib is too slow.
"""

import contextlib
import functools
import itertools
import os
import re
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

from skerry.shared.file_access import FileAccess, is_system_path, shorten_path

MAX_REPORTED_PATHS = 20_000
MAX_SCANNED_FILES = 2000

_MAX_SCRIPT_LENGTH = 2**16
_MIN_LOG_BYTES = 4096
"""A growing file that is already larger than this counts as a log, whatever its suffix."""
_FILE_CLOCK_LAG_NS = 10_000_000
"""File times come from a clock that is up to one kernel tick behind."""

_CODE_SUFFIXES = (".py", ".pyc", ".nbi", ".nbc")
_LOG_SUFFIXES = (".log", ".out", ".err", ".jsonl", ".csv")
_SCRIPT_SUFFIXES = (".sh", ".bash", ".py")
_PATH_TOKEN_PATTERN = re.compile(r"[\w./+-]+")
_APPEND_REDIRECTION_PATTERN = re.compile(r">>\s*\S+")
_SPAWN_EVENTS = ("subprocess.Popen", "os.system", "os.posix_spawn")
_LOCK_EVENTS = ("fcntl.flock", "fcntl.lockf", "msvcrt.locking")
_MONITORED_EVENTS = frozenset(("open", "os.rename", *_SPAWN_EVENTS, *_LOCK_EVENTS))


class FileMonitor:
    """Records file access. An audit hook cannot be removed, so use `get_file_monitor`."""

    def __init__(self) -> None:
        self.is_recording = False
        self._reported: set[tuple[str, bool]] = set()
        """The `(path, is_output)` pairs that `stop_recording` has already returned."""
        self._run_directory = os.getcwd()
        """The run's working directory. An evaluation may change to another."""
        self._reset_recording()
        sys.addaudithook(self._on_audit_event)

    def start_recording(self) -> None:
        self._reset_recording()
        self.is_recording = True

    def stop_recording(self, is_single_evaluation: bool) -> FileAccess:
        """Stop recording, and return the file access since `start_recording`.

        Args:
            is_single_evaluation: Whether to report scratch files. Across several evaluations, a
                file that is written and then read may be a cache.
        """
        self.is_recording = False
        scratch_paths = set()
        if is_single_evaluation and not self._has_lock:
            scratch_paths = self._scratch_paths.union(self._find_subprocess_scratch_paths())
        return FileAccess(
            inputs=self._select_unreported(self._read_paths - self._written_paths, is_output=False),
            outputs=self._select_unreported(self._written_paths, is_output=True),
            scratch_paths=sorted(scratch_paths),
        )

    def merge_access(self, access: FileAccess) -> None:
        """Add the file access that a subprocess has recorded."""
        self._read_paths.update(map(os.path.abspath, access.inputs))
        self._written_paths.update(map(os.path.abspath, access.outputs))
        self._scratch_paths.update(map(os.path.abspath, access.scratch_paths))

    def forget_reported(self) -> None:
        """Prepare for a new run, to which every path is reported again."""
        self._reported = set()
        self._run_directory = os.getcwd()

    def _reset_recording(self) -> None:
        self._read_paths: set[str] = set()
        self._written_paths: set[str] = set()
        self._truncated_paths: set[str] = set()
        self._scratch_paths: set[str] = set()
        self._stats_before_spawn: dict[str, os.stat_result] = {}
        self._has_lock = False
        self._first_spawn_time_ns: int | None = None

    def _select_unreported(self, paths: set[str], is_output: bool) -> list[str]:
        """Return the paths that have not been reported yet, and mark them as reported."""
        if len(self._reported) > MAX_REPORTED_PATHS:
            return []
        new_paths = [path for path in paths if (path, is_output) not in self._reported]
        self._reported.update((path, is_output) for path in new_paths)
        return sorted(shorten_path(path, self._run_directory) for path in new_paths)

    def _on_audit_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        """Dispatch an event. Python's audit events table defines the positions in `arguments`."""
        if not (self.is_recording and event in _MONITORED_EVENTS):
            return
        if threading.current_thread().name.startswith("skerry "):
            return
        with contextlib.suppress(OSError, TypeError):  # an exception would abort the operation
            if event == "open":
                self._on_open(os.path.abspath(os.fsdecode(arguments[0])), flags=arguments[2])
            elif event == "os.rename":
                self._written_paths.add(os.path.abspath(os.fsdecode(arguments[1])))
            elif event in _LOCK_EVENTS:
                self._has_lock = True
            else:
                directory = arguments[2] if event == "subprocess.Popen" else None
                self._on_spawn(str(arguments[:2]), os.fsdecode(directory or "."))

    def _on_open(self, path: str, flags: int) -> None:
        if is_system_path(path):
            return
        if flags & (os.O_WRONLY | os.O_RDWR):
            self._written_paths.add(path)
            if flags & os.O_TRUNC:
                self._truncated_paths.add(path)
        elif path in self._truncated_paths:
            self._scratch_paths.add(path)
        elif path not in self._written_paths and not path.endswith(_CODE_SUFFIXES):
            spawn_time_ns = self._first_spawn_time_ns
            if spawn_time_ns and os.stat(path).st_mtime_ns >= spawn_time_ns:
                # A subprocess of this evaluation has written the file.
                self._written_paths.add(path)
                self._scratch_paths.add(path)
            else:
                self._read_paths.add(path)

    def _on_spawn(self, command: str, directory: str) -> None:
        """Record the state of each file that a command line or its scripts mention."""
        if self._first_spawn_time_ns is None:
            self._first_spawn_time_ns = time.time_ns() - _FILE_CLOCK_LAG_NS
        self._scratch_paths.update(
            path for path in self._truncated_paths if os.path.basename(path) in command
        )
        paths = _find_referenced_files(command, directory)
        scripts = [_read_script(path) for path in paths if path.endswith(_SCRIPT_SUFFIXES)]
        text = "\n".join([command, *scripts])
        self._has_lock |= "flock" in text
        for path in _find_referenced_files(_APPEND_REDIRECTION_PATTERN.sub("", text), directory):
            self._stats_before_spawn.setdefault(path, os.stat(path))

    def _find_subprocess_scratch_paths(self) -> Iterator[str]:
        """Yield the files whose mtime and atime changed. A subprocess raises no audit events."""
        for path, before in self._stats_before_spawn.items():
            with contextlib.suppress(OSError):
                after = os.stat(path)
                is_written = after.st_ino == before.st_ino and after.st_mtime != before.st_mtime
                is_read = after.st_atime != before.st_atime
                is_log = _is_appended_log(path, before.st_size, after.st_size)
                if is_written and is_read and not is_log:
                    yield path


@functools.cache
def get_file_monitor() -> FileMonitor:
    """Return this process's monitor. The first call installs its audit hook."""
    return FileMonitor()


def _find_referenced_files(text: str, directory: str) -> set[str]:
    """Return the absolute paths of the existing user files that appear as tokens in `text`."""
    tokens = set(_PATH_TOKEN_PATTERN.findall(text)[:MAX_SCANNED_FILES])
    paths = {os.path.abspath(os.path.join(directory, token)) for token in tokens}
    return {path for path in paths if os.path.isfile(path) and not is_system_path(path)}


def _read_script(path: str) -> str:
    with open(path, encoding="utf-8", errors="replace") as file:
        return file.read(_MAX_SCRIPT_LENGTH)


def _is_appended_log(path: str, size_before: int, size_after: int) -> bool:
    is_log = path.endswith(_LOG_SUFFIXES) or size_before > _MIN_LOG_BYTES
    return is_log and size_after > size_before


class FileVersion(NamedTuple):
    """The attributes that reveal a change to a file."""

    mtime_ns: int
    size: int


def scan_files() -> dict[str, FileVersion]:
    """Return the version of each file in the directories where scratch files are likely."""
    entries = itertools.chain(
        _list_files(os.getcwd(), max_depth=2), _list_files(tempfile.gettempdir(), max_depth=0)
    )
    versions = {}
    for entry in entries:
        with contextlib.suppress(OSError):
            stat = entry.stat()
            versions[entry.path] = FileVersion(mtime_ns=stat.st_mtime_ns, size=stat.st_size)
    return versions


def find_rewritten_files(before: dict[str, FileVersion]) -> list[str]:
    """Return the files that changed since an earlier `scan_files`, except logs and stores."""
    after = scan_files()
    rewritten_paths = []
    for path in before.keys() & after.keys():
        is_log = _is_appended_log(path, before[path].size, after[path].size)
        is_store = f"{path.removesuffix('-journal')}.lock" in after
        if before[path] != after[path] and not (is_log or is_store):
            rewritten_paths.append(path)
    return sorted(rewritten_paths)


def _list_files(root: str, max_depth: int) -> Iterator[os.DirEntry[str]]:
    """Yield files breadth first, visiting at most `MAX_SCANNED_FILES` entries.

    Unlike `walk_directory`, this opens no file and never lists a large directory completely.
    """
    queue = [(root, 0)]
    remaining_count = MAX_SCANNED_FILES
    for directory, depth in queue:
        with contextlib.suppress(OSError), os.scandir(directory) as entries:
            for entry in itertools.islice(entries, remaining_count):
                remaining_count -= 1
                if entry.is_file():
                    yield entry
                elif depth < max_depth and not entry.name.startswith((".", "__")):
                    queue.append((entry.path, depth + 1))
