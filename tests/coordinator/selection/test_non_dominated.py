"""Truncation of a non-dominated front."""

import moocore
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from skerry.coordinator.selection.non_dominated import truncate_front

REFERENCE_POINT = [1e6, 1e6]


@given(seed=st.integers(0, 999), survivor_count=st.integers(2, 20))
def test_truncate_front_repeatedly_removes_smallest_hypervolume_contribution(seed, survivor_count):
    rng = np.random.default_rng(seed)
    # One objective increases as the other decreases, so no point dominates another.
    sorted_front = np.sort(rng.random((20, 2)), axis=0) * [1, -1]
    front = rng.permutation(sorted_front)
    expected = front
    while len(expected) > survivor_count:
        contributions = moocore.hv_contributions(expected, REFERENCE_POINT)
        expected = np.delete(expected, contributions.argmin(), axis=0)

    survivors = front[truncate_front(front, survivor_count)]

    assert sorted(survivors.tolist()) == sorted(expected.tolist())


def sample_simplex(count, objective_count):
    return np.random.default_rng(0).dirichlet(np.ones(objective_count), count)


def test_truncate_front_removes_dominance_resistant_row():
    front = np.vstack([sample_simplex(100, 4), np.eye(4) + 1e-3, [[0, 0, 0, 200]]])
    survivors = truncate_front(front, 40)
    assert len(front) - 1 not in survivors
    assert front[survivors].mean(axis=0) == pytest.approx(np.full(4, 0.25), abs=0.06)


@pytest.mark.parametrize("count", [1, 300, 1499])
def test_truncate_front_thins_dense_part_of_large_front_first(count):
    sparse, dense = np.split(sample_simplex(1500, 3), [100])
    survivors = truncate_front(np.vstack([sparse, 1 / 3 + (dense - 1 / 3) / 1e4]), count)
    assert len(set(survivors)) == len(survivors) == count
    assert (survivors < 100).sum() >= min(count - 1, 100)
