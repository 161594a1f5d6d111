"""Which columns of constraint values are equalities."""

import numpy as np
import pytest

from skerry.coordinator.equalities.bands import ValueStatistics

H = np.random.default_rng(0).normal(size=40)


def compute_statistics(*columns):
    return ValueStatistics.create(len(columns)).add_values(np.column_stack(columns))


def test_bands_merge_opposite_columns_of_different_scales():
    bands = compute_statistics((1.999 - H) / 1.999, H**2 - 1, (H - 2.001) / 2.001).bands
    assert bands.is_narrow.tolist() == [True, False, False]
    assert bands.is_ignored.tolist() == [False, False, True]
    assert bands.widths[0] == pytest.approx(0.002 / 1.999)
    assert not bands.is_folded.any()


def test_bands_learn_width_of_absolute_value():
    statistics = compute_statistics(np.abs(H) - 1e-4)
    assert statistics.bands.is_folded.all()
    assert statistics.add_values(np.array([[-9e-5]])).bands.widths[0] == pytest.approx(1.8e-4)


@pytest.mark.parametrize(
    "columns",
    [(H,), (H - 0.5, -H - 0.5), (H.clip(min=0),), (H.clip(min=0) * 1e6 - 1,), (np.abs(H.round()),)],
    ids=["inequality", "wide band", "clipped", "clipped with a tolerance", "count"],
)
def test_statistics_find_no_equality_in_inequalities(columns):
    assert not compute_statistics(*columns).has_equality


def test_statistics_retract_equality_when_value_falls_far_below_zero():
    statistics = compute_statistics(np.abs(H) + 1)
    assert statistics.has_equality
    assert not statistics.add_values(np.array([[-0.1]])).has_equality
