"""The target column of a table file, as two classes."""

import numpy as np

from skerry.regression.categories import MISSING_LABEL, encode_categories
from skerry.regression.commands.categorical_columns import is_categorical_by_type, read_categories
from skerry.shared.errors import InputError
from skerry.shared.population import Array
from skerry.tables.cell_parsing import NA_VALUES
from skerry.tables.missing_codes import mask_codes
from skerry.tables.table import Table

_MAX_LISTED_LABELS = 5


def read_classes(
    table: Table, name: str, rows: Array, missing_codes: list[float]
) -> tuple[Array, tuple[str, ...]]:
    """Return each row's class as 0 or 1, or NaN if it is missing or not in `rows`, and the labels.

    Raises:
        InputError: The mask `rows` does not have exactly two classes.
    """
    if is_categorical_by_type(table, name):
        codes, labels = read_categories(table, name, rows)
        classes = [label for label in labels if label != MISSING_LABEL]
    else:
        numbers = mask_codes(table.get_numeric_column(name, rows), missing_codes)
        codes, labels = encode_categories(numbers[rows])
        classes = sorted(set(labels) - {MISSING_LABEL}, key=float)
    if len(classes) > 2:  # a word such as "none" is otherwise a class
        classes = [label for label in classes if label.lower() not in NA_VALUES]
    if len(classes) != 2:
        listed = ", ".join(map(repr, classes[:_MAX_LISTED_LABELS]))
        suffix = ", ..." if len(classes) > _MAX_LISTED_LABELS else ""
        raise InputError(
            f"column {name!r}: expected 2 classes, got {len(classes):,} ({listed}{suffix})"
        )
    target = np.full(len(rows), np.nan)
    indices = [classes.index(label) if label in classes else np.nan for label in labels]
    target[rows] = np.array(indices)[codes]
    return target, tuple(classes)
