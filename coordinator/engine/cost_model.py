"""The measured cost of an evaluation, and the task sizes that follow from it.

Timing decides only how the work is divided, and never the result.
"""

import math
from dataclasses import dataclass

from skerry.shared.tasks import EXPENSIVE_SECONDS

INLINE_TASK_SECONDS = 0.1
"""The time limit and the progress bar wait for an inline task to end."""
MIN_TASK_SECONDS = 0.025
"""The work that justifies a round trip of about 2 ms."""
MAX_TASK_SECONDS = 0.5
"""A bound on the work that a lost worker or the time limit can waste."""
MIN_LOOKUP_SECONDS = 1e-4
"""The mean duration from which a cache lookup costs a small fraction of an evaluation."""
MIN_UNBATCHED_SECONDS = 0.02
"""With a store, an evaluation of this cost is a task of its own, so that a kill wastes no other."""
STORED_TASK_SECONDS = 0.15
"""The duration of a task of faster stored evaluations. Separate tasks would add over 10%."""
STORED_INLINE_TASK_SECONDS = 5 * EXPENSIVE_SECONDS
MIN_PARALLEL_GENERATION_SECONDS = 0.01
"""Dividing a shorter generation among workers costs more than it saves."""
_DECAY = 0.7
"""The weight that earlier tasks keep in the moving average, for each new task."""


@dataclass(slots=True)
class CostModel:
    """The cost of an evaluation, including the variation that creates its genome."""

    seconds_per_evaluation: float = 0.0
    """An exponential moving average; 0 until the first result."""
    evaluation_count: int = 0
    total_seconds: float = 0.0
    is_expensive: bool = True
    """Whether evaluations are worth caching and storing."""
    is_expensive_overall: bool = True
    """`is_expensive` over the whole run, which one pause of the process does not change."""
    _slow_seconds: float = 0.0
    _recent_seconds: float = 0.0
    _recent_count: float = 0.0

    def record_duration(self, evaluation_count: int, seconds: float) -> None:
        self.evaluation_count += evaluation_count
        self.total_seconds += seconds
        self._recent_seconds = _DECAY * self._recent_seconds + seconds
        self._recent_count = _DECAY * self._recent_count + evaluation_count
        self.seconds_per_evaluation = max(self._recent_seconds / self._recent_count, 1e-9)
        self._classify_cost()

    def record_slow_evaluations(self, seconds: float) -> None:
        """Add the time of single evaluations of at least EXPENSIVE_SECONDS."""
        self._slow_seconds += seconds
        if not self.is_expensive_overall:
            self._classify_cost()

    def estimate_evaluation_count(self, seconds: float) -> int:
        """Return how many evaluations fit into `seconds`: at least 1, and few at the start."""
        if not self.evaluation_count:
            return 1
        return max(1, min(int(seconds / self.seconds_per_evaluation), 4 * self.evaluation_count))

    def compute_inline_task_size(self, is_stored: bool) -> int:
        seconds = STORED_INLINE_TASK_SECONDS if is_stored else INLINE_TASK_SECONDS
        return self.estimate_evaluation_count(seconds)

    def needs_single_evaluations(self, is_stored: bool) -> bool:
        """Return whether each remote task is one evaluation."""
        threshold = MIN_UNBATCHED_SECONDS if is_stored else MAX_TASK_SECONDS / 2
        return self.seconds_per_evaluation >= threshold

    def compute_remote_task_size(
        self, undispatched_count: int, worker_count: int, idle_count: int, is_stored: bool
    ) -> int:
        """Return a size that shrinks as the work runs out, so that the workers finish together."""
        min_size = self.estimate_evaluation_count(MIN_TASK_SECONDS)
        max_size = self.estimate_evaluation_count(
            STORED_TASK_SECONDS if is_stored else MAX_TASK_SECONDS
        )
        size = max(math.ceil(0.8 * undispatched_count / worker_count), min_size)
        return max(1, min(size, math.ceil(undispatched_count / idle_count), max_size))

    def favors_offloading(self, population_size: int, island_count: int, worker_count: int) -> bool:
        """Return whether island tasks are faster than dividing each generation among workers."""
        if self.is_expensive:
            return False
        has_island_per_worker = island_count >= worker_count
        limit = MAX_TASK_SECONDS if has_island_per_worker else MIN_PARALLEL_GENERATION_SECONDS
        return population_size * self.seconds_per_evaluation < limit

    def _classify_cost(self) -> None:
        total_seconds, count = self.total_seconds, self.evaluation_count
        self.is_expensive_overall = total_seconds >= EXPENSIVE_SECONDS * count or (
            self._slow_seconds > INLINE_TASK_SECONDS
            and self._slow_seconds > total_seconds / 2
            and total_seconds >= MIN_LOOKUP_SECONDS * count
        )
        self.is_expensive = (
            self.is_expensive_overall or self.seconds_per_evaluation >= EXPENSIVE_SECONDS
        )
