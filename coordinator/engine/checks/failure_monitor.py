"""Distinguishing a broken fitness function or an outage from a region of the space that fails."""

import logging
import math

import numpy as np

from skerry.coordinator.engine.checks.references import ReferenceEvaluation
from skerry.coordinator.selection import ranking
from skerry.shared.errors import PROGRAMMING_ERROR_LIMIT, FitnessError, is_programming_error
from skerry.shared.population import OK, STATUS, Array
from skerry.shared.tasks import (
    EvaluationTask,
    FusedTask,
    TaskCompleted,
    TaskResult,
    VerificationTask,
)

INITIAL_FAILURE_LIMIT = 150
"""Failures before the first success. If 95% of the space fails, 1 run in 2,000 reaches it."""
MIN_OUTAGE_STREAK = 20
"""Consecutive failures after which a genome that succeeded earlier is evaluated again."""
OUTAGE_CHECK_COUNT = 5
"""Failures of that genome that prove an outage."""

_log = logging.getLogger("skerry")


class FailureMonitor:
    """Counts consecutive failures over all islands, in the order in which results arrive.

    A genome that a constraints function rejects is neither a failure nor a success.

    Args:
        limit: The user's `max_consecutive_failures`, which replaces the default rules.
        reference: A successful evaluation of the run that is resumed, if any.
        batch_size: The batch size, if a score can depend on its batch.
    """

    def __init__(
        self, limit: int | None, reference: ReferenceEvaluation | None, batch_size: int | None
    ) -> None:
        self.consecutive_failures = 0
        self.reference = reference
        self._limit, self._batch_size = limit, batch_size
        self._longest_streak = 0
        self._cause: str | None = None
        self._is_programming_error = True
        self._failed_check_count = 0
        self._is_checking = False

    @property
    def allows_offloading(self) -> bool:
        """An island task does not report single evaluations, which an exact limit needs."""
        return self._limit is None and self.reference is not None

    @property
    def remaining_failures(self) -> float:
        """Further consecutive failures at which the run stops."""
        if self._limit is not None:
            return self._limit - self.consecutive_failures
        if self.reference:
            return 0 if self._failed_check_count >= OUTAGE_CHECK_COUNT else math.inf
        limit = PROGRAMMING_ERROR_LIMIT if self._is_programming_error else INITIAL_FAILURE_LIMIT
        return limit - self.consecutive_failures

    def on_result(
        self, task: EvaluationTask | FusedTask, result: TaskResult, is_cached: bool
    ) -> None:
        # A cache hit says nothing about an outage. A failure always has metadata.
        if self.reference and (is_cached or not (result.metadata or self.consecutive_failures)):
            return
        scores = result.scores
        assert scores is not None
        if self.reference is None:
            self.reference = ReferenceEvaluation.from_result(task, result, self._batch_size)
        if not (self.consecutive_failures or _has_failure(scores)):
            return
        self._record_causes(result)
        self._count_failures(scores)

    def on_island_result(self, failure_count: int, cause: str | None) -> None:
        """An island task ends at the first generation that has failures and no success."""
        self.consecutive_failures = (
            self.consecutive_failures + failure_count if failure_count else 0
        )
        self._cause = cause or self._cause

    def get_next_check(self) -> VerificationTask | None:
        # A function that fails often has long streaks by chance.
        threshold = max(MIN_OUTAGE_STREAK, 2 * self._longest_streak)
        if (
            self.consecutive_failures < threshold
            or self._is_checking
            or self.remaining_failures < math.inf
        ):
            return None
        assert self.reference
        self._is_checking = True
        return self.reference.task

    def on_check_result(self, worker: str, event: TaskCompleted | None) -> None:
        self._is_checking = False
        if event and ranking.are_measured(event.result.scores).any():
            self._end_streak()
        elif self.consecutive_failures:
            self._failed_check_count += 1

    def make_error(self) -> FitnessError:
        count = (
            "its only evaluation"
            if self.consecutive_failures == 1
            else f"{self.consecutive_failures:,} evaluations in a row"
        )
        if self._failed_check_count:
            count += ", and for a genome that succeeded earlier"
        message = f"The fitness function failed in {count}:\n\n{self._cause}"
        if (
            self._limit is None
            and not self.reference
            and self.consecutive_failures >= INITIAL_FAILURE_LIMIT
        ):
            message += (
                "\n\nIf it fails in nearly all of the space by design, raise "
                "max_consecutive_failures, or pass a valid genome in `initial`."
            )
        return FitnessError(message)

    def _record_causes(self, result: TaskResult) -> None:
        for cause in filter(None, (entry.cause for entry in result.metadata.values())):
            if self._is_programming_error:
                is_repeated = (self._cause or cause).splitlines()[-1] == cause.splitlines()[-1]
                self._is_programming_error = is_repeated and is_programming_error(cause)
            self._cause = cause

    def _count_failures(self, scores: Array) -> None:
        previous_streak = self.consecutive_failures
        # Entry k is the number of failures between success k - 1 and success k.
        success_counts = ranking.are_measured(scores).cumsum()
        streaks = np.bincount(
            success_counts[scores[:, STATUS] != OK], minlength=success_counts[-1] + 1
        )
        streaks[0] += previous_streak
        if len(streaks) > 1:
            self.consecutive_failures = int(streaks[:-1].max())
            if self._limit is not None and self.consecutive_failures >= self._limit:
                return
            self._end_streak()
        self.consecutive_failures = int(streaks[-1])
        is_undecided = not self.reference and self.remaining_failures > 0
        if is_undecided and previous_streak < MIN_OUTAGE_STREAK <= self.consecutive_failures:
            _log.warning(
                "The first %d evaluations failed. skerry searches on for a genome that succeeds. "
                "The last cause: %s",
                self.consecutive_failures,
                (self._cause or "").rpartition("\n")[2],
            )

    def _end_streak(self) -> None:
        self._longest_streak = max(self._longest_streak, self.consecutive_failures)
        self.consecutive_failures = self._failed_check_count = 0


def _has_failure(scores: Array) -> bool:
    return bool(scores.item(0, STATUS) if len(scores) == 1 else scores[:, STATUS].any())
