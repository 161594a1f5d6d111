"""The counts and the best result of an island or of a whole run."""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from skerry.coordinator.selection.quickselect import partition_at_rank
from skerry.coordinator.selection.ranking import NO_SCORE, Score
from skerry.shared.jit import kernel
from skerry.shared.population import OBJECTIVE, OK, STATUS, STATUS_NAMES, VIOLATION, Array


class FitnessSummary(NamedTuple):
    """The distribution of the first objective over the feasible genomes of a population."""

    feasible_count: int = 0
    mean: float = math.nan
    median: float = math.nan
    worst: float = math.nan

    @classmethod
    def from_scores(cls, scores: Array) -> "FitnessSummary":
        fields = _summarize_feasible_objectives(scores, np.empty(len(scores)))
        return tuple.__new__(cls, fields) if fields[0] else cls()


class RunStatistics(NamedTuple):
    """An immutable record of progress."""

    generation: int = -1
    """The last completed generation. The initial population is generation 0."""
    evaluation_count: int = 0
    failures_by_status: tuple[int, ...] = (0,) * len(STATUS_NAMES)
    fitness_summary: FitnessSummary = FitnessSummary()
    best_score: Score = NO_SCORE
    best_generation: int = 0
    """The last generation that made progress."""
    sample_count: int = 1
    """The number of evaluations of which `best_score` is the mean."""
    standard_error: float | None = None
    best_extras: str | None = None
    """The other values that the fitness function returned for `best_genome`, as JSON."""
    best_genome: Array | None = None

    def replace_best(self, other: "RunStatistics") -> "RunStatistics":
        """Return a copy with the best genome and score of `other`."""
        return self._replace(
            best_score=other.best_score,
            sample_count=other.sample_count,
            standard_error=other.standard_error,
            best_extras=other.best_extras,
            best_genome=other.best_genome,
        )

    def replace_progress(
        self,
        generation: int,
        evaluation_count: int,
        failures_by_status: tuple[int, ...],
        fitness_summary: FitnessSummary,
    ) -> "RunStatistics":
        """Return a copy with these fields. `_replace` is too slow to call every generation."""
        progress = generation, evaluation_count, failures_by_status, fitness_summary
        return tuple.__new__(RunStatistics, progress + self[4:])

    def remove_best_genome(self) -> "RunStatistics":
        """Return a copy that is small enough to keep for every generation."""
        return tuple.__new__(RunStatistics, (*self[:-1], None))

    @property
    def best_objective(self) -> float:
        """The first objective of the best genome, or NaN while no genome is feasible."""
        return math.nan if any(self.best_score[:OBJECTIVE]) else self.best_score[OBJECTIVE]

    @property
    def failure_count(self) -> int:
        return sum(self.failures_by_status)


def merge_stats(island_stats: Sequence[RunStatistics]) -> RunStatistics:
    """Return the statistics of several islands together. The median is that of their medians."""
    if len(island_stats) == 1:
        return island_stats[0]
    best = min(island_stats, key=lambda stats: (stats.best_score, stats.best_generation))
    failure_counts = zip(*[stats.failures_by_status for stats in island_stats], strict=True)
    return best.replace_progress(
        generation=max([stats.generation for stats in island_stats]),
        evaluation_count=sum([stats.evaluation_count for stats in island_stats]),
        failures_by_status=tuple(map(sum, failure_counts)),
        fitness_summary=_merge_summaries([stats.fitness_summary for stats in island_stats]),
    )


def _merge_summaries(summaries: list[FitnessSummary]) -> FitnessSummary:
    summaries = [summary for summary in summaries if summary.feasible_count]
    if not summaries:
        return FitnessSummary()
    counts, _, medians, worst_values = zip(*summaries, strict=True)
    total_count = sum(counts)
    mean = sum([summary.mean * (summary.feasible_count / total_count) for summary in summaries])
    return FitnessSummary(total_count, mean, statistics.median(medians), max(worst_values))


@kernel
def _summarize_feasible_objectives(scores: Array, values: Array) -> tuple[int, float, float, float]:
    """Return the fields of a `FitnessSummary`.

    scores: (n, 2 + objective_count) float64
    values: (n,) float64 scratch
    """
    count, total, worst = 0, 0.0, -np.inf
    scale = 2.0**-40  # exact, and keeps a sum of huge penalties from overflowing
    for row in range(len(scores)):
        if scores[row, STATUS] == OK and scores[row, VIOLATION] == 0:
            values[count] = scores[row, OBJECTIVE]
            total += values[count] * scale
            worst = max(worst, values[count])
            count += 1
    if not count:
        return 0, np.nan, np.nan, np.nan
    upper = partition_at_rank(values[:count], count // 2)
    lower = upper if count % 2 else -np.inf
    for index in range(count // 2):
        lower = max(lower, values[index])
    return count, total / count / scale, lower / 2 + upper / 2, worst
