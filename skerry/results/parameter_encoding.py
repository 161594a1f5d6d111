"""The encoding of a table of parameter values as the input of a regression model."""

from collections.abc import Collection
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from skerry.shared.population import Array

if TYPE_CHECKING:
    import pandas as pd

_MAX_LEVEL_COUNT = 32
"""A numeric parameter with more distinct values is treated as continuous."""
_MAX_CATEGORY_COUNT = 64
"""Less frequent categories are merged into one, which bounds the number of features."""
_ONE_HOT_VALUE = 0.5


class _Condition(NamedTuple):
    """Parameter `child` is active only where parameter `parent` has one of `values`."""

    child: int
    parent: int
    values: Array


class ParameterEncoder:
    """Encodes a table's columns, and samples them uniformly over the values that they cover.

    The arguments are those of `compute_importances`.

    Attributes:
        rows: (n, parameter_count) numbers scaled to [-0.5, 0.5] and category indices, with NaN
            for a missing value.
        parameter_indices: (feature_count,) the parameter from which each feature derives.
    """

    def __init__(
        self, table: "pd.DataFrame", log_scaled: Collection[str], categorical: Collection[str]
    ) -> None:
        self.rows = np.empty(table.shape, order="F")
        self._levels: dict[int, Array] = {}
        """The distinct values of each discrete parameter."""
        is_categorical = np.zeros(table.shape[1], bool)
        for index, (name, column) in enumerate(table.items()):
            numbers = None if name in categorical else _convert_to_numbers(column)
            if numbers is None:
                is_categorical[index], values = True, _encode_categories(column)
            else:
                values = _scale_numbers(np.log(numbers) if name in log_scaled else numbers)
            self.rows[:, index] = values
            levels = np.unique(values[~np.isnan(values)])
            if is_categorical[index] or len(levels) <= min(_MAX_LEVEL_COUNT, len(table) / 2):
                self._levels[index] = levels if len(levels) else np.zeros(1)
        self._conditions = self._infer_conditions(is_categorical)
        feature_counts = [
            len(self._levels[index]) if has_categories else 1
            for index, has_categories in enumerate(is_categorical)
        ]
        self.parameter_indices = np.repeat(np.arange(table.shape[1]), feature_counts)
        self._one_hot_features = np.flatnonzero(is_categorical[self.parameter_indices])
        categories = [self._levels[index] for index in np.flatnonzero(is_categorical).tolist()]
        self._categories = np.concatenate([[], *categories])

    def sample_rows(self, quantiles: Array) -> Array:
        """Convert (m, parameter_count) `quantiles` in [0, 1) to rows with no missing value."""
        rows = quantiles - 0.5
        for index, levels in self._levels.items():
            rows[:, index] = levels[(quantiles[:, index] * len(levels)).astype(int)]
        return rows

    def create_points(self, rows: Array) -> Array:
        """Return the (m, feature_count) features of `rows`. Those of inactive parameters are 0."""
        if self._conditions:
            rows = rows.copy()
            for child, parent, values in self._conditions:
                rows[~np.isin(rows[:, parent], values), child] = np.nan
        points = rows[:, self.parameter_indices]
        one_hot = self._one_hot_features
        points[:, one_hot] = _ONE_HOT_VALUE * (points[:, one_hot] == self._categories)
        points[np.isnan(points)] = 0.0
        return points

    def _infer_conditions(self, is_categorical: Array) -> list[_Condition]:
        """Explain the missing values by the values of other parameters. Parents come first.

        A missing category that no parent explains, such as None, becomes a category of its own.
        """
        is_missing = np.isnan(self.rows)
        missing_counts = is_missing.sum(axis=0)
        order = np.argsort(missing_counts, kind="stable").tolist()
        conditions = []
        for position, child in enumerate(order):
            if not missing_counts[child]:
                continue
            is_unexplained, exclusions = is_missing[:, child].copy(), {}
            for parent in filter(self._levels.__contains__, order[:position]):
                values = np.unique(self.rows[~is_missing[:, child], parent])
                if not np.isnan(values).any():
                    exclusions[parent] = values, ~np.isin(self.rows[:, parent], values)
            while exclusions and is_unexplained.any():
                counts = {p: (rows & is_unexplained).sum() for p, (_, rows) in exclusions.items()}
                parent = max(counts, key=counts.__getitem__)
                if not counts[parent]:
                    break
                values, is_excluded = exclusions.pop(parent)
                conditions.append(_Condition(child, parent, values))
                is_unexplained &= ~is_excluded
            if is_categorical[child] and is_unexplained.any():
                self.rows[is_unexplained, child] = -1.0
                self._levels[child] = np.append(self._levels[child], -1.0)
        return conditions


def _convert_to_numbers(column: "pd.Series") -> Array | None:
    """Return the values of a numeric or ordered column, with NaN if missing; else None."""
    if getattr(column.dtype, "ordered", False):
        codes = column.cat.codes.to_numpy(float)
        return np.where(codes < 0, np.nan, codes)
    column = column.infer_objects()
    return column.to_numpy(float, na_value=np.nan) if column.dtype.kind in "biuf" else None


def _scale_numbers(numbers: Array) -> Array:
    present = numbers[~np.isnan(numbers)]
    if not len(present):
        return numbers
    scaled: Array = (numbers - present.min()) / (np.ptp(present) or 1.0) - 0.5
    return scaled


def _encode_categories(column: "pd.Series") -> Array:
    """Number the categories by descending frequency, with NaN for a missing value."""
    if column.dtype == object:  # values may be unhashable, or equal across types: 1 == True
        column = column.map(repr, na_action="ignore")
    codes, categories = column.factorize(sort=True)
    counts = np.bincount(codes[codes >= 0], minlength=len(categories))
    ranks = np.argsort(-counts, kind="stable").argsort().clip(max=_MAX_CATEGORY_COUNT - 1)
    encoded: Array = np.append(ranks, np.nan)[codes]
    return encoded
