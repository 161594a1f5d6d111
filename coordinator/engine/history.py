"""A run's history, downsampled so that its memory use is bounded."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from skerry.coordinator.engine.statistics import RunStatistics

MAX_ROWS = 2000

Row = tuple[int, int, float, float, float, float]
"""Generation, evaluation count, and the best, mean, median and worst objective."""


def _create_row(stats: RunStatistics) -> Row:
    summary = stats.fitness_summary
    return (
        stats.generation,
        stats.evaluation_count,
        stats.best_objective,
        summary.mean,
        summary.median,
        summary.worst,
    )


@dataclass(frozen=True, slots=True)
class HistoryView:
    """The history at one moment. It shares the buffer's list, so creating one copies nothing."""

    rows: list[Row]
    row_count: int
    stride: int
    latest_stats: RunStatistics

    def __iter__(self) -> Iterator[Row]:
        for row in itertools.islice(self.rows, self.row_count):
            if row[0] < self.latest_stats.generation:
                yield row
        yield _create_row(self.latest_stats)


class HistoryBuffer:
    """Records every `stride`-th generation. The stride doubles whenever MAX_ROWS is reached."""

    def __init__(self, rows: Iterable[Row] = (), stride: int = 1) -> None:
        self._rows = list(rows)
        self._stride = stride

    def is_recorded_generation(self, generation: int) -> bool:
        return generation % self._stride == 0

    def add_statistics(self, stats: RunStatistics) -> None:
        if self.is_recorded_generation(stats.generation):
            self._rows.append(_create_row(stats))
            if len(self._rows) == MAX_ROWS:
                self._rows = self._rows[::2]  # a new list, because views share the old one
                self._stride *= 2

    def select_generations(self, first: int, last: int) -> tuple[list[int], int]:
        """Return the generations of the rows, and the stride, once `first` to `last` are added."""
        generations, stride = [row[0] for row in self._rows], self._stride
        while True:
            added = range(first + -first % stride, last + 1, stride)[: MAX_ROWS - len(generations)]
            generations += added
            if len(generations) < MAX_ROWS:
                return generations, stride
            first, generations, stride = added[-1] + 1, generations[::2], 2 * stride

    def add_generations(self, first: int, last: int, samples: Iterable[RunStatistics]) -> None:
        """Add `first` to `last`. `samples` need only have those that `select_generations` keeps."""
        generations, self._stride = self.select_generations(first, last)
        rows = {row[0]: row for row in itertools.chain(self._rows, map(_create_row, samples))}
        self._rows = [rows[generation] for generation in generations]

    def create_view(self, latest_stats: RunStatistics) -> HistoryView:
        return HistoryView(self._rows, len(self._rows), self._stride, latest_stats)
