"""The driver: the loop that connects the scheduler to a pool, the clock, the store and callbacks.

A run is a sequence of epochs. In an epoch, each step waits for pool events, passes them to the
scheduler, and submits the tasks that it returns. Between epochs, it decides whether to stop.
"""

import contextlib
import math
from collections.abc import Callable, Sequence

from skerry.coordinator.engine import epochs
from skerry.coordinator.engine.background import BackgroundStepper
from skerry.coordinator.engine.checks.failure_monitor import FailureMonitor
from skerry.coordinator.engine.checks.references import ReferenceEvaluation
from skerry.coordinator.engine.checks.schedule import CheckSchedule
from skerry.coordinator.engine.checks.verifier import Verifier
from skerry.coordinator.engine.clock import RunClock
from skerry.coordinator.engine.elite_migration import list_elite_archives
from skerry.coordinator.engine.evaluation_cache import EvaluationCache
from skerry.coordinator.engine.fidelity_budget import require_full_result
from skerry.coordinator.engine.island import Island, find_failure_cause
from skerry.coordinator.engine.observers import Checkpointer, RunObserver, RunSnapshot, RunSummary
from skerry.coordinator.engine.record_buffer import NO_RECORDS
from skerry.coordinator.engine.reevaluation import confirm_best, confirm_target
from skerry.coordinator.engine.replay import replay_records, retry_failures, tell_skipped_records
from skerry.coordinator.engine.run_state import RunState
from skerry.coordinator.engine.scheduler import Dispatch, Scheduler
from skerry.coordinator.engine.statistics import RunStatistics, merge_stats
from skerry.coordinator.engine.utilization import UtilizationTracker
from skerry.coordinator.engine.workload import estimate_workload
from skerry.shared.jit import read_work_clock
from skerry.shared.pool import Pool
from skerry.shared.tasks import EvaluationTask, PoolEvent, TaskCompleted, TaskResult

POLL_SECONDS = 0.1
"""The interval between updates of the progress display and of the workload estimate."""
SINGLE_ISLAND_EPOCH_SECONDS = 0.25
"""The length of an epoch with one island, if no callback needs each generation."""
GRACE_SECONDS = 0.25
"""The time that running tasks get to finish, once the time limit is reached."""
SEGMENT_TIME_FRACTION = 0.75
"""The part of the remaining time that a segment is planned for. The time limit would discard it."""
MIN_LATE_SAMPLE_COUNT = 8
"""Samples of the best genomes, beyond the budget if noise is detected only at its end."""


class Driver:
    """Runs epochs until a termination criterion is met.

    Args:
        run_state: The run, which is new or was restored by `checkpointer`.
        pool: The workers.
        time_limit: The user's `seconds`.
        allows_offloading: The user's `leases`.
        cache: None for a built-in problem, whose evaluations are too fast to cache.
        checkpointer: None without a store.
        callback: Receives each generation in order, and returns True to stop the run.
        on_progress: Receives the statistics, and the completed fraction if that is known.
        observer: Receives events and snapshots.
        verifier: None if the fitness function needs no checks.
        on_task_completed: Receives each such event before its evaluations are saved.
    """

    def __init__(
        self,
        run_state: RunState,
        pool: Pool,
        *,
        time_limit: float = math.inf,
        allows_offloading: bool = True,
        cache: EvaluationCache | None = None,
        checkpointer: Checkpointer | None = None,
        callback: Callable[[RunSummary], bool] | None = None,
        on_progress: Callable[[RunStatistics, float | None], None] | None = None,
        observer: RunObserver | None = None,
        verifier: Verifier | None = None,
        on_task_completed: Callable[[TaskCompleted], None] | None = None,
    ) -> None:
        self._run_state = run_state
        self._pool = pool
        self._time_limit = time_limit
        self._cache = cache
        self._checkpointer = checkpointer
        self._callback = callback
        self._on_progress = on_progress
        self._observer = observer
        self._on_task_completed = on_task_completed
        engine_config = run_state.engine_config
        if checkpointer and engine_config.is_asynchronous and not checkpointer.is_finished:
            replay_records(run_state, checkpointer.read_unapplied_records())
        self._failure_monitor = FailureMonitor(
            engine_config.max_consecutive_failures,
            ReferenceEvaluation.from_best(run_state.stats),
            engine_config.required_batch_size,
        )
        self._scheduler = Scheduler.create(
            run_state, self._failure_monitor, allows_offloading, cache, verifier
        )
        self.check_schedule = (
            CheckSchedule(
                verifier, run_state, self._scheduler, cache, checkpointer, self._step_until
            )
            if verifier
            else None
        )
        self._dispatch = Dispatch.ALL
        self._background = BackgroundStepper(self._run_step)
        self._deferred_events: list[PoolEvent] = []
        self._clock = RunClock()
        self._last_poll_time = read_work_clock()
        self._utilization_tracker = UtilizationTracker()
        self._stop_reason: str | None = None
        self._is_epoch_aborted = False
        self._is_target_confirmed = False

    def run(self) -> RunSummary:
        """Run to the end. After an exception, call `interrupt_run` for the result so far."""
        self._clock.reset_start_time()
        with contextlib.closing(self._background):
            if self._checkpointer and self._checkpointer.is_finished:
                self._stop_reason = self._run_state.termination.get_stop_reason(
                    self._run_state.stats
                )
                self._wait_for_checks()
            else:
                self._run_epochs()
        return self._create_summary(self._run_state.stats)

    def interrupt_run(self, stop_reason: str) -> RunSummary:
        """End a run that an exception left in the middle of an epoch."""
        self._stop_reason = stop_reason
        self._scheduler.abort_epoch()
        return self._create_summary(self._run_state.stats)

    def wait_for_workers(self, timeout: float) -> None:
        """After a mismatch, let the running tasks end: a killed worker leaves its subprocesses."""
        deadline = read_work_clock() + timeout
        while self._scheduler.busy_count and read_work_clock() < deadline:
            self._scheduler.handle_events(self._wait_for_events(), Dispatch.NOTHING)

    def take_snapshot(self) -> RunSnapshot:
        islands = self._scheduler.preview_islands()
        stats = merge_stats([island.stats for island in islands])
        return RunSnapshot(
            summary=self._create_summary(stats, islands),
            completed_fraction=self._compute_completed_fraction(stats),
            islands=islands,
            utilization_tracker=self._utilization_tracker,
            last_migration=self._run_state.last_migration,
        )

    # Epochs

    def _run_epochs(self) -> None:
        run_state = self._run_state
        # A resumed run can be finished, and so can a grid that prior evaluations cover.
        if run_state.stats.evaluation_count or not run_state.termination.max_evaluations:
            self._stop_reason = self._decide_stop(None)
        if self._stop_reason:
            self._save_epoch(is_complete=False)
        else:
            self._update_workload(seconds_since_result=0.0)
        while not self._stop_reason:
            self._start_epoch()
            self._run_epoch()
            self._finish_epoch()
            self._notify_observer()
        if self._failure_monitor.consecutive_failures and not self._failure_monitor.reference:
            raise self._failure_monitor.make_error()
        is_single_objective = run_state.engine_config.objective_count == 1
        if run_state.is_random and is_single_objective and not self._is_target_confirmed:
            self._confirm_best()

    def _start_epoch(self) -> None:
        length, engine_config = 1, self._run_state.engine_config
        # Exhaustion is tested between epochs, so their length must then not depend on timing.
        # With a model, the cost of the evaluations does not predict a generation's duration.
        if not (engine_config.has_model or (self._cache and self._cache.caches_inexpensive)):
            count = self._scheduler.cost_model.estimate_evaluation_count(
                SINGLE_ISLAND_EPOCH_SECONDS
            )
            length = max(1, count // engine_config.total_population_size)
        epochs.start_epoch(self._run_state, length)
        self._scheduler.start_epoch()
        if (offloader := self._scheduler.offloader) and offloader.segments:
            remaining_seconds = self._time_limit - self._clock.elapsed_seconds
            if self._checkpointer and self._checkpointer.needs_every_epoch:
                remaining_seconds = 0.0
            offloader.segments.max_seconds = SEGMENT_TIME_FRACTION * remaining_seconds

    def _run_epoch(self) -> None:
        scheduler, deadline = self._scheduler, math.inf
        self._dispatch_tasks([])
        self._clock.last_result_time = read_work_clock()  # a slow batch is no evaluation cost
        if scheduler.is_epoch_done:  # the cache resolved it, so no step follows
            self._poll_clock(self._clock.last_result_time)
        while not scheduler.is_epoch_done:
            self._run_step()
            if self._dispatch is Dispatch.NOTHING:  # the time limit is reached
                deadline = min(deadline, read_work_clock() + GRACE_SECONDS)
                if not scheduler.running_tasks or read_work_clock() > deadline:
                    self._is_epoch_aborted = not scheduler.is_epoch_done
                    scheduler.abort_epoch()

    def _finish_epoch(self) -> None:
        run_state = self._run_state
        external_reason = "seconds" if self._dispatch is Dispatch.NOTHING else None

        def invoke_callback(stats: RunStatistics) -> None:
            nonlocal external_reason
            assert self._callback
            is_due = external_reason != "callback" and stats.best_genome is not None
            if is_due and self._callback(self._create_summary(stats)):
                external_reason = "callback"

        epochs.finish_epoch(run_state, invoke_callback if self._callback else None)
        if self._scheduler.has_failed:
            self._wait_for_checks()  # which may find the cause
            raise self._failure_monitor.make_error()
        is_cut_short = self._is_epoch_aborted or any(
            island.stats.evaluation_count >= island.termination.max_evaluations
            for island in run_state.islands
        )
        self._stop_reason = self._decide_stop(external_reason)
        self._save_epoch(is_complete=run_state.engine_config.is_asynchronous or not is_cut_short)
        if run_state.engine_config.fidelity:
            failure_limit = run_state.engine_config.max_consecutive_failures
            require_full_result(run_state.islands, failure_limit, is_last=bool(self._stop_reason))

    def _save_epoch(self, is_complete: bool) -> None:
        if not (checkpointer := self._checkpointer):
            return
        if skipped_records := checkpointer.take_skipped_records():
            tell_skipped_records(self._run_state, skipped_records)
            self._stop_reason = self._stop_reason or self._decide_stop(None)
        records = checkpointer.take_retry_records(is_complete, is_last=bool(self._stop_reason))
        if records:
            assert self._cache
            retry_failures(self._run_state, self._cache, records, self._evaluate_out_of_band)
        checkpointer.on_epoch_end(is_complete, bool(records), self._clock.elapsed_seconds)

    # Steps

    def _run_step(self) -> None:
        scheduler, clock = self._scheduler, self._clock
        previous_count = scheduler.cost_model.evaluation_count
        has_started = previous_count or scheduler.is_remote
        events = self._wait_for_events()
        clock.on_events(events)
        self._utilization_tracker.on_events(events)
        self._dispatch_tasks(events)
        if self.check_schedule:
            self.check_schedule.on_events(events, self._dispatch is not Dispatch.NO_NEW_BATCHES)
        if self._checkpointer:
            self._checkpointer.save_evaluations()
        if self._observer:
            self._observer.on_events(events)
        now = read_work_clock()
        if not has_started:
            clock.reset_start_time()
        elif scheduler.cost_model.evaluation_count > previous_count:
            clock.last_result_time = now
        if self._dispatch is not Dispatch.NO_NEW_BATCHES:
            self._poll_clock(now)

    def _poll_clock(self, now: float) -> None:
        """Apply the time limit, and report the progress."""
        scheduler, clock, limit = self._scheduler, self._clock, self._time_limit
        # The time limit does not end a run that has no result yet.
        if now - clock.start_time >= limit and clock.elapsed_seconds >= limit:
            self._dispatch = Dispatch.NOTHING if scheduler.has_success else Dispatch.ALL
        if now - self._last_poll_time >= POLL_SECONDS:
            self._last_poll_time = now
            self._update_workload(max(now - clock.last_result_time, 0.0))
            self._show_progress()
        if self._observer:  # at every step, because the next may block for a whole evaluation
            self._notify_observer()

    def _wait_for_events(self) -> list[PoolEvent]:
        if self._deferred_events:
            events, self._deferred_events = self._deferred_events, []
            return events
        task = self._pool.take_blocking_task()
        if task is None:
            return self._pool.wait_for_events(POLL_SECONDS)
        event = self._background.run_blocking_task(task)
        events = [event, *self._pool.finish_blocking_task()]
        if error := self._background.error:
            self._background.error, self._deferred_events = None, events
            raise error
        return events

    def _dispatch_tasks(self, events: list[PoolEvent]) -> None:
        scheduler = self._scheduler
        while True:
            if assignments := scheduler.handle_events(events, self._dispatch):
                for worker, task in assignments:
                    self._pool.submit(worker, task)
                    self._utilization_tracker.on_task_submitted(worker)
                self._pool.flush_tasks()
            if self._on_task_completed:
                for event in events:
                    if isinstance(event, TaskCompleted):
                        self._on_task_completed(event)
            if not scheduler.has_deferred_batch:
                return
            if self._checkpointer:  # a kill during the slow batch must not lose these results
                self._checkpointer.save_evaluations()
            events = []

    def _step_until(self, is_done: Callable[[], bool]) -> None:
        """Run checks and out-of-band evaluations between epochs, whatever the time limit."""
        self._dispatch = Dispatch.NO_NEW_BATCHES
        self._dispatch_tasks([])
        while not is_done():
            self._run_step()
        self._dispatch = Dispatch.ALL

    def _wait_for_checks(self) -> None:
        if self.check_schedule:
            self.check_schedule.wait_for_checks()

    def _evaluate_out_of_band(
        self, tasks: Sequence[tuple[int, EvaluationTask]]
    ) -> list[TaskResult]:
        scheduler = self._scheduler
        batches = [scheduler.submit_out_of_band(generation, task) for generation, task in tasks]

        def is_complete() -> bool:
            return not any(batch.unscored_count for batch in reversed(batches))

        self._step_until(lambda: is_complete() or scheduler.has_failed)
        if not is_complete():
            raise self._failure_monitor.make_error()
        return [batch.pop_results() for batch in batches]

    # Termination

    def _decide_stop(self, external_reason: str | None) -> str | None:
        """Return the reason to stop, once it is certain that no single noisy sample caused it."""
        run_state = self._run_state
        reason = self._get_stop_reason(external_reason)
        if reason and self.check_schedule:
            self.check_schedule.verify_result(reason)
            reason = self._get_stop_reason(external_reason)
        while reason == "target" and run_state.is_random and not self._is_target_confirmed:
            if run_state.stats.evaluation_count >= run_state.termination.max_evaluations:
                return "evaluations"
            self._is_target_confirmed = confirm_target(run_state, self._evaluate_out_of_band)
            reason = self._get_stop_reason(external_reason)
        return reason

    def _get_stop_reason(self, external_reason: str | None) -> str | None:
        run_state, stats = self._run_state, self._run_state.stats
        reason = run_state.termination.get_stop_reason(stats)
        if self._is_epoch_aborted:
            return "target" if reason == "target" else "seconds"
        is_asynchronous = run_state.engine_config.is_asynchronous
        if is_asynchronous and stats.evaluation_count >= run_state.evaluation_budget:
            reason = reason or "generations"  # resampling uses the budget, but ends no generation
        return reason or external_reason or ("exhausted" if self._is_space_exhausted() else None)

    def _is_space_exhausted(self) -> bool:
        cache = self._cache
        if not (cache and self._run_state.termination.stops_when_exhausted):
            return False
        is_in_use = cache.caches_inexpensive or self._scheduler.cost_model.is_expensive
        return is_in_use and not cache.is_replaying and cache.is_space_exhausted

    def _confirm_best(self) -> None:
        run_state, engine_config = self._run_state, self._run_state.engine_config
        self._scheduler.abort_epoch()
        sample_count = int(min(run_state.reserved_evaluations, run_state.remaining_evaluations))
        has_detected_noise = self.check_schedule and self.check_schedule.has_detected_noise
        if has_detected_noise:
            sample_count = max(sample_count, MIN_LATE_SAMPLE_COUNT)
        if not sample_count:
            return
        confirm_best(run_state, sample_count, self._evaluate_out_of_band)
        # If only `rng` makes the function random, an extension equals one long run instead.
        keeps_samples = (
            engine_config.is_noisy or engine_config.is_asynchronous or has_detected_noise
        )
        if self._checkpointer and keeps_samples:
            self._checkpointer.set_resume_point(self._clock.elapsed_seconds)

    # Reports

    def _create_summary(
        self, stats: RunStatistics, islands: list[Island] | None = None
    ) -> RunSummary:
        run_state, tracker = self._run_state, self._utilization_tracker
        islands = islands or run_state.islands
        has_barriers = (
            tracker.has_enough_data
            and self._scheduler.cost_model.is_expensive
            and not run_state.engine_config.is_asynchronous
        )
        return RunSummary(
            stats=stats,
            history=run_state.history.create_view(stats),
            populations=[island.state.population for island in islands],
            failure_cause=find_failure_cause(islands),
            stop_reason=self._stop_reason,
            elapsed_seconds=self._clock.elapsed_seconds,
            cache_hit_count=self._cache.hit_count if self._cache else 0,
            utilization=tracker.compute_utilization(),
            has_barriers=has_barriers,
            archives=[island.archive for island in islands],
            elite_archives=list_elite_archives(islands),
            logs=[island.log for island in islands],
            records=self._cache.records.create_view() if self._cache else NO_RECORDS,
            is_random=run_state.is_random,
            pruned_count=sum([island.pruned_count for island in islands]),
        )

    def _compute_completed_fraction(self, stats: RunStatistics) -> float | None:
        budget, time_limit = self._run_state.evaluation_budget, self._time_limit
        if min(time_limit, budget) in (0, math.inf):  # prior evaluations can cover a grid
            return None
        fractions = stats.evaluation_count / budget, self._clock.elapsed_seconds / time_limit
        return min(1.0, max(fractions))

    def _show_progress(self) -> None:
        if self._on_progress:
            stats = merge_stats([island.stats for island in self._scheduler.preview_islands()])
            self._on_progress(stats, self._compute_completed_fraction(stats))

    def _notify_observer(self) -> None:
        # During a replay, the counts are lower than those that the observer has already stored.
        if self._observer and not (self._cache and self._cache.is_replaying):
            self._observer.on_step(self.take_snapshot)

    def _update_workload(self, seconds_since_result: float) -> None:
        workload = estimate_workload(
            self._run_state,
            self._scheduler,
            self._clock.elapsed_seconds,
            self._time_limit,
            seconds_since_result,
        )
        self._pool.update_workload(workload)
