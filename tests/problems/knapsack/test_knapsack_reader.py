from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import skerry as sk
from skerry.problems.knapsack.reader import KnapsackInstance, read_knapsack
from tests.file_strategies import (
    CORRUPTIONS,
    NON_NEGATIVE_INTEGERS,
    check_corrupted_file,
    read_temporary_file,
    text_styles,
)

VALID_TEXT = "3 10\n4 5\n1.5 6\n7 5\n"
ITEMS = st.tuples(st.decimals(0, 10**6, places=3), NON_NEGATIVE_INTEGERS)


@given(st.lists(ITEMS, min_size=1), NON_NEGATIVE_INTEGERS, text_styles())
def test_read_knapsack_round_trips(items, capacity, style):
    content = style.encode_rows([(len(items), capacity), *items])
    instance = read_temporary_file(read_knapsack, content)
    assert list(zip(instance.values, instance.weights, strict=True)) == items
    assert instance.capacity == Decimal(capacity)


@pytest.mark.parametrize(
    "text",
    [
        VALID_TEXT.replace("\n", "\r\n").rstrip(),
        VALID_TEXT.replace("\n", "\r"),
        "\ufeff" + VALID_TEXT,
        "\n" + VALID_TEXT.replace(" ", " \t ").replace("\n", " \n\n "),
        VALID_TEXT + "0 1 0\n",
    ],
)
def test_read_knapsack_ignores_whitespace_bom_and_solution_line(text):
    expected = KnapsackInstance(values=[4, Decimal("1.5"), 7], weights=[5, 6, 5], capacity=10)
    assert read_temporary_file(read_knapsack, text.encode()) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "expected a first line .* got an empty file"),
        (b"3\n", "line 1: expected the number of items and the capacity"),
        (b"1.5 9\n", "line 1: expected an integer item count from 1 to 1,000,000"),
        (b"99999999999 9\n", "line 1: expected an integer item count from 1 to 1,000,000"),
        (b"3 9\n1 1\n", "expected the 3 items that line 1 declares, got 1"),
        (b"1 9\n1 1\n2 2\n", "line 3: expected the end"),
        (b"2 9\n1 1\n\n2 -2\n", "line 4: expected the value and the weight of item 2"),
        (b"1 9\n1,5 1\n", "line 2: expected the value and the weight"),
        (b"1 9\nnan 1\n", "line 2: expected the value and the weight"),
        (b"1 9\n1 1 1\n", "line 2: expected the value and the weight"),
        (VALID_TEXT.encode("utf-16"), "expected UTF-8 text"),
    ],
)
def test_read_knapsack_names_invalid_line(content, message, tmp_path):
    file = tmp_path / "items"
    file.write_bytes(content)
    with pytest.raises(sk.InputError, match=f"items: {message}"):
        read_knapsack(file)


@settings(max_examples=60)
@given(CORRUPTIONS)
def test_read_knapsack_raises_only_input_error(edits):
    check_corrupted_file(read_knapsack, "2 10\n4 5\n1.5 6\n1 0\n", edits)
