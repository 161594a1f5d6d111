"""The plot of which worker ran an evaluation at which time."""

from typing import TYPE_CHECKING

import numpy as np

from skerry.coordinator.engine.evaluation_cache import EvaluationRecord
from skerry.coordinator.engine.fidelity_budget import are_pruned
from skerry.coordinator.engine.observers import RunSummary
from skerry.results.formatting import shorten_text
from skerry.results.plots import create_axes
from skerry.shared.errors import SkerryError
from skerry.shared.fidelity import PRUNED_STATUS_NAME, Fidelity
from skerry.shared.population import STATUS, STATUS_NAMES, Array
from skerry.shared.tasks import PRIOR_WORKER

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_LABELED_WORKERS = 32
_MIN_SEPARATED_WIDTH = 0.01
"""The fraction of the time axis from which bars are wide enough for a line between them."""
_MAX_LABEL_LENGTH = 24
_COLOR_BY_STATUS = {
    "ok": "C0",
    PRUNED_STATUS_NAME: "C9",
    "raised": "C3",
    "unusable": "C1",
    "crashed": "C4",
    "timed out": "C5",
}


def compute_start_times(worker_indices: Array, durations: Array, finish_times: Array) -> Array:
    """Return the (n,) start times of n evaluations, in seconds after the first.

    A finish time is when the coordinator stored the result, so those of one task are equal.
    Each evaluation is therefore moved back until it ends before its worker's next one starts.
    """
    starts = np.empty(len(durations))
    order = np.lexsort([finish_times, worker_indices])[::-1]
    for rows in np.split(order, np.flatnonzero(np.diff(worker_indices[order])) + 1):
        total_seconds = durations[rows].cumsum()
        latest_ends = finish_times[rows] - finish_times.min() + total_seconds - durations[rows]
        starts[rows] = np.minimum.accumulate(latest_ends) - total_seconds
    starts -= starts.min()
    return starts


def plot_timeline(summary: RunSummary, fidelity: Fidelity | None, ax: "Axes | None") -> "Axes":
    """Plot a bar for each timed record, in its worker's row, colored by its status."""
    from matplotlib.collections import PolyCollection  # slow to import

    timed = [
        (record, finish_time)
        for record, finish_time in summary.records.iterate_records()
        if record.worker != PRIOR_WORKER and (record.seconds or record.failure_cause)
    ]
    if not any(record.seconds for record, _ in timed):
        raise SkerryError(
            "timeline: expected timed evaluations, got none. Those that take less than 1 ms, "
            "and those that an Optimizer is told, are not timed"
        )
    workers = list(dict.fromkeys(record.worker for record, _ in timed))
    row_by_worker = {worker: row for row, worker in enumerate(workers)}
    rows = np.array([row_by_worker[record.worker] for record, _ in timed])
    durations = np.array([record.seconds or 0.0 for record, _ in timed])
    starts = compute_start_times(rows, durations, np.array([time for _, time in timed]))
    ends = starts + durations
    statuses = np.array([_get_status_name(record, fidelity) for record, _ in timed])
    times = np.column_stack([starts, starts, ends, ends])
    corners = np.stack([times, rows[:, None] + [-0.4, 0.4, 0.4, -0.4]], axis=2)

    ax = ax or create_axes()
    are_wide = np.median(ends - starts) > _MIN_SEPARATED_WIDTH * times.max()
    for status in np.unique(statuses).tolist():
        collection = PolyCollection(list(corners[statuses == status]), label=status)
        color = _COLOR_BY_STATUS.get(status, "C7")
        if status in ("ok", PRUNED_STATUS_NAME):
            collection.set(facecolor=color, edgecolor="white", linewidth=0.5 * are_wide)
        else:  # the outline shows a failure that took no time
            collection.set(color=color, linewidth=0.8)
        ax.add_collection(collection)
    ax.set(xlim=(0, times.max()), ylim=(len(workers) - 0.5, -0.5), ylabel="worker")
    if len(workers) <= _MAX_LABELED_WORKERS:
        labels = [shorten_text(worker, _MAX_LABEL_LENGTH) for worker in workers]
        ax.set_yticks(range(len(workers)), labels, parse_math=False)
    label = "seconds"
    if len(timed) < (evaluation_count := summary.stats.evaluation_count):
        label += f" ({len(timed):,} of {evaluation_count:,} evaluations were timed)"
    ax.set_xlabel(label)
    if (statuses != "ok").any():
        ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=6, frameon=False)
    return ax


def _get_status_name(record: EvaluationRecord, fidelity: Fidelity | None) -> str:
    scores = np.frombuffer(record.score)[None]
    if (
        fidelity
        and record.genome
        and are_pruned(np.frombuffer(record.genome)[None], scores, fidelity)
    ):
        return PRUNED_STATUS_NAME
    return STATUS_NAMES[int(scores[0, STATUS])]
