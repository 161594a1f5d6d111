"""Reading of a table file: dispatch on its format, and validation of its header."""

from pathlib import Path

import numpy as np
import pandas as pd

from skerry.shared.errors import InputError
from skerry.tables.csv_reader import read_csv
from skerry.tables.limits import check_byte_count
from skerry.tables.records import SAMPLE_ROW_COUNT
from skerry.tables.table import Table


def read_table(
    path: Path, has_header: bool | None = None, has_comments: bool | None = None
) -> Table:
    """Read an xlsx, Parquet or delimited text file, according to its suffix.

    Args:
        path: The file.
        has_header: The value of `--header`. If None, it is detected.
        has_comments: The value of `--comments`. If None, it is detected.
    """
    read_verbatim = None
    try:
        check_byte_count(path.stat().st_size)
        match path.suffix.lower():
            case ".xlsx" | ".xlsm":
                from skerry.tables.binary_readers import read_xlsx  # openpyxl is slow to import

                header, frame = read_xlsx(path, has_header)
            case ".parquet":
                from skerry.tables.binary_readers import read_parquet

                header, frame = read_parquet(path)
            case _:
                header, frame, read_verbatim = read_csv(path, has_header, has_comments)
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror or error}") from None
    is_filled = frame.notna().to_numpy()
    if not is_filled.any():
        raise InputError("the table has no values")
    row_count = np.flatnonzero(is_filled.any(axis=1))[-1] + 1  # without trailing empty rows
    frame, column_count = frame.iloc[:row_count], frame.shape[1]

    if header is None:
        if has_header is None and _may_have_numeric_header(frame):
            raise InputError("the first row may be names or values; add --header or --no-header")
        names = [f"x{index + 1}" for index in range(column_count)]
        return Table(names, frame, has_header=False, read_verbatim=read_verbatim)

    names = [name.strip() for name in header[:column_count]]
    table = Table(names, frame, read_verbatim=read_verbatim)
    _check_unique_names(table)
    is_too_wide = is_filled[:row_count, len(header) :].any(axis=1)
    if is_too_wide.any():
        # An annotation is a sentence, which may contain any number of separators.
        is_too_wide &= ~table.find_annotation_rows()
    if is_too_wide.any():
        raise InputError(f"row {is_too_wide.argmax() + 1} has more fields than the header")
    return table


def _check_unique_names(table: Table) -> None:
    seen_names = set()
    for name in filter(None, table.names):
        if name in seen_names:
            raise InputError(f"two columns are named {name!r}{table.get_header_hint()}")
        seen_names.add(name)


def _may_have_numeric_header(frame: pd.DataFrame) -> bool:
    """Return whether the first row increases and is mostly outliers, as years as names would be."""
    sample = frame.head(SAMPLE_ROW_COUNT).apply(pd.to_numeric, errors="coerce").astype(float)
    sample = sample.dropna(how="all", axis=1)
    if len(sample) <= 5 or sample.empty:
        return False
    first_row, low, high = sample.iloc[0], sample.iloc[1:].min(), sample.iloc[1:].max()
    # An outlier is more than twice the column's range outside that range.
    is_outlier = (first_row < 3 * low - 2 * high) | (first_row > 3 * high - 2 * low)
    return bool(first_row.is_monotonic_increasing and is_outlier.mean() > 0.5)
