"""The size limits of a table, which bound the memory that reading it takes."""

from skerry.shared.errors import InputError

MAX_BYTES = 2_000_000_000
"""Applies to the file, and to the uncompressed contents of an xlsx file."""
MAX_COLUMNS = 10_000
MAX_CELLS = 100_000_000


def check_byte_count(byte_count: int) -> None:
    if byte_count > MAX_BYTES:
        raise InputError(f"too large; the limit is {MAX_BYTES / 1e9:g} GB")


def check_shape(row_count: int, column_count: int) -> None:
    if column_count > MAX_COLUMNS or row_count * column_count > MAX_CELLS:
        raise InputError(
            f"expected at most {MAX_COLUMNS:,} columns and {MAX_CELLS:,} cells, "
            f"got {column_count:,} columns with {row_count:,} rows or more"
        )
