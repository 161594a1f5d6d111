import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from skerry.coordinator.engine.statistics import FitnessSummary
from skerry.coordinator.selection import ranking

objective_lists = st.lists(
    st.floats(-1e9, 1e9) | st.sampled_from([0.0, 1.0, np.inf]), min_size=1, max_size=60
)


def create_scores(objectives):
    return np.column_stack([np.zeros((len(objectives), 2)), objectives])


@given(objectives=objective_lists)
def test_fitness_summary_has_the_median_and_worst_of_a_sort(objectives):
    summary = FitnessSummary.from_scores(create_scores(objectives))
    ordered, count = sorted(objectives), len(objectives)
    assert summary.median == ordered[(count - 1) // 2] / 2 + ordered[count // 2] / 2
    assert (summary.feasible_count, summary.worst) == (count, ordered[-1])


@given(objectives=objective_lists, data=st.data())
def test_best_with_ties_are_the_rows_up_to_the_sorted_threshold(objectives, data):
    count = data.draw(st.integers(1, len(objectives)))
    expected = np.flatnonzero(np.array(objectives) <= sorted(objectives)[count - 1])
    rows = ranking.select_best_with_ties(create_scores(objectives), count)
    assert rows.tolist() == expected.tolist()
