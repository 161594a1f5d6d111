"""One population and its statistics. It is plain data, so it can be sent to a worker or stored."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from skerry.coordinator.engine.constraint_values import ElementCounts
from skerry.coordinator.engine.evaluation_log import EvaluationLog
from skerry.coordinator.engine.pareto_archive import ParetoArchive
from skerry.coordinator.engine.statistics import FitnessSummary, RunStatistics
from skerry.coordinator.engine.termination import TerminationCriteria
from skerry.coordinator.selection import ranking
from skerry.shared.algorithm import State
from skerry.shared.elite_archive import EliteArchive
from skerry.shared.population import OBJECTIVE, OK, STATUS, STATUS_NAMES, Array
from skerry.shared.tasks import TaskResult


@dataclass(slots=True)
class Island:
    """An algorithm's state, and the bookkeeping that `RunState` keeps beside it."""

    index: int
    state: State
    termination: TerminationCriteria = field(default_factory=TerminationCriteria)
    """The end of its current epoch."""
    stats: RunStatistics = field(default_factory=RunStatistics)
    stats_log: list[RunStatistics] = field(default_factory=list)
    """Its statistics after each generation that the run's history has not recorded yet."""
    failure_cause: str | None = None
    """The cause of a recent failed evaluation."""
    consecutive_failures: int = 0
    """Failures since the last generation in which an evaluation succeeded."""
    best_observed_score: ranking.Score = ranking.NO_SCORE
    """The score that a generation must beat to count as progress: the best so far or, with a
    random fitness, the best median of the population, which no single sample determines."""
    is_random: bool = False
    next_offspring_index: int = 0
    """In an asynchronous run, the number of offspring indices used over all generations."""
    archive: ParetoArchive = ParetoArchive()
    archive_limit: float = math.inf
    """With several objectives, offspring are archived up to this evaluation count."""
    elites: EliteArchive | None = None
    """In a run with descriptors, the best genome of each cell."""
    log: EvaluationLog = field(default_factory=EvaluationLog)
    constraint_element_counts: ElementCounts = ()
    """The columns of the constraint values that a model-based algorithm observes."""
    recent_results: tuple[TaskResult, ...] = ()
    """In a run with a model-based island, this island's evaluations since the last migration."""
    pruned_count: int = 0
    prepaid_cost: float = 0.0
    full_failure_count: int = 0
    """`fidelity_budget.py` keeps these three."""

    @property
    def is_epoch_done(self) -> bool:
        return self.termination.get_stop_reason(self.stats) is not None

    @property
    def has_prior_population(self) -> bool:
        """Whether the population consists of prior evaluations, which belong to generation 0."""
        return self.stats.generation < 0 and len(self.state.population.scores) > 0

    @property
    def has_only_failures(self) -> bool:
        """Whether no evaluation has succeeded, here or for a migrant, and most have failed.

        If a constraints function rejects most genomes instead, its values guide the search.
        """
        if not self.consecutive_failures:
            return False
        stats = self.stats
        if self.consecutive_failures < max(stats.failure_count, stats.evaluation_count / 2):
            return False
        return not ranking.are_measured(self.state.population.scores).any()

    def count_result(self, result: TaskResult) -> None:
        """Add evaluated genomes to the counts, the best result, the log and the archives."""
        stats, scores = self.stats, result.scores
        assert scores is not None
        best_row, failure_count = ranking.find_best_and_count_failures(scores)
        if scores.shape[1] > OBJECTIVE + 1 and stats.evaluation_count < self.archive_limit:
            self.archive = self.archive.add_population(result.population)
        if (elites := self.elites) is not None:
            self.elites = elites.add_result(result)
            if self.elites.improves_on(elites) and not self.is_random:
                stats = stats._replace(best_generation=stats.generation + 1)
        if self.log.remaining_count:
            self.log = self.log.add_result(result)
        failures = self.add_failures(result) if failure_count else stats.failures_by_status
        if failure_count or self.consecutive_failures:
            has_success = ranking.are_measured(scores).any()
            self.consecutive_failures = (
                0 if has_success else self.consecutive_failures + failure_count
            )
        evaluation_count, summary = stats.evaluation_count + len(scores), stats.fitness_summary
        score = tuple(scores[best_row].tolist())
        if not (score < stats.best_score and failure_count < len(scores)):
            self.stats = stats.replace_progress(
                stats.generation, evaluation_count, failures, summary
            )
            return
        best_generation = stats.best_generation
        if score < self.best_observed_score and not self.is_random:
            self.best_observed_score, best_generation = score, stats.generation + 1
        extras, genome = result.get_extras(best_row), result.genomes[best_row].copy()
        sample_count, standard_error = 1, None
        fields = (
            stats.generation,
            evaluation_count,
            failures,
            summary,
            score,
            best_generation,
            sample_count,
            standard_error,
            extras,
            genome,
        )
        self.stats = tuple.__new__(RunStatistics, fields)

    def add_failures(self, result: TaskResult) -> tuple[int, ...]:
        """Return `failures_by_status` with those of `result` added, and record one cause."""
        self.failure_cause = result.first_failure_cause or self.failure_cause
        statuses: Array = result.population.scores[:, STATUS].astype(int)
        counts = np.bincount(statuses, minlength=len(STATUS_NAMES))
        counts[OK] = 0
        return tuple((counts + self.stats.failures_by_status).tolist())

    def finish_generation(self, generation: int, logs_best_genome: bool) -> None:
        """Summarize the population, and append the statistics to `stats_log`."""
        stats, summary = self.stats, FitnessSummary.from_scores(self.state.population.scores)
        if self.is_random:
            score = (OK, 0.0, summary.median) if summary.feasible_count else stats.best_score
            if score < self.best_observed_score:
                self.best_observed_score = score
                stats = stats._replace(best_generation=generation)
        self.stats = stats = stats.replace_progress(
            generation, stats.evaluation_count, stats.failures_by_status, summary
        )
        self.stats_log.append(stats if logs_best_genome else stats.remove_best_genome())


def find_failure_cause(islands: Iterable[Island]) -> str | None:
    """Return the cause of one failed evaluation on any of the islands."""
    return next((island.failure_cause for island in islands if island.failure_cause), None)
