"""The JSON forms of values that stores contain."""

import json
from fractions import Fraction

import numpy as np
import pytest

from skerry.shared.json_utils import (
    MAX_EXTRA_LENGTH,
    dump_extras,
    make_json_fallback,
    to_jsonable,
    to_strict_jsonable,
)


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (np.array([[1.5, 2]]), [[1.5, 2.0]]),
        ({"a": (np.int64(1), np.array([True]))}, {"a": [1, [True]]}),
        ({"b", "a"}, ["a", "b"]),
        (len, "len"),
        (object(), "object"),
        (Fraction(1, 2), "Fraction(1, 2)"),
    ],
)
def test_to_jsonable_is_reproducible(value, expected):
    assert to_jsonable(value) == expected


def test_to_strict_jsonable_replaces_non_finite_numbers():
    assert to_strict_jsonable(np.array([1, np.nan, np.inf])) == [1.0, None, None]


def test_dump_extras_abbreviates_only_unsupported_and_oversized_values():
    extras = {"array": np.arange(2), "set": {1}, "keys": {(1,): 2}, "long": [0] * MAX_EXTRA_LENGTH}
    assert json.loads(dump_extras(extras)) == {
        "array": [0, 1],
        "set": "{1}",
        "keys": "{(1,): 2}",
        "long": "[0, 0, 0, 0, 0, 0, ...]",
    }


def test_json_fallback_without_describe_rejects_unsupported_value():
    assert json.dumps(np.arange(2), default=make_json_fallback()) == "[0, 1]"
    with pytest.raises(TypeError, match="set is not a JSON type"):
        json.dumps({1}, default=make_json_fallback())


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int64, np.bool_])
def test_dump_extras_keeps_each_number_of_a_long_array(dtype):
    rng = np.random.default_rng(0)
    array = (rng.normal(size=(10, 4)) * 10.0 ** rng.integers(-18, 18, (10, 4))).astype(dtype)
    if array.dtype.kind == "f":
        array[0] = np.nan, np.inf, -np.inf, -0.0
    loaded = json.loads(dump_extras({'a "name"': array, "count": 1}))
    assert repr(loaded) == repr({'a "name"': array.tolist(), "count": 1})


@pytest.mark.parametrize("size", [MAX_EXTRA_LENGTH // 10, MAX_EXTRA_LENGTH])
def test_dump_extras_abbreviates_an_oversized_array(size):
    loaded = json.loads(dump_extras({"field": np.full(size, 1 / 3), "count": 1}))
    assert loaded["field"].startswith("array(") and loaded["count"] == 1
