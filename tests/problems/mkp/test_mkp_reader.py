import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from skerry.problems.mkp.reader import read_mknap
from tests.file_strategies import (
    CORRUPTIONS,
    NON_NEGATIVE_INTEGERS,
    check_corrupted_file,
    read_temporary_file,
    text_styles,
)

SHAPES = st.tuples(st.integers(2, 5), st.integers(2, 9))


def read_only_problem(path):
    return read_mknap(path, index=None)


@given(arrays(int, SHAPES, elements=NON_NEGATIVE_INTEGERS), text_styles())
def test_read_mknap_round_trips(table, style):
    values, weights, capacities = table[0, 1:], table[1:, 1:], table[1:, 0]
    rows = [[1], [len(values), len(weights), 0], values, *weights, capacities]
    instance = read_temporary_file(read_only_problem, style.encode_rows(rows))
    assert np.array_equal(instance.values, values)
    assert np.array_equal(instance.weights, weights)
    assert np.array_equal(instance.capacities, capacities)


@settings(max_examples=60)
@given(CORRUPTIONS)
def test_read_mknap_raises_only_input_error(edits):
    check_corrupted_file(read_only_problem, "1\n2 1 0\n4 5\n1 2\n3\n", edits)
