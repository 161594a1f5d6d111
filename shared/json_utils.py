"""Converting arbitrary Python values to JSON. Stores contain the output, so it must not change."""

import json
import math
import reprlib
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pydantic_core

MAX_EXTRA_LENGTH = 64_000
"""The maximum number of characters in the JSON of one extra value."""
_MIN_LONG_ARRAY_SIZE = 16


def make_json_fallback(
    describe: Callable[[object], object] | None = None,
) -> Callable[[object], object]:
    """Return a `default` function for a JSON encoder, which converts arrays and NumPy scalars.

    Args:
        describe: Returns the substitute for any other unsupported value. If None, such a value
            raises `TypeError`.
    """

    def convert_value(value: object) -> object:
        if hasattr(value, "tolist"):
            return value.tolist()
        if describe is None:
            raise TypeError(f"{type(value).__name__} is not a JSON type")
        return describe(value)

    return convert_value


def _describe_reproducibly(value: object) -> object:
    """Return a substitute for `value` that is the same in every process."""
    if isinstance(value, set | frozenset):  # iteration order depends on hash randomization
        return sorted(map(to_jsonable, value), key=repr)
    text = getattr(value, "__qualname__", None) or repr(value)
    has_memory_address = " at 0x" in text
    return type(value).__qualname__ if has_memory_address else text


_REPRODUCIBLE_ENCODER = json.JSONEncoder(
    default=make_json_fallback(_describe_reproducibly), skipkeys=True
)
_EXTRAS_ENCODER = json.JSONEncoder(default=make_json_fallback(reprlib.repr))


def to_jsonable(value: object) -> Any:
    """Convert `value` to JSON types. An unsupported object becomes a name that no run changes."""
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        return value.tolist()  # the same result as the round trip, but faster
    return json.loads(_REPRODUCIBLE_ENCODER.encode(value))


def to_strict_jsonable(value: object) -> Any:
    """Convert as `to_jsonable` does, and replace NaN and infinity with None."""
    return json.loads(_REPRODUCIBLE_ENCODER.encode(value), parse_constant=lambda _: None)


def to_finite_or_none(value: float) -> float | None:
    return value if math.isfinite(value) else None


def dump_extras(extras: Mapping[str, object]) -> str:
    """Encode an evaluation's extra values, with a short repr for unsupported or oversized ones."""
    if not any(map(_is_long_array, extras.values())) and (text := _try_dump_extra(extras)):
        return text
    entries = [
        f"{json.dumps(name)}: {_try_dump_extra(value) or json.dumps(reprlib.repr(value))}"
        for name, value in extras.items()
    ]
    return f"{{{', '.join(entries)}}}"


def _is_long_array(value: object) -> bool:
    """Return whether `value` is an array of many numbers that Python's own types can hold."""
    return (
        type(value) is np.ndarray
        and value.size >= _MIN_LONG_ARRAY_SIZE
        and np.can_cast(value.dtype, np.float64)
    )


def _try_dump_extra(value: Any) -> str | None:
    """Return the JSON of `value`, or None if it cannot be encoded within `MAX_EXTRA_LENGTH`."""
    if _is_long_array(value):
        if 2 * value.size > MAX_EXTRA_LENGTH:  # a digit and a comma for each element
            return None
        # This writes the same numbers as `json`, which takes ten times as long for a float.
        text = pydantic_core.to_json(value.tolist()).decode()
    else:
        try:
            text = _EXTRAS_ENCODER.encode(value)
        except (TypeError, ValueError, RecursionError):
            return None
    return text if len(text) <= MAX_EXTRA_LENGTH else None
