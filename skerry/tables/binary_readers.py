"""Readers of xlsx workbooks and Parquet files."""

import contextlib
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path

import openpyxl
import pandas as pd
from pyarrow import parquet

from skerry.shared.errors import InputError
from skerry.tables.limits import check_byte_count, check_shape
from skerry.tables.records import (
    SAMPLE_ROW_COUNT,
    Record,
    remove_titles,
    starts_with_header,
)


def read_xlsx(path: Path, has_header: bool | None) -> tuple[list[str] | None, pd.DataFrame]:
    """Return the header, if any, and the cells below it, from the first visible sheet."""
    # openpyxl warns about features that do not affect the values, such as styles.
    with _translate_read_errors("an xlsx workbook"), warnings.catch_warnings(action="ignore"):
        with zipfile.ZipFile(path) as archive:
            check_byte_count(sum(member.file_size for member in archive.infolist()))
        frame = pd.DataFrame.from_dict(_read_non_empty_rows(path), "index", dtype=object)
    frame = frame.mask(frame == "").dropna(how="all").dropna(how="all", axis=1)
    column_count = frame.shape[1]
    while len(frame) > 1 and column_count > 1 and _is_title(frame.iloc[0]):
        frame = frame.iloc[1:]
    if column_count == 1:  # an empty row is then a missing value
        frame = frame.reindex(range(frame.index[0], frame.index[-1] + 1))
    sample = [
        ["" if pd.isna(cell) else str(cell) for cell in row]
        for row in frame.head(SAMPLE_ROW_COUNT).values
    ]
    if sample and column_count > 1:
        records = [Record(position, cells) for position, cells in enumerate(sample)]
        title_count = remove_titles(records)[0].position
        sample, frame = sample[title_count:], frame.iloc[title_count:]
    if sample and starts_with_header(sample, has_header):
        return sample[0], frame.iloc[1:]
    return None, frame


def read_parquet(path: Path) -> tuple[list[str] | None, pd.DataFrame]:
    """Return the column names and the cells. A named index becomes columns."""
    with _translate_read_errors("Parquet"):
        metadata = parquet.read_metadata(path)
        check_shape(metadata.num_rows, metadata.num_columns)
        frame = pd.read_parquet(path)
    frame = frame.reset_index(drop=not all(frame.index.names))
    return [str(name) for name in frame.columns], frame


@contextlib.contextmanager
def _translate_read_errors(format_name: str) -> Iterator[None]:
    """Raise InputError for a damaged file, on which the libraries raise any type of exception."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        raise InputError(f"cannot be read as {format_name}: {error}") from None


def _read_non_empty_rows(path: Path) -> dict[int, tuple[object, ...]]:
    """Read rows by index. pandas's reader would allocate every empty cell above a distant one."""
    rows = {}
    max_width = 0
    workbook = openpyxl.load_workbook(path, read_only=True, data_only=True)
    with contextlib.closing(workbook):
        visible_sheets = (sheet for sheet in workbook.worksheets if sheet.sheet_state == "visible")
        sheet = next(visible_sheets, workbook.worksheets[0])
        sheet.reset_dimensions()  # the stored dimensions may be wrong
        for row_index, row in enumerate(sheet.values):
            filled_columns = [index for index, cell in enumerate(row) if cell is not None]
            if filled_columns:
                width = filled_columns[-1] + 1
                rows[row_index] = row[:width]
                max_width = max(max_width, width)
                check_shape(len(rows), max_width)
    return rows


def _is_title(row: pd.Series) -> bool:
    """Return whether `row` has exactly one filled cell, and that cell is text."""
    filled_cells = row.dropna()
    return len(filled_cells) == 1 and isinstance(filled_cells.iloc[0], str)
