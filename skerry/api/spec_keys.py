"""Normalization and validation of the keys in a spec's tables.

skerry's own names may have any letter case and surrounding spaces. The user's names stay exact.
"""

from collections.abc import Collection, Mapping
from typing import TypeVar

from skerry.api.config import KEYWORDS
from skerry.shared.errors import InputError
from skerry.shared.validation import make_unknown_name_error

_Value = TypeVar("_Value")

REQUIRED_KEY_EXAMPLES: Mapping[str, str] = {
    "objectives": 'a table such as objectives = { cost = "min" }',
    "space": 'a table [space], such as one with type = "reals", low, high and size',
    "fitness": 'a table [fitness], such as one with function = "model.py:score"',
}
TOP_LEVEL_KEYS = (*REQUIRED_KEY_EXAMPLES, *KEYWORDS)

_ENUMERATION_KEYS = {"workers", "topology", "emigrants", "replace", "strategy"}
"""The keys whose string values are skerry's own names."""


def normalize_name(value: _Value) -> _Value | str:
    """Return a string in lower case and without surrounding spaces; any other value unchanged."""
    return value.strip().lower() if isinstance(value, str) else value


def normalize_keys(table: dict[str, object], valid_keys: Collection[str]) -> None:
    """Rename in place each key that differs from a valid key only by case and spaces."""
    for key in list(table):
        normalized_key = normalize_name(key)
        if key in valid_keys or normalized_key not in valid_keys:
            continue
        if normalized_key in table:
            raise InputError(f"{normalized_key}: duplicate key, also written as {key!r}")
        table[normalized_key] = table.pop(key)
    for key in table.keys() & _ENUMERATION_KEYS:
        table[key] = normalize_name(table[key])


def validate_keys(table: dict[str, object], valid_keys: Collection[str]) -> None:
    """Normalize the keys in place, and raise `InputError` for an unknown one."""
    normalize_keys(table, valid_keys)
    for key in table:
        if key in valid_keys:
            continue
        if key in TOP_LEVEL_KEYS:
            raise InputError(f"unknown key {key!r}; it belongs above the first [table]")
        raise make_unknown_name_error("key", key, valid_keys)
