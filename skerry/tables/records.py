"""The records of a text table's first lines: their separator, titles and header."""

import csv
import statistics
from typing import NamedTuple

from skerry.tables.cell_parsing import NA_VALUES, NUMBER_LIKE, has_number, is_number

SAMPLE_LENGTH = 200_000
"""The number of characters that determine the layout."""
SAMPLE_ROW_COUNT = 200
"""The number of rows whose cells determine the separator and the header."""

_MAX_SAMPLE_LENGTH = 100 * SAMPLE_LENGTH
_SEPARATORS = (";", "\t", ",", "|", " ")
_MAX_TITLE_COUNT = 50


class Record(NamedTuple):
    """A row of cells. `position` is the number of records before it, blank ones included."""

    position: int
    cells: list[str]


def sample_lines(text: str) -> list[str]:
    """Return the lines that begin within the first SAMPLE_LENGTH characters."""
    end = text.find("\n", SAMPLE_LENGTH, _MAX_SAMPLE_LENGTH)
    return text[: end if end >= 0 else _MAX_SAMPLE_LENGTH].split("\n")


def split_records(lines: list[str], separator: str) -> list[Record]:
    """Return the records that are not blank."""
    if separator == " ":
        lines = [line.replace("\t", " ").strip() for line in lines]
    reader = csv.reader((f"{line}\n" for line in lines), delimiter=separator, skipinitialspace=True)
    rows = ([cell.strip() for cell in cells] for cells in reader)
    return [Record(position, cells) for position, cells in enumerate(rows) if any(cells)]


def detect_separator(lines: list[str]) -> str:
    return max(_SEPARATORS, key=lambda separator: _score_records(split_records(lines, separator)))


def compute_width(records: list[Record]) -> int:
    """Return the most frequent number of cells. On a tie, the last rows outweigh the titles."""
    return statistics.mode(len(record.cells) for record in reversed(records))


def remove_titles(records: list[Record]) -> list[Record]:
    """Return `records` from the header on, or from the first data row if there is no header."""
    width = statistics.mode(len(record.cells) for record in records)
    start = 0
    for index, (_, cells) in enumerate(records[:_MAX_TITLE_COUNT]):
        # Anything above a full row of names is a title.
        if sum(map(bool, cells)) >= width or is_number(cells[0]):
            start = 0 if has_number(cells) else index
            break
    while start + 1 < len(records) and width > 1 and _is_single_text_cell(records[start].cells):
        start += 1
    return records[start:]


def starts_with_header(rows: list[list[str]], has_header: bool | None = None) -> bool:
    """Return `has_header`, or if it is None, whether the first row appears to be a header.

    A header has only text, has text above a number, or numbers the columns from 0 as pandas does.
    """
    if has_header is not None:
        return has_header
    first_row = rows[0]
    if len(first_row) > 2 and first_row == [str(index) for index in range(len(first_row))]:
        return True
    text_columns = [
        index
        for index, cell in enumerate(first_row)
        if cell and not is_number(cell) and cell.lower() not in NA_VALUES
    ]
    if len(text_columns) == sum(map(bool, first_row)):
        return True
    return has_number(
        row[index] for row in rows[1:SAMPLE_ROW_COUNT] for index in text_columns if index < len(row)
    )


def _score_records(records: list[Record]) -> float:
    """Score a split. The correct one gives intact numbers, and one width from the first row on."""
    if not records:
        return 0.0
    width = compute_width(records)
    if width == 1:
        return 0.0
    widths = [len(record.cells) for record in records]
    cells = [cell for record in records[:SAMPLE_ROW_COUNT] for cell in record.cells]
    numeric_fraction = sum(map(len, filter(NUMBER_LIKE.fullmatch, cells))) / sum(map(len, cells))
    score = widths.count(width) / len(widths) * numeric_fraction
    return score if widths[0] == width else score / 2


def _is_single_text_cell(cells: list[str]) -> bool:
    return not any(cells[1:]) and not is_number(cells[0])
