"""The evidence that a row holds a statistic of other rows.

Evidence is in bits: b bits mean that a data row would match as well with probability 2**-b. A
match is weak evidence where the value is frequent, coarsely rounded or continues a sequence.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from skerry.shared.population import Array
from skerry.tables.summaries import statistics
from skerry.tables.summaries.profile import ColumnProfile
from skerry.tables.summaries.statistics import MAXIMUM, MEAN, MINIMUM, STATISTICS, SUM

AMBIGUOUS_BITS = 10
"""With less evidence, a row is data."""
CERTAIN_BITS = 20
"""With at least this evidence, a row is a summary."""
MISMATCH_BITS = 4
"""The penalty for a cell that does not match, such as an ID or a ratio in a row of totals."""
IRREGULAR_ROW_BITS = 4
"""The bonus for a row whose label is absent, or unlike those of other rows."""
ATYPICAL_CELL_BITS = 3
"""The bonus for a cell with more decimals than the data have, or outside their range."""
MIN_RANGE_ROW_COUNT = 10
"""Below this data row count, a value outside their range is not evidence of a summary."""

_PRIOR_BITS = np.array([statistic.prior_bits for statistic in STATISTICS])
_STATISTIC_INDICES = np.arange(len(STATISTICS))


class RowScore(NamedTuple):
    """The statistic that best explains one row.

    Attributes:
        bits: The evidence for the statistic.
        statistic: Its index in STATISTICS.
        is_match: Whether it explains the row, however weak the evidence is.
    """

    bits: float
    statistic: int
    is_match: bool


@dataclass(frozen=True)
class RowScorer:
    """Scores rows of a table as summaries of the rows above them.

    Attributes:
        values: (n_rows, n_columns), NaN where missing.
        named_statistics: (n_rows,) bit masks of the statistics that each row's text names.
        is_irregular: (n_rows,) whether the row's label is absent, or unlike those of other rows.
        profile: The properties of the columns.
    """

    values: Array
    named_statistics: Array
    is_irregular: Array
    profile: ColumnProfile

    def select_rows(self, rows: Array | slice) -> "RowScorer":
        return RowScorer(
            values=self.values[rows],
            named_statistics=self.named_statistics[rows],
            is_irregular=self.is_irregular[rows],
            profile=self.profile,
        )

    def is_labeled(self, row: int) -> bool:
        """Return whether the text of `row` sets it apart from the other rows."""
        return bool(self.named_statistics[row] or self.is_irregular[row])

    def score_rows(self, data: slice, stop: int, sorted_columns: list[Array]) -> list[RowScore]:
        """Score the rows from `data.stop` to `stop` as summaries of the rows `data`."""
        rows = slice(data.stop, stop)
        is_filled = ~np.isnan(self.values[rows, None])
        matches, cell_bits = self._compare_cells(data, rows, sorted_columns)
        # A row of totals often has the mean in the columns that cannot be added.
        is_mixed = matches[:, MEAN] & ~matches[:, SUM] & matches[:, SUM].any(axis=1, keepdims=True)
        cell_bits[:, SUM] += is_mixed * (cell_bits[:, MEAN] - MISMATCH_BITS)
        matches[:, SUM] |= is_mixed
        mismatch_counts = (is_filled & ~matches).sum(axis=2)
        match_counts = matches.sum(axis=2)
        bits = cell_bits.sum(axis=2)
        has_strong_match = ((bits >= AMBIGUOUS_BITS) & (mismatch_counts == 0)).any(axis=1)
        for offset in np.flatnonzero(has_strong_match):
            # A repeated point is the minimum or maximum of every monotonic column at once.
            if self._repeats_data_row(data, data.stop + offset):
                bits[offset] = np.minimum(bits[offset], AMBIGUOUS_BITS - 1)
        is_named = (self.named_statistics[rows, None] >> _STATISTIC_INDICES & 1).astype(bool)
        unnamed_bits = _PRIOR_BITS + IRREGULAR_ROW_BITS * self.is_irregular[rows, None]
        bits += np.where(is_named, AMBIGUOUS_BITS + np.maximum(_PRIOR_BITS, 0), unnamed_bits)
        bits -= MISMATCH_BITS * mismatch_counts
        is_match = (mismatch_counts == 0) | (
            (is_named | (_STATISTIC_INDICES == SUM))
            & (match_counts >= mismatch_counts)
            & (bits >= CERTAIN_BITS)
        )
        is_plausible = is_match | ((match_counts > 0) & (bits >= AMBIGUOUS_BITS))
        bits = np.where(is_plausible, bits, -np.inf)
        return [
            RowScore(
                bits=max(bits[row, best], -MISMATCH_BITS),
                statistic=int(best),
                is_match=bool(is_match[row, best]),
            )
            for row, best in enumerate(bits.argmax(axis=1))
        ]

    def _compare_cells(
        self, data: slice, rows: slice, sorted_columns: list[Array]
    ) -> tuple[Array, Array]:
        """Return the matches and their bits, each (n_rows, n_statistics, n_columns)."""
        profile, row_count = self.profile, data.stop - data.start
        values = self.values[rows]
        exact = statistics.compute_statistics(sorted_columns, row_count)
        tolerances = statistics.compute_tolerances(profile.resolutions, row_count)
        matches = statistics.is_rounding_of(values[:, None], exact, tolerances)
        resolutions = statistics.compute_resolutions(values)
        is_location = _STATISTIC_INDICES[:, None] != SUM
        is_rounded = profile.resolutions > 1e-8 * np.abs(values)
        has_extra_digits = is_rounded & (resolutions < profile.resolutions / 2)
        spacings = np.where(has_extra_digits, 0, profile.spacings)
        widths = np.maximum(resolutions[:, None], spacings[:, None] * is_location)
        widths = np.maximum(widths, 4 * np.abs(values[:, None] - exact))
        probabilities = np.maximum(
            widths / (2 * self._compute_extrapolation_errors(rows)[:, None]),
            profile.estimate_frequencies(values, resolutions)[:, None],
        )
        bits = -np.log2(np.minimum(probabilities, 1))
        is_outside = (values < exact[MINIMUM] - resolutions) | (
            values > exact[MAXIMUM] + resolutions
        )
        is_atypical = has_extra_digits | (is_outside & (row_count >= MIN_RANGE_ROW_COUNT))
        bits += ATYPICAL_CELL_BITS * (is_atypical[:, None] & (bits > ATYPICAL_CELL_BITS))
        bits *= np.where(is_location, profile.weights, 1)
        return matches, np.where(matches & np.isfinite(bits), bits, 0)

    def _compute_extrapolation_errors(self, rows: slice) -> Array:
        """Return each value's distance from a constant, arithmetic or geometric sequence."""
        indices = np.arange(rows.start, rows.stop)
        last, second_last = self.values[indices - 1], self.values[np.maximum(indices - 2, 0)]
        predictions = [last, 2 * last - second_last, last * (last / second_last)]
        errors = np.fmin.reduce(np.abs(self.values[rows] - predictions))
        return np.where(np.isnan(errors), np.abs(self.values[rows]), errors)

    def _repeats_data_row(self, data: slice, row: int) -> bool:
        candidates = self.values[data]
        filled_columns = np.flatnonzero(~np.isnan(self.values[row]))
        for column in filled_columns:
            candidates = candidates[candidates[:, column] == self.values[row, column]]
        return len(candidates) > 0
