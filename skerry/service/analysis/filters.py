"""Conditions on columns, as a user types them. They are parsed, and never evaluated as code."""

import json
import operator
import re
from datetime import UTC, datetime

import numpy as np

from skerry.service.analysis.columns import Column
from skerry.service.analysis.table import Table
from skerry.shared.errors import InputError
from skerry.shared.population import Array
from skerry.shared.validation import format_value

_COMPARISON_PATTERN = re.compile(r"(<=|>=|!=|<|>|=)?\s*(.*)", re.DOTALL)
_OPERATORS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "=": operator.eq,
    "!=": operator.ne,
}


def apply_filters(table: Table, filters_json: str) -> Array:
    """Return a (row_count,) mask of the rows that satisfy all conditions in `filters_json`."""
    is_match = np.ones(table.row_count, bool)
    for name, condition in _parse_filters(filters_json).items():
        is_match &= _match_condition(table.get_column(name, "filters"), condition.strip())
    return is_match


def _parse_filters(filters_json: str) -> dict[str, str]:
    try:
        filters = json.loads(filters_json)
    except (ValueError, RecursionError):
        filters = None
    if not (isinstance(filters, dict) and all(isinstance(item, str) for item in filters.values())):
        raise InputError(
            f"filters: expected a JSON object of strings, got {format_value(filters_json)}"
        )
    return filters


def _match_condition(column: Column, condition: str) -> Array:
    is_present: Array = ~np.isnan(column.values)
    if condition == "missing":
        return ~is_present
    if condition in ("!missing", ""):
        return is_present | (not condition)
    match_values = _match_text if column.is_categorical else _match_number
    is_match: Array = is_present & match_values(column, condition)
    return is_match


def _match_text(column: Column, condition: str) -> Array:
    if condition.startswith("="):
        return column.match_label(condition[1:].strip())
    if condition.startswith("!="):
        return ~column.match_label(condition[2:].strip())
    part = condition.casefold()
    codes = [code for code, label in enumerate(column.labels) if part in label.casefold()]
    return np.isin(column.values, codes)


def _match_number(column: Column, condition: str) -> Array:
    parse_bound = _parse_time if column.kind == "time" else float
    low, separator, high = condition.partition("..")
    comparison = _COMPARISON_PATTERN.fullmatch(condition)
    assert comparison
    try:
        if separator:
            return (parse_bound(low) <= column.values) & (column.values <= parse_bound(high))
        is_match: Array = _OPERATORS[comparison[1] or "="](
            column.values, parse_bound(comparison[2])
        )
    except (ValueError, OverflowError):
        examples = ">2027-01-08 14:30" if column.kind == "time" else "5, >5, <=5, !=5, 1..5"
        raise InputError(
            f"{column.name}: expected a condition such as {examples} or missing, "
            f"got {format_value(condition)}"
        ) from None
    return is_match


def _parse_time(text: str) -> float:
    time = datetime.fromisoformat(text.strip())
    return time.replace(tzinfo=time.tzinfo or UTC).timestamp()
