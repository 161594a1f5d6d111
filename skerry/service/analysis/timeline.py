"""The data of the workers' timeline: each evaluation's interval, or the utilization over time."""

import re

import numpy as np

from skerry.results.timeline import compute_start_times
from skerry.service.analysis import queries
from skerry.service.analysis.table import Table
from skerry.shared.population import Array

_MAX_BAR_COUNT = 1500
_MAX_WORKER_COUNT = 256
_BIN_COUNT = 240
_MIN_SPAN_SECONDS = 0.001


def build_timeline(table: Table, query: queries.TimelineQuery) -> dict[str, object]:
    """Return the evaluations that overlap the queried period, without prior evaluations."""
    (worker,), (seconds,) = table.list_columns("worker"), table.list_columns("seconds")
    (finished,) = table.list_columns("finished")
    is_own = ~table.get_flags("prior")
    is_timed = is_own & np.isfinite(seconds.values)
    rows = np.flatnonzero(is_timed | (is_own & table.is_failed))
    if not is_timed.any():
        return {"workers": []}
    codes = worker.values[rows].astype(int)
    durations = np.nan_to_num(seconds.values[rows])  # a failure may have no duration
    starts = compute_start_times(codes, durations, finished.values[rows])
    start = 0.0 if query.start is None else query.start
    end = (starts + durations).max() if query.end is None else query.end
    end = max(end, start + _MIN_SPAN_SECONDS)

    used_codes = np.flatnonzero(np.bincount(codes)).tolist()
    used_codes.sort(key=lambda code: _split_numbers(worker.labels[code]))
    shown_codes = used_codes[:_MAX_WORKER_COUNT]
    lanes_by_code = np.full(len(worker.labels), -1)
    lanes_by_code[shown_codes] = np.arange(len(shown_codes))
    lanes = lanes_by_code[codes]
    is_shown = (lanes >= 0) & (starts <= end) & (starts + durations >= start)
    rows, lanes, starts, durations = (item[is_shown] for item in (rows, lanes, starts, durations))
    timeline = {
        "workers": [worker.labels[code] for code in shown_codes],
        "omitted_count": len(used_codes) - len(shown_codes),
        "start": start,
        "end": float(end),
        "row_count": len(rows),
    }
    if len(rows) <= _MAX_BAR_COUNT:
        return timeline | {"bars": _list_bars(table, rows, lanes, starts, durations)}
    with np.errstate(all="ignore"):  # the span of an extreme period may overflow
        edges = np.linspace(start, end, _BIN_COUNT + 1)
        utilization = [
            _compute_utilization(starts[lanes == lane], durations[lanes == lane], edges).tolist()
            for lane in range(len(shown_codes))
        ]
    return timeline | {"utilization": utilization}


def _split_numbers(name: str) -> list[object]:
    """Return a sort key by which "worker 2" precedes "worker 10"."""
    parts = re.split(r"([0-9]+)", name)
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def _list_bars(
    table: Table, rows: Array, lanes: Array, starts: Array, durations: Array
) -> list[dict[str, object]]:
    (status,) = table.list_columns("status")
    bars: list[dict[str, object]] = []
    for code in np.unique(status.values[rows]):
        has_status = status.values[rows] == code
        bars.append(
            {
                "status": status.labels[int(code)],
                "indices": rows[has_status].tolist(),
                "workers": lanes[has_status].tolist(),
                "starts": starts[has_status].tolist(),
                "seconds": durations[has_status].tolist(),
            }
        )
    return bars


def _compute_utilization(starts: Array, durations: Array, edges: Array) -> Array:
    """Return the busy fraction between consecutive `edges`, for intervals that do not overlap."""
    if not len(starts):
        return np.zeros(len(edges) - 1)
    order = starts.argsort()
    starts, durations = starts[order], durations[order]
    total_seconds = durations.cumsum()
    times = np.column_stack([starts, starts + durations]).ravel()
    busy_seconds = np.column_stack([total_seconds - durations, total_seconds]).ravel()
    fractions: Array = np.diff(np.interp(edges, times, busy_seconds)) / np.diff(edges)
    return fractions.clip(0, 1).round(2)
