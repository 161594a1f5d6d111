import math
import random

import numpy as np
import pytest

from skerry.coordinator.engine.statistics import FitnessSummary, RunStatistics, merge_stats
from skerry.coordinator.engine.statistics_table import create_table, merge_tables


def sample_statistics(rng, generation):
    """Return statistics with many ties, extreme values and islands without a feasible genome."""
    values = [rng.choices([rng.gauss(), 1.7e308, math.inf], [18, 1, 1])[0] for _ in range(3)]
    summary = FitnessSummary(rng.randint(1, 99), *values)
    return RunStatistics(
        generation=generation,
        evaluation_count=rng.randrange(10**12),
        fitness_summary=summary if rng.random() < 0.7 else FitnessSummary(),
        best_score=(0.0, *rng.choices([0.0, 1.0, math.inf], k=3)),
        best_generation=rng.randrange(5),
    )


@pytest.mark.parametrize("island_count", [2, 3, 40])
def test_merged_tables_equal_merged_statistics(island_count):
    rng, generations = random.Random(0), range(100)
    logs = [[sample_statistics(rng, item) for item in generations] for _ in range(island_count)]
    tables = np.array([create_table(log, score_width=4) for log in logs])
    expected = [repr(merge_stats(samples)) for samples in zip(*logs, strict=True)]
    assert list(map(repr, merge_tables(tables, generations))) == expected
