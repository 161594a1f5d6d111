"""Writing of a run's metrics, which continues while an inline evaluation blocks the driver."""

import threading
import time
from collections.abc import Callable, Mapping

from skerry.shared.jit import read_work_clock
from skerry.storage import format_v1


class MetricsWriter:
    """Holds the latest metrics, which a background thread writes while the driver is blocked.

    Args:
        write: Stores metadata entries. It must be callable from any thread.
        interval: The seconds between background writes.

    Attributes:
        last_step_time: The `time.monotonic()` of the driver's last step, set by its thread. The
            driver is considered blocked after half of `interval` without a step.
    """

    def __init__(self, write: Callable[[Mapping[str, object]], None], interval: float) -> None:
        self.last_step_time = time.monotonic()
        self._write = write
        self._interval = interval
        self._progress: format_v1.StoredProgress | None = None
        self._unsaved_detail: format_v1.StoredDetail | None = None
        """None once it is stored: it is large, so it is written only once."""
        self._snapshot_time = 0.0
        self._lock = threading.Lock()
        self._closed = threading.Event()
        threading.Thread(
            target=self._write_periodically, name="skerry metrics", daemon=True
        ).start()

    def write(self, metrics: format_v1.StoredMetrics) -> None:
        """Store `metrics` now."""
        with self._lock:
            self._write(metrics)
            self._progress = metrics[format_v1.PROGRESS_KEY]
            self._unsaved_detail = None
            self._snapshot_time = read_work_clock()

    def set_snapshot(self, metrics: format_v1.StoredMetrics) -> None:
        """Set the metrics that the background thread stores if the driver becomes blocked."""
        with self._lock:
            self._progress = metrics[format_v1.PROGRESS_KEY]
            self._unsaved_detail = metrics[format_v1.DETAIL_KEY]
            self._snapshot_time = read_work_clock()

    def close(self) -> None:
        """Stop the background thread. It cannot overwrite the metrics of a later `write`."""
        self._closed.set()

    def _write_periodically(self) -> None:
        while not self._closed.wait(self._interval):
            with self._lock:
                is_blocked = time.monotonic() - self.last_step_time > self._interval / 2
                if is_blocked and not self._closed.is_set():
                    self._write_snapshot()

    def _write_snapshot(self) -> None:
        """Store the latest metrics, with the elapsed time advanced to the present."""
        if self._progress is None:
            return
        progress = self._progress.copy()
        progress["seconds"] += read_work_clock() - self._snapshot_time
        entries: dict[str, object] = {format_v1.PROGRESS_KEY: progress}
        if self._unsaved_detail is not None:
            entries[format_v1.DETAIL_KEY] = self._unsaved_detail
        self._write(entries)
        self._unsaved_detail = None
