"""Serializing a job for workers or a subprocess, and deserializing it there.

Besides the pickle, workers need the user's source files, for modules that are imported only when
the function runs, and the data files that the job names. `file_bundle.py` sends those.
"""

import functools
import os
import pickle
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from skerry.workers.inspection.modules import (
    compile_source,
    is_installed,
    list_imports,
    read_sources,
)
from skerry.workers.packaging.job_pickler import JobPickler, pickle_job
from skerry.workers.packaging.path_remapping import PathId, PathRemappingUnpickler, make_path_id
from skerry.workers.packaging.referenced_names import (
    MAX_NAME_COUNT,
    find_names_in_code,
    find_shell_variables,
    find_variables_in_bytes,
    is_candidate_name,
)

# Every run with workers="auto" takes a snapshot, although most stay in one process.
MAX_SNAPSHOT_SECONDS = 0.25
MAX_SNAPSHOT_BYTES = 2**28
MIN_DEFERRED_BUFFER_BYTES = 2**20
"""A snapshot refers to a constant buffer of this size or more, and copies it only if it is used."""
OBJECTS_PER_CLOCK_READING = 1024


@dataclass(frozen=True)
class SerializedJob:
    """A pickled job, and what it depends on.

    Attributes:
        buffers: The pickle's out-of-band data.
        sources: The source text of the user's modules, by path.
        referenced_names: The strings in the job that could name a file or an environment variable.
        packages: The installed packages that the job's code imports.
    """

    pickle_bytes: bytes
    buffers: list[bytes]
    sources: dict[Path, bytes]
    referenced_names: set[str]
    packages: set[str]

    @property
    def byte_count(self) -> int:
        return len(self.pickle_bytes) + sum(map(len, self.buffers))


def serialize_job(job: object) -> SerializedJob:
    """Serialize `job` for workers, or raise a `WorkerError` that names an unpicklable object."""
    return _pickle_for_workers(job, _WorkerPickler).create_serialized_job()


def take_snapshot(job: object, has_state: bool) -> Callable[[], SerializedJob] | None:
    """Pickle `job` now, and return a function that completes `serialize_job` for that state.

    Return None if `job` exceeds `MAX_SNAPSHOT_SECONDS` or `MAX_SNAPSHOT_BYTES`.

    Args:
        has_state: False if the job does not modify its large arrays, which then need no copy yet.
    """
    try:
        pickler = _pickle_for_workers(job, functools.partial(_SnapshotPickler, has_state))
    except _SnapshotTooLarge:
        return None
    return pickler.create_serialized_job


def deserialize_job(
    pickle_bytes: bytes, buffers: Sequence[bytes], path_map: Mapping[str, str]
) -> Any:
    """Unpickle a job on a worker.

    Args:
        path_map: The location of each file on this node, by its absolute path in the job.
    """
    return PathRemappingUnpickler(pickle_bytes, buffers, path_map).load()


def serialize_for_subprocess(function: object) -> bytes:
    """Serialize `function` for `pickle.loads` in another process on this machine."""
    pickler = pickle_job(
        function, JobPickler, destination="a subprocess", alternative="omit evaluation_timeout"
    )
    return pickler.file.getvalue()


def _pickle_for_workers(
    job: object, create_pickler: Callable[[], "_WorkerPickler"]
) -> "_WorkerPickler":
    return pickle_job(job, create_pickler, destination="workers", alternative="use workers=0")


class _WorkerPickler(JobPickler):
    """Also collects candidate names from the job's data, and marks its paths for remapping."""

    def __init__(
        self, buffer_callback: Callable[[pickle.PickleBuffer], bool] | None = None
    ) -> None:
        super().__init__(buffer_callback)
        self._deferred_buffers: list[pickle.PickleBuffer] = []
        self._names: set[str] = set()

    def create_serialized_job(self) -> SerializedJob:
        module_names = self.module_names.union(*map(list_imports, self.code_objects))
        sources = read_sources(module_names)
        code_objects = [*self.code_objects, *filter(None, map(compile_source, sources.values()))]
        packages = {name.partition(".")[0] for name in module_names} - sys.stdlib_module_names
        return SerializedJob(
            pickle_bytes=self.file.getvalue(),
            buffers=[buffer.raw().tobytes() for buffer in self._deferred_buffers],
            sources=sources,
            referenced_names=self._names.union(*map(find_names_in_code, code_objects)),
            packages=set(filter(is_installed, packages)),
        )

    def reduce_ray_handle(self, handle: object) -> object:
        """Use Ray's pickler, which records the owner that `ray.get` needs to resolve `handle`."""
        ray_pickle = sys.modules["ray"].cloudpickle
        return ray_pickle.loads, (ray_pickle.dumps(handle),)

    def persistent_id(self, obj: object) -> PathId | None:
        if type(obj) is bytes:
            self._names.update(find_variables_in_bytes(obj))
        if not (type(obj) is str or isinstance(obj, Path)):
            return None
        text = str(obj)
        if "$" in text:
            self._names.update(find_shell_variables(text))
        if not is_candidate_name(text):
            return None
        if len(self._names) < MAX_NAME_COUNT:
            self._names.add(text)
        return make_path_id(obj) if os.path.isabs(text) else None  # noqa: PTH117 (faster)


class _SnapshotTooLarge(BaseException):
    """Not an `Exception`, which `pickle_job` would report as an unpicklable object."""


class _SnapshotPickler(_WorkerPickler):
    """Raises `_SnapshotTooLarge` at the limits on time and size."""

    def __init__(self, has_state: bool) -> None:
        super().__init__(self._handle_buffer)
        self._has_state = has_state
        self._deadline = time.process_time() + MAX_SNAPSHOT_SECONDS
        self._object_count = 0

    def persistent_id(self, obj: object) -> PathId | None:
        self._object_count += 1
        is_check_due = self._object_count % OBJECTS_PER_CLOCK_READING == 0
        if is_check_due and time.process_time() > self._deadline:
            raise _SnapshotTooLarge
        return super().persistent_id(obj)

    def _handle_buffer(self, buffer: pickle.PickleBuffer) -> bool:
        """Return True to copy `buffer` into the pickle, or keep it and return False."""
        byte_count = buffer.raw().nbytes
        if byte_count >= MIN_DEFERRED_BUFFER_BYTES and not self._has_state:
            self._deferred_buffers.append(buffer)
            return False
        if self.file.tell() + byte_count > MAX_SNAPSHOT_BYTES:
            raise _SnapshotTooLarge
        return True
