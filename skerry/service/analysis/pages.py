"""The queries that return rows of the table, or its description."""

import numpy as np
import pandas as pd

from skerry.service.analysis import queries
from skerry.service.analysis.causes import summarize_cause
from skerry.service.analysis.columns import abbreviate_text, create_columns
from skerry.service.analysis.filters import apply_filters
from skerry.service.analysis.table import Table
from skerry.shared.errors import InputError
from skerry.shared.population import Array

_MAX_CELL_LENGTH = 200


def describe_table(table: Table, _: queries.ColumnsQuery) -> queries.TableDescription:
    columns = [
        queries.ColumnDescription.model_validate(column, from_attributes=True)
        for column in table.columns
    ]
    return queries.TableDescription(columns=columns, row_count=table.row_count, notice=table.notice)


def select_rows(table: Table, query: queries.RowsQuery) -> queries.Page:
    """Filter and sort the rows, and return one page. Missing values are last in either order."""
    is_match = apply_filters(table, query.filters)
    if query.sort is None:
        rows = table.ranked_rows[is_match[table.ranked_rows]]
        rows = rows[::-1] if query.descending else rows
    else:
        rows = np.flatnonzero(is_match)
        keys = table.get_column(query.sort, "sort").values[rows]
        rows = rows[np.argsort(-keys if query.descending else keys, kind="stable")]
    offset = min(query.offset, len(rows))
    if query.anchor is not None and 0 <= query.anchor < table.row_count and is_match[query.anchor]:
        offset = int(np.argmax(rows == query.anchor)) // query.limit * query.limit
    page_rows = rows[offset : offset + query.limit]
    return _create_page(table, page_rows, offset, len(rows), is_abbreviated=True)


def select_row(table: Table, query: queries.RowQuery) -> queries.Page:
    if query.index >= table.row_count:
        raise InputError(f"index: expected less than {table.row_count}, got {query.index}")
    return _create_page(table, np.array([query.index]), offset=0, row_count=1, is_abbreviated=False)


def select_top(table: Table, top: pd.DataFrame) -> queries.Page:
    """Return `top`, from `Result.get_top`, with the index of each genome's row in `table`."""
    columns = list(create_columns(top, "parameter"))
    cells_by_column = [column.get_cells(np.arange(len(top))) for column in columns]
    parameters = table.list_columns("parameter")
    rows: list[list[queries.Cell]] = []
    for cells in zip(*cells_by_column, strict=True):
        is_match = table.is_complete.copy()
        for column, cell in zip(parameters, cells, strict=False):
            is_match &= column.match_cell(cell)
        rows.append([*cells, int(is_match.argmax()) if is_match.any() else None])
    names = [column.name for column in (*columns, *table.list_columns("index"))]
    return queries.Page(columns=names, rows=rows, offset=0, row_count=len(rows))


def _create_page(
    table: Table, rows: Array, offset: int, row_count: int, is_abbreviated: bool
) -> queries.Page:
    cells_by_column = []
    for column in table.columns:
        cells = column.get_cells(rows)
        if is_abbreviated and column.kind == "text":
            shorten = summarize_cause if column.role == "cause" else _abbreviate_cell
            cells = [shorten(cell) if isinstance(cell, str) else cell for cell in cells]
        cells_by_column.append(cells)
    return queries.Page.model_construct(
        columns=[column.name for column in table.columns],
        rows=[list(cells) for cells in zip(*cells_by_column, strict=True)],
        offset=offset,
        row_count=row_count,
    )


def _abbreviate_cell(text: str) -> str:
    return abbreviate_text(text, _MAX_CELL_LENGTH)
