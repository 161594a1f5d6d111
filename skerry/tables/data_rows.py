"""The separation of a table's data rows from its annotations and summary rows."""

import itertools
import logging
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from skerry.shared.errors import InputError
from skerry.shared.population import Array
from skerry.tables.missing_codes import mask_codes
from skerry.tables.summaries.detection import Summary, find_summaries
from skerry.tables.summaries.labels import inspect_labels
from skerry.tables.summaries.statistics import SUM
from skerry.tables.table import Table

_MAX_LISTED_RANGES = 8
_logger = logging.getLogger("skerry")


@dataclass(frozen=True)
class RowClassification:
    """The role of each row of a table.

    Attributes:
        is_annotation: (n_rows,) whether it is text with no numbers, such as a source or the units.
        is_summary: (n_rows,) whether it is known to summarize other rows.
        ambiguous: Rows that may be summaries or data.
    """

    is_annotation: Array
    is_summary: Array
    ambiguous: list[Summary]

    @property
    def is_data(self) -> Array:
        """For each row, whether it is data or ambiguous."""
        return ~(self.is_annotation | self.is_summary)

    def describe_ambiguity(self, is_used: Array) -> str | None:
        """Return a message with the remedy, if any ambiguous row is one of `is_used`."""
        summaries = [summary for summary in self.ambiguous if is_used[summary.rows].any()]
        if not summaries:
            return None
        certain_rows = np.flatnonzero(self.is_summary) + 1
        rows = np.unique(np.concatenate([summary.rows for summary in summaries])) + 1
        all_rows = np.union1d(certain_rows, rows)
        subject, pronoun = ("row", "it") if len(rows) == 1 else ("rows", "they")
        return (
            f"{subject} {format_rows(rows)} may be data, or {pronoun} may hold a statistic such as "
            f"{summaries[0].description}; add --summary-rows={_format_flag(all_rows)} for a "
            f"summary, or --summary-rows={_format_flag(certain_rows)} for data"
        )


def classify_rows(
    table: Table, missing_codes: Sequence[float], summary_rows: Collection[range] | None
) -> RowClassification:
    """Find the annotations of `table`, and its summary rows unless `summary_rows` lists them."""
    is_annotation = table.find_annotation_rows()
    is_summary = np.zeros(len(is_annotation), bool)
    if summary_rows is not None:
        for rows in summary_rows:
            if rows.stop > len(is_summary):
                raise InputError(
                    f"summary-rows: expected rows up to {len(is_summary)}, got {rows.stop}"
                )
            is_summary[rows.start : rows.stop] = True
        return RowClassification(is_annotation=is_annotation, is_summary=is_summary, ambiguous=[])
    columns = [column.values for column in table.numeric_columns.values()]
    named_statistics, is_irregular = inspect_labels(table.select_text_columns())
    has_invalid_cell = np.zeros(len(is_annotation), bool)
    for column in table.numeric_columns.values():
        has_invalid_cell[column.invalid_rows] = True
    is_irregular |= has_invalid_cell
    masked_columns = [mask_codes(column, missing_codes) for column in columns]
    summaries = find_summaries(masked_columns, named_statistics, is_irregular)
    if missing_codes and not any(summary.is_certain for summary in summaries):
        # A spreadsheet adds the codes like any other number.
        summaries = find_summaries(columns, named_statistics, is_irregular) or summaries
    ambiguous = []
    for summary in summaries:
        # A row with its label in a numeric column cannot be data.
        if summary.is_certain or has_invalid_cell[summary.rows].all():
            is_summary[summary.rows] = True
        else:
            ambiguous.append(summary)
    if not summaries:
        _warn_of_unmatched_total(named_statistics, columns)
    return RowClassification(
        is_annotation=is_annotation, is_summary=is_summary, ambiguous=ambiguous
    )


def parse_summary_rows(text: str | None) -> list[range] | None:
    """Parse the value of `--summary-rows` as ranges of indices. Return None if it is absent."""
    if text is None:
        return None
    if text == "none":
        return []
    ranges = []
    for part in text.split(","):
        match = re.fullmatch(r"([1-9]\d{0,11})(?:-(\d{1,12}))?", part.strip())
        rows = range(int(match[1]) - 1, int(match[2] or match[1])) if match else None
        if not rows:
            raise InputError(
                f"summary-rows: expected row numbers such as 11,22-24, or none, got {text!r}"
            )
        ranges.append(rows)
    return ranges


def format_rows(rows: Array) -> str:
    """Format the first few of the ascending row numbers `rows`, such as "3, 7-12, 20 ..."."""
    ranges = list(itertools.islice(_generate_ranges(rows), _MAX_LISTED_RANGES + 1))
    return ", ".join(ranges[:_MAX_LISTED_RANGES]) + (" ..." if ranges[_MAX_LISTED_RANGES:] else "")


def _format_flag(rows: Array) -> str:
    return ",".join(_generate_ranges(rows)) or "none"


def _generate_ranges(rows: Array) -> Iterator[str]:
    """Yield each run of consecutive numbers, such as "3" or "7-12"."""
    for _, pairs in itertools.groupby(enumerate(rows.tolist()), lambda pair: pair[1] - pair[0]):
        run = [row for _, row in pairs]
        yield f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0])


def _warn_of_unmatched_total(named_statistics: Array, columns: list[Array]) -> None:
    """Warn of a stale total, which does not match the sum but is a gross outlier if fitted."""
    rows = np.flatnonzero(named_statistics >> SUM & 1)
    if len(rows) == 1 and columns and all(np.isfinite(column[rows[0]]) for column in columns):
        row_number = rows[0] + 1
        _logger.warning(
            "Row %d is labeled as a total, but it is not the sum of the rows above, so it is "
            "read as data. To exclude it, add --summary-rows=%d.",
            row_number,
            row_number,
        )
