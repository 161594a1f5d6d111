"""The scaling of a table's columns for the search."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from skerry.regression.data.training_data import TrainingData
from skerry.shared.population import Array

_MAX_OFFSET_TO_RANGE_RATIO = 15
"""A column that lies farther from zero than this multiple of its range is shifted."""


@dataclass(frozen=True)
class FeatureScaler:
    """The transform `(column - offset) / scale` that the search applies to non-constant columns.

    Offsets and scales are round numbers, and a column of moderate magnitude is not changed,
    because the underlying law is usually simplest in the table's original units.

    Attributes:
        varying_columns: (n_varying,) the indices of the non-constant numeric columns.
        offsets: (n_varying,).
        scales: (n_varying,).
    """

    varying_columns: Array
    offsets: Array
    scales: Array

    @classmethod
    def from_data(cls, data: TrainingData) -> Self:
        is_varying = data.maximums > data.minimums
        is_varying[list(data.categories)] = False
        varying_columns = np.flatnonzero(is_varying)
        low, high = data.minimums[varying_columns], data.maximums[varying_columns]
        offset_units = 10 ** np.floor(np.log10(high - low))
        distances_from_zero = np.minimum(np.abs(low), np.abs(high))
        needs_offset = distances_from_zero > _MAX_OFFSET_TO_RANGE_RATIO * (high - low)
        offsets = np.where(needs_offset, (np.floor(low / offset_units) - 1) * offset_units, 0.0)
        max_magnitudes = np.maximum(np.abs(low - offsets), np.abs(high - offsets))
        normalized = (data.columns[varying_columns] - offsets[:, None]) / max_magnitudes[:, None]
        rms = max_magnitudes * np.maximum(np.sqrt(normalized**2 @ data.weights), 1e-3)
        is_moderate = (rms > 0.1) & (rms < 10)
        scales = np.where(is_moderate, 1.0, 10 ** np.round(np.log10(rms)))
        return cls(varying_columns=varying_columns, offsets=offsets, scales=scales)

    def transform(self, columns: Array) -> Array:
        """Select and scale the non-constant columns: (n_columns, n) -> (n_varying, n)."""
        shifted = columns[self.varying_columns] - self.offsets[:, None]
        scaled: Array = shifted / self.scales[:, None]
        return scaled
