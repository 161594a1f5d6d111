"""Evaluations with a known result, which can be repeated to check the fitness function."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from skerry.coordinator.engine.statistics import RunStatistics
from skerry.coordinator.selection import ranking
from skerry.shared.population import Array
from skerry.shared.random_streams import Stream
from skerry.shared.tasks import (
    EvaluationTask,
    FusedTask,
    TaskCompleted,
    TaskResult,
    VerificationTask,
)


@dataclass(frozen=True, slots=True)
class ReferenceEvaluation:
    """A task, and the (n, 2 + objective_count) scores that it produced."""

    task: VerificationTask
    scores: Array

    @classmethod
    def from_result(
        cls, task: EvaluationTask | FusedTask, result: TaskResult, batch_size: int | None
    ) -> "ReferenceEvaluation | None":
        """Return the first successful evaluation of `result`, if there is one.

        `batch_size` is given if a score can depend on its batch, which is then repeated whole.
        """
        scores = result.population.scores
        if not len(rows := np.flatnonzero(ranking.are_measured(scores))):
            return None
        size = batch_size or 1
        start = int(rows[0]) // size * size
        genomes = result.genomes[start : start + size].copy()
        check = VerificationTask(task.island, task.stream.advance(start), genomes)
        return cls(check, scores[start : start + size].copy())

    @classmethod
    def from_best(cls, stats: RunStatistics) -> "ReferenceEvaluation | None":
        """Its random stream is unknown, so a function of `rng` will not reproduce the score."""
        scores = np.array([stats.best_score])
        if stats.best_genome is None or not ranking.are_measured(scores)[0]:
            return None
        return cls(VerificationTask(0, Stream(0), stats.best_genome[None]), scores)


class Checker(Protocol):
    """A sender of verification tasks, which the scheduler runs before the search's own tasks."""

    def on_check_result(self, worker: str, event: TaskCompleted | None) -> None:
        """`event` is None if the worker was lost."""
