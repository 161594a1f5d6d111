"""The order of scores."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from skerry.coordinator.selection import ranking
from skerry.shared.population import OBJECTIVE, STATUS


@given(st.integers(0, 1000), st.sampled_from([3, 50, 500]), st.integers(0, 20), st.booleans())
def test_ranking_is_by_status_then_violation_then_objective_then_row(
    seed, size, count, all_feasible
):
    scores = np.random.default_rng(seed).integers(0, 3, (size, 3)).astype(float)
    if all_feasible:
        scores[:, :OBJECTIVE] = 0
    sorted_rows = sorted(range(size), key=lambda row: tuple(scores[row]))
    assert ranking.best(scores, count).tolist() == sorted_rows[:count]
    assert ranking.worst(scores, count).tolist() == sorted_rows[::-1][:count]
    failure_count = np.count_nonzero(scores[:, STATUS])
    assert ranking.find_best_and_count_failures(scores) == (sorted_rows[0], failure_count)
