"""Loading of a run's result from its store, which is possible while the run is in progress."""

import contextlib
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import filelock

from skerry.coordinator.engine.distribution_means import list_means
from skerry.coordinator.engine.elite_migration import list_elite_archives
from skerry.coordinator.engine.fidelity_budget import count_weighted_result
from skerry.coordinator.engine.history import HistoryBuffer
from skerry.coordinator.engine.island import Island, find_failure_cause
from skerry.coordinator.engine.observers import RunSummary
from skerry.coordinator.engine.record_buffer import NO_RECORDS, RecordBuffer, RecordView
from skerry.coordinator.engine.statistics import merge_stats
from skerry.results.result import Result
from skerry.shared.algorithm import State
from skerry.shared.descriptors import DescriptorGrid
from skerry.shared.elite_archive import EliteArchive
from skerry.shared.errors import StoreError
from skerry.shared.fidelity import Fidelity
from skerry.shared.objectives import ObjectiveSpec, OutputConstraint
from skerry.shared.population import Population, allocate_scores
from skerry.storage import format_v1
from skerry.storage.checkpoint import Checkpoint, read_last_checkpoint
from skerry.storage.database import Database
from skerry.storage.distributions import DistributionReader
from skerry.storage.evaluation_rows import decode_evaluation, fill_record_buffer
from skerry.storage.metrics import build_metrics
from skerry.storage.space_codec import StoredSpaceDecoder
from skerry.storage.subclasses import read_description
from skerry.storage.writer import create_store_lock

StorePath = str | os.PathLike[str]

_EXIT_TIMEOUT_SECONDS = 0.2
"""How long `load` waits for the lock, which a killed process holds until it has exited."""


@dataclass(frozen=True)
class StoredRun:
    """An open store, and the part of its run's configuration that is needed to decode it."""

    database: Database
    decoder: StoredSpaceDecoder
    objective_spec: ObjectiveSpec
    seed: int
    concurrency: int
    has_constraints: bool


@contextlib.contextmanager
def open_store(store: StorePath) -> Iterator[StoredRun]:
    """Open `store` for reading. Raise `StoreError` if no run has started in it."""
    with contextlib.closing(Database(Path(store))) as database:
        metadata = database.read_metadata()
        config = metadata.get(format_v1.IDENTITY_KEY)
        if config is None:
            raise StoreError(f"{store}: the run has not started yet")
        bounds = config.get(format_v1.FIDELITY_KEY)
        yield StoredRun(
            database=database,
            decoder=StoredSpaceDecoder(read_description(database), bounds and Fidelity(*bounds)),
            objective_spec=_parse_objective_spec(config),
            seed=config["seed"],
            concurrency=metadata.get(format_v1.CONCURRENCY_KEY, 1),
            has_constraints=bool(config["constraints"]),
        )


def is_store_locked(path: Path, timeout: float = 0) -> bool:
    """Return whether a run still holds the store's lock after `timeout` seconds."""
    try:
        with create_store_lock(path).acquire(timeout=timeout):
            return False
    except filelock.Timeout:
        return True
    except OSError:  # the lock cannot be tested in a directory without write permission
        return False


def load(store: StorePath) -> Result:
    """Load the result of a stored run. If the run is in progress, load its result so far.

    This needs none of the run's code. Objects that cannot be rebuilt without that code are
    replaced: a `Choice` value by its JSON form, and a `Program` by its text.

    Args:
        store: The path of the store file.

    Returns:
        The result at the last checkpoint, updated with the evaluations that were stored after
        it. Its `stopped` is None if the run is in progress, and "unfinished" if it was killed or
        belongs to an `Optimizer`.

    Raises:
        StoreError: The file is missing, damaged, not a store or from a later release, or no
            evaluation has succeeded yet.
    """
    return _load_result(store, RecordBuffer())


def load_summary(store: StorePath) -> Result:
    """Like `load`, without the time to read every row, which only tables and plots need."""
    return _load_result(store, records=None)


def _load_result(store: StorePath, records: RecordBuffer | None) -> Result:
    with open_store(store) as run:
        is_running = is_store_locked(Path(store), timeout=_EXIT_TIMEOUT_SECONDS)
        checkpoint = read_last_checkpoint(run.database)
        recent = _count_evaluations(run, after_id=checkpoint.record_count if checkpoint else 0)
        if records:
            fill_record_buffer(run.database, records)
    record_view = records.create_view() if records else NO_RECORDS
    summary = _build_summary(checkpoint, recent, record_view, is_running)
    if summary.stats.best_genome is None:
        qualifier = " at the full fidelity" if summary.pruned_count else ""
        message = f"{store}: no evaluation{qualifier} has succeeded yet."
        if summary.failure_cause:
            message += f" Example of a failure:\n\n{summary.failure_cause}"
        raise StoreError(message)
    means = list_means(checkpoint.islands if checkpoint else ())
    return Result(summary, run.decoder, run.objective_spec, run.seed, run.concurrency, means)


def read_store_metrics(store: StorePath) -> Mapping[str, object]:
    """Derive the metrics of a store that has none recorded, such as an `Optimizer`'s."""
    with open_store(store) as run:
        return build_metrics(load_summary(store), run.objective_spec)


def _parse_objective_spec(config: Mapping[str, Any]) -> ObjectiveSpec:
    """Parse stored objectives, such as "min cost", the output constraints and the descriptors."""
    directions = {}
    for text in config["objectives"]:
        direction, _, name = text.partition(" ")
        directions[name] = direction
    parsed_constraints = filter(None, map(format_v1.parse_output_constraint, config["constraints"]))
    output_constraints = tuple(
        OutputConstraint(name=name, low=low, high=high) for name, low, high in parsed_constraints
    )
    descriptors = config.get(format_v1.DESCRIPTORS_KEY)
    grid = DescriptorGrid.from_stored(descriptors) if descriptors else None
    return ObjectiveSpec(directions, output_constraints, grid)


def _count_evaluations(run: StoredRun, after_id: int) -> Island:
    """Return an empty island whose statistics cover the evaluations after `after_id`."""
    genomes = run.decoder.empty_genomes
    scores = allocate_scores(0, len(run.objective_spec.objectives))
    island = Island(index=-1, state=State(Population(genomes=genomes, scores=scores)))
    if grid := run.objective_spec.grid:
        island.elites = EliteArchive.create(grid, genomes)
    distribution_reader = DistributionReader(run.database)
    for row in run.database.read_evaluations(format_v1.RECORD_COLUMNS, after_id):
        record = distribution_reader.attach_sample(decode_evaluation(row))
        if not record.genome:  # a large genome may have been deleted to save space
            continue
        if fidelity := run.decoder.fidelity:
            count_weighted_result(island, record.to_result(genomes.dtype), fidelity)
        else:
            island.count_result(record.to_result(genomes.dtype))
    return island


def _build_summary(
    checkpoint: Checkpoint | None, recent: Island, records: RecordView, is_running: bool
) -> RunSummary:
    """Combine `checkpoint` with `recent`, which counts the evaluations after it."""
    islands = [recent]
    history = HistoryBuffer()
    stop_reason = "unfinished"
    if checkpoint:
        islands = [*checkpoint.islands, recent]
        history = HistoryBuffer(checkpoint.history.rows, checkpoint.history.stride)
        if checkpoint.stop_reason and not recent.stats.evaluation_count:
            stop_reason = checkpoint.stop_reason
    stats = merge_stats([island.stats for island in islands])
    return RunSummary(
        stats=stats,
        history=history.create_view(stats),
        populations=[island.state.population for island in islands],
        failure_cause=find_failure_cause(islands),
        stop_reason=None if is_running else stop_reason,
        elapsed_seconds=checkpoint.elapsed_seconds if checkpoint else 0.0,
        cache_hit_count=checkpoint.cache_hit_count if checkpoint else 0,
        archives=[island.archive for island in islands],
        elite_archives=list_elite_archives(islands),
        logs=[island.log for island in islands],
        records=records,
        pruned_count=sum(island.pruned_count for island in islands),
        is_random=any(island.is_random for island in islands),
    )
