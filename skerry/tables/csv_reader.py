"""The reader of delimited text. It detects the encoding and layout, and pandas parses the cells."""

import contextlib
import csv
import functools
import io
import itertools
import logging
import re
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from skerry.shared.errors import InputError
from skerry.tables.cell_parsing import (
    EXTRA_NA_VALUES,
    count_numbers,
    detect_decimal_mark,
    has_number,
    is_number,
    iterate_text_columns,
)
from skerry.tables.comments import remove_comments
from skerry.tables.limits import check_shape
from skerry.tables.records import (
    Record,
    detect_separator,
    remove_titles,
    sample_lines,
    split_records,
    starts_with_header,
)
from skerry.tables.table import VerbatimReader

_logger = logging.getLogger("skerry")
_WINDOWS_ENCODING = "windows-1252"
_SUPPORTED_ENCODINGS = ("utf-8", "utf-16le", "utf-16be", _WINDOWS_ENCODING)
_NAME_ABOVE_DECIMAL_COMMAS = re.compile(r"[^\W\d][^,\n]*+(\n++ *+(-?\d++(,\d++)?)?+ *+)++")


def read_csv(
    path: Path, has_header: bool | None, has_comments: bool | None
) -> tuple[list[str] | None, pd.DataFrame, VerbatimReader]:
    """Return the header, if any, the parsed cells below it, and a reader of their original text.

    The decimal mark is in the frame's `attrs`.
    """
    text = _decode_file(path).replace("\r\n", "\n").replace("\r", "\n")
    try:
        text = remove_comments(text, has_header, has_comments)
        lines, line_count = sample_lines(text), text.count("\n")
        file = io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8")
        del text  # lowers the peak memory
        return _parse_text(file, lines, line_count, has_header)
    except (pd.errors.ParserError, csv.Error) as error:
        raise InputError(str(error).rpartition("error: ")[2].strip()) from None


def _decode_file(path: Path) -> str:
    text, encoding = _decode_bytes(path.read_bytes())
    if not text.strip():
        raise InputError("the file is empty")
    if "\0" in text or encoding not in _SUPPORTED_ENCODINGS:
        raise InputError("expected text, xlsx or Parquet; save it as one of those, text as UTF-8")
    if encoding == _WINDOWS_ENCODING:
        _logger.warning(
            "%s is read as Windows-1252. If its names look wrong, save it as UTF-8.", path
        )
    return text


def _decode_bytes(data: bytes) -> tuple[str, str | None]:
    """Return the text and its encoding, which is None if some bytes cannot be decoded."""
    with contextlib.suppress(UnicodeDecodeError):
        return data.decode("utf-8-sig"), "utf-8"
    from bs4.dammit import UnicodeDammit  # slow to import

    decoded = UnicodeDammit(data, user_encodings=("utf-8", _WINDOWS_ENCODING))
    encoding = None if decoded.contains_replacement_characters else decoded.original_encoding
    return decoded.unicode_markup or "", encoding


def _parse_text(
    file: io.TextIOWrapper, lines: list[str], line_count: int, has_header: bool | None
) -> tuple[list[str] | None, pd.DataFrame, VerbatimReader]:
    """Parse `file` with the layout that its first `lines` show."""
    separator = _select_separator(lines, has_header)
    header, records = _split_header(lines, separator, has_header)
    rows = [record.cells for record in records]
    max_width = max(map(len, rows))
    check_shape(line_count, max_width)
    if header and any(header[max_width:]):
        raise InputError(f"the header has {len(header)} fields, and the rows have {max_width}")
    decimal_mark = detect_decimal_mark(rows, separator)
    skipped_count = records[0].position

    def read_cells(**options: object) -> pd.DataFrame:
        file.seek(0)
        return pd.read_csv(
            file,
            sep=r"\s+" if separator == " " else separator,
            skiprows=skipped_count,
            names=range(max_width),
            skipinitialspace=True,
            skip_blank_lines=max_width > 1,  # in one column, an empty line is a missing value
            low_memory=False,
            **options,
        )

    @functools.cache
    def read_verbatim(index: int) -> pd.Series:
        return read_cells(usecols=[index], dtype=object, na_filter=False)[index]

    precision_options = _select_precision_options()
    frame = read_cells(decimal=decimal_mark, na_values=EXTRA_NA_VALUES, **precision_options)
    frame.attrs["decimal"] = decimal_mark
    _check_quotes(frame, separator)
    width = len(header) if header else max_width
    last_cells = [cells[width - 1] for cells in rows if len(cells) >= width]
    # A last column of text, such as remarks, may be absent without displacing any number.
    is_last_column_numeric = 2 * count_numbers(last_cells) > len(last_cells)
    if separator == " " and is_last_column_numeric and frame[width - 1].hasnans:
        file.seek(0)
        _check_field_counts(itertools.islice(enumerate(file, 1), skipped_count, None), width)
    return header, frame, read_verbatim


@functools.cache
def _select_precision_options() -> dict[str, str]:
    """Return the keywords with which `pd.read_csv` reads every digit of a number.

    Before pandas 3.1, the default parser misrounds, and keeps 17 digits including leading zeros.
    Later versions are exact, and deprecate the keyword.
    """
    text = "0.00012345678901234567"
    is_exact = pd.read_csv(io.StringIO(text), header=None).iat[0, 0] == float(text)
    return {} if is_exact else {"float_precision": "round_trip"}


def _select_separator(lines: list[str], has_header: bool | None) -> str:
    """Detect the separator, but do not split a single column at its decimal commas."""
    separator = detect_separator(lines)
    if separator != "," or has_header is False:
        return separator
    if not _NAME_ABOVE_DECIMAL_COMMAS.fullmatch("\n".join(lines)):
        return separator
    if has_header is None:
        raise InputError(
            "this is one column with decimal commas, or a title and two columns; "
            "add --header or --no-header"
        )
    return ";"


def _split_header(
    lines: list[str], separator: str, has_header: bool | None
) -> tuple[list[str] | None, list[Record]]:
    """Return the header, if any, and the records below it. Titles are dropped."""
    records = split_records(lines, separator)
    if not records:
        raise InputError("the file is empty")
    records = remove_titles(records)
    if not starts_with_header([record.cells for record in records], has_header):
        return None, records
    header, records = records[0].cells, records[1:]
    if not records:
        raise InputError("expected rows below the header")
    if _has_row_names(header, records, separator, lines):
        header = ["", *header]
    return header, records


def _has_row_names(
    header: list[str], records: list[Record], separator: str, lines: list[str]
) -> bool:
    """Return whether each row begins with a name that has no header cell, as R writes them."""
    records = [record for record in records if has_number(record.cells)]
    names = [record.cells[0] for record in records]
    if (
        {len(record.cells) for record in records} != {len(header) + 1}
        or not all(header)
        or not any(record.cells[-1] for record in records)  # a separator ends each line
        or len(set(names)) < len(names)
        or any(is_number(name) and not name.isdecimal() for name in names)
    ):
        return False
    if lines[records[0].position].lstrip().startswith('"'):
        return True
    if separator == ",":  # the additional field may be the result of a decimal comma
        return False
    _logger.warning("Each row has one field more than the header. The first is read as a row name.")
    return True


def _check_quotes(frame: pd.DataFrame, separator: str) -> None:
    """Reject a stray quote, such as a ditto mark, that merges several rows into one cell."""
    separators_per_row = frame.shape[1] - 1
    if separators_per_row == 0:
        return
    for text in iterate_text_columns(frame):
        multiline_cells = text[text.str.contains("\n", regex=False, na=False)]
        for row, cell in multiline_cells.items():
            fields = [field.strip() for field in re.split(f"[{separator}\n]", cell)]
            # Unlike merged rows, text such as an exported traceback has few separators per line.
            min_count = separators_per_row * max(cell.count("\n") // 2, 1)
            if cell.count(separator) >= min_count and has_number(fields):
                raise InputError(f"row {row + 1}: an unclosed quote spans several rows; remove it")


def _check_field_counts(numbered_lines: Iterable[tuple[int, str]], width: int) -> None:
    """Reject a whitespace-separated data line with fewer than `width` fields."""
    for line_number, line in numbered_lines:
        cells = line.split()
        if len(cells) < width and has_number(cells):
            raise InputError(
                f"line {line_number} has {len(cells)} of {width} fields, and spaces do not show "
                "which is missing; write NA there"
            )
