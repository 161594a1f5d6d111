"""Saving a run to its store, and restoring it.

A store has two checkpoints. "resume" is the last state that an uninterrupted, longer run would also
have passed through: a resumed run repeats its steps from there, and finds their evaluations in the
cache. "latest" is where the run actually stopped, perhaps within a generation, and is reported.

A search that has changed, as by another concurrency, does not repeat its steps. It is told the
evaluations after the checkpoint instead, and the state after that becomes the "resume" checkpoint.
"""

import json
import math
import time
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from skerry.coordinator.engine.evaluation_cache import EvaluationCache, EvaluationRecord
from skerry.coordinator.engine.island import Island
from skerry.coordinator.engine.reevaluation import NO_ISLAND
from skerry.coordinator.engine.run_state import RunState
from skerry.coordinator.engine.statistics import merge_stats
from skerry.shared.algorithm import is_model_based
from skerry.shared.population import Array
from skerry.shared.spaces.base import Space
from skerry.storage.cache_loader import load_cache
from skerry.storage.checkpoint import Checkpoint, read_checkpoint
from skerry.storage.evaluation_rows import decode_evaluation, fill_record_buffer
from skerry.storage.format_v1 import (
    LATEST_CHECKPOINT,
    RANDOM_FROM_KEY,
    RECORD_COLUMNS,
    RESUME_CHECKPOINT,
)
from skerry.storage.writer import StoreWriter

CHECKPOINT_TIME_FRACTION = 0.01
"""The fraction of a run's time that writing checkpoints may take."""
CHECKPOINT_SECONDS = 1.0
"""The minimum interval between two checkpoints."""
SMALL_GENOME_BYTES = 4096
MAX_LARGE_GENOME_TOTAL_BYTES = 200_000_000
"""Beyond this total, a genome over SMALL_GENOME_BYTES is stored only until the next checkpoint."""
BYTES_PER_SECOND = 1_000_000
"""A genome is always retained if its evaluation took a second for each this many bytes."""


class StorePosition(NamedTuple):
    """A state of the store to which it can be rolled back."""

    row_count: int
    checkpoints: dict[str, Checkpoint]


class CheckpointManager:
    """The store's implementation of the engine's `Checkpointer`.

    Attributes:
        previous_seconds: The run's duration in earlier calls.
        pending_genomes: The genomes that an `Optimizer` was asked for and not told.
        is_finished: Whether the stored run already meets this call's termination criteria.
        needs_adaptation: Whether the run continues with a changed search.
        replay_records: The evaluations after the checkpoint, if they may not be proposed again.
        initial_position: The store before this call.
        position_by_node: The store at the time when each node joined.
    """

    def __init__(
        self, writer: StoreWriter, run_state: RunState, cache: EvaluationCache, space: Space
    ) -> None:
        self._writer = writer
        self._run_state = run_state
        self._cache = cache
        self._record_count = writer.database.read_last_evaluation_id()
        self.previous_seconds = 0.0
        self.pending_genomes: Array | None = None
        self.is_finished = False
        self.initial_position = StorePosition(self._record_count, {})
        self.position_by_node: dict[str, StorePosition] = {}
        self._resume_checkpoint: Checkpoint | None = None
        self._previous_resume_checkpoint: Checkpoint | None = None
        self._is_resumable = True
        """False once an epoch was cut short, after which a longer run would differ."""
        self._next_write_time = time.monotonic() + CHECKPOINT_SECONDS
        self._retry_records: list[EvaluationRecord] = []
        self._last_replay_generation = -1
        self.replay_records: list[EvaluationRecord] = []
        self.needs_adaptation = False
        self._has_adapted_state = False
        genome = space.allocate_genomes(1)
        self._last_retained_id: int | None = None
        """The row up to which large genomes are not pruned; None if the genomes are small."""
        if genome.nbytes > SMALL_GENOME_BYTES:
            self._last_retained_id = MAX_LARGE_GENOME_TOTAL_BYTES // genome.nbytes

    @property
    def needs_every_epoch(self) -> bool:
        return bool(self.replay_records or self._retry_records)

    def restore(self, retry_failed: bool, is_search_changed: bool) -> None:
        """Load the run's state from a checkpoint, and the stored evaluations into the cache."""
        database, run_state, cache = self._writer.database, self._run_state, self._cache
        checkpoints = {
            name: checkpoint
            for name in (RESUME_CHECKPOINT, LATEST_CHECKPOINT)
            if (checkpoint := read_checkpoint(database, name))
        }
        self.initial_position = StorePosition(self._record_count, checkpoints)
        self._resume_checkpoint = checkpoints.get(RESUME_CHECKPOINT)
        latest = checkpoints.get(LATEST_CHECKPOINT)
        if (random_from := database.read_metadata_json(RANDOM_FROM_KEY)) is not None:
            run_state.mark_random()
            generation = json.loads(random_from)
            cache.first_indexed_generation = min(cache.first_indexed_generation, generation)
        self.is_finished = latest is not None and not retry_failed and self._meets_criteria(latest)
        has_error = latest is not None and latest.stop_reason == "error"
        starts_at_latest = self.is_finished or (
            is_search_changed and not (retry_failed or has_error) and self._is_ahead(latest)
        )
        if start := (latest if starts_at_latest else self._resume_checkpoint):
            start.restore(run_state)
            cache.hit_count = start.cache_hit_count
            cache.failure_hit_keys = list(start.failure_hit_keys)
            self.previous_seconds = (latest or start).elapsed_seconds
        if last := (latest or start):
            self.pending_genomes = last.pending_genomes
        fill_record_buffer(database, cache.records)
        if self.is_finished:
            return
        self._last_replay_generation, self._retry_records = load_cache(
            database, cache, run_state, retry_failed, has_error
        )
        engine_config = run_state.engine_config
        may_diverge = is_search_changed or any(map(is_model_based, engine_config.algorithms))
        if may_diverge and not engine_config.is_asynchronous:
            records = self._read_later_records(start, is_latest=starts_at_latest)
            self.replay_records = [record for record in records if record.key in cache]
        self.needs_adaptation = is_search_changed

    def mark_adapted(self) -> None:
        """Record that the run's state now includes `replay_records`."""
        self._cache.replay_keys.clear()
        self.replay_records, self._has_adapted_state = [], True
        self.set_resume_point(0.0)

    def save_adapted_state(self) -> None:
        """If the search has changed, store the state from which it continues."""
        if self._has_adapted_state:
            self._write_checkpoints(self._name_checkpoints())
            self._writer.flush()

    def take_skipped_records(self) -> list[EvaluationRecord]:
        if not self.replay_records:
            return []
        replay_keys, islands = self._cache.replay_keys, self._run_state.islands
        records = [record for record in self.replay_records if record.key in replay_keys]
        # Without a new evaluation, it is a lower budget that has left them out.
        has_diverged = self._record_count > self.initial_position.row_count and any(
            record.generation <= islands[record.island_index].stats.generation for record in records
        )
        if not has_diverged:
            self.replay_records = records
            return []
        self.replay_records = []
        replay_keys.clear()
        return records

    def read_records(self, after_id: int = 0) -> Iterator[EvaluationRecord]:
        rows = self._writer.database.read_evaluations(RECORD_COLUMNS, after_id)
        return map(decode_evaluation, rows)

    def read_unapplied_records(self) -> Iterator[EvaluationRecord]:
        checkpoint = self._resume_checkpoint
        return self.read_records(checkpoint.record_count if checkpoint else 0)

    def save_evaluations(self) -> None:
        if self._cache.unsaved_records:
            records, self._cache.unsaved_records = self._cache.unsaved_records, []
            self._writer.add_records(records)
            self._record_count += len(records)
        self._writer.raise_for_error()

    def save_noise_detection(self, generation: int) -> None:
        self._writer.set_metadata({RANDOM_FROM_KEY: generation})

    def mark_rollback_point(self, node: str) -> None:
        self.save_evaluations()
        self.position_by_node[node] = StorePosition(self._record_count, self._name_checkpoints())

    def roll_back(self, position: StorePosition, workers: Collection[str]) -> None:
        """Return to the checkpoints of `position`, and delete the later results of `workers`."""
        self.save_evaluations()
        encoded = {name: checkpoint.to_bytes() for name, checkpoint in position.checkpoints.items()}
        statement = "DELETE FROM evaluations WHERE id > ? AND worker = ?"
        deletions = [(statement, (position.row_count, worker)) for worker in workers]
        self._writer.enqueue_task(lambda: self._writer.replace_checkpoints(encoded, *deletions))

    def take_retry_records(self, is_complete: bool, is_last: bool) -> list[EvaluationRecord]:
        if self._run_state.stats.generation < self._last_replay_generation and not is_last:
            return []
        self._cache.replay_keys.clear()  # the replay is over
        if not (is_complete or is_last):
            return []
        records, self._retry_records = self._retry_records, []
        return records

    def on_epoch_end(self, is_complete: bool, has_retried: bool, elapsed_seconds: float) -> None:
        self._is_resumable &= is_complete
        if has_retried:  # no earlier checkpoint leads here, so this one is written at once
            self._is_resumable, self._next_write_time, self._resume_checkpoint = True, 0.0, None
        # If a whole generation failed, an outage may have begun, and a retry must start before it.
        is_failing = any(island.consecutive_failures for island in self._run_state.islands)
        if self._is_resumable and not is_failing:
            self._previous_resume_checkpoint = self._resume_checkpoint
            self._resume_checkpoint = self._create_checkpoint(elapsed_seconds)
            if time.monotonic() >= self._next_write_time:
                self._write_checkpoints(self._name_checkpoints())

    def set_resume_point(self, elapsed_seconds: float) -> None:
        self._previous_resume_checkpoint = None
        self._resume_checkpoint = self._create_checkpoint(elapsed_seconds)

    def save_start_point(self) -> None:
        """Store the state before generation 0, so that no resume needs the prior evaluations."""
        self.set_resume_point(0.0)
        self._write_checkpoints(self._name_checkpoints())
        self._writer.flush()

    def save_pending(self, pending_genomes: Array, preview: Sequence[Island] | None) -> None:
        """Save an `Optimizer`, and return once it is on disk.

        Args:
            pending_genomes: The genomes that were asked for and not told.
            preview: The islands to report, if the resume point lacks results that were told.
        """
        self.pending_genomes = pending_genomes
        latest = None
        if preview is None:
            self.set_resume_point(0.0)
        else:
            latest = self._create_checkpoint(0.0, preview)
        self._write_checkpoints(self._name_checkpoints(latest))
        self._writer.flush()

    def save_final_checkpoint(self, stop_reason: str | None, elapsed_seconds: float) -> None:
        """Save the end of this call, and return once it is on disk."""
        if not self.is_finished:
            latest = replace(self._create_checkpoint(elapsed_seconds), stop_reason=stop_reason)
            # An outage that caused the error began within the last complete generation.
            if stop_reason == "error" and not self._run_state.engine_config.is_asynchronous:
                self._resume_checkpoint = (
                    self._previous_resume_checkpoint or self._resume_checkpoint
                )
            self._write_checkpoints(self._name_checkpoints(latest))
        self._writer.flush()

    def _is_ahead(self, latest: Checkpoint | None) -> bool:
        """Return whether `latest` includes evaluations that were too inexpensive to be stored."""
        if latest is None or self._run_state.engine_config.is_asynchronous:
            return False
        if latest.pending_genomes is not None:  # an `Optimizer` stores every evaluation
            return False
        resume = self._resume_checkpoint
        resume_count = _count_evaluations(resume) + len(self._read_later_records(resume))
        later_count = len(self._read_later_records(latest, is_latest=True))
        return _count_evaluations(latest) + later_count > resume_count

    def _read_later_records(
        self, checkpoint: Checkpoint | None, is_latest: bool = False
    ) -> list[EvaluationRecord]:
        """Return the last row of each evaluation that a synchronous run's `checkpoint` lacks."""
        last_id = checkpoint.record_count if checkpoint else 0
        condition, arguments = "id > ?", [last_id]
        if checkpoint and not is_latest:
            # A checkpoint from within a replay is newer than rows that it lacks, and a retry adds
            # rows that it has counted. A genome that `Optimizer` was told has no generation.
            condition = "(id > ? AND generation < 0 OR generation > ?)"
            arguments.append(checkpoint.history.latest_stats.generation)
        rows = self._writer.database.query(
            f"SELECT {RECORD_COLUMNS} FROM evaluations WHERE {condition} "
            "AND island != ? AND genome IS NOT NULL ORDER BY id",
            *arguments,
            NO_ISLAND,
        )
        return list({record.key: record for record in map(decode_evaluation, rows)}.values())

    def _meets_criteria(self, latest: Checkpoint) -> bool:
        if latest.stop_reason in ("error", "interrupted"):
            return False
        termination = self._run_state.termination
        budget = termination.max_evaluations + self._run_state.reserved_evaluations
        termination = replace(termination, max_evaluations=budget)
        return termination.get_stop_reason(latest.history.latest_stats) is not None

    def _name_checkpoints(self, latest: Checkpoint | None = None) -> dict[str, Checkpoint]:
        checkpoints = {RESUME_CHECKPOINT: self._resume_checkpoint, LATEST_CHECKPOINT: latest}
        return {name: checkpoint for name, checkpoint in checkpoints.items() if checkpoint}

    def _create_checkpoint(
        self, elapsed_seconds: float, islands: Sequence[Island] | None = None
    ) -> Checkpoint:
        self.save_evaluations()
        run_state = self._run_state
        islands = islands or run_state.islands
        stats = merge_stats([island.stats for island in islands])
        return Checkpoint(
            # No array is copied: an island's state is replaced, and never modified.
            islands=[replace(island, stats_log=[]) for island in islands],
            history=run_state.history.create_view(stats),
            last_recorded_generation=run_state.last_recorded_generation,
            cache_hit_count=self._cache.hit_count,
            record_count=self._record_count,
            elapsed_seconds=self.previous_seconds + elapsed_seconds,
            pending_genomes=self.pending_genomes,
            failure_hit_keys=tuple(self._cache.failure_hit_keys),
        )

    def _write_checkpoints(self, checkpoints: dict[str, Checkpoint]) -> None:
        """Replace the stored checkpoints, on the writer's thread."""
        statements = []
        if self._last_retained_id is not None and RESUME_CHECKPOINT in checkpoints:
            id_range = self._last_retained_id, checkpoints[RESUME_CHECKPOINT].record_count
            prune_genomes = (
                "UPDATE evaluations SET genome = NULL "
                f"WHERE id > ? AND id <= ? AND length(genome) > seconds * {BYTES_PER_SECOND}"
            )
            statements.append((prune_genomes, id_range))
            self._last_retained_id = max(id_range)

        def write() -> None:
            start_time = time.monotonic()
            encoded = {name: checkpoint.to_bytes() for name, checkpoint in checkpoints.items()}
            self._writer.replace_checkpoints(encoded, *statements)
            interval = (time.monotonic() - start_time) / CHECKPOINT_TIME_FRACTION
            self._next_write_time = start_time + max(CHECKPOINT_SECONDS, interval)

        self._next_write_time = math.inf
        self._writer.enqueue_task(write)


def _count_evaluations(checkpoint: Checkpoint | None) -> int:
    """Return the evaluations that `checkpoint` includes, without the cache hits."""
    if checkpoint is None:
        return 0
    return checkpoint.history.latest_stats.evaluation_count - checkpoint.cache_hit_count
