"""Encoding a table by columns gives the genomes that encoding its rows gives."""

import numpy as np
import pandas as pd
import pytest

import skerry as sk
from skerry.shared.spaces.columns import encode_columns
from skerry.shared.spaces.mixed import MixedSpace
from skerry.shared.spaces.rows import encode_rows

PARAMETERS = {
    "kind": (sk.Choice(1, True, "1", None), [1, True, "1", None, "other", 1.0]),
    "rate": (sk.Real(0.01, 9, log=True), [0.01, 9.0, 0.3, 2.7, -1.0, np.nan]),
    "shift": (sk.Real(-1, 1, active_if={"kind": "1"}), [-0.0, 0.5, 3.0, np.nan]),
    "layers": (sk.Integer(1, 9, step=2, active_if={"kind": [1, None]}), [1, 3, 4, 9]),
    "width": (sk.Ordinal([8], [8, 8], active_if={"layers": 3}), [[8], [8, 8], [4], np.nan]),
    "decay": (sk.Real(0, 1, step=0.1, active_if={"layers": 9}), [0.3, 0.35]),
}


def assert_columns_equal_rows(space, table, min_encoded_count):
    genomes, is_encoded = encode_columns(space, table)
    for genome, has_genome, row in zip(genomes, is_encoded, table.to_dict("records"), strict=True):
        if has_genome:
            assert genome.tobytes() == encode_rows(space, [row]).tobytes()
        else:
            with pytest.raises(sk.InputError):
                encode_rows(space, [row])
    assert is_encoded.sum() >= min_encoded_count


@pytest.mark.parametrize("missing_names", [[], ["shift"]])
def test_encode_columns_equals_rows_in_conditional_space(missing_names):
    rng = np.random.default_rng(0)
    space = MixedSpace({name: parameter for name, (parameter, _) in PARAMETERS.items()})
    table = pd.DataFrame(
        {
            name: [cells[index] for index in rng.integers(len(cells), size=200)]
            for name, (_, cells) in PARAMETERS.items()
        }
    )
    assert_columns_equal_rows(space, table.drop(columns=missing_names), min_encoded_count=40)


@pytest.mark.parametrize(
    ("space", "rows", "encoded_count"),
    [
        (sk.Reals(-1, 1, 2), [[-0.0, 1.0], [0.5, 2.0], [np.nan, 0.0], [0.25, -1.0]], 2),
        (sk.Integers(0, 5, 2), [[0, 5], [6, 1]], 1),
        (sk.Bits(3), [[True, False, True], [False, False, True]], 2),
        (sk.Permutation(3), [[2, 0, 1], [0, 1, 2]], 2),
        (sk.Subset(9, 2), [[7, 3], [0, 8]], 2),
        (sk.Categories("ACG", 2), [["G", "A"], ["C", "T"]], 1),
    ],
)
def test_encode_columns_equals_rows_in_array_space(space, rows, encoded_count):
    assert_columns_equal_rows(space, pd.DataFrame(rows).add_prefix("x"), encoded_count)


def test_encode_columns_leaves_invalid_permutations_to_encode_rows():
    table = pd.DataFrame([[0, 1], [1, 1]]).add_prefix("x")
    _, is_encoded = encode_columns(sk.Permutation(2), table)
    assert not is_encoded[1]
