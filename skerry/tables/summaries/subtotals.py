"""The search for groups of rows that are each followed by subtotal rows."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from skerry.shared.population import Array
from skerry.tables.summaries.profile import sort_columns
from skerry.tables.summaries.scoring import AMBIGUOUS_BITS, RowScorer
from skerry.tables.summaries.statistics import SUM, is_rounding_of

MAX_SUMMARY_ROW_COUNT = 10
"""The limit for one group."""
MAX_FAILURES = 20
"""The limit on candidates per group and on backtracking steps, which keeps the search linear."""
MAX_WEAK_GROUP_SIZE = 1024
"""The largest group to search for after a weak match."""
MAX_CONSECUTIVE_WEAK_GROUPS = 5
GROUP_COST_BITS = 4
"""The log odds against a subtotal. With less, coincidences in small integers add up."""


class Group(NamedTuple):
    """A group, and through `previous` the chain of groups above it.

    Attributes:
        data: The data rows. The summary rows follow them, up to `stop`.
        statistic: The index in STATISTICS of the first summary row's statistic.
        bits: The evidence for this group's summary rows.
        chain_bits: The evidence for the entire chain.
        outer_sums: The column sums since the last subtotal of a higher level; None after one.
        weak_count: The number of consecutive groups without evidence, up to this one.
    """

    data: slice
    stop: int
    statistic: int
    bits: float
    chain_bits: float
    outer_sums: Array | None
    weak_count: int
    previous: "Group | None"


def find_groups(scorer: RowScorer) -> list[Group]:
    """Return the chain of groups, from the first row on, that has the most evidence.

    The search is depth-first: a match may be a coincidence, from which no further group follows.
    """
    root = Group(
        data=slice(0, 0),
        stop=0,
        statistic=SUM,
        bits=math.inf,
        chain_bits=0,
        outer_sums=None,
        weak_count=0,
        previous=None,
    )
    best = root
    stack = [_generate_groups(scorer, root)]
    failure_count = 0
    while stack and failure_count < MAX_FAILURES:
        if (group := next(stack[-1], None)) is not None:
            best = group if group.chain_bits > best.chain_bits else best
            stack.append(_generate_groups(scorer, group))
        else:
            stack.pop()
            failure_count += 1
    groups = []
    while best.previous is not None:
        groups.append(best)
        best = best.previous
    return groups[::-1]


def _generate_groups(scorer: RowScorer, previous: Group) -> Iterator[Group]:
    """Yield each group that may follow `previous`."""
    start, row_count = previous.stop, len(scorer.values)
    limit = row_count if previous.bits >= AMBIGUOUS_BITS else start + MAX_WEAK_GROUP_SIZE
    # The subtotal of one row is a copy of it, which is no evidence by itself.
    pair = scorer.values[start : start + 2]
    is_copy = len(pair) == 2 and ((pair[0] == pair[1]) | np.isnan(pair[1])).all()
    weak_matches = [(start + 1, SUM)] if is_copy else []
    candidates = _generate_candidate_rows(scorer, start, min(limit, row_count))
    for row in itertools.islice(candidates, MAX_FAILURES):
        data, stop = slice(start, row), min(row + MAX_SUMMARY_ROW_COUNT, row_count)
        # Each row of the group was a chance for a coincidence.
        cost = math.log2(row - start) + GROUP_COST_BITS
        scores = scorer.score_rows(data, stop, sort_columns(scorer.values[data]))
        gains = [score.bits - cost if score.is_match else 0 for score in scores]
        gains = list(itertools.takewhile(lambda gain: gain > 0, gains))
        # Periodic data repeat one coincidence, which is evidence only once.
        is_repeat = np.array_equal(scorer.values[row], scorer.values[previous.data.stop])
        for count in range(len(gains), 0, -1):
            gain = 0 if is_repeat else sum(gains[:count])
            yield _create_group(scorer, previous, data, count, scores[0].statistic, gain)
        if not gains and scores[0].is_match:
            weak_matches.append((row, scores[0].statistic))
    if previous.weak_count >= MAX_CONSECUTIVE_WEAK_GROUPS:
        return
    # A weak match counts only if a strong one follows, or if it completes the table.
    for row, statistic in weak_matches:
        is_final = row + 2 >= row_count and previous.chain_bits >= AMBIGUOUS_BITS
        yield _create_group(scorer, previous, slice(start, row), 1, statistic, int(is_final))


def _create_group(
    scorer: RowScorer, previous: Group, data: slice, summary_count: int, statistic: int, bits: float
) -> Group:
    stop = data.stop + summary_count
    sums = np.nansum(scorer.values[data], axis=0)
    outer_sums: Array | None = sums
    if previous.outer_sums is not None:
        outer_sums = sums + previous.outer_sums
        if _holds_sums(scorer, stop, sums + previous.outer_sums):
            stop, outer_sums = stop + 1, None
    return Group(
        data=data,
        stop=stop,
        statistic=statistic,
        bits=bits,
        chain_bits=previous.chain_bits + bits,
        outer_sums=outer_sums,
        weak_count=0 if bits else previous.weak_count + 1,
        previous=previous,
    )


def _generate_candidate_rows(scorer: RowScorer, start: int, limit: int) -> Iterator[int]:
    """Yield the rows that hold the running sum or mean since `start`, or that name a statistic."""
    sums = counts = np.zeros((1, scorer.values.shape[1]))
    first, chunk_size = start + 1, 32
    while first < limit:
        rows = slice(first, min(first + chunk_size, limit))
        values, above = scorer.values[rows], scorer.values[rows.start - 1 : rows.stop - 1]
        sums = sums[-1] + np.nancumsum(above, axis=0)
        counts = counts[-1] + np.cumsum(~np.isnan(above), axis=0)
        filled_counts = (~np.isnan(values)).sum(axis=1)
        tolerances = scorer.profile.resolutions * np.sqrt(counts)
        # Zeros and rounding make a few cells match by chance, so test a majority.
        is_candidate = 2 * is_rounding_of(values, sums, tolerances).sum(axis=1) >= filled_counts
        if first - start < 8 * MAX_WEAK_GROUP_SIZE:
            is_mean = is_rounding_of(values, sums / counts, tolerances / counts)
            is_candidate |= is_mean.sum(axis=1) == filled_counts
        is_candidate |= scorer.named_statistics[rows] != 0
        is_candidate[0] &= first > start + 1
        yield from (first + np.flatnonzero(is_candidate)).tolist()
        first, chunk_size = rows.stop, min(2 * chunk_size, 8192)


def _holds_sums(scorer: RowScorer, row: int, sums: Array) -> bool:
    if row >= len(scorer.values):
        return False
    values = scorer.values[row]
    return bool(
        (is_rounding_of(values, sums, 3 * scorer.profile.resolutions) | np.isnan(values)).all()
    )
