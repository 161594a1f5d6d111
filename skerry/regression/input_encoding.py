"""The categorical columns of an estimator's X: their detection, and their encoding as numbers."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from skerry.regression.categories import (
    MAX_CATEGORY_COUNT,
    CategoricalColumn,
    CategoryTable,
    encode_categories,
)
from skerry.shared.errors import InputError
from skerry.shared.population import Array
from skerry.shared.validation import format_value


def convert_to_frame(X: ArrayLike) -> pd.DataFrame | None:
    """Return X as a DataFrame, or None if it is not a dense table, which scikit-learn reports."""
    if isinstance(X, pd.DataFrame):
        return X
    array = np.asarray(X, object if isinstance(X, Sequence) else None)
    return pd.DataFrame(array, copy=False) if array.ndim == 2 else None


def find_categorical_columns(X: ArrayLike, categorical_features: object) -> dict[int, pd.Series]:
    """Return, by index, the columns that `categorical_features` or their type makes categorical."""
    frame = convert_to_frame(X)
    if frame is None:
        return {}
    is_frame = isinstance(X, pd.DataFrame)
    names = list(getattr(X, "columns", ()))
    declared_indices = _parse_categorical_features(categorical_features, names, frame.shape[1])
    columns = {}
    for index, dtype in enumerate(frame.dtypes):
        if index in declared_indices or dtype.kind not in "iufc":
            column = frame.iloc[:, index]
            name = names[index] if names else f"x{index}"
            if index in declared_indices or _holds_categories(column, name, is_frame):
                columns[index] = column
    return columns


def replace_columns(X: ArrayLike, codes_by_index: Mapping[int, Array]) -> pd.DataFrame:
    """Return a shallow copy of the table X in which some columns are replaced."""
    frame = convert_to_frame(X)
    assert frame is not None
    frame = frame.copy(deep=False)
    for index, codes in codes_by_index.items():
        frame.isetitem(index, codes.astype(np.float64))
    return frame


def encode_known_categories(
    frame: pd.DataFrame,
    names: Sequence[str],
    categorical_names: Collection[str],
    tables: Sequence[CategoryTable],
) -> pd.DataFrame:
    """Encode the columns that `tables` describe. Any category is valid in the other columns."""
    codes = {names.index(name): np.zeros(len(frame)) for name in categorical_names}
    for table in tables:
        index = names.index(table.column)
        codes[index] = table.find_codes(frame.iloc[:, index])
    return replace_columns(frame, codes)


def list_categories(cells: pd.Series, column: CategoricalColumn, name: str) -> list[Any]:
    """Return the first of `cells` in each category of `column`, which is their encoding."""
    if len(column.labels) > MAX_CATEGORY_COUNT:
        raise InputError(
            f"X: expected at most {MAX_CATEGORY_COUNT} categories in the column {name!r}, got "
            f"{len(column.labels):,}; drop the column, or convert it to numbers"
        )
    _, first_rows = np.unique(column.codes, return_index=True)
    # One at a time, because pandas converts integer intervals to floats beside a missing value.
    return [cells.iloc[row] for row in first_rows]


def convert_to_dataframe(table: CategoryTable, categories: Sequence[Any]) -> pd.DataFrame:
    """Return the constants as columns, with the user's `categories` as the index."""
    return pd.DataFrame(dict(table.constants), index=pd.Index(categories, name=table.column))


def _parse_categorical_features(value: object, names: list[Any], column_count: int) -> set[int]:
    if value is None:
        return set()
    entries = np.asarray(value, object).tolist() if np.ndim(value) == 1 else None  # type: ignore[arg-type]
    if entries is not None and all(isinstance(entry, str) for entry in entries):
        for entry in entries:
            if entry not in names:
                expected = (
                    f"one of {format_value(names)}" if names else "indices, as X has no names"
                )
                raise InputError(f"categorical_features: expected {expected}, got {entry!r}")
        return {index for index, name in enumerate(names) if name in entries}
    array = np.array(entries or [None])
    if array.dtype.kind == "b" and array.shape == (column_count,):
        return set(np.flatnonzero(array).tolist())
    if array.dtype.kind in "iu" and ((array >= 0) & (array < column_count)).all():
        return set(array.tolist())
    raise InputError(
        f"categorical_features: expected a list of column names, of indices below {column_count} "
        f"or of {column_count} booleans, got {format_value(value)}"
    )


def _holds_categories(column: pd.Series, name: object, is_frame: bool) -> bool:
    """Return whether a column without a numeric dtype is categorical."""
    if column.dtype.kind in "mM":
        raise InputError(f"X: expected numbers or categories, but the column {name!r} holds dates")
    if isinstance(column.dtype, pd.CategoricalDtype):
        return True
    inferred_type = pd.api.types.infer_dtype(column)
    if inferred_type == "boolean":
        return True
    if not inferred_type.startswith(("string", "mixed")) or not any(
        isinstance(cell, str) for cell in column
    ):
        return False
    labels = pd.Series([label for label in encode_categories(column).labels if label], dtype=object)
    is_number = pd.to_numeric(labels, errors="coerce").notna()
    if is_number.all() and not is_frame:
        return False  # an array with any text holds its numbers as text too
    if is_number.mean() > 0.5 and not labels.str.isdigit().all():
        others = "" if is_number.all() else f", and also {labels[~is_number].iloc[0]!r}"
        raise InputError(
            f"X: expected numbers or categories, but the column {name!r} holds numbers as text"
            f"{others}; convert it with pandas.to_numeric, or list it in categorical_features"
        )
    return True
