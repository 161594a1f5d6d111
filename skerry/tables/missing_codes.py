"""Detection of numbers, such as -999, that may be codes for a missing value."""

import collections
import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from skerry.shared.errors import InputError
from skerry.shared.population import Array

_NINES = [float("9" * length + tail) for length in range(2, 11) for tail in ("", ".9", ".99")]
_SURVEY_CODES = [97, 98, 997, 998, 9997, 9998, 777, 888, 7777, 8888]
_INTEGER_LIMITS = [2**15 - 1, 2**15, 2**16 - 1, 2**31 - 1, 2**31, 2**32 - 1]
_MAGNITUDES = np.array([*_NINES, 999.25, 999.999, *_SURVEY_CODES, *_INTEGER_LIMITS])
_CONVENTIONAL_CODES = np.concatenate([_MAGNITUDES, -_MAGNITUDES, [-9]])
_MIN_FILL_VALUE = 1e20
"""The smallest of the magnitudes, such as 1e30 and 9.97e36, that scientific formats fill with."""


def parse_missing_codes(text: str | None) -> list[float] | None:
    """Parse the value of `--missing`. Return None if the flag is absent."""
    if text is None:
        return None
    try:
        codes = [] if text == "none" else list(map(float, text.split(",")))
    except ValueError:
        raise InputError(f"missing: expected numbers with commas, or none, got {text!r}") from None
    return list(filter(math.isfinite, codes))


def format_codes(codes: Sequence[float]) -> str:
    """Format `codes` as a value of `--missing`, without rounding."""
    return ",".join(repr(float(code)).removesuffix(".0") for code in codes)


def mask_codes(values: Array, codes: Sequence[float]) -> Array:
    """Return `values` with NaN for each of `codes`."""
    return np.where(np.isin(values, codes), np.nan, values) if codes else values


def find_suspected_codes(columns: Iterable[tuple[str, Array]]) -> dict[float, str]:
    """Return each outlier that may be a missing-value code, with the first column that has it."""
    suspects: dict[float, str] = {}
    columns_by_minimum = collections.defaultdict(list)
    for name, column in columns:
        values, counts = np.unique(column[~np.isnan(column)], return_counts=True)
        for code in _find_conventional_codes(values, counts):
            suspects.setdefault(code, name)
        if _has_isolated_minimum(values, counts):
            columns_by_minimum[float(values[0])].append(name)
    # An instrument-specific code, such as -200, is the same in each of its columns.
    shared = {code: names[0] for code, names in columns_by_minimum.items() if len(names) > 1}
    return dict(sorted((shared | suspects).items()))


def describe_suspected_codes(suspects: Mapping[float, str], flag_codes: Sequence[float]) -> str:
    """Return a message that gives the value of `--missing` for either interpretation."""
    code, name = next(iter(suspects.items()))
    return (
        f"column {name!r}: {format_codes([code])} is far from the other values and may be a code "
        f"for a missing value; add --missing={format_codes([*flag_codes, *suspects])} if it is, "
        f"or --missing={format_codes(flag_codes) or 'none'} if it is a measurement"
    )


def _find_conventional_codes(values: Array, counts: Array) -> list[float]:
    """Return the outlying codes among a column's distinct ascending `values`, with `counts`."""
    is_fill_value = np.abs(values) >= _MIN_FILL_VALUE
    is_fill_value &= is_fill_value.sum() <= 2  # more of them are the column's scale
    is_code = np.isin(values, _CONVENTIONAL_CODES) | is_fill_value
    others = values[~is_code]
    if len(others) < 2 or not is_code.any():
        return []
    low, high = others[0], others[-1]
    codes, is_recurring = values[is_code], counts[is_code] > 1
    distance = np.maximum(low - codes, codes - high)
    # A single large positive value is common in skewed data, so it must be farther out.
    is_suspect = distance > (high - low) * np.where(is_recurring | (codes <= -99), 1, 3)
    is_suspect |= (codes <= -99) & (low > codes / 4)
    is_suspect &= ~is_fill_value[is_code] | (distance > 1e6 * (high - low))
    return list(map(float, codes[is_suspect]))


def _has_isolated_minimum(values: Array, counts: Array) -> bool:
    """Return whether the minimum is a recurring negative integer far below all other values."""
    if len(values) <= 10 or counts[0] == 1:
        return False
    return bool(values[0] <= -99 and values[0].is_integer() and values[1] > values[0] / 4)
