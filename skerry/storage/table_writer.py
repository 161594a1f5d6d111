"""Writing of an exported DataFrame as CSV or Parquet."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

from skerry.shared.cells import format_choice_cells, format_csv_cell, format_text
from skerry.shared.errors import InputError, SkerryError

if TYPE_CHECKING:
    import pandas as pd

CHOICES_ATTRIBUTE = "choices"
"""The key in `DataFrame.attrs` under which `export` lists the values of each `Choice` column."""


def write_table(table: "pd.DataFrame", path: Path | None) -> None:
    """Write `table` in the format that the suffix of `path` names. None writes CSV to stdout."""
    suffix = path.suffix.lower() if path else ".csv"
    if suffix not in (".csv", ".parquet"):
        raise InputError(f"expected a file name that ends in .csv or .parquet, got {path}")
    is_parquet = suffix == ".parquet"
    choices = table.attrs.get(CHOICES_ATTRIBUTE, {})
    table = table.copy(deep=False)
    table.attrs = {}
    object_columns = [name for name, column in table.items() if column.dtype.kind == "O"]
    for name in object_columns:
        table[name] = _format_column(table[name], choices.get(name), is_parquet)
    try:
        if is_parquet:
            table.to_parquet(path)
        else:
            table = table.rename(columns=format_csv_cell)
            table.to_csv(path or sys.stdout, index=False, lineterminator="\n")
    except BrokenPipeError:  # the reader of stdout, such as `head`, has exited
        pass
    except OSError as error:
        raise SkerryError(f"{path}: cannot be written: {error.strerror or error}") from None


def _format_column(
    column: "pd.Series", choice_values: list[object] | None, is_parquet: bool
) -> "pd.Series":
    """Convert a column of objects to values that the file format can hold.

    `choice_values` is None unless the column is a `Choice` parameter.
    """
    if choice_values is None:
        return column.map(format_text if is_parquet else format_csv_cell, na_action="ignore")
    if is_parquet and _has_parquet_scalar_type(choice_values):
        return column
    # The key is the repr, because values may be unhashable, or equal across types: 1 == True.
    cells = {
        repr(value): value if is_parquet and isinstance(value, str) else cell
        for value, cell in zip(choice_values, format_choice_cells(choice_values), strict=True)
    }
    return column.map(lambda value: cells[repr(value)], na_action="ignore")


def _has_parquet_scalar_type(values: list[object]) -> bool:
    """Return whether the values other than None are all bools, all floats or all int64."""
    value_types = {type(value) for value in values if value is not None}
    if value_types == {int}:
        return all(abs(value) < 2**63 for value in values if isinstance(value, int))
    return value_types in ({bool}, {float})
