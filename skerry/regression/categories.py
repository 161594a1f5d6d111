"""Categorical columns: the labels of their categories, and the constants that differ by them."""

import difflib
import functools
import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from skerry.shared.errors import InputError
from skerry.shared.population import Array

MAX_CATEGORY_COUNT = 100
MISSING_LABEL = ""
"""The label of the category that the missing values of a column form."""

_Category = TypeVar("_Category")
_MAX_LISTED_LABELS = 20
_WHOLE_NUMBER = re.compile(r"(-?\d+)\.0+")


class CategoricalColumn(NamedTuple):
    """A column of categories. `codes`, (n_rows,), holds indices into `labels`."""

    codes: Array
    labels: tuple[str, ...]

    def translate_codes(self, labels: Sequence[str]) -> Array:
        """Return each row's index in `labels`, or -1 if its category is not one of them."""
        indices = {label: index for index, label in enumerate(labels)}
        return np.array([indices.get(label, -1) for label in self.labels], int)[self.codes]


def encode_categories(cells: ArrayLike) -> CategoricalColumn:
    """Encode a column of any type. The labels are in natural order, with the missing one last."""
    codes, values = pd.factorize(pd.Series(cells))  # -1 for a missing value
    labels = (*map(make_label, values), MISSING_LABEL)
    used_labels = set(labels if (codes < 0).any() else labels[:-1])
    sorted_labels = tuple(sorted(used_labels, key=_make_sort_key))
    codes = CategoricalColumn(codes, labels).translate_codes(sorted_labels)
    return CategoricalColumn(codes, sorted_labels)


def drop_unweighted_categories(
    inputs: Array, weights: Array, index: int, categories: Sequence[_Category]
) -> list[_Category]:
    """Return the categories with a positive weight, and renumber column `index` in place."""
    codes = inputs[:, index].astype(int)
    is_used = np.bincount(codes, weights > 0, len(categories)) > 0
    if not is_used.all():
        inputs[:, index] = (np.cumsum(is_used) - 1)[codes]
    return [category for category, keep in zip(categories, is_used, strict=True) if keep]


def make_label(value: object) -> str:
    """Return the text that identifies a category.

    It ignores what programs change when they save a table: spacing, Unicode composition, the case
    of true and false, and a fraction of zeros. Case and leading zeros are otherwise significant.
    """
    text = " ".join(unicodedata.normalize("NFC", str(value)).split())
    if text.lower() in ("true", "false"):
        return text.capitalize()
    match = _WHOLE_NUMBER.fullmatch(text)
    return match[1] if match else text


def format_label(label: str) -> str:
    return "(missing)" if label == MISSING_LABEL else repr(label)


def find_known_codes(column: CategoricalColumn, name: str, known_labels: Sequence[str]) -> Array:
    """Return each row's index in `known_labels`, or raise `InputError` for an unseen category."""
    codes = column.translate_codes(known_labels)
    if (codes >= 0).all():
        return codes
    label = column.labels[column.codes[codes.argmin()]]
    listed = ", ".join(map(format_label, known_labels[:_MAX_LISTED_LABELS]))
    if len(known_labels) > _MAX_LISTED_LABELS:
        listed += f" and {len(known_labels) - _MAX_LISTED_LABELS} more"
    labels_by_folded = {known.casefold(): known for known in known_labels}
    similar = difflib.get_close_matches(label.casefold(), labels_by_folded, n=1)
    hint = f"; did you mean {labels_by_folded[similar[0]]!r}?" if similar else ""
    raise InputError(
        f"column {name!r}: expected a category that the model was fitted on ({listed}), "
        f"got {format_label(label)}{hint}"
    )


# Users' pickles contain this class's import path and field names.
@dataclass(frozen=True)
class CategoryTable:
    """The constants of a formula that differ by the categories of one column.

    Attributes:
        column: The name of the column.
        categories: The labels of its categories. That of the missing values is "".
        constants: For the name of each constant, its value in each category.
    """

    column: str
    categories: tuple[str, ...]
    constants: Mapping[str, tuple[float, ...]]

    def find_codes(self, cells: ArrayLike) -> Array:
        """Return each cell's index in `categories`, or raise `InputError` if it has none."""
        return find_known_codes(encode_categories(cells), self.column, self.categories)


def create_lookups(tables: Sequence[CategoryTable]) -> dict[str, Callable[..., Array]]:
    """Return each constant by name, as a function of a category or of an array of them."""
    return {
        name: functools.partial(_look_up_values, table, name)
        for table in tables
        for name in table.constants
    }


def _look_up_values(table: CategoryTable, name: str, cells: ArrayLike) -> Array:
    values = np.take(table.constants[name], table.find_codes(np.ravel(cells)))
    return values.reshape(np.shape(cells))


def _make_sort_key(label: str) -> tuple[object, ...]:
    """Order "a2" before "a10"."""
    parts = re.split(r"([0-9]{1,18})", label.casefold())
    natural = [int(part) if index % 2 else part for index, part in enumerate(parts)]
    return label == MISSING_LABEL, natural, label
