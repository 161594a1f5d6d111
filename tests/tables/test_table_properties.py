import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from skerry.regression.commands.dataset import Dataset
from skerry.tables.reader import read_table
from tests.file_strategies import (
    CORRUPTIONS,
    check_corrupted_file,
    read_temporary_file,
    text_styles,
)


def read_dataset(path):
    return Dataset.from_table(read_table(path), "y")


@settings(max_examples=100)
@given(
    arrays(float, st.tuples(st.integers(2, 9), st.just(3)), elements=st.floats(-1e9, 1e9)),
    st.sampled_from([",.", ";.", ";,", "\t.", "\t,", "|.", " ."]),
    st.sampled_from([[], ["Results"], ["# made on Monday, at noon"]]),
    text_styles(("utf-8", "utf-8-sig", "utf-16", "cp1252")),
)
def test_read_table_round_trips(numbers, separators, title_lines, style):
    delimiter, decimal_separator = separators
    rows = [[f"{x:.17e}".replace(".", decimal_separator) for x in row] for row in numbers]
    lines = [*title_lines, *map(delimiter.join, [["ä", "b", "y"], *rows])]
    table = read_temporary_file(read_table, style.encode_lines(lines))
    columns = [table.get_numeric_column(table.find_column(name)) for name in "äby"]
    assert np.array_equal(np.transpose(columns), numbers)


@settings(max_examples=60)
@given(CORRUPTIONS)
def test_read_table_raises_only_input_error(edits):
    check_corrupted_file(read_dataset, 'Title\na;b;y\n1,5;"x";3\n2;z;4\n5;w;6\n', edits)
