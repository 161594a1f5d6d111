"""Parent selection draws each genome with the documented probability."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import skerry as sk
from skerry.shared.population import RAISED, allocate_scores, mark_failed

DRAW_COUNT = 200_000


def create_scores(objectives):
    scores = allocate_scores(len(objectives), 1)
    scores[:, -1] = objectives
    return scores


def measure_frequencies(selection, scores):
    rows = selection.select(scores, DRAW_COUNT, 7)
    return np.bincount(rows, minlength=len(scores)) / DRAW_COUNT


def test_roulette_shifts_by_the_lowest_fitness():
    fitness = np.array([58, -98, 120, 87, -13, 102])
    assert (fitness + 98).sum() == 844
    expected = [156 / 844, 0, 218 / 844, 185 / 844, 85 / 844, 200 / 844]
    assert sk.Roulette().probabilities(fitness) == pytest.approx(expected, abs=1e-15)
    frequencies = measure_frequencies(sk.Roulette(), create_scores(-fitness))
    assert frequencies == pytest.approx(expected, abs=0.004)
    assert frequencies[1] == 0


@pytest.mark.parametrize(
    ("fitness", "minimize", "expected"),
    [
        ([1, 3], False, [0.25, 0.75]),
        ([1, 1, 1.01], False, [1 / 3.01, 1 / 3.01, 1.01 / 3.01]),
        ([0, 0], False, [0.5, 0.5]),
        ([-4, -4], False, [0.5, 0.5]),
        ([1, 2, 4], True, [0.6, 0.4, 0]),
        ([-1, -3], True, [0.25, 0.75]),
        ([1.7e308, 1.7e308, -1.7e308], False, [0.5, 0.5, 0]),
        ([1, np.nan, -np.inf, 3], False, [0.25, 0, 0, 0.75]),
    ],
)
def test_roulette_probabilities_match_expected_values(fitness, minimize, expected):
    assert sk.Roulette().probabilities(fitness, minimize=minimize) == pytest.approx(expected)


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1))
def test_roulette_probabilities_are_valid_and_increase_with_fitness(fitness):
    probabilities = sk.Roulette().probabilities(sorted(fitness))
    assert probabilities.sum() == pytest.approx(1)
    assert probabilities[0] >= 0
    assert (np.diff(probabilities) >= 0).all()


def test_tournament_selects_the_best_of_its_draws():
    expected = np.diff(np.linspace(0, 1, 5) ** 3)
    frequencies = measure_frequencies(sk.Tournament(3), create_scores([4, 3, 2, 1]))
    assert frequencies == pytest.approx(expected, abs=0.004)


def test_rank_selection_ignores_magnitudes_and_averages_ties():
    frequencies = measure_frequencies(sk.Rank(1.5), create_scores([1e9, 5, 5, -1]))
    assert frequencies == pytest.approx([0.125, 0.25, 0.25, 0.375], abs=0.004)


def test_roulette_never_draws_a_failed_genome():
    scores = create_scores([3, 3, 3])
    mark_failed(scores, 1, RAISED)
    assert measure_frequencies(sk.Roulette(), scores) == pytest.approx([0.5, 0, 0.5], abs=0.004)


@pytest.mark.parametrize("fitness", [[], [[1, 2]], [1, np.inf]])
def test_roulette_probabilities_reject_invalid_fitness(fitness):
    with pytest.raises(sk.InputError, match="fitness: expected a list of numbers other than inf"):
        sk.Roulette().probabilities(fitness)
