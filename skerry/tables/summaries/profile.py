"""Properties of a table's columns that determine how likely a match is by chance."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from skerry.shared.population import Array
from skerry.tables.summaries.statistics import compute_resolutions

SAMPLE_ROW_COUNT = 1000


@dataclass(frozen=True)
class ColumnProfile:
    """Estimates from a sample of all rows. Each attribute has an element per column.

    Attributes:
        sorted_samples: The sampled values in ascending order, without NaN.
        resolutions: The unit to which the data are rounded.
        spacings: The step of a column that is on a grid or has few levels, else 0.
        weights: Below 1 for collinear columns, whose matches are not independent.
    """

    sorted_samples: list[Array]
    resolutions: Array
    spacings: Array
    weights: Array

    @classmethod
    def from_values(cls, values: Array) -> Self:
        sample = values[:: 1 + len(values) // SAMPLE_ROW_COUNT]
        columns = sort_columns(sample)
        resolutions = np.array(list(map(_estimate_resolution, columns)))
        spacings = np.array(list(map(_estimate_spacing, columns)))
        # A final total is an outlier that would make all columns appear collinear.
        weights = _compute_column_weights(sample[: max(3, len(sample) * 3 // 4)])
        return cls(
            sorted_samples=columns, resolutions=resolutions, spacings=spacings, weights=weights
        )

    def estimate_frequencies(self, values: Array, resolutions: Array) -> Array:
        """Return the fraction of other rows that round to each of `values`, (n_rows, n_columns)."""
        frequencies = np.empty(values.shape)
        lows, highs = (values - resolutions / 2).T, (values + resolutions / 2).T
        for index, column in enumerate(self.sorted_samples):
            counts = column.searchsorted(highs[index], "right") - column.searchsorted(lows[index])
            # A minimum occurs twice: in a data row, and in its summary row.
            frequencies[:, index] = (counts - 2) / max(len(column), 1)
        return frequencies


def sort_columns(values: Array) -> list[Array]:
    """Return each column of `values` in ascending order, without NaN."""
    return [np.sort(column[~np.isnan(column)]) for column in values.T]


def _estimate_resolution(column: Array) -> float:
    resolutions = np.sort(compute_resolutions(column[column != 0]))
    return float(min(resolutions[len(resolutions) // 3], 1)) if len(resolutions) else 0.0


def _estimate_spacing(column: Array) -> float:
    gaps = np.diff(np.unique(column))
    if not len(gaps):
        return 0.0
    median_gap = float(np.median(gaps))
    is_grid = np.isclose(gaps, median_gap, rtol=0.1, atol=0).mean() > 0.6 and len(gaps) > 2
    return median_gap if is_grid or len(gaps) < len(column) / 2 else 0.0


def _compute_column_weights(sample: Array) -> Array:
    complete = sample[~np.isnan(sample).any(axis=1)]
    if len(complete) < 3:
        return np.ones(sample.shape[1])
    is_collinear = np.abs(np.atleast_2d(np.corrcoef(complete.T))) > 0.9999
    weights: Array = np.maximum(is_collinear.sum(axis=1), 1) ** -0.5
    return weights
