"""The interfaces through which the driver reports a run and saves it. Storage implements them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from skerry.coordinator.engine.evaluation_cache import EvaluationRecord
from skerry.coordinator.engine.evaluation_log import EvaluationLog
from skerry.coordinator.engine.history import HistoryView
from skerry.coordinator.engine.island import Island
from skerry.coordinator.engine.migration import MigrationRecord
from skerry.coordinator.engine.pareto_archive import ParetoArchive
from skerry.coordinator.engine.record_buffer import NO_RECORDS, RecordView
from skerry.coordinator.engine.statistics import RunStatistics
from skerry.coordinator.engine.utilization import UtilizationTracker
from skerry.shared.elite_archive import EliteArchive
from skerry.shared.population import Population
from skerry.shared.tasks import PoolEvent


@dataclass(frozen=True, slots=True)
class RunSummary:
    """A run at one moment, with encoded genomes. `sk.Result` is its public form."""

    stats: RunStatistics
    history: HistoryView
    populations: list[Population]
    failure_cause: str | None
    stop_reason: str | None
    elapsed_seconds: float
    cache_hit_count: int = 0
    utilization: float | None = None
    has_barriers: bool = False
    """Whether workers wait for each generation's slowest evaluation."""
    archives: Sequence[ParetoArchive] = ()
    logs: Sequence[EvaluationLog] = ()
    records: RecordView = NO_RECORDS
    is_random: bool = False
    pruned_count: int = 0
    elite_archives: Sequence[EliteArchive] = ()


class RunSnapshot(NamedTuple):
    """A run in the middle of an epoch, for the dashboard."""

    summary: RunSummary
    completed_fraction: float | None
    islands: list[Island]
    utilization_tracker: UtilizationTracker
    last_migration: MigrationRecord | None


class RunObserver(Protocol):
    def on_events(self, events: Sequence[PoolEvent]) -> None: ...

    def on_step(self, take_snapshot: Callable[[], RunSnapshot]) -> None:
        """Called at every step. A snapshot has a cost, so the observer decides when to take one."""


class Checkpointer(Protocol):
    """Saves evaluations and checkpoints. It has already restored the run's state and cache."""

    is_finished: bool
    """Whether the stored run already meets this call's termination criteria."""

    @property
    def needs_every_epoch(self) -> bool:
        """Whether `take_skipped_records` or `take_retry_records` may still return any."""

    def read_unapplied_records(self) -> Iterable[EvaluationRecord]:
        """Return the evaluations that were stored after the restored checkpoint."""

    def take_skipped_records(self) -> list[EvaluationRecord]:
        """At the end of an epoch, return stored evaluations that will not be proposed again."""

    def take_retry_records(self, is_complete: bool, is_last: bool) -> list[EvaluationRecord]:
        """At the end of an epoch, return the failed evaluations to repeat now."""

    def on_epoch_end(self, is_complete: bool, has_retried: bool, elapsed_seconds: float) -> None:
        """Take a checkpoint. `is_complete` is False if the budget or the time cut the epoch."""

    def set_resume_point(self, elapsed_seconds: float) -> None:
        """Make a resume start here, although a longer run would not pass through this state."""

    def save_evaluations(self) -> None:
        """Store the cache's unsaved records."""

    def save_noise_detection(self, generation: int) -> None:
        """Store the generation from which the fitness is treated as random."""

    def mark_rollback_point(self, node: str) -> None:
        """Remember the store's contents, in case the results of `node` prove to be invalid."""
