"""Retaining the directories of a `Command`'s best evaluations, within a bounded disk space.

A run has one directory, with a subdirectory for each retained evaluation and an index that ranks
them. Workers update it under a file lock. Nodes without a shared file system each retain their own
best evaluations, whose union includes the run's best.
"""

import contextlib
import datetime
import hashlib
import json
import logging
import os
import re
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict

import numpy as np

from skerry.shared.errors import InputError
from skerry.shared.file_types import RETENTION_LOCK_NAME
from skerry.shared.objectives import InvalidFitnessError, ObjectiveSpec
from skerry.shared.population import OBJECTIVE, OK, STATUS, VIOLATION, Array, allocate_scores
from skerry.workers.evaluation.command_io import copy_smallest_files, list_regular_files
from skerry.workers.evaluation.score_writer import ScoreWriter

MAX_BEST_DIRECTORY_BYTES = 500_000_000
INDEX_FILE_NAME = "index.json"

_MANIFEST_FILE_NAME = ".skerry-manifest.json"
"""In an evaluation's directory, the size and modification time of each file that was copied."""
_INDEX_LOCK_NAME = ".index.lock"
"""Not `RETENTION_LOCK_NAME`, which must persist: on Windows, a release deletes the file."""
_LOCK_POLL_SECONDS = 0.005
_TIMESTAMP_FORMAT = "%Y%m%dT%H%M%S.%fZ"
_TIMESTAMP_PATTERN = r"\d{8}T\d{6}\.\d{6}Z"
_MAX_LABEL_LENGTH = 100

_logger = logging.getLogger("skerry")


class _IndexEntry(TypedDict):
    directory: str
    genome: object
    fitness: dict[str, float]
    violation: float


def open_run_directory(parent: Path, run_name: str, is_resumed: bool) -> Path:
    """Create a run's directory in `parent`, or return the latest one if the run is resumed.

    An earlier run may have had another fitness, so a new run never ranks or deletes its entries.
    """
    name_pattern = re.compile(f"{re.escape(run_name)}_{_TIMESTAMP_PATTERN}")
    try:
        parent.mkdir(parents=True, exist_ok=True)
        existing_paths = [path for path in parent.iterdir() if name_pattern.fullmatch(path.name)]
        if is_resumed and existing_paths:
            return max(existing_paths)
        timestamp = datetime.datetime.now(datetime.UTC).strftime(_TIMESTAMP_FORMAT)
        directory = parent / f"{run_name}_{timestamp}"
        directory.mkdir()
        (directory / RETENTION_LOCK_NAME).touch()
    except OSError as error:
        raise InputError(
            f"best_directory: expected a writable directory, got {parent}: {error.strerror}"
        ) from None
    return directory


@dataclass
class BestDirectories:
    """The retained directories of one run.

    Attributes:
        run_directory: The result of `open_run_directory`.
        max_count: The number of evaluations to retain.
        objective_spec: The objectives and output constraints by which they are ranked.
        select_best: Returns the row indices of the given number of best scores, best first.
    """

    run_directory: Path
    max_count: int
    objective_spec: ObjectiveSpec
    select_best: Callable[[Array, int], Array]
    _has_warned: bool = False

    def retain_if_best(self, source: Path, genome: object, returned: object) -> None:
        """Copy an evaluation's directory if it ranks among the best, and delete the displaced one.

        An I/O error is logged, because it must not cost the evaluation.
        """
        entry = self._create_entry(genome, returned)
        if entry is None:
            return
        try:
            with self._lock_run_directory():
                self._insert_entry(entry, source)
        except OSError as error:
            if not self._has_warned:
                _logger.warning("skerry cannot retain a best evaluation's directory: %s", error)
            self._has_warned = True

    def _create_entry(self, genome: object, returned: object) -> _IndexEntry | None:
        """Score `returned` as the evaluator will. Return None if the evaluation fails."""
        spec = self.objective_spec
        try:
            values = np.array(spec.parse_values(returned), np.float64).reshape(1, -1)
        except InvalidFitnessError:
            return None
        scores = allocate_scores(1, len(spec.objectives))
        ScoreWriter(spec, scores).write_scores(values)
        if scores[0, STATUS] != OK:
            return None
        fitness = dict(zip(spec.objectives, values[0].tolist(), strict=False))
        label = "_".join(f"{name}={value:.6g}" for name, value in fitness.items())
        label = re.sub(r"[^\w=.+-]", "-", label, flags=re.ASCII)[:_MAX_LABEL_LENGTH]
        digest = hashlib.sha256(json.dumps(genome).encode()).hexdigest()[:8]
        return {
            "directory": f"{label}_{digest}",
            "genome": genome,
            "fitness": fitness,
            "violation": float(scores[0, VIOLATION]),
        }

    @contextlib.contextmanager
    def _lock_run_directory(self) -> Iterator[None]:
        import filelock  # slow to import, and most runs have no command

        self.run_directory.mkdir(parents=True, exist_ok=True)  # on another node
        (self.run_directory / RETENTION_LOCK_NAME).touch()
        lock = filelock.FileLock(self.run_directory / _INDEX_LOCK_NAME)
        with contextlib.ExitStack() as stack:
            # Some network file systems have no locks.
            with contextlib.suppress(OSError, NotImplementedError):
                stack.enter_context(lock.acquire(poll_interval=_LOCK_POLL_SECONDS))
            yield

    def _insert_entry(self, new_entry: _IndexEntry, source: Path) -> None:
        entries = self._read_index()
        if any(entry["genome"] == new_entry["genome"] for entry in entries):
            return  # a repeated evaluation, such as a check of the fitness function
        entries.append(new_entry)
        indices = self.select_best(self._compute_scores(entries), self.max_count).tolist()
        is_retained = len(entries) - 1 in indices
        if is_retained:
            _copy_directory(source, self.run_directory / new_entry["directory"])
        displaced = [entry for index, entry in enumerate(entries[:-1]) if index not in indices]
        if is_retained or displaced:
            temporary_path = self.run_directory / f".{INDEX_FILE_NAME}.{os.getpid()}"
            text = json.dumps([entries[index] for index in indices], indent=2)
            temporary_path.write_text(text + "\n", encoding="utf-8")
            temporary_path.replace(self.run_directory / INDEX_FILE_NAME)
        for entry in displaced:
            _delete_copied_files(self.run_directory / entry["directory"])

    def _read_index(self) -> list[_IndexEntry]:
        """Return the entries whose directories still exist; none if the index is not valid."""
        names = {path.name for path in self.run_directory.iterdir() if not path.is_symlink()}
        try:
            # The file monitor would record a file that is only read as an input of the fitness.
            with (self.run_directory / INDEX_FILE_NAME).open("r+", encoding="utf-8") as file:
                entries: list[_IndexEntry] = json.load(file)
            self._compute_scores(entries)
            return [entry for entry in entries if entry["directory"] in names and "genome" in entry]
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            return []

    def _compute_scores(self, entries: list[_IndexEntry]) -> Array:
        spec = self.objective_spec
        scores = allocate_scores(len(entries), len(spec.objectives))
        for score, entry in zip(scores, entries, strict=True):
            score[VIOLATION] = entry["violation"]
            score[OBJECTIVE:] = spec.signs * [entry["fitness"][name] for name in spec.objectives]
        return scores


def _copy_directory(source: Path, destination: Path) -> None:
    """Copy the files and write their manifest. After an error, no partial copy remains."""
    _delete_copied_files(destination)  # left by a worker that was killed before it wrote the index
    destination.mkdir()
    try:
        copy_smallest_files(source, destination, MAX_BEST_DIRECTORY_BYTES)
        manifest = {
            path.relative_to(destination).as_posix(): _read_stamp(path)
            for path in list_regular_files(destination)
        }
        (destination / _MANIFEST_FILE_NAME).write_text(json.dumps(manifest), encoding="utf-8")
    except OSError:
        shutil.rmtree(destination, ignore_errors=True)
        raise


def _delete_copied_files(directory: Path) -> None:
    """Delete the files in the manifest. Those that the user has added or edited remain."""
    manifest_path = directory / _MANIFEST_FILE_NAME
    try:
        with manifest_path.open("r+", encoding="utf-8") as file:
            manifest = json.load(file)
    except (FileNotFoundError, ValueError):
        return
    emptied_directories = {directory}
    for path in list_regular_files(directory):
        relative_path = path.relative_to(directory)
        if path == manifest_path or manifest.get(relative_path.as_posix()) == _read_stamp(path):
            path.unlink()
            emptied_directories.update(directory / parent for parent in relative_path.parents)
    for path in sorted(emptied_directories, reverse=True):
        with contextlib.suppress(OSError):  # it is not empty
            path.rmdir()


def _read_stamp(path: Path) -> list[int]:
    status = path.stat()
    return [status.st_size, status.st_mtime_ns]
