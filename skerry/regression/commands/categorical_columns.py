"""The categorical columns of a table file, for `skerry fit` and `skerry predict`."""

import logging
import re
import unicodedata
from collections.abc import Sequence

import numpy as np
import pandas as pd

from skerry.regression.categories import (
    MAX_CATEGORY_COUNT,
    MISSING_LABEL,
    CategoricalColumn,
    CategoryTable,
    encode_categories,
    find_known_codes,
)
from skerry.shared.errors import InputError
from skerry.shared.population import Array
from skerry.tables.cell_parsing import NA_VALUES
from skerry.tables.table import Table

_logger = logging.getLogger("skerry")
_SAMPLE_SIZE = 10_000
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE_OR_TIME = re.compile(
    rf"""(?ix)
    \d{{1,4}} ([-/.]) \d{{1,2}} \1 \d{{1,4}} ([ T].*)?
    | \d{{4}} [-/] \d\d
    | \d{{1,2}} : \d\d (: \d\d ([.,] \d+)?)? (\s? [ap]m)?
    | (\d{{1,2}} [-.\s]+)? {_MONTH} [-\s] \d{{1,4}} \b .*
    """
)


def is_categorical_by_type(table: Table, name: str) -> bool:
    """Return whether a column holds text, booleans or the categories of a Parquet file."""
    if name not in table.numeric_columns:
        return True
    cells = table.frame.iloc[:, table.names.index(name)]
    if isinstance(cells.dtype, pd.CategoricalDtype):
        return len(cells.dtype.categories) <= MAX_CATEGORY_COUNT
    if cells.dtype.kind in "iuf":
        return False
    column = table.numeric_columns[name]
    numbers = cells[~np.isnan(column.values)].head(_SAMPLE_SIZE)
    return set(encode_categories(numbers).labels) == {"True", "False"}


def read_categories(table: Table, name: str, rows: Array) -> CategoricalColumn:
    """Encode the cells of a column in the mask `rows`."""
    return encode_categories(table.get_verbatim_column(name)[rows])


def find_exclusion_reason(table: Table, name: str, rows: Array) -> str | None:
    """Return why the cells in the mask `rows` of a text column are not categories, or None."""
    # The parsed cells of a sample settle most long columns, which are slow to encode.
    sample = table.frame.iloc[np.flatnonzero(rows)[:_SAMPLE_SIZE], table.names.index(name)]
    labels = encode_categories(sample.dropna()).labels
    if 2 * sum(_DATE_OR_TIME.fullmatch(label) is not None for label in labels) > len(labels):
        return "dates or times"
    if len(labels) <= MAX_CATEGORY_COUNT:
        codes, labels = read_categories(table, name, rows)
        if labels[-1] == MISSING_LABEL and np.mean(codes == len(labels) - 1) > 0.5:
            return "mostly missing"
    if 2 * len(labels) > len(sample):
        return "nearly unique text"
    if len(labels) > MAX_CATEGORY_COUNT:
        return f"over {MAX_CATEGORY_COUNT} categories"
    return "one category" if len(labels) == 1 else None


def check_categories(name: str, labels: Sequence[str]) -> None:
    """Reject too many categories, and warn of two that may be spellings of one."""
    if len(labels) > MAX_CATEGORY_COUNT:
        raise InputError(
            f"column {name!r}: expected at most {MAX_CATEGORY_COUNT} categories, "
            f"got {len(labels):,}"
        )
    labels_by_folded: dict[str, str] = {}
    for label in labels:
        folded = unicodedata.normalize("NFKC", label).casefold().rstrip(".") or label
        other = labels_by_folded.setdefault(folded, label)
        if other != label:
            _logger.warning(
                "In the column %r, %r and %r are read as different categories.", name, other, label
            )
            return


def read_known_codes(table: Table, name: str, rows: Array, category_table: CategoryTable) -> Array:
    """Return the index of each row's category, or NaN outside `rows` and for a missing value.

    A cell such as "NA" is a missing value only if it was not a category in the fit.

    Raises:
        InputError: A row has an unseen category.
    """
    known_labels = category_table.categories
    codes, labels = read_categories(table, name, rows)
    labels = tuple(
        MISSING_LABEL if label not in known_labels and label.lower() in NA_VALUES else label
        for label in labels
    )
    is_present = [label != MISSING_LABEL or label in known_labels for label in labels]
    has_value = np.array(is_present, bool)[codes]
    known_codes = np.full(len(rows), np.nan)
    known_codes[np.flatnonzero(rows)[has_value]] = find_known_codes(
        CategoricalColumn(codes[has_value], labels), name, known_labels
    )
    return known_codes
