"""Parsing of a table's cells: number formats, decimal marks and missing-value strings."""

import itertools
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from skerry.shared.errors import InputError
from skerry.shared.population import Array

EXTRA_NA_VALUES = ("?", "-", ".", "na", "NAN", "#DIV/0!", "#VALUE!", "#NUM!", "#REF!")
"""The missing-value strings that pandas does not recognize by default."""
NA_VALUES = {*map(str.lower, EXTRA_NA_VALUES), "nan", "n/a", "#n/a", "null", "none", "inf", "-inf"}
"""All missing-value strings, in lowercase."""

_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+|[dD][-+]\d+)?(?<!,)")
NUMBER_LIKE = re.compile(
    _NUMBER.pattern + r"|[-+(]?[$€£]?\s?(\d{1,3}([,.'\s]\d{3})+|\d*)([.,]\d+)?\s?[%$€£)]?"
)
"""A number that may also have thousands separators, a currency sign or a percent sign."""
_FORMATTED_NUMBER = re.compile(rf"(?=.*\d)(?:{NUMBER_LIKE.pattern})")
_AMBIGUOUS_NUMBER = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
"""A number, such as 1.200, whose mark may be a decimal mark or a thousands separator."""
_SHORT_INTEGER = re.compile(r"[-+]?\d{1,3}")
_SAMPLE_SIZE = 1000
TEXT_DTYPE = pd.StringDtype("pyarrow")
"""Before pandas 3, "str" turns a missing value into "nan", and "string" is slow."""


class NumericColumn(NamedTuple):
    """A parsed column.

    Attributes:
        values: (n_rows,), NaN where a cell is missing, infinite or invalid.
        invalid_rows: The indices of the cells that are neither missing nor an unformatted number.
        formatted_rows: Those of `invalid_rows` that are formatted numbers, such as 10%.
    """

    values: Array
    invalid_rows: Array
    formatted_rows: Array


def is_number(cell: str) -> bool:
    """Return whether `cell` is an unformatted number, with either decimal mark."""
    return _NUMBER.fullmatch(cell) is not None


def has_number(cells: Iterable[str]) -> bool:
    return any(map(is_number, cells))


def count_numbers(cells: Iterable[str]) -> int:
    return sum(map(is_number, cells))


def detect_decimal_mark(rows: list[list[str]], separator: str) -> str:
    """Return "." or ",". Raise InputError if the mark could equally be a thousands separator."""
    columns = [
        list(filter(is_number, cells)) for cells in itertools.zip_longest(*rows, fillvalue="")
    ]
    cells_by_mark = {
        mark: [cell for column in columns for cell in column if mark in cell] for mark in ",."
    }
    conventional_mark = "," if separator == ";" else "."
    comma_count, point_count = len(cells_by_mark[","]), len(cells_by_mark["."])
    if comma_count == point_count == 0:
        return conventional_mark
    mark = "," if comma_count >= point_count else "."

    suspect_cells = [] if mark == conventional_mark else cells_by_mark[mark]
    for column in filter(_has_thousands_separators, columns):
        suspect_cells = list(filter(_AMBIGUOUS_NUMBER.fullmatch, column))
    if suspect_cells and all(map(_AMBIGUOUS_NUMBER.fullmatch, suspect_cells)):
        raise InputError(
            f"in {suspect_cells[0]!r}, the mark may be for thousands or decimals; save the numbers "
            "without thousands separators, with a decimal point and with commas between them"
        )
    return mark


def _has_thousands_separators(cells: list[str]) -> bool:
    """Detect a column such as 900 and 1.200. As decimals, they would be 900.000 or else 1.2."""
    short_integers = [cell for cell in cells if _SHORT_INTEGER.fullmatch(cell)]
    other_cells = [cell for cell in cells if not _SHORT_INTEGER.fullmatch(cell)]
    has_trailing_zero = any(cell.endswith("0") for cell in other_cells)
    has_nonzero_integer = any(cell.strip("+-0") for cell in short_integers)
    is_ambiguous = all(map(_AMBIGUOUS_NUMBER.fullmatch, other_cells))
    return has_trailing_zero and has_nonzero_integer and is_ambiguous


def iterate_text_columns(frame: pd.DataFrame) -> Iterator[pd.Series]:
    """Yield the columns of strings, categories or mixed objects, converted to `TEXT_DTYPE`."""
    for _, column in frame.items():
        if column.dtype == object or isinstance(column.dtype, pd.StringDtype | pd.CategoricalDtype):
            yield column.astype(TEXT_DTYPE)


def parse_column(column: pd.Series, decimal_mark: str) -> NumericColumn | None:
    """Parse a column as numbers. Return None if it holds dates, or mostly text."""
    if column.dtype.kind in "mM":
        return None
    invalid_rows = formatted_rows = np.empty(0, int)
    if column.dtype.kind not in "biuf":
        # A sample identifies a long column of text without parsing each cell.
        if column.count() > 10 * _SAMPLE_SIZE:
            sample = column.dropna().sample(_SAMPLE_SIZE, random_state=0)
            if parse_column(sample, decimal_mark) is None:
                return None
        text = _normalize_cells(column, decimal_mark)
        is_valid = pd.to_numeric(text, errors="coerce").notna().to_numpy()
        invalid_rows = np.flatnonzero(text.notna().to_numpy() & ~is_valid)
        invalid_cells = text.iloc[invalid_rows].astype(object)
        formatted_rows = invalid_rows[invalid_cells.str.fullmatch(_FORMATTED_NUMBER).to_numpy(bool)]
        text_count = len(invalid_rows) - len(formatted_rows)
        if text_count and text_count >= is_valid.sum() + len(formatted_rows):
            return None
        column = text.astype(object).where(is_valid, np.nan).astype(np.float64)
    values = column.to_numpy(np.float64, na_value=np.nan)
    if np.isinf(values).any():
        values = np.where(np.isinf(values), np.nan, values)
    return NumericColumn(values=values, invalid_rows=invalid_rows, formatted_rows=formatted_rows)


def _normalize_cells(column: pd.Series, decimal_mark: str) -> pd.Series:
    """Return the cells as strings in Python's number syntax, with NA for missing values."""
    text = column.astype(TEXT_DTYPE).str.strip().str.lower().str.replace("\N{MINUS SIGN}", "-")
    text = text.mask(text.isin(["", *NA_VALUES]))
    text = text.replace({"true": "1", "false": "0"})
    text = text.str.replace(r"(\d)d([-+]\d+)$", r"\1e\2", regex=True)  # Fortran's exponent
    if decimal_mark == ",":
        # A point is then a thousands separator or a mistake. As a comma, it fails to parse.
        text = text.str.translate(str.maketrans(".,", ",."))
    return text
