"""The fitness function inside a timeout's subprocess. Keep this module's imports light."""

from collections.abc import Callable
from typing import Any

from skerry.shared.file_access import FileAccess
from skerry.shared.tensors import convert_tensors
from skerry.shared.thread_limits import limit_threads
from skerry.workers.evaluation.file_monitor import get_file_monitor
from skerry.workers.evaluation.log_capture import (
    LogCapture,
    LogSettings,
    RecordFields,
    emit_records,
)
from skerry.workers.evaluation.reseeding import reseed_generators

SideEffects = tuple[list[RecordFields], FileAccess]
"""The log records and the file access of one call."""


class SubprocessFunction:
    """Calls the fitness function, and collects its side effects for the parent process.

    Args:
        is_restart: Whether an earlier subprocess has already drawn from the same generators.
        fitness: The user's function or class.
        is_class: Whether `fitness` must be instantiated.
        thread_count: The limit for BLAS and OpenMP.
        log_settings: The parent's logging configuration.
        is_copy: Whether the parent's function is itself a copy, on a worker.
    """

    def __init__(
        self,
        is_restart: bool,
        *,
        fitness: Callable[..., Any],
        is_class: bool,
        thread_count: int,
        log_settings: LogSettings,
        is_copy: bool,
    ) -> None:
        self._log_capture = LogCapture()
        self._log_capture.apply_settings(log_settings)
        self._file_monitor = get_file_monitor()
        self._file_monitor.start_recording()
        function = fitness() if is_class else fitness
        self._function = reseed_generators(function) if is_copy or is_restart else function
        limit_threads(thread_count)

    def __call__(self, *args: object, **kwargs: object) -> object:
        return convert_tensors(self._function(*args, **kwargs))  # the parent needs no GPU

    def take_side_effects(self) -> SideEffects:
        """Return the side effects since the last call of this method."""
        file_access = self._file_monitor.stop_recording(is_single_evaluation=True)
        self._file_monitor.start_recording()
        return self._log_capture.take_records(), file_access


def apply_side_effects(side_effects: SideEffects) -> None:
    """Pass a subprocess's side effects to this process's log handlers and file monitor."""
    records, file_access = side_effects
    emit_records(records)
    if any(file_access):
        get_file_monitor().merge_access(file_access)
