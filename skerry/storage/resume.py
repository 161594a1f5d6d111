"""Opening a store for a run: creating it, or checking that it holds this run and restoring it."""

import contextlib
import itertools
import logging
import math
import platform
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NotRequired, TypedDict

import numpy as np

from skerry.coordinator.engine.checks.references import ReferenceEvaluation
from skerry.coordinator.engine.checks.verifier import LONG_EVALUATION_SECONDS
from skerry.coordinator.engine.evaluation_cache import EvaluationCache, EvaluationRecord
from skerry.coordinator.engine.observers import RunSummary
from skerry.coordinator.engine.run_state import RunState
from skerry.results.result import Result
from skerry.shared.algorithm import is_model_based
from skerry.shared.errors import InputError
from skerry.shared.objectives import ObjectiveSpec
from skerry.shared.packages import get_reproducibility_versions
from skerry.shared.pool import Job
from skerry.shared.tasks import PRIOR_WORKER, TaskCompleted, VerificationTask
from skerry.storage import format_v1
from skerry.storage.checkpoint import contains_results
from skerry.storage.checkpoint_manager import CheckpointManager
from skerry.storage.config_fingerprint import describe_difference
from skerry.storage.database import Database
from skerry.storage.distributions import DistributionReader, DistributionWriter
from skerry.storage.evaluation_rows import decode_evaluation
from skerry.storage.function_fingerprint import FitnessFingerprint
from skerry.storage.metrics_recorder import MetricsRecorder
from skerry.storage.restored_values import NOTHING_RESTORED, RestoredValues
from skerry.storage.resume_errors import create_changed_error, describe_reuse
from skerry.storage.source_digest import find_source_change
from skerry.storage.stored_scores import is_measured
from skerry.storage.subclasses import create_base_space_metadata
from skerry.storage.writer import StoreWriter
from skerry.workers.evaluation.callers import fitness_accepts_rng

ISOLATION_SECONDS = 2.0
"""For each unfinished call, evaluations run this long in a subprocess, in case one crashed it."""

_MAX_REFERENCE_COUNT = 3
"""The number of stored evaluations that are repeated if the store has no function fingerprint."""
_MAX_SCANNED_ROWS = 1000
_SEARCH_SIZE_KEYS = ("population", "batch_size")
"""The entries of the configuration fingerprint that follow from how the search is planned."""

_log = logging.getLogger("skerry")


class StoredLaunch(TypedDict):
    """The command that `skerry resume` repeats. The keys are part of the store format."""

    command: str
    file: str
    """The absolute path of the spec or the problem file."""
    own: dict[str, Any]
    """The text of the spec, or the options of the solver."""
    flags: dict[str, object]
    relative_file: NotRequired[str]
    """`file`, relative to the store's directory. Version 0.1.0 did not write it."""


@dataclass(frozen=True, kw_only=True)
class LaunchInfo:
    """The command line's part in a run that has a store."""

    record: StoredLaunch
    on_start: Callable[[], None]
    """Called when the store has accepted the run."""


@dataclass(frozen=True, kw_only=True)
class StoreOptions:
    """The part of a run's configuration that its store needs."""

    path: Path
    config_fingerprint: Mapping[str, object]
    constraint_functions: Sequence[Callable[..., object]]
    rejection_scale: float
    is_vectorized: bool
    retry_failed: bool
    accept_changes: bool
    launch: LaunchInfo | None


def read_launch(path: Path) -> StoredLaunch | None:
    """Return the command that created a store, or None if a Python call created it."""
    with contextlib.closing(Database(path, create=False)) as database:
        launch: StoredLaunch | None = database.read_metadata().get(format_v1.LAUNCH_KEY)
    return launch


def read_restored_values(path: Path) -> RestoredValues:
    """Return the values that a run takes from the store at `path`, which need not exist."""
    if not (path.is_file() and path.stat().st_size):
        return NOTHING_RESTORED
    # An earlier call may have been killed before it had created the schema.
    with contextlib.closing(Database(path, create=True)) as database:
        metadata = database.read_metadata()
        has_results = contains_results(database)
    fingerprint = metadata.get(format_v1.IDENTITY_KEY, {})
    if "crashed" in metadata.get(format_v1.DETAIL_KEY, {}).get("failure_counts", ()):
        isolation_seconds = math.inf
    else:
        isolation_seconds = ISOLATION_SECONDS * metadata.get(format_v1.UNFINISHED_CALLS_KEY, 0)
    if not has_results:
        return RestoredValues(seed=fingerprint.get("seed"), isolation_seconds=isolation_seconds)
    planned_budget = None
    if "planned" in fingerprint:
        planned_budget = fingerprint["planned"] or math.inf
    prior_count, prior_digest = fingerprint.get(format_v1.PRIOR_ROWS_KEY, (0, None))
    return RestoredValues(
        has_results=True,
        seed=fingerprint.get("seed"),
        population=fingerprint.get("chosen population"),
        concurrency=metadata.get(format_v1.CONCURRENCY_KEY, 1),
        algorithm=fingerprint.get("algorithm"),
        planned_budget=planned_budget,
        initial_count=fingerprint.get("warm"),
        prior_count=prior_count,
        prior_digest=prior_digest,
        rejection_scale=metadata.get(format_v1.REJECTION_SCALE_KEY, 1.0),
        isolation_seconds=isolation_seconds,
        has_ordered_choices=metadata.get(format_v1.ORDERED_CHOICES_KEY, True),
        has_legacy_cmaes=metadata.get(format_v1.LEGACY_CMAES_KEY, True),
    )


def _get_versions() -> dict[str, str]:
    return get_reproducibility_versions() | {"python": platform.python_version()}


class StoreSession:
    """A store that is open for one call. Opening it restores `run_state` and `cache`.

    `fitness` is None for an `Optimizer`. If the store holds the results of a different run, the
    constructor raises `InputError` and writes nothing.

    Attributes:
        concurrency: That of this call, or the stored one if the run is already finished.
    """

    def __init__(
        self,
        fitness: Callable[..., object] | None,
        run_state: RunState,
        job: Job,
        cache: EvaluationCache,
        objective_spec: ObjectiveSpec,
        options: StoreOptions,
    ) -> None:
        self._fitness = fitness
        self._run_state = run_state
        self._job = job
        self._objective_spec = objective_spec
        self._options = options
        self._is_running = False
        self._writer = StoreWriter(options.path)
        try:
            self._writer.database.check_integrity()
            self._stored_metadata = self._writer.database.read_metadata()
            self._config_fingerprint = self._adopt_initial_digest(options.config_fingerprint)
            self._function_fingerprint = self._create_function_fingerprint()
            self._check_same_run()
            self._new_metadata = self._create_metadata()
            cache.on_distribution = DistributionWriter(self._writer).save_distribution
            self.checkpoint_manager = CheckpointManager(self._writer, run_state, cache, job.space)
            self.checkpoint_manager.restore(options.retry_failed, self._is_search_changed)
            self.concurrency = run_state.engine_config.concurrency
            if self._is_search_changed and self.checkpoint_manager.is_finished:
                self._new_metadata = {}  # the change takes effect only if the run continues
                self.concurrency = self._stored_metadata.get(format_v1.CONCURRENCY_KEY, 1)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        """Record that this call ended without a crash, and release the store."""
        try:
            if self._is_running:
                self._is_running = False
                self._function_fingerprint.remove_state()
                self._writer.set_metadata(
                    {
                        format_v1.UNFINISHED_CALLS_KEY: 0,
                        format_v1.FINGERPRINT_KEY: self._function_fingerprint.to_json(),
                    }
                )
        finally:
            self._writer.close()

    def create_metrics_recorder(
        self, create_result: Callable[[RunSummary], Result]
    ) -> MetricsRecorder:
        return MetricsRecorder(
            self._job.space,
            self._objective_spec,
            create_result,
            self._writer.set_metadata,
            self._stored_metadata,
            self.checkpoint_manager.previous_seconds,
        )

    def start_run(self, has_check: bool = False) -> None:
        """Write this call's metadata, so that it is on disk before an evaluation can crash.

        Args:
            has_check: Whether stored evaluations will be repeated to verify the fitness function.
        """
        stored, database = self._stored_metadata, self._writer.database
        metadata = dict(self._new_metadata)
        metadata[format_v1.FINGERPRINT_KEY] = self._function_fingerprint.to_json()
        if self._options.accept_changes:
            metadata[format_v1.TRUSTED_AFTER_KEY] = database.read_last_evaluation_id()
        if self._options.launch:
            metadata[format_v1.LAUNCH_KEY] = self._options.launch.record
            self._options.launch.on_start()
        self._is_running = self._fitness is not None and not self.checkpoint_manager.is_finished
        if self._is_running:
            if has_check:
                metadata[format_v1.VERIFIED_ROWS_KEY] = stored.get(
                    format_v1.VERIFIED_ROWS_KEY, database.read_last_evaluation_id()
                )
            unfinished_count = stored.get(format_v1.UNFINISHED_CALLS_KEY, 0)
            metadata[format_v1.UNFINISHED_CALLS_KEY] = unfinished_count + 1
        self.checkpoint_manager.save_adapted_state()  # first, in case the process is killed
        changes = {key: value for key, value in metadata.items() if stored.get(key) != value}
        self._writer.set_metadata(changes)
        self._writer.flush()

    def mark_verified(self) -> None:
        """Record that the check of stored evaluations has finished."""
        if self._is_running:
            self._writer.delete_metadata([format_v1.VERIFIED_ROWS_KEY])

    def on_task_completed(self, event: TaskCompleted) -> None:
        """Record the files that a task read. Call this before its evaluations are saved."""
        fingerprint = self._function_fingerprint
        if fingerprint.update_files(event.file_access):
            self._writer.set_metadata({format_v1.FINGERPRINT_KEY: fingerprint.to_json()})

    def roll_back(self, node: str | None, workers: Collection[str]) -> None:
        """Undo what `workers` contributed since `node` joined; with None, undo this whole call."""
        manager = self.checkpoint_manager
        position = manager.initial_position if node is None else manager.position_by_node[node]
        manager.roll_back(position, workers)
        keys = {format_v1.PROGRESS_KEY, format_v1.DETAIL_KEY, format_v1.RANDOM_FROM_KEY}
        if node is None:
            self._is_running = False
            keys |= {
                *self._new_metadata,
                format_v1.FINGERPRINT_KEY,
                format_v1.LAUNCH_KEY,
                format_v1.UNFINISHED_CALLS_KEY,
                format_v1.VERIFIED_ROWS_KEY,
            }
        stored = self._stored_metadata
        self._writer.delete_metadata(keys - stored.keys())
        self._writer.set_metadata({key: stored[key] for key in keys & stored.keys()})
        self._writer.flush()

    def find_references(self) -> list[ReferenceEvaluation]:
        """Return stored evaluations to repeat, to detect changes that no fingerprint shows."""
        stored = self._stored_metadata
        has_fingerprint = format_v1.FINGERPRINT_KEY in stored
        accepts_rng = self._fitness is not None and fitness_accepts_rng(self._fitness)
        if accepts_rng:
            # The generator of a vectorized function belongs to a whole batch.
            is_repeatable = not self._options.is_vectorized
        else:
            is_repeatable = not self._run_state.is_random
        is_fingerprint_sufficient = has_fingerprint and self._job.is_pure
        if self._options.accept_changes or not is_repeatable or is_fingerprint_sufficient:
            return []

        records = self._read_successes(self.checkpoint_manager.initial_position.row_count)
        is_expensive = bool(records) and (records[0].seconds or 0) > LONG_EVALUATION_SECONDS
        if is_expensive and has_fingerprint and self.checkpoint_manager.is_finished:
            return []  # the check would be the only work of this call
        count = 1 if has_fingerprint or is_expensive else _MAX_REFERENCE_COUNT
        # The newest rows may come from a changed function whose check was interrupted.
        verified_records = self._read_successes(stored.get(format_v1.VERIFIED_ROWS_KEY, 0))
        distinct_records = dict.fromkeys(records[:count] + verified_records[:1])
        references = [self._create_reference(record) for record in distinct_records]
        if references or accepts_rng or format_v1.TRUSTED_AFTER_KEY in stored:
            return references
        if format_v1.PRIOR_ROWS_KEY in self._config_fingerprint:  # the best may be one of them
            return []
        best = ReferenceEvaluation.from_best(self._run_state.stats)
        return [best] if best else []

    @property
    def _is_search_changed(self) -> bool:
        """Whether this call may take other steps than the call that wrote the store."""
        stored, engine_config = self._stored_metadata, self._run_state.engine_config
        if format_v1.IDENTITY_KEY not in stored:
            return False
        is_same_concurrency = stored.get(format_v1.CONCURRENCY_KEY, 1) == engine_config.concurrency
        if not (is_same_concurrency or self._config_fingerprint["chosen population"]):
            return True
        # A model's proposals depend on its last bits, and so on every package's version.
        return any(map(is_model_based, engine_config.algorithms)) and (
            format_v1.CONCURRENCY_KEY not in stored
            or stored.get(format_v1.VERSIONS_KEY) != _get_versions()
        )

    def _create_reference(self, record: EvaluationRecord) -> ReferenceEvaluation:
        genome_dtype = self._job.space.allocate_genomes(0).dtype
        task = record.to_task(genome_dtype, self._run_state.engine_config.seed)
        verification_task = VerificationTask(task.island, task.stream, task.genomes)
        return ReferenceEvaluation(verification_task, np.frombuffer(record.score)[None])

    def _read_successes(self, last_id: int) -> list[EvaluationRecord]:
        """Return recent rows up to `last_id` that the current function must reproduce."""
        statement = (
            f"SELECT {format_v1.RECORD_COLUMNS} FROM evaluations "
            f"WHERE id > ? AND id <= ? AND worker != ? ORDER BY id DESC LIMIT {_MAX_SCANNED_ROWS}"
        )
        trusted_after_id = self._stored_metadata.get(format_v1.TRUSTED_AFTER_KEY, 0)
        rows = self._writer.database.query(statement, trusted_after_id, last_id, PRIOR_WORKER)
        records = (record for record in map(decode_evaluation, rows) if is_measured(record.score))
        attached = map(DistributionReader(self._writer.database).attach_sample, records)
        usable = (record for record in attached if record.genome)
        return list(itertools.islice(usable, _MAX_REFERENCE_COUNT))

    def _adopt_initial_digest(self, fingerprint: Mapping[str, object]) -> dict[str, object]:
        """Keep the stored digest of `initial` once a checkpoint has made those genomes obsolete."""
        stored = self._stored_metadata.get(format_v1.IDENTITY_KEY, fingerprint)
        statement = "SELECT 1 FROM checkpoints WHERE name = ?"
        if self._writer.database.query(statement, format_v1.RESUME_CHECKPOINT):
            return {**fingerprint, "initial": stored["initial"]}
        return dict(fingerprint)

    def _create_function_fingerprint(self) -> FitnessFingerprint:
        launch = self._options.launch
        launch_paths = [launch.record["file"]] if launch else []
        return FitnessFingerprint(
            self._fitness, self._job.user_functions, self._options.path, launch_paths
        )

    def _check_same_run(self) -> None:
        """Reject the store of a different run with `InputError`, or clear it if it is empty."""
        error = self._compare_config() or self._compare_functions()
        if error:
            if contains_results(self._writer.database):
                raise error
            self._writer.clear()
            self._stored_metadata = {}
            self._function_fingerprint = self._create_function_fingerprint()
        if format_v1.FINGERPRINT_KEY not in self._stored_metadata or self._options.accept_changes:
            self._function_fingerprint.add_named_files()

    def _compare_config(self) -> InputError | None:
        stored = dict(self._stored_metadata.get(format_v1.IDENTITY_KEY, self._config_fingerprint))
        # Version 0.1.0 stored a digest for each constraint function.
        stored["constraints"] = [
            entry if format_v1.parse_output_constraint(entry) else format_v1.CONSTRAINTS_FUNCTION
            for entry in stored["constraints"]
        ]
        if self._is_search_changed:
            stored |= {key: self._config_fingerprint[key] for key in _SEARCH_SIZE_KEYS}
        difference = describe_difference(stored, self._config_fingerprint)
        if difference is None:
            return None
        return InputError(
            f"{self._options.path} holds another run. {difference}. "
            f"Revert the change, or use a new store. {describe_reuse(self._options.path)}"
        )

    def _compare_functions(self) -> InputError | None:
        if self._options.accept_changes:
            return None
        stored, change = self._stored_metadata, None
        if format_v1.FINGERPRINT_KEY in stored:
            change = self._function_fingerprint.find_change(stored[format_v1.FINGERPRINT_KEY])
        elif format_v1.SOURCE_DIGEST_KEY in stored and self._fitness is not None:
            change = find_source_change(stored, self._fitness, self._options.constraint_functions)
        return create_changed_error(self._options.path, change) if change else None

    def _create_metadata(self) -> dict[str, object]:
        """Return the metadata that describes this run, and warn if a version has changed."""
        versions = _get_versions()
        stored_versions = self._stored_metadata.get(format_v1.VERSIONS_KEY, versions)
        difference = describe_difference(stored_versions, versions)
        if difference:
            _log.warning("skerry may not reproduce this run's steps exactly. %s.", difference)
        has_results = contains_results(self._writer.database)
        legacy_flags = {
            key: self._stored_metadata.get(key, True) and has_results
            for key in (format_v1.ORDERED_CHOICES_KEY, format_v1.LEGACY_CMAES_KEY)
        }
        return {
            format_v1.IDENTITY_KEY: self._config_fingerprint,
            **legacy_flags,
            format_v1.VERSIONS_KEY: versions,
            format_v1.CONCURRENCY_KEY: self._run_state.engine_config.concurrency,
            format_v1.REJECTION_SCALE_KEY: self._options.rejection_scale,
            **create_base_space_metadata(self._job.space),
        }
