"""A run's state between two epochs, stored as an `.npz` archive with a JSON header."""

import collections
import io
import json
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from skerry.coordinator.engine.distribution_means import MEAN_KEY, get_mean
from skerry.coordinator.engine.history import HistoryBuffer, HistoryView
from skerry.coordinator.engine.island import Island
from skerry.coordinator.engine.run_state import RunState
from skerry.coordinator.engine.statistics import FitnessSummary, RunStatistics, merge_stats
from skerry.coordinator.selection import ranking
from skerry.shared.algorithm import State, decode_memory, encode_memory
from skerry.shared.descriptors import DescriptorGrid
from skerry.shared.elite_archive import EliteArchive
from skerry.shared.lazy_genomes import LazyGenomes, is_lazy
from skerry.shared.population import OBJECTIVE, Array, Population
from skerry.shared.tasks import PRIOR_WORKER, EvaluationMetadata, TaskResult
from skerry.storage import format_v1
from skerry.storage.database import Database
from skerry.storage.log_codec import decode_log, encode_log
from skerry.storage.stored_scores import is_measured


@dataclass(frozen=True)
class Checkpoint:
    """After `from_bytes`, each algorithm's memory is in its stored form until `restore`."""

    islands: list[Island]
    history: HistoryView
    last_recorded_generation: int
    cache_hit_count: int
    record_count: int
    """The number of stored evaluations that the islands include."""
    elapsed_seconds: float
    stop_reason: str | None = None
    pending_genomes: Array | None = None
    """The genomes that were asked for, and not yet told."""
    failure_hit_keys: Sequence[bytes] = ()

    def restore(self, run_state: RunState) -> None:
        """Replace the islands and the history of `run_state`."""
        run_state.islands = []
        for island, algorithm in zip(self.islands, run_state.engine_config.algorithms, strict=True):
            memory = decode_memory(algorithm, encode_memory(island.state.memory))
            state = State(island.state.population, memory)
            run_state.islands.append(replace(island, state=state, stats_log=[]))
        run_state.history = HistoryBuffer(
            self.history.rows[: self.history.row_count], self.history.stride
        )
        run_state.last_recorded_generation = self.last_recorded_generation

    def to_bytes(self) -> bytes:
        arrays: dict[str, Any] = {
            format_v1.HISTORY_ARRAY: np.array(self.history.rows[: self.history.row_count]),
            format_v1.PENDING_ARRAY: self.pending_genomes,
            format_v1.REUSED_FAILURES_ARRAY: np.array(self.failure_hit_keys, "V16"),
        }
        for island in self.islands:
            # An `Optimizer` stores every evaluation as a row, and a checkpoint after each.
            log_arrays = encode_log(island.log) if self.pending_genomes is None else {}
            for name, array in (_collect_island_arrays(island) | log_arrays).items():
                arrays[f"{island.index} {name}"] = array
        header: format_v1.CheckpointHeader = {
            "noted": self.last_recorded_generation,
            "reused": self.cache_hit_count,
            "recorded": self.record_count,
            "seconds": self.elapsed_seconds,
            "stopped": self.stop_reason,
            "islands": [_encode_island(island) for island in self.islands],
            "stride": self.history.stride,
        }
        # An `Optimizer` is also saved after a failed generation, which changes the next one.
        if self.pending_genomes is not None:
            for stored, island in zip(header["islands"], self.islands, strict=True):
                stored["consecutive_failures"] = island.consecutive_failures
        arrays[format_v1.HEADER_ARRAY] = np.frombuffer(json.dumps(header).encode(), np.uint8)
        buffer = io.BytesIO()
        arrays = dict(_encode_array(*item) for item in arrays.items() if item[1] is not None)
        np.savez(buffer, allow_pickle=False, **arrays)
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> "Checkpoint":
        archive = np.load(io.BytesIO(data), allow_pickle=False)
        arrays = dict(_decode_array(name, array) for name, array in archive.items())
        header: format_v1.CheckpointHeader = json.loads(arrays[format_v1.HEADER_ARRAY].tobytes())
        arrays_by_island: dict[str, dict[str, Array]] = collections.defaultdict(dict)
        for key, array in arrays.items():
            prefix, _, name = key.partition(" ")
            arrays_by_island[prefix][name] = array
        islands = [
            _decode_island(index, stored, arrays_by_island[str(index)])
            for index, stored in enumerate(header["islands"])
        ]
        for island in islands:
            island.log = decode_log(arrays_by_island[str(island.index)], len(islands))
        stored_rows = arrays[format_v1.HISTORY_ARRAY].tolist()
        rows = [
            (int(generation), int(evaluations), best, mean, median, worst)
            for generation, evaluations, best, mean, median, worst in stored_rows
        ]
        latest = merge_stats([island.stats for island in islands])
        return cls(
            islands=islands,
            history=HistoryView(
                rows=rows, row_count=len(rows), stride=header["stride"], latest_stats=latest
            ),
            last_recorded_generation=header["noted"],
            cache_hit_count=header["reused"],
            record_count=header["recorded"],
            elapsed_seconds=header["seconds"],
            stop_reason=header["stopped"],
            pending_genomes=arrays.get(format_v1.PENDING_ARRAY),
            failure_hit_keys=list(map(bytes, arrays.get(format_v1.REUSED_FAILURES_ARRAY, ()))),
        )


def read_checkpoint(database: Database, name: str) -> Checkpoint | None:
    """Return the checkpoint of that name, if any. Raises `StoreError` if it is corrupt."""
    data = database.read_checkpoint_bytes(name)
    try:
        checkpoint = Checkpoint.from_bytes(data) if data else None
    except (zipfile.BadZipFile, ValueError, KeyError, OSError, EOFError) as error:
        raise database.make_corruption_error(error) from None
    if checkpoint and not any(island.archive.chunks for island in checkpoint.islands):
        _rebuild_archive(database, checkpoint.islands[0])
    return checkpoint


def read_last_checkpoint(database: Database) -> Checkpoint | None:
    latest = read_checkpoint(database, format_v1.LATEST_CHECKPOINT)
    return latest or read_checkpoint(database, format_v1.RESUME_CHECKPOINT)


def contains_results(database: Database) -> bool:
    """Return whether a store has a successful evaluation, or any genome of an `Optimizer`."""
    rows = database.read_evaluations("score, worker")
    if any(is_measured(score) and worker != PRIOR_WORKER for score, worker in rows):
        return True
    checkpoint = read_last_checkpoint(database)
    if checkpoint is None:
        return False
    if checkpoint.pending_genomes is not None:
        return True
    stats = checkpoint.history.latest_stats
    if stats.evaluation_count <= stats.failure_count:  # any success is a prior evaluation
        return False
    score_arrays = [np.array([island.stats.best_score]) for island in checkpoint.islands]
    score_arrays += [island.state.population.scores for island in checkpoint.islands]
    return any(ranking.are_measured(scores).any() for scores in score_arrays)


def _rebuild_archive(database: Database, island: Island) -> None:
    """A checkpoint of version 0.1.0 has no Pareto archive, so the stored rows supply it."""
    population = island.state.population
    if population.scores.shape[1] == OBJECTIVE + 1:
        return
    rows = [
        (genome, score) for genome, score in database.read_evaluations("genome, score") if genome
    ]
    if rows:
        genome_bytes, score_bytes = (b"".join(column) for column in zip(*rows, strict=True))
        genomes = np.frombuffer(genome_bytes, population.genomes.dtype).reshape(len(rows), -1)
        scores = np.frombuffer(score_bytes).reshape(len(rows), -1)
        island.archive = island.archive.add_population(Population(genomes, scores))


def _encode_array(name: str, array: Any) -> tuple[str, Any]:
    if is_lazy(array):
        return name + format_v1.LAZY_SUFFIX, np.frombuffer(array.to_bytes(), np.uint8)
    return name, array


def _decode_array(name: str, array: Array) -> tuple[str, Any]:
    if name.endswith(format_v1.LAZY_SUFFIX):
        return name.removesuffix(format_v1.LAZY_SUFFIX), LazyGenomes.from_bytes(array.tobytes())
    return name, _restore_alignment(array)


def _restore_alignment(array: Array) -> Array:
    """`.npz` drops a record dtype's `align` flag, and numba treats that as another type."""
    if array.dtype.names is None:
        return array
    fields = [(name, array.dtype[name]) for name in array.dtype.names]
    aligned = np.dtype(fields, align=True)
    return array.view(aligned) if aligned == array.dtype else array


def _collect_island_arrays(island: Island) -> dict[str, object]:
    population = island.state.population
    arrays: dict[str, object] = {
        format_v1.GENOMES_ARRAY: population.genomes,
        format_v1.SCORES_ARRAY: population.scores,
        format_v1.BEST_GENOME_ARRAY: island.stats.best_genome,
    }
    if island.archive.chunks:
        archived = Population.join(island.archive.chunks)
        arrays[format_v1.ARCHIVE_GENOMES_ARRAY] = archived.genomes
        arrays[format_v1.ARCHIVE_SCORES_ARRAY] = archived.scores
    if island.recent_results:
        recent = TaskResult.join(island.recent_results)
        arrays[format_v1.RECENT_GENOMES_ARRAY] = recent.genomes
        arrays[format_v1.RECENT_SCORES_ARRAY] = recent.scores
    if island.elites is not None:
        for name, array in island.elites.to_stored().items():
            arrays[f"{format_v1.ELITES_PREFIX}{name}"] = array
    for name, value in {**encode_memory(island.state.memory), MEAN_KEY: get_mean(island)}.items():
        arrays[f"{format_v1.ALGORITHM_STATE_PREFIX}{name}"] = value
    return arrays


def _encode_island(island: Island) -> format_v1.StoredIsland:
    stored: format_v1.StoredIsland = {
        "failure": island.failure_cause,
        "issued": island.next_offspring_index,
        "is_random": island.is_random,
        "standing": _encode_statistics(island.stats),
        "luckiest": list(island.best_observed_score),
    }
    if island.pruned_count or island.prepaid_cost:
        stored["pruned_count"], stored["prepaid_cost"] = island.pruned_count, island.prepaid_cost
    if island.elites is not None:
        stored["descriptors"] = island.elites.grid.to_stored()
    if island.constraint_element_counts:
        stored["constraint_element_counts"] = list(island.constraint_element_counts)
    if island.recent_results:
        stored["recent_extras"] = [
            result.get_extras(row)
            for result in island.recent_results
            for row in range(len(result.genomes))
        ]
    return stored


def _decode_island(index: int, stored: format_v1.StoredIsland, arrays: dict[str, Array]) -> Island:
    prefix = format_v1.ALGORITHM_STATE_PREFIX
    memory = {
        name.removeprefix(prefix): array if array.ndim else array.item()
        for name, array in arrays.items()
        if name.startswith(prefix)
    }
    population = Population(
        genomes=arrays[format_v1.GENOMES_ARRAY], scores=arrays[format_v1.SCORES_ARRAY]
    )
    island = Island(
        index=index,
        state=State(population=population, memory=memory),
        stats=_decode_statistics(stored["standing"], arrays.get(format_v1.BEST_GENOME_ARRAY)),
        failure_cause=stored["failure"],
        best_observed_score=tuple(stored["luckiest"]),
        is_random=stored.get("is_random", False),
        consecutive_failures=stored.get("consecutive_failures", 0),
        next_offspring_index=stored["issued"],
        pruned_count=stored.get("pruned_count", 0),
        prepaid_cost=stored.get("prepaid_cost", 0.0),
        constraint_element_counts=tuple(stored.get("constraint_element_counts", ())),
    )
    if format_v1.ARCHIVE_GENOMES_ARRAY in arrays:
        archived = Population(
            genomes=arrays[format_v1.ARCHIVE_GENOMES_ARRAY],
            scores=arrays[format_v1.ARCHIVE_SCORES_ARRAY],
        )
        island.archive = island.archive.add_population(archived)
    if descriptors := stored.get("descriptors"):
        elites = {
            name.removeprefix(format_v1.ELITES_PREFIX): array
            for name, array in arrays.items()
            if name.startswith(format_v1.ELITES_PREFIX)
        }
        island.elites = EliteArchive.from_stored(DescriptorGrid.from_stored(descriptors), elites)
    if extras := stored.get("recent_extras"):
        recent = TaskResult(
            genomes=arrays[format_v1.RECENT_GENOMES_ARRAY],
            scores=arrays[format_v1.RECENT_SCORES_ARRAY],
            metadata={row: EvaluationMetadata(extras_json=text) for row, text in enumerate(extras)},
        )
        island.recent_results = (recent,)
    return island


def _encode_statistics(statistics: RunStatistics) -> format_v1.StoredStatistics:
    summary = statistics.fitness_summary
    return {
        "generation": statistics.generation,
        "evaluations": statistics.evaluation_count,
        "failed": list(statistics.failures_by_status),
        "spread": (summary.feasible_count, summary.mean, summary.median, summary.worst),
        "score": list(statistics.best_score),
        "found": statistics.best_generation,
        "sample_count": statistics.sample_count,
        "standard_error": statistics.standard_error,
        "extras": statistics.best_extras,
    }


def _decode_statistics(
    stored: format_v1.StoredStatistics, best_genome: Array | None
) -> RunStatistics:
    count, mean, median, worst = stored["spread"]
    return RunStatistics(
        generation=stored["generation"],
        evaluation_count=stored["evaluations"],
        failures_by_status=tuple(stored["failed"]),
        fitness_summary=FitnessSummary(feasible_count=count, mean=mean, median=median, worst=worst),
        best_score=tuple(stored["score"]),
        best_generation=stored["found"],
        sample_count=stored.get("sample_count", 1),
        standard_error=stored.get("standard_error"),
        best_extras=stored["extras"],
        best_genome=best_genome,
    )
