"""Formatting values as the cells of an exported table, with protection against CSV injection."""

import json
import math
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from skerry.shared.json_utils import to_jsonable

_FORMULA_START = r"[=+\-@\uff1d\uff0b\uff0d\uff20]"  # with the full-width forms
_SEPARATORS = r";\t\n\r\v\f\x85\u2028\u2029"
_BEFORE_FORMULA = rf"""(?=(?:"|[^\S{_SEPARATORS}])*+{_FORMULA_START})"""
_LEADING_FORMULA_PATTERN = re.compile(rf"""[\s"]*+{_FORMULA_START}""")
_INNER_FORMULA_PATTERN = re.compile(rf"(?<=[{_SEPARATORS}]){_BEFORE_FORMULA}")
_ESCAPE_PATTERN = re.compile(rf"(?<![^{_SEPARATORS}])'{_BEFORE_FORMULA}")
_NON_STRING_PATTERN = re.compile(
    r"\s*(|true|false|none|null|n/?a|<na>|#n/?a.*|-?1\.#(ind|qnan)|[+-]?(nan|inf|infinity)"
    r"|[+-]?(\d++\.?\d*+|\.\d++)(e[+-]?\d+)?)\s*",
    re.IGNORECASE,
)
"""Matches the cells that `pandas.read_csv` parses as a missing value, a bool or a number."""
_SCALAR_TYPES = (str, int, float, bool, type(None))

_T = TypeVar("_T")


def format_text(value: object) -> str:
    """Return a string unchanged, and any other value as JSON."""
    return value if isinstance(value, str) else json.dumps(to_jsonable(value))


def format_csv_cell(value: object) -> str:
    """Return `value` as text, with an apostrophe wherever a spreadsheet could start a formula.

    A spreadsheet that splits on semicolons or tabs ignores the quoting of a comma-separated field,
    so a cell can also begin after each of those, and after each line break.
    """
    text = _INNER_FORMULA_PATTERN.sub("'", format_text(value))
    if isinstance(value, str) and _LEADING_FORMULA_PATTERN.match(value):
        return f"'{text}"
    return text


def unescape_formulas(text: str) -> str:
    """Remove the apostrophes that `format_csv_cell` inserted."""
    return _ESCAPE_PATTERN.sub("", text)


def format_choice_cells(values: Sequence[object]) -> list[str]:
    """Return a CSV cell that identifies each of a `Choice`'s values, given as JSON types.

    A string that would be parsed as another type gets an apostrophe. A cell that equals a different
    value, as those of 1 and "1" would, gets a trailing space.
    """
    reprs_by_cell = {value: repr(value) for value in values if isinstance(value, str)}
    cells = []
    for value in values:
        cell = format_csv_cell(value)
        if isinstance(value, str) and _NON_STRING_PATTERN.fullmatch(cell):
            cell = f"'{cell}"
        while reprs_by_cell.setdefault(cell, repr(value)) != repr(value):
            cell += " "
        cells.append(cell)
    return cells


def map_cells(function: Callable[[object], _T], cells: Iterable[object]) -> list[_T]:
    """Apply `function` to each of `cells`, but only once to a scalar that is repeated."""
    results_by_repr: dict[str, _T] = {}  # unlike equality, the repr tells 1 from True, and has NaN

    def convert_cell(cell: object) -> _T:
        if type(cell) not in _SCALAR_TYPES:
            return function(cell)
        if (key := repr(cell)) not in results_by_repr:
            results_by_repr[key] = function(cell)
        return results_by_repr[key]

    return list(map(convert_cell, cells))


def is_missing(cell: object) -> bool:
    """Return whether `cell` is None, NaN or `pandas.NA`."""
    if isinstance(cell, float):
        return math.isnan(cell)
    return cell is None or cell is getattr(sys.modules.get("pandas"), "NA", None)
