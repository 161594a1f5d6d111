"""A table as named columns, whatever its file format."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from pandas.api.types import is_string_dtype

from skerry.shared.errors import InputError
from skerry.shared.population import Array
from skerry.tables.cell_parsing import TEXT_DTYPE, NumericColumn, parse_column

VerbatimReader = Callable[[int], pd.Series]
"""Returns the unparsed cells of the column with an index."""

_MAX_QUOTED_LENGTH = 40


@dataclass(frozen=True)
class Table:
    """The cells of a table, with numbers parsed on demand.

    Attributes:
        names: The column names, with "" for an unnamed column. Without a header: x1, x2 and so on.
        frame: The cells below the header. `frame.attrs["decimal"]` is the decimal mark, if set.
        has_header: Whether the names come from the file.
        read_verbatim: None if `frame` has the cells as the file stores them.
    """

    names: list[str]
    frame: pd.DataFrame
    has_header: bool = True
    read_verbatim: VerbatimReader | None = None

    @cached_property
    def numeric_columns(self) -> dict[str, NumericColumn]:
        """The named columns that hold mostly numbers."""
        decimal_mark = self.frame.attrs.get("decimal", ".")
        return {
            name: column
            for index, name in enumerate(self.names)
            if name and (column := parse_column(self.frame.iloc[:, index], decimal_mark))
        }

    def find_column(self, query: str, allow_number: bool = True) -> str:
        """Return the name of the column that `query` names, in any case, or numbers from 1."""
        query = query.strip()
        is_number = allow_number and query.isdecimal() and query not in self.names
        if is_number and 0 < int(query) <= len(self.names):
            query = self.names[int(query) - 1]
        folded = query.casefold()
        matches = [name for name in self.names if name.casefold() == folded]
        if not matches:
            # numpy.savetxt writes "# " before the first name.
            commented = (f"# {folded}", f"#{folded}")
            matches = [name for name in self.names[:1] if name.casefold() in commented]
        if query and query in matches:
            return query
        if query and len(matches) == 1:
            return matches[0]
        valid_names = ", ".join(repr(name) for name in self.names if name)
        hint = self.get_header_hint()
        raise InputError(f"there is no column {query!r}; the columns are {valid_names}{hint}")

    def get_header_hint(self) -> str:
        """Return a sentence to append to an error if the header may have been misidentified."""
        if not self.has_header:
            return ". If the first row names them, add --header"
        if not self.find_annotation_rows()[0]:
            return ""
        return (
            ". The row below the header has no numbers either. If the first is a title, delete it; "
            "if the header has two rows, merge them into one"
        )

    def get_numeric_column(self, name: str, is_data: Array | None = None) -> Array:
        """Return a column as (n_rows,) float64, with NaN for missing values.

        Raises:
            InputError: The column holds text or dates, or a cell in the rows `is_data` (by default,
                all rows) is not an unformatted number. To exclude such a column as text instead
                would hide a typing error.
        """
        column = self.numeric_columns.get(name)
        if column is None:
            raise InputError(f"column {name!r}: expected numbers, but it holds text")
        text_rows = np.setdiff1d(column.invalid_rows, column.formatted_rows)
        invalid_rows = np.concatenate([text_rows, column.formatted_rows])  # report text first
        if is_data is not None:
            invalid_rows = invalid_rows[is_data[invalid_rows]]
        if len(invalid_rows):
            row = invalid_rows[0]
            cell = str(self.frame.iloc[row, self.names.index(name)])[:_MAX_QUOTED_LENGTH]
            raise InputError(
                f"row {row + 1}, column {name!r}: expected an unformatted number, got {cell!r}"
            )
        return column.values

    def get_verbatim_column(self, name: str) -> pd.Series:
        """Return a column in which "01" is not a number, and "NA" is not a missing value."""
        index = self.names.index(name)
        cells = self.frame.iloc[:, index]
        if self.read_verbatim is None or (is_string_dtype(cells) and not cells.hasnans):
            return cells
        return self.read_verbatim(index).iloc[: len(cells)]

    def select_text_columns(self) -> pd.DataFrame:
        """Return the columns that have any text."""
        has_text = [
            name not in self.numeric_columns or len(self.numeric_columns[name].invalid_rows) > 0
            for name in self.names
        ]
        return self.frame.iloc[:, np.flatnonzero(has_text)]

    def find_annotation_rows(self) -> Array:
        """Return a mask of the rows that have text in a numeric column, and no number.

        Between data rows, only a heading of one cell, a rule or a copy of the header counts.
        Any other text may be the header of a second table, whose columns differ.
        """
        has_number, has_text = np.zeros((2, len(self.frame)), bool)
        for column in self.numeric_columns.values():
            has_number |= ~np.isnan(column.values)
            has_number[column.formatted_rows] = True
            has_text[column.invalid_rows] = True
        is_annotation: Array = has_text & ~has_number
        if len(self.names) == 1 or not has_number.any():
            return np.zeros_like(is_annotation)
        first, last = np.flatnonzero(has_number)[[0, -1]]
        interior_rows = first + np.flatnonzero(is_annotation[first:last])
        cells = self.frame.iloc[interior_rows, : len(self.names)].astype(TEXT_DTYPE).fillna("")
        cells = np.strings.strip(cells.to_numpy(object).astype(np.dtypes.StringDType()))
        is_heading_or_rule = (np.strings.strip(cells, "-=_:") != "").sum(axis=1) <= 1
        is_header_copy = (cells == self.names).all(axis=1)
        is_annotation[interior_rows] = is_heading_or_rule | is_header_copy
        return is_annotation
