"""The decision which rows are summaries, and which are ambiguous."""

import math
from typing import NamedTuple

import numpy as np

from skerry.shared.population import Array
from skerry.tables.summaries.profile import ColumnProfile, sort_columns
from skerry.tables.summaries.scoring import (
    AMBIGUOUS_BITS,
    CERTAIN_BITS,
    MISMATCH_BITS,
    RowScore,
    RowScorer,
)
from skerry.tables.summaries.statistics import STATISTICS
from skerry.tables.summaries.subtotals import GROUP_COST_BITS, find_groups

MAX_FOOTER_ROW_COUNT = 24
MAX_LEADING_ROW_COUNT = 10
MIN_CERTAIN_DATA_ROW_COUNT = 5
"""With fewer data rows and no label, a coincidence such as 1, 2, 3, 6 cannot be ruled out."""
MAX_COLUMN_COUNT = 16
"""Further columns would cost time and not change the decision."""


class Summary(NamedTuple):
    """A set of rows that hold statistics of other rows.

    Attributes:
        rows: The indices of the summary rows.
        is_certain: False if they may also be data.
        description: What the first matching row holds, such as "the sum of the rows above".
    """

    rows: Array
    is_certain: bool
    description: str


def find_summaries(
    columns: list[Array], named_statistics: Array, is_irregular: Array
) -> list[Summary]:
    """Find the rows that hold statistics of the other rows.

    Args:
        columns: The numeric columns, NaN where missing.
        named_statistics: For each row, a bit mask of the STATISTICS that its text names.
        is_irregular: For each row, whether its label is absent or unlike the others.
    """
    filled_counts = [np.count_nonzero(~np.isnan(column)) for column in columns]
    columns = [
        column
        for column, count in zip(columns, filled_counts, strict=True)
        if 2 * count > max(filled_counts)
    ]
    if not columns:
        return []
    stride = math.ceil(len(columns) / MAX_COLUMN_COUNT)
    values = np.column_stack(columns[::stride])
    rows = np.flatnonzero(~np.isnan(values).all(axis=1))
    values = values[rows]
    with np.errstate(all="ignore"):  # NaN and infinity compare as mismatches
        profile = ColumnProfile.from_values(values)
        scorer = RowScorer(values, named_statistics[rows], is_irregular[rows], profile)
        if summaries := _find_summaries_of_rows_above(scorer, MAX_FOOTER_ROW_COUNT):
            return [summary._replace(rows=rows[summary.rows]) for summary in summaries]
        # Reverse the table to find summaries above their data, which always count as ambiguous.
        scorer = scorer.select_rows(slice(None, None, -1))
        return [
            Summary(
                rows=rows[::-1][summary.rows][::-1],
                is_certain=False,
                description=summary.description.replace("above", "below"),
            )
            for summary in _find_summaries_of_rows_above(scorer, MAX_LEADING_ROW_COUNT)
            if summary.is_certain
        ]


def _find_summaries_of_rows_above(scorer: RowScorer, max_footer_size: int) -> list[Summary]:
    row_count = len(scorer.values)
    groups = find_groups(scorer)
    if len(groups) == 1:
        # A single group is usually the entire table, which the footer search scores better.
        if footer := _find_footer(scorer, max_footer_size):
            return footer
        if groups[0].data.stop < MIN_CERTAIN_DATA_ROW_COUNT:
            return []
    if not groups or groups[-1].chain_bits < AMBIGUOUS_BITS:
        return _find_footer(scorer, max_footer_size)
    rows = np.concatenate([np.arange(group.data.stop, group.stop) for group in groups])
    # Without a label, a weak match may be data, and a copy of one row a repeated measurement.
    is_certain = bool(groups[-1].chain_bits >= CERTAIN_BITS) and all(
        scorer.is_labeled(group.data.stop) for group in groups if group.bits < GROUP_COST_BITS
    )
    subtotals = Summary(rows, is_certain, _describe_statistic(groups[0].statistic))
    remaining = np.delete(np.arange(row_count), rows)
    footer = _find_footer(scorer.select_rows(remaining), max_footer_size)
    return [subtotals, *(summary._replace(rows=remaining[summary.rows]) for summary in footer)]


def _find_footer(scorer: RowScorer, max_size: int) -> list[Summary]:
    """Try each split into data rows and final summary rows, and classify the best one."""
    row_count = len(scorer.values)
    first_split = max(2, row_count - max_size)
    sorted_columns = sort_columns(scorer.values[:first_split])
    scores_by_split: dict[int, list[RowScore]] = {}
    for split in range(first_split, row_count):
        scores_by_split[split] = scorer.score_rows(slice(0, split), row_count, sorted_columns)
        sorted_columns = list(map(_insert_sorted, sorted_columns, scorer.values[split]))
    bits_by_split = {
        split: _combine_scores(scores)
        for split, scores in scores_by_split.items()
        if split > 2 or scorer.is_labeled(split)
    }
    split = max(reversed(bits_by_split), key=bits_by_split.__getitem__, default=0)
    bits = bits_by_split.get(split, 0)
    if bits < AMBIGUOUS_BITS:
        return []
    scores = scores_by_split[split]
    later_bits = max((bits_by_split[row] for row in bits_by_split if row > split), default=0)
    is_incomplete = np.isnan(scorer.values[split:]).any(axis=1)
    is_match = np.array([score.is_match for score in scores])
    is_certain = (
        bits >= CERTAIN_BITS
        and max(scores).bits >= AMBIGUOUS_BITS
        and max(bits - later_bits, scores[0].bits) >= AMBIGUOUS_BITS
        and (is_match | is_incomplete).all()
        and (split >= MIN_CERTAIN_DATA_ROW_COUNT or scorer.is_labeled(split))
    )
    description = _describe_statistic(max(scores).statistic)
    return [Summary(np.arange(split, row_count), bool(is_certain), description)]


def _combine_scores(scores: list[RowScore]) -> float:
    """Add the rows' bits. In a longer block, many data rows match some statistic weakly."""
    if len(scores) <= 2:
        return sum(score.bits for score in scores)
    return sum(score.bits if score.bits >= AMBIGUOUS_BITS else -MISMATCH_BITS for score in scores)


def _insert_sorted(column: Array, value: float) -> Array:
    return column if np.isnan(value) else np.insert(column, column.searchsorted(value), value)


def _describe_statistic(index: int) -> str:
    return f"the {STATISTICS[index].name} of the rows above"
