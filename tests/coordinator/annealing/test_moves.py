"""The recovery of a move from the genome that it created."""

import numpy as np
import pytest

from skerry.coordinator.annealing import moves


@pytest.mark.parametrize(
    ("genome", "expected"),
    [
        ([0, 4, 2, 3, 1, 5], (moves.SWAP, 1, 4, 1)),
        ([0, 4, 3, 2, 1, 5], (moves.INVERSION, 1, 4, 1)),
        ([0, 2, 3, 4, 1, 5], (moves.INSERTION, 1, 4, 1)),
        ([0, 4, 1, 2, 3, 5], (moves.INSERTION, 4, 1, 1)),
        ([0, 4, 5, 1, 2, 3], (moves.BLOCK, 5, 1, 2)),
        ([1, 0, 2, 3, 5, 4], None),
        ([0, 1, 2, 3, 4, 5], None),
    ],
)
def test_identify_move_in_permutation(genome, expected):
    assert moves.identify_move(np.arange(6), np.array(genome), is_subset=False) == expected


def test_identify_move_in_subset_returns_slot_and_new_item():
    slots = np.array([7, 2, 5])

    assert moves.identify_move(slots, np.array([2, 3, 5]), True) == (moves.EXCHANGE, 0, 3, 1)
    assert moves.identify_move(slots, np.array([1, 3, 5]), True) is None
