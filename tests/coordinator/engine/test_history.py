import numpy as np

from skerry.coordinator.engine.history import MAX_ROWS, HistoryBuffer
from skerry.coordinator.engine.statistics import RunStatistics


def test_history_of_a_million_generations_is_downsampled_evenly():
    history = HistoryBuffer()
    for generation in range(1_000_000):
        if history.is_recorded_generation(generation):
            history.add_statistics(RunStatistics(generation))
    generations = [row[0] for row in history.create_view(RunStatistics(999_999))]
    assert MAX_ROWS / 2 <= len(generations) <= MAX_ROWS
    assert (generations[0], generations[-1]) == (0, 999_999)
    assert len(set(np.diff(generations[:-1]))) == 1
