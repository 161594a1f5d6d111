"""Reading a user's text file, with error messages that say how to correct it."""

import re
import reprlib
from pathlib import Path

import numpy as np

from skerry.shared.errors import InputError
from skerry.shared.population import Array

_MAX_MAGNITUDE = 1e14
_NUMBER_PATTERN = re.compile(r"[-+]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?")
_ENCODING_MESSAGE = "expected UTF-8 text; save the file in that encoding"


def read_text(path: Path, max_length: int) -> str:
    """Read a UTF-8 file, which may have a byte order mark and any line endings.

    Raises:
        InputError: If the file is unreadable, is not UTF-8 text, or has more than `max_length`
            characters. The caller adds the path to the message.
    """
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(max_length + 1)
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(_ENCODING_MESSAGE) from None
    if "\0" in text:  # binary data, or UTF-16 without a byte order mark
        raise InputError(_ENCODING_MESSAGE)
    if len(text) > max_length:
        raise InputError(f"too large; the limit is {max_length / 1e6:g} MB")
    return text


def parse_numbers(text: str) -> Array:
    """Parse whitespace-separated decimal numbers into a float64 vector, or raise `InputError`."""
    tokens = (match[0] for match in re.finditer(r"\S+", text))
    return np.fromiter(map(_parse_number, tokens), np.float64)


def _parse_number(token: str) -> float:
    if _NUMBER_PATTERN.fullmatch(token):
        number = float(token)
        if abs(number) < _MAX_MAGNITUDE:
            return number
    raise InputError(f"expected a number within ±1e14, with no comma; got {reprlib.repr(token)}")
