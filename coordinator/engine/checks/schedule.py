"""When a run repeats its best genome, and how it reacts to the verifier's findings."""

import logging
import math
from collections.abc import Callable, Sequence

from skerry.coordinator.engine.checks.references import ReferenceEvaluation
from skerry.coordinator.engine.checks.verifier import LONG_EVALUATION_SECONDS, Verifier
from skerry.coordinator.engine.evaluation_cache import EvaluationCache
from skerry.coordinator.engine.observers import Checkpointer
from skerry.coordinator.engine.run_state import RunState
from skerry.coordinator.engine.scheduler import Scheduler
from skerry.coordinator.engine.statistics import RunStatistics, merge_stats
from skerry.shared.jit import read_work_clock
from skerry.shared.tasks import PoolEvent, WorkerJoined

FIRST_NOISE_CHECK = 10
"""The evaluation count at which the best genome is first repeated."""
NOISE_CHECK_GROWTH = 8
"""The factor by which that count grows for each further check."""
_SINGLE_SAMPLE_STOP_REASONS = ("target", "patience", "exhausted")
"""The criteria that one noisy sample can trigger."""

_log = logging.getLogger("skerry")


class CheckSchedule:
    """Requests checks from the verifier, and adapts the run once noise is detected.

    `step_until` runs the driver's loop, with no new batches, until its argument returns True.

    Attributes:
        cache_size_by_node: The cache's entry count when each node joined, in the order of joining.
    """

    def __init__(
        self,
        verifier: Verifier,
        run_state: RunState,
        scheduler: Scheduler,
        cache: EvaluationCache | None,
        checkpointer: Checkpointer | None,
        step_until: Callable[[Callable[[], bool]], None],
    ) -> None:
        self.cache_size_by_node: dict[str, int] = {}
        self.has_detected_noise = False
        self._verifier = verifier
        self._run_state = run_state
        self._scheduler = scheduler
        self._cache = cache
        self._checkpointer = checkpointer
        self._step_until = step_until
        self._next_noise_check = FIRST_NOISE_CHECK
        self._checked_score = run_state.stats.best_score
        self._is_replaying = bool(cache and cache.is_replaying)

    def on_events(self, events: Sequence[PoolEvent], is_searching: bool) -> None:
        """Call this once the scheduler has handled `events`. Raises `MismatchError`."""
        verifier, cost_model = self._verifier, self._scheduler.cost_model
        for event in events:
            if isinstance(event, WorkerJoined):
                self._mark_rollback_point(event.node_address)
        verifier.raise_for_mismatch()
        if self._is_replaying and self._cache:  # the resume check covers the stored results
            self._checked_score = self._preview_stats().best_score
            self._is_replaying = self._cache.is_replaying
        if verifier.is_random and not self._run_state.is_random:
            self._on_noise_detected()
        if is_searching and cost_model.evaluation_count >= self._next_noise_check:
            self._next_noise_check = cost_model.evaluation_count * NOISE_CHECK_GROWTH
            is_short = cost_model.seconds_per_evaluation < LONG_EVALUATION_SECONDS
            if is_short or not (verifier.has_passed or verifier.is_busy):
                self._check_best()

    def wait_for_checks(self, timeout: float = math.inf) -> None:
        deadline, verifier = read_work_clock() + timeout, self._verifier
        if verifier.is_busy:
            self._step_until(lambda: not verifier.is_busy or read_work_clock() > deadline)

    def verify_result(self, stop_reason: str) -> None:
        """Check the best genome before the run stops, unless that would idle workers for long."""
        verifier, cost_model = self._verifier, self._scheduler.cost_model
        seconds = cost_model.seconds_per_evaluation
        is_short = seconds < LONG_EVALUATION_SECONDS
        is_due = cost_model.evaluation_count >= FIRST_NOISE_CHECK or verifier.had_concurrency
        if stop_reason in _SINGLE_SAMPLE_STOP_REASONS:
            # A fast function gets more repeats, in case it is random with few distinct values.
            self._check_best(3 if seconds < LONG_EVALUATION_SECONDS / 20 else 1)
        elif verifier.has_shared_files or (is_short and is_due):
            self._check_best()
        if stop_reason != "seconds":
            self.wait_for_checks()
        elif is_short:  # an abandoned evaluation may never release its worker
            self.wait_for_checks(timeout=1 + 15 * seconds)

    def _mark_rollback_point(self, node: str) -> None:
        if node not in self.cache_size_by_node:
            self.cache_size_by_node[node] = self._cache.entry_count if self._cache else 0
            if self._checkpointer:
                self._checkpointer.mark_rollback_point(node)

    def _preview_stats(self) -> RunStatistics:
        return merge_stats([island.stats for island in self._scheduler.preview_islands()])

    def _check_best(self, repeat_count: int = 1) -> None:
        if self._run_state.is_random or self._verifier.is_pure:
            return
        stats = self._preview_stats()
        reference = ReferenceEvaluation.from_best(stats)
        if reference and stats.best_score != self._checked_score:
            self._checked_score = stats.best_score
            for _ in range(repeat_count):
                self._verifier.request_check(reference)

    def _on_noise_detected(self) -> None:
        self.has_detected_noise = True
        self._run_state.mark_random()
        self._scheduler.source.on_evaluations_reserved()
        if cache := self._cache:
            # Generations that have begun keep their cache keys, so that a resume can replay them.
            generation = self._find_last_started_generation() + 1
            cache.first_indexed_generation = min(cache.first_indexed_generation, generation)
            if self._checkpointer:
                self._checkpointer.save_noise_detection(generation)
        message = "The fitness function is random: a genome got different values. "
        if self._run_state.engine_config.objective_count == 1:
            message += (
                "skerry no longer reuses values, and will report the mean of new samples of the "
                "best genome. With noisy=True, the search also allows for noise."
            )
        else:
            message += "skerry no longer reuses values. The front holds single samples."
        _log.warning("%s", message)

    def _find_last_started_generation(self) -> int:
        algorithms = self._run_state.engine_config.algorithms
        return max(
            max(island.stats.generation + 1, island.next_offspring_index // algorithm.size)
            for island, algorithm in zip(self._run_state.islands, algorithms, strict=True)
        )
