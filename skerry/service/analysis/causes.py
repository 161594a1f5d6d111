"""The grouping of failures by their messages."""

import re

import numpy as np

from skerry.service.analysis.columns import Column, abbreviate_text
from skerry.shared.population import Array

_MAX_SUMMARY_LENGTH = 300
_FRAME_START = '\n  File "'
_UNINDENTED_LINE = re.compile(r"^\S.*", re.MULTILINE)
_VARIABLE_WORD = re.compile(r"(?<!\S)\S*?[\d/]\S*")
"""A word with a digit or a slash: a value, an address or a path."""
_RETENTION_NOTE = " The evaluation's directory is retained"


def summarize_cause(cause: str) -> str:
    """Return a traceback's exception, or else the last two lines, as of a program's output."""
    text = cause.partition(_RETENTION_NOTE)[0]
    _, frame_start, last_frame = text.rpartition(_FRAME_START)
    if frame_start and (exception := _UNINDENTED_LINE.search(last_frame.partition("\n")[2])):
        summary = exception[0]
    else:
        summary = " ".join(text.rstrip().rsplit("\n", 2)[-2:])
    return abbreviate_text(summary.strip(), _MAX_SUMMARY_LENGTH)


def number_failure_groups(status: Column, cause: Column, is_failed: Array) -> Array:
    """Return (row_count,) group numbers from 1, in order of occurrence, with NaN for a success."""
    signatures = [_VARIABLE_WORD.sub("", summarize_cause(text)) for text in cause.labels]
    cause_codes = np.nan_to_num(cause.values[is_failed], nan=-1).astype(int).tolist()
    numbers_by_key: dict[tuple[float, str], int] = {}
    numbers = np.full(len(is_failed), np.nan)
    numbers[is_failed] = [
        numbers_by_key.setdefault(
            (status_code, signatures[code] if code >= 0 else ""), len(numbers_by_key) + 1
        )
        for status_code, code in zip(status.values[is_failed].tolist(), cause_codes, strict=True)
    ]
    return numbers
