"""The data of the scatter and parallel coordinates plots, reduced to what a browser draws fast."""

from collections.abc import Callable, Sequence

import numpy as np

from skerry.service.analysis import queries
from skerry.service.analysis.columns import Column, abbreviate_text
from skerry.service.analysis.filters import apply_filters
from skerry.service.analysis.table import Table
from skerry.shared.fidelity import PRUNED_STATUS_NAME
from skerry.shared.json_utils import to_finite_or_none
from skerry.shared.population import Array

_MAX_POINT_COUNTS = {
    PRUNED_STATUS_NAME: 200,
    "infeasible": 200,
    "prior": 200,
    "completed": 800,
    "Pareto front": 600,
    "best evaluation": 1,
}
"""The groups of a scatter plot, in drawing order."""
_GRID_SIZES = (512, 256, 180, 128, 90, 64, 45, 32, 22, 14, 1)
_HASH_FACTOR = 2_246_822_519
_MAX_AXIS_COUNT = 12
_BEST_LINE_COUNT = 50
_SAMPLED_LINE_COUNT = 250
_MAX_LABEL_LENGTH = 60


def build_scatter(table: Table, query: queries.ScatterQuery) -> dict[str, object]:
    """Return the successful and the pruned evaluations that have both coordinates, in groups."""
    columns = [table.get_column(query.x, "x"), table.get_column(query.y, "y")]
    is_match = apply_filters(table, query.filters) & ~table.is_failed
    is_plotted = is_match & np.isfinite(columns[0].values) & np.isfinite(columns[1].values)
    rows = table.ranked_rows[is_plotted[table.ranked_rows]]
    all_rows_by_group = _group_rows(table, rows)
    rows_by_group = {
        name: _thin_points(columns, group_rows, _MAX_POINT_COUNTS[name])
        for name, group_rows in all_rows_by_group.items()
        if len(group_rows)
    }
    if query.color is not None:
        columns.append(table.get_column(query.color, "color"))
    axes = _Axes(columns, np.concatenate([rows[:0], *rows_by_group.values()]))
    groups = [
        {
            "name": name,
            "row_count": len(all_rows_by_group[name]),
            "indices": group_rows.tolist(),
            "values": axes.get_values(group_rows),
        }
        for name, group_rows in rows_by_group.items()
    ]
    return {
        "axes": axes.describe(),
        "groups": groups,
        "row_count": len(rows),
        "missing_count": int(is_match.sum()) - len(rows),
    }


def build_parallel(
    table: Table, query: queries.ParallelQuery, get_importances: Callable[[], queries.Importances]
) -> dict[str, object]:
    """Return the best evaluations and an even sample of the others, from best to worst.

    The first `feasible_count` of them are feasible.
    """
    objective = table.get_column(query.objective, "objective")
    is_match = apply_filters(table, query.filters) & table.is_complete
    rows = np.flatnonzero(is_match & np.isfinite(objective.values))
    keys = objective.get_minimized_values()[rows]
    rows = rows[np.lexsort([keys, ~table.is_feasible[rows]])]
    row_count = len(rows)
    if row_count > _BEST_LINE_COUNT + _SAMPLED_LINE_COUNT:
        sampled = np.linspace(_BEST_LINE_COUNT, row_count - 1, _SAMPLED_LINE_COUNT).astype(int)
        rows = np.concatenate([rows[:_BEST_LINE_COUNT], rows[sampled]])

    all_parameters = parameters = table.list_columns("parameter")
    if len(parameters) > _MAX_AXIS_COUNT:
        names = get_importances().parameters or [column.name for column in parameters]
        parameters = [column for column in parameters if column.name in names[:_MAX_AXIS_COUNT]]
    others = [column for column in table.list_columns("objective") if column is not objective]
    axes = _Axes([*parameters, *others, objective], rows)
    return {
        "axes": axes.describe(),
        "indices": rows.tolist(),
        "values": axes.get_values(rows),
        "feasible_count": int(table.is_feasible[rows].sum()),
        "row_count": row_count,
        "omitted_count": len(all_parameters) - len(parameters),
    }


class _Axes:
    """Columns as the axes of a chart. Only the labels that occur in `rows` are sent."""

    def __init__(self, columns: Sequence[Column], rows: Array) -> None:
        self._columns = columns
        self._codes = [np.unique(column.values[rows]) for column in columns]

    def describe(self) -> list[dict[str, object]]:
        descriptions: list[dict[str, object]] = []
        for column, codes in zip(self._columns, self._codes, strict=True):
            labels = None
            if column.is_categorical:
                texts = [column.labels[int(code)] for code in codes[~np.isnan(codes)]]
                labels = [abbreviate_text(text, _MAX_LABEL_LENGTH) for text in texts]
            descriptions.append({"name": column.name, "log": column.has_log_axis, "labels": labels})
        return descriptions

    def get_values(self, rows: Array) -> list[list[float | None]]:
        """Return each axis's numbers, or indices into its labels."""
        values_by_axis = []
        for column, codes in zip(self._columns, self._codes, strict=True):
            values = column.values[rows]
            if column.is_categorical:
                values = np.where(np.isnan(values), np.nan, np.searchsorted(codes, values))
            values_by_axis.append(list(map(to_finite_or_none, values.tolist())))
        return values_by_axis


def _group_rows(table: Table, rows: Array) -> dict[str, Array]:
    """Assign each of `rows` to the first group that applies, and keep their order."""
    is_best = np.zeros(table.row_count, bool)
    if len(table.list_columns("objective")) == 1:
        is_best[table.ranked_rows[:1]] = True
    masks = {
        PRUNED_STATUS_NAME: ~table.is_complete,
        "infeasible": ~table.is_feasible,
        "Pareto front": table.get_flags("pareto"),
        "best evaluation": is_best,
        "prior": table.get_flags("prior"),
        "completed": np.ones(table.row_count, bool),
    }
    group_indices = np.argmax([mask[rows] for mask in masks.values()], axis=0)
    return {name: rows[group_indices == list(masks).index(name)] for name in _MAX_POINT_COUNTS}


def _thin_points(columns: Sequence[Column], rows: Array, max_count: int) -> Array:
    """Keep the first of `rows`, and one in each cell of a grid, so that outliers remain."""
    if len(rows) <= max_count:
        return rows
    # A cell's best row would lie at its edge, and show the grid as stripes. The hash is stable.
    rows = np.append(rows[0], rows[1:][(rows[1:] * _HASH_FACTOR % 2**32).argsort()])
    x, y = (_scale_to_unit_interval(column, rows) for column in columns)
    for size in _GRID_SIZES:
        cells = (x * size).astype(int) * size + (y * size).astype(int)
        if np.count_nonzero(np.bincount(cells)) <= max_count:
            break
    kept_rows: Array = rows[np.sort(np.unique(cells, return_index=True)[1])]
    return kept_rows


def _scale_to_unit_interval(column: Column, rows: Array) -> Array:
    """Return the positions of `rows` on the column's axis, in [0, 1)."""
    values = column.values[rows]
    values = np.log(values) if column.has_log_axis else values / 2  # the range must not overflow
    if column.is_categorical:  # the chart spreads each category over its width
        values = values + rows * 0.618034 % 1 / 4
    positions: Array = (values - values.min()) / (np.ptp(values) or 1)
    return positions.clip(max=1 - 1e-9)
