"""The statistics of many islands and generations as one array, which is quick to send and merge."""

import math
from collections.abc import Sequence

import numpy as np

from skerry.coordinator.engine.statistics import FitnessSummary, RunStatistics
from skerry.shared.population import Array

# The rows of a table. The best score has all rows from _BEST_SCORE on.
_EVALUATIONS, _FEASIBLE, _MEAN, _MEDIAN, _WORST, _BEST_GENERATION, _BEST_SCORE = range(7)


def create_table(samples: Sequence[RunStatistics], score_width: int) -> Array:
    """Return one island's statistics as a (field_count, len(samples)) float64 array."""
    padding = (math.inf,) * score_width  # NO_SCORE has only one objective
    columns = [
        (
            stats.evaluation_count,
            *stats.fitness_summary,
            stats.best_generation,
            *(stats.best_score + padding)[:score_width],
        )
        for stats in samples
    ]
    return np.array(columns, np.float64).reshape(-1, _BEST_SCORE + score_width).T


def merge_tables(tables: Array, generations: Sequence[int]) -> list[RunStatistics]:
    """Return what `merge_stats` does for each generation, without the failures and the genome.

    tables: (island_count, field_count, len(generations)) float64
    """
    is_best = np.ones(tables[:, 0].shape, bool)
    best_values = []
    for field in (*range(_BEST_SCORE, tables.shape[1]), _BEST_GENERATION):
        best_values.append(tables[:, field].min(axis=0, where=is_best, initial=np.inf))
        is_best &= tables[:, field] == best_values[-1]
    return [
        RunStatistics(
            generation=generation,
            evaluation_count=int(evaluation_count),
            fitness_summary=summary,
            best_score=tuple(best[:-1]),
            best_generation=int(best[-1]),
        )
        for generation, evaluation_count, summary, best in zip(
            generations,
            tables[:, _EVALUATIONS].sum(axis=0).tolist(),
            _merge_summaries(tables),
            np.transpose(best_values).tolist(),
            strict=True,
        )
    ]


def _merge_summaries(tables: Array) -> list[FitnessSummary]:
    counts = tables[:, _FEASIBLE]
    total_counts, island_counts = counts.sum(axis=0), np.count_nonzero(counts, axis=0)
    # An island without a feasible genome has NaN, which sorts last.
    medians, columns = np.sort(tables[:, _MEDIAN], axis=0), np.arange(counts.shape[1])
    lower, upper = medians[(island_counts - 1) // 2, columns], medians[island_counts // 2, columns]
    with np.errstate(all="ignore"):
        terms = np.where(counts > 0, tables[:, _MEAN] * (counts / total_counts), 0.0)
        medians = np.where(island_counts % 2, lower, (lower + upper) / 2)
    means = map(sum, terms.T.tolist())  # NumPy's sum has other last bits
    worst_values = np.fmax.reduce(tables[:, _WORST], axis=0)
    return [
        FitnessSummary(int(count), mean, median, worst) if count else FitnessSummary()
        for count, mean, median, worst in zip(
            total_counts.tolist(), means, medians.tolist(), worst_values.tolist(), strict=True
        )
    ]
