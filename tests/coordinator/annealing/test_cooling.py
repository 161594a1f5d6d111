"""The cycles and temperatures of the cooling schedule."""

import math

import numpy as np
import pytest

from skerry.coordinator.annealing.cooling import CoolingSchedule


@pytest.mark.parametrize(
    ("budget", "evaluation_count", "expected"),
    [
        (500, 0, (0, 500)),
        (80_000, 1249, (0, 1250)),
        (80_000, 1250, (1250, 10_000)),
        (80_000, 79_999, (10_000, 80_000)),
        (80_000, 80_000, (80_000, 160_000)),
        (math.inf, 0, (0, 2000)),
        (math.inf, 9000, (8000, 16_000)),
    ],
)
def test_find_cycle_ends_with_budget_and_then_doubles(budget, evaluation_count, expected):
    assert CoolingSchedule(budget, move_count=100).find_cycle(evaluation_count) == expected


def test_compute_temperature_falls_and_ignores_huge_penalties():
    schedule = CoolingSchedule(budget=5000, move_count=100)
    magnitudes = np.append(np.ones(48), np.full(48, 1e300))

    temperatures = [schedule.compute_temperature(count, magnitudes) for count in (0, 2500, 4999)]

    assert 200 > temperatures[0] > temperatures[1] > temperatures[2] > 0
