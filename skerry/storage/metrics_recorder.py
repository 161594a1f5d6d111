"""The run observer that records the dashboard's metrics in the store, at a bounded cost."""

import itertools
import re
import time
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from skerry.coordinator.engine.migration import MAX_MONITORED_ISLANDS, MigrationRecord
from skerry.coordinator.engine.observers import RunSnapshot, RunSummary
from skerry.coordinator.engine.utilization import UtilizationTracker
from skerry.results.result import Result
from skerry.shared.jit import read_work_clock
from skerry.shared.objectives import ObjectiveSpec
from skerry.shared.spaces.base import Space
from skerry.shared.tasks import PoolEvent, TaskCompleted, TaskResult
from skerry.storage import format_v1
from skerry.storage.island_sampler import IslandSampler
from skerry.storage.metrics import MAX_TEXT_LENGTH, build_metrics
from skerry.storage.metrics_writer import MetricsWriter

MAX_WORKER_COUNT = 256
MAX_FAILURE_COUNT = 10
MAX_TIME_FRACTION = 0.003
"""The maximum fraction of the run's time for each of sampling, snapshots and writing."""
MIN_WRITE_INTERVAL_SECONDS = 1.0
MAX_WRITE_INTERVAL_SECONDS = 3.0
FIRST_WRITE_DELAY_SECONDS = 0.25
MAX_SAMPLE_INTERVAL_SECONDS = 1.0
MAX_SNAPSHOT_BUDGET_SECONDS = 0.02
"""The CPU time that consecutive snapshots may take before `MAX_TIME_FRACTION` limits their rate."""
MIN_SLOW_STEP_SECONDS = 0.02
"""Only longer steps refill that budget, so an inexpensive run soon takes no snapshots."""


class MetricsRecorder:
    """A `RunObserver` that keeps the store's entries "progress" and "detail" up to date.

    Args:
        space: The search space.
        objective_spec: The run's objectives.
        create_result: Converts the engine's summary to a `Result`.
        write: Stores metadata entries. It must be callable from any thread.
        stored_metadata: The store's metadata, whose series a resumed run continues.
        previous_seconds: The run's elapsed time before this resume.
    """

    def __init__(
        self,
        space: Space,
        objective_spec: ObjectiveSpec,
        create_result: Callable[[RunSummary], Result],
        write: Callable[[Mapping[str, object]], None],
        stored_metadata: Mapping[str, Any],
        previous_seconds: float,
    ) -> None:
        self._objective_spec = objective_spec
        self._create_result = create_result
        self._writer = MetricsWriter(write, MIN_WRITE_INTERVAL_SECONDS)
        # SystemExit ends a run without a call of `record_final_metrics`.
        weakref.finalize(self, self._writer.close)
        progress: format_v1.StoredProgress = stored_metadata.get(format_v1.PROGRESS_KEY, {})
        detail: format_v1.StoredDetail = stored_metadata.get(format_v1.DETAIL_KEY, {})
        # After a kill, the checkpoint's elapsed time is less than the time that was last shown.
        self._previous_seconds = max(previous_seconds, progress.get("seconds", 0.0))
        self._previous_lost_worker_count = detail.get("workers_lost", 0)
        self._sampler = IslandSampler(space, objective_spec.first_objective_sign, detail)
        self._failures = _RecentFailures(detail.get("failures", []))
        self._next_sample_time = 0.0
        self._next_write_time = time.monotonic() + FIRST_WRITE_DELAY_SECONDS
        self._has_new_events = False
        self._snapshot_budget = MAX_SNAPSHOT_BUDGET_SECONDS

    def on_events(self, events: Sequence[PoolEvent]) -> None:
        for event in events:
            self._has_new_events = True
            if isinstance(event, TaskCompleted) and isinstance(event.result, TaskResult):
                for entry in event.result.metadata.values():
                    if entry.cause:
                        self._failures.add(event.result.first_failure_cause)
                        break

    def on_step(self, take_snapshot: Callable[[], RunSnapshot]) -> None:
        """Write, sample or buffer the metrics, if that is due and within the time budget."""
        now = time.monotonic()
        step_seconds = now - self._writer.last_step_time
        if step_seconds > MIN_SLOW_STEP_SECONDS:
            budget = self._snapshot_budget + MAX_TIME_FRACTION * step_seconds
            self._snapshot_budget = min(budget, MAX_SNAPSHOT_BUDGET_SECONDS)
        self._writer.last_step_time = now
        if now >= self._next_write_time:
            self._write_metrics(take_snapshot())
            interval = max(_compute_interval(now), MIN_WRITE_INTERVAL_SECONDS)
            self._next_write_time = now + min(interval, MAX_WRITE_INTERVAL_SECONDS)
            return
        if now >= self._next_sample_time:
            self._sampler.add_sample(take_snapshot().islands[:MAX_MONITORED_ISLANDS])
            self._next_sample_time = now + min(_compute_interval(now), MAX_SAMPLE_INTERVAL_SECONDS)
        if self._has_new_events and self._snapshot_budget > 0:
            self._buffer_metrics(take_snapshot)

    def record_final_metrics(self, snapshot: RunSnapshot) -> None:
        """Stop the background writes, and write the metrics of a run that has stopped."""
        self._writer.close()
        self._write_metrics(snapshot, is_final=True)

    def close(self) -> None:
        """Stop the background writes."""
        self._writer.close()

    def _write_metrics(self, snapshot: RunSnapshot, is_final: bool = False) -> None:
        self._sampler.add_sample(snapshot.islands[:MAX_MONITORED_ISLANDS], is_final)
        self._writer.write(self._build_metrics(snapshot))

    def _buffer_metrics(self, take_snapshot: Callable[[], RunSnapshot]) -> None:
        """Pass current metrics to the background thread, which cannot take a snapshot itself.

        The next inline evaluation may block this thread for minutes.
        """
        cpu_start, work_start = time.thread_time(), read_work_clock()
        self._writer.set_snapshot(self._build_metrics(take_snapshot()))
        # The minimum excludes both preemption and numba's compilation.
        self._snapshot_budget -= min(time.thread_time() - cpu_start, read_work_clock() - work_start)

    def _build_metrics(self, snapshot: RunSnapshot) -> format_v1.StoredMetrics:
        self._has_new_events = False
        summary, tracker = snapshot.summary, snapshot.utilization_tracker
        self._failures.add_if_new(summary.failure_cause)
        for island in snapshot.islands:
            self._failures.add_if_new(island.failure_cause)
        failures = self._failures.list_latest_first()
        if not summary.stats.failure_count:  # all failures from before the resume were retried
            failures = [failure for failure in failures if not failure.is_inherited]
        migration = snapshot.last_migration
        live_progress: format_v1.StoredProgress = {
            "seconds": self._previous_seconds + summary.elapsed_seconds,
            "share": snapshot.completed_fraction,
            "workers": len(tracker.usage_by_worker),
            "utilisation": summary.utilization,
        }
        live_detail: format_v1.StoredDetail = {
            "samples": list(self._sampler.samples),
            "stride": self._sampler.stride,
            "islands": len(snapshot.islands),
            "migration": _encode_migration(migration) if migration else None,
            "workers": _encode_workers(tracker),
            "workers_lost": self._previous_lost_worker_count + tracker.lost_worker_count,
            "failures": [failure.cause for failure in failures],
            "inherited_failures": [failure.is_inherited for failure in failures],
        }
        metrics = build_metrics(self._create_result(summary), self._objective_spec)
        metrics[format_v1.PROGRESS_KEY].update(live_progress)
        metrics[format_v1.DETAIL_KEY].update(live_detail)
        return metrics


class _Failure(NamedTuple):
    cause: str
    is_inherited: bool
    """Whether it occurred before this resume."""


class _RecentFailures:
    """The latest failure of each category. Causes that differ only in numbers share a category.

    Args:
        inherited_causes: The causes from before this resume, latest first.
    """

    def __init__(self, inherited_causes: Sequence[str]) -> None:
        self._failures_by_category: dict[str, _Failure] = {}
        """In order of occurrence."""
        for cause in reversed(inherited_causes):
            self.add(cause, is_inherited=True)

    def add(self, cause: str | None, is_inherited: bool = False) -> None:
        if not cause:
            return
        failures, category = self._failures_by_category, _categorize_cause(cause)
        failures.pop(category, None)  # so that the category moves to the end
        failures[category] = _Failure(cause=cause[-MAX_TEXT_LENGTH:], is_inherited=is_inherited)
        if len(failures) > MAX_FAILURE_COUNT:
            del failures[next(iter(failures))]

    def add_if_new(self, cause: str | None) -> None:
        """Add `cause` unless its category is present already."""
        if cause and _categorize_cause(cause) not in self._failures_by_category:
            self.add(cause)

    def list_latest_first(self) -> list[_Failure]:
        return list(reversed(self._failures_by_category.values()))


def _categorize_cause(cause: str) -> str:
    return re.sub(r"[-\d.]+", "", cause[-MAX_TEXT_LENGTH:])


def _compute_interval(start_time: float) -> float:
    """Return the period at which the work since `start_time` would take `MAX_TIME_FRACTION`."""
    return (time.monotonic() - start_time) / MAX_TIME_FRACTION


def _encode_migration(migration: MigrationRecord) -> format_v1.StoredMigration:
    before, after = migration.best_scores_before, migration.best_scores_after
    sources_by_target = migration.policy.list_sources(migration.stream)[:MAX_MONITORED_ISLANDS]
    routes = []
    for target, sources in enumerate(sources_by_target):
        for source in sources:
            if source < MAX_MONITORED_ISLANDS:
                has_improved_target = before[source] <= after[target] < before[target]
                routes.append((source, target, has_improved_target))
    return {
        "every": migration.policy.every,
        "migrants": migration.policy.migrants,
        "generation": migration.generation,
        "routes": routes,
    }


def _encode_workers(tracker: UtilizationTracker) -> list[format_v1.StoredWorker]:
    now = time.monotonic()
    workers: list[format_v1.StoredWorker] = []
    for name, usage in itertools.islice(tracker.usage_by_worker.items(), MAX_WORKER_COUNT):
        lifetime_seconds = max(now - usage.start_time, 1e-9)
        utilization = min(usage.compute_busy_seconds(now) / lifetime_seconds, 1.0)
        workers.append({"name": name, "node": usage.node, "utilisation": round(utilization, 3)})
    return workers
