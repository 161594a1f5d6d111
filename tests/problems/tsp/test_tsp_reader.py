import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis.extra.numpy import arrays

from skerry.problems.tsp.reader import read_tsplib
from tests.file_strategies import (
    CORRUPTIONS,
    NON_NEGATIVE_INTEGERS,
    check_corrupted_file,
    read_temporary_file,
    text_styles,
)


def is_in_triangle(row, column, triangle):
    if row == column:
        return triangle.endswith("DIAG")
    return (row < column) == triangle.startswith("UPPER")


@pytest.mark.parametrize("major_axis", ["ROW", "COL"])
@pytest.mark.parametrize("triangle", ["UPPER", "LOWER", "UPPER_DIAG", "LOWER_DIAG"])
@given(arrays(int, (5, 5), elements=NON_NEGATIVE_INTEGERS), text_styles())
def test_read_tsplib_round_trips_edge_weight_formats(triangle, major_axis, table, style):
    distances = np.triu(table, 1) + np.triu(table, 1).T
    cells = [(i, j) if major_axis == "ROW" else (j, i) for i, j in np.ndindex(5, 5)]
    lines = [
        "DIMENSION : 5",
        "EDGE_WEIGHT_TYPE: EXPLICIT",
        f"EDGE_WEIGHT_FORMAT: {triangle}_{major_axis}",
        "EDGE_WEIGHT_SECTION",
        *(str(distances[cell]) for cell in cells if is_in_triangle(*cell, triangle)),
        "EOF",
    ]
    instance = read_temporary_file(read_tsplib, style.encode_lines(lines))
    assert np.array_equal(instance.distances, distances)


@pytest.mark.parametrize(
    ("weight_type", "coordinates", "expected"),
    [
        ("EUC_2D", "1.5 2", 3),  # 2.5 rounds up
        ("CEIL_2D", "1 1", 2),
        ("MAN_2D", "-3 4.2", 7),
        ("MAX_2D", "-3 4.2", 4),
        ("ATT", "30 40", 16),
        ("GEO", "0.30 0", 56),  # half a degree is 55.66 km
    ],
)
def test_read_tsplib_rounds_distances_as_specified(write_file, weight_type, coordinates, expected):
    header = f"DIMENSION: 2\nEDGE_WEIGHT_TYPE: {weight_type}\nNODE_COORD_SECTION\n"
    instance = read_tsplib(write_file("two.tsp", f"{header}2 {coordinates}\n1 0 0\n"))
    assert instance.distances.tolist() == [[0, expected], [expected, 0]]


@settings(max_examples=60)
@given(CORRUPTIONS)
def test_read_tsplib_raises_only_input_error(edits):
    text = "TYPE: TSP\nDIMENSION: 2\nEDGE_WEIGHT_TYPE: GEO\nNODE_COORD_SECTION\n1 0 0\n2 1 1"
    check_corrupted_file(read_tsplib, text, edits)
