"""The removal of a text table's comment lines."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from skerry.shared.errors import InputError
from skerry.tables.cell_parsing import NA_VALUES, count_numbers, has_number
from skerry.tables.records import (
    compute_width,
    detect_separator,
    remove_titles,
    sample_lines,
    split_records,
    starts_with_header,
)

_MARKER = re.compile(r"^[ ]*+(?:#|%|//)", re.MULTILINE)
_ERROR_VALUES = "|".join(re.escape(word) for word in sorted(NA_VALUES) if word.startswith("#"))
# The first alternative skips quoted cells, whose inner lines may begin with a marker.
_MARKED_LINE = re.compile(
    r'(?<![^\n,;\t| ])"[^"]*+(?:""[^"]*+)*+"'
    rf"|(?P<line>^(?![ ]*+(?i:{_ERROR_VALUES})(?!\w))[ ]*+(?:#|%|//).*)\n?",
    re.MULTILINE,
)


class _MarkedLine(NamedTuple):
    """A line that begins with a comment marker. `start` and `end` are character offsets."""

    line_index: int
    start: int
    end: int
    text: str


def remove_comments(text: str, has_header: bool | None, has_comments: bool | None) -> str:
    """Return `text` without the lines that begin with #, % or //, unless they are rows.

    Args:
        text: The table, with "\\n" as the line end.
        has_header: Whether the table has a header, or None if unknown. A header may be marked.
        has_comments: Whether a marked line that would be a valid row is a comment. If None, such a
            line raises InputError, unless most rows are marked.
    """
    if not _MARKER.search(text):
        return text
    marked = list(_find_marked_lines(text))
    lines = sample_lines(_replace_lines(text, marked, lambda _: "\n"))
    has_unmarked_numbers = re.search(r"\d", "\n".join(lines).strip().partition("\n")[2])
    separator = detect_separator(lines if has_unmarked_numbers else sample_lines(text))
    records = split_records(lines, separator)
    if not records:
        return text
    width = compute_width(records)
    records = remove_titles(records)
    retained_lines: dict[int, str] = {}  # the text of the marked lines that are rows, by line index
    preamble = [line for line in marked if line.line_index < records[0].position]
    rows = [record.cells for record in records]
    if starts_with_header(rows):
        marked_rows = marked[len(preamble) :]
    else:
        marked_rows = marked
        retained_lines |= _find_header(preamble, separator, width, has_header)
    first_cells = [cells[0] for cells in rows if has_number(cells)]
    first_cells = [cell for cell in first_cells if cell and cell.lower() not in NA_VALUES]
    # In a column of numbers a marker cannot be part of a label.
    if not has_comments and 2 * count_numbers(first_cells) <= len(first_cells):
        unmarked_count = None if has_comments is False else len(first_cells)
        candidates = [line for line in marked_rows if line.line_index not in retained_lines]
        retained_lines |= _find_labeled_rows(candidates, separator, width, unmarked_count)
    # Empty lines preserve the line numbers, but in one column they would be missing values.
    blank = "\n" if width > 1 else ""
    return _replace_lines(text, marked, lambda line: retained_lines.get(line.line_index, blank))


def _find_marked_lines(text: str) -> Iterator[_MarkedLine]:
    line_index = position = 0
    for match in _MARKED_LINE.finditer(text):
        if match["line"]:
            line_index += text.count("\n", position, match.start())
            position = match.start()
            yield _MarkedLine(line_index, *match.span(), match["line"])


def _replace_lines(
    text: str, lines: list[_MarkedLine], get_replacement: Callable[[_MarkedLine], str]
) -> str:
    parts, position = [], 0
    for line in lines:
        parts += [text[position : line.start], get_replacement(line)]
        position = line.end
    return "".join([*parts, text[position:]])


def _split_line(text: str, separator: str) -> list[str]:
    return split_records([text], separator)[0].cells


def _find_header(
    preamble: list[_MarkedLine], separator: str, width: int, has_header: bool | None
) -> dict[int, str]:
    """Return the last line with a name for each column, as numpy and gnuplot files have."""
    if has_header is False:
        return {}
    for line in reversed(preamble):
        text, cells = line.text, _split_line(line.text, separator)
        if len(cells) == width + 1 and _MARKER.fullmatch(cells[0]):
            text, cells = _MARKER.sub("", text).lstrip(separator), cells[1:]
        if len(cells) == width and all(cells) and (has_header or not has_number(cells)):
            return {line.line_index: f"{text}\n"}
    return {}


def _find_labeled_rows(
    lines: list[_MarkedLine], separator: str, width: int, unmarked_count: int | None
) -> dict[int, str]:
    """Return the lines that are rows with a label such as #1.

    Unless `unmarked_count` is None, they must outnumber that many unmarked rows.
    """
    rows, ambiguous = {}, []
    for line in lines:
        cells = _split_line(line.text, separator)
        if len(cells) == width > 1 and not _MARKER.fullmatch(cells[0]):
            rows[line.line_index] = f"{line.text}\n"
            if has_number(cells[1:]):
                ambiguous.append(line)
    if unmarked_count is None or len(ambiguous) > unmarked_count:
        return rows
    if ambiguous:
        raise InputError(
            f"line {ambiguous[0].line_index + 1}: {ambiguous[0].text[:40]!r} may be a comment or a "
            "data row; add --comments or --no-comments"
        )
    return {}
