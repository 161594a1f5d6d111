"""The detection of equalities among constraint values, which are at most 0 where they hold.

An equality with a tolerance confines a value to a band from `-width` to 0 that is narrow relative
to the value's range. It appears either as two columns with opposite slopes, or as one *folded*
column, `abs(h) - tolerance`, which is reflected at the center of the band.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from skerry.shared.population import Array

MAX_RELATIVE_TOLERANCE = 3e-3
"""A band is narrow if half of its width is below this fraction of the column's median magnitude."""
_MAX_IMPLICIT_TOLERANCE = 2e-4
MIN_SAMPLE_COUNT, MAX_SAMPLE_COUNT = 6, 32
_MIN_PAIR_CORRELATION = 1 - 1e-10
_MIN_PLATEAU_COUNT, _MIN_PLATEAU_FRACTION = 3, 0.02


class Bands(NamedTuple):
    """One entry for each column of the constraint values.

    Attributes:
        scales: The median magnitude.
        widths: The width of the band as far as it is known, and otherwise infinity.
        is_narrow: Whether the column is an equality.
        is_folded: Whether it is the absolute value of one.
        is_ignored: Whether it is the second column of a pair, or has too few samples.
    """

    scales: Array
    widths: Array
    is_narrow: Array
    is_folded: Array
    is_ignored: Array

    def append_columns(self, other: "Bands") -> "Bands":
        return Bands(*map(np.append, self, other))

    def compute_excess(self, values: Array) -> Array:
        """Return the signed distance of (..., k) `values` from their bands."""
        return np.where(self.is_ignored, 0.0, values - values.clip(-self.widths, 0.0))


@dataclass(frozen=True)
class ValueStatistics:
    """What has been observed of k constraint values.

    Attributes:
        samples: (n, k) the first finite rows. They end when an equality is detected, because
            repaired genomes would shrink its scale.
        minima: (k,) the lowest values.
        floor_counts: (k,) how often a value was exactly 0 or -1, as a clipped or integer one is.
        count: The number of rows.
        has_tolerance: False if no limit is a positive maximum, as that of an absolute value is. A
            folded column then needs more evidence.
    """

    samples: Array
    minima: Array
    floor_counts: Array
    count: int
    has_tolerance: bool = True

    @classmethod
    def create(cls, column_count: int) -> "ValueStatistics":
        minima = np.full(column_count, np.inf)
        return cls(np.empty((0, column_count)), minima, np.zeros(column_count), 0)

    @property
    def has_equality(self) -> bool:
        return bool(self.bands.is_narrow.any())

    def add_values(self, values: Array) -> "ValueStatistics":
        """Return the statistics with the (n, k) `values`, except for rows that are not finite."""
        values = values[np.isfinite(values).all(axis=1)]
        if not values.size:
            return self
        samples = self.samples
        if len(samples) < MAX_SAMPLE_COUNT and not self.has_equality:
            samples = np.vstack([samples, values])[:MAX_SAMPLE_COUNT]
        floor_counts = self.floor_counts + ((values == 0) | (values == -1)).sum(axis=0)
        minima = np.minimum(self.minima, values.min(axis=0))
        statistics = replace(
            self,
            samples=samples,
            minima=minima,
            floor_counts=floor_counts,
            count=self.count + len(values),
        )
        if samples is self.samples:
            vars(statistics)["_sampled_bands"] = self._sampled_bands
        return statistics

    @cached_property
    def bands(self) -> Bands:
        scales, widths, is_paired, _, is_ignored = self._sampled_bands
        min_plateau_count = max(_MIN_PLATEAU_COUNT, _MIN_PLATEAU_FRACTION * self.count)
        # A limit is the unit of its column, so a large scale reveals a tolerance in few samples.
        has_evidence = (scales * MAX_RELATIVE_TOLERANCE > 1) & self.has_tolerance
        has_evidence |= self.count >= MAX_SAMPLE_COUNT
        max_depth = MAX_RELATIVE_TOLERANCE if self.has_tolerance else _MAX_IMPLICIT_TOLERANCE
        is_folded = (
            (-self.minima < max_depth * scales)
            & (self.floor_counts < min_plateau_count)
            & has_evidence
            & ~(is_paired | is_ignored)
        )
        widths = np.where(is_folded & (self.minima < 0), -2 * self.minima, widths)
        return Bands(scales, widths, is_paired | is_folded, is_folded, is_ignored)

    @cached_property
    def _sampled_bands(self) -> Bands:
        """The scales and the pairs, which depend on `samples` alone."""
        sample_count, column_count = self.samples.shape
        widths, is_paired = np.full(column_count, np.inf), np.zeros(column_count, bool)
        is_ignored = np.full(column_count, sample_count < MIN_SAMPLE_COUNT)
        if sample_count < MIN_SAMPLE_COUNT:
            return Bands(np.ones(column_count), widths, is_paired, is_paired, is_ignored)
        samples = self.samples.clip(-1e100, 1e100)
        scales = np.median(np.abs(samples), axis=0) + 1e-100
        means = samples.mean(axis=0)
        deviations = samples - means
        norms = np.linalg.norm(deviations, axis=0) + 1e-300
        directions = deviations / norms
        is_opposite = np.triu(directions.T @ directions < -_MIN_PAIR_CORRELATION)
        for first, second in np.argwhere(is_opposite).tolist():
            width = -means[first] - means[second] * norms[first] / norms[second]
            is_narrow = -1e-12 < width / scales[first] < 2 * MAX_RELATIVE_TOLERANCE
            if is_narrow and not (is_paired[first] or is_ignored[[first, second]].any()):
                widths[first] = max(width, 0.0)
                is_paired[first] = is_ignored[second] = True
        return Bands(scales, widths, is_paired, np.zeros_like(is_paired), is_ignored)
