"""The evaluation cache: scores by a hash of the genome, so that none is evaluated twice."""

import hashlib
import itertools
import math
import time
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from skerry.coordinator.engine.batch import Batch
from skerry.coordinator.engine.cost_model import MIN_LOOKUP_SECONDS
from skerry.coordinator.engine.record_buffer import RecordBuffer
from skerry.shared.distribution import Distribution
from skerry.shared.lazy_genomes import is_lazy
from skerry.shared.random_streams import Stream
from skerry.shared.spaces.base import Space
from skerry.shared.spaces.fidelity_space import FidelitySpace
from skerry.shared.tasks import CompletedEvaluation, EvaluationMetadata, EvaluationTask, TaskResult

MAX_CACHE_BYTES = 500_000_000
"""About three million evaluations. Beyond that, the oldest tenth is evicted."""
_ENTRY_BYTES = 160
_NO_METADATA = EvaluationMetadata()
_STATUS_BYTES = 8
"""The length of a score's first column, which is all zeros for a success."""


class EvaluationRecord(NamedTuple):
    """One evaluation, as a store holds it. `genome` and `score` are the bytes of their arrays."""

    key: bytes
    island_index: int
    generation: int
    offspring_index: int
    genome: bytes | None
    score: bytes
    failure_cause: str | None
    extras: str | None
    seconds: float | None
    worker: str

    def to_result(self, genome_dtype: DTypeLike) -> TaskResult:
        assert self.genome is not None
        genome, score = np.frombuffer(self.genome, genome_dtype), np.frombuffer(self.score)
        metadata = {0: EvaluationMetadata(self.failure_cause, self.extras)}
        return TaskResult(genome[None].copy(), score[None].copy(), metadata)

    def to_task(self, genome_dtype: DTypeLike, seed: int) -> EvaluationTask:
        """Return a task that repeats this evaluation, with the same random stream."""
        stream = Stream.from_seed(seed, self.island_index, self.generation)
        genomes = self.to_result(genome_dtype).genomes
        return EvaluationTask(self.island_index, stream.advance(self.offspring_index), genomes)


class EvaluationCache:
    """An in-memory cache of scores and their metadata. Its keys are part of the store format.

    Args:
        space: The search space, which provides each genome's cache key.
        key_by_index: Whether a key also includes the random stream and the offspring index, so that
            an entry serves only a replay. Required for a noisy, vectorized or `rng`-dependent
            fitness function.
        is_persistent: Whether new records are appended to `unsaved_records` for the store.
        caches_inexpensive: Whether inexpensive evaluations are cached too, to detect that a small
            space is exhausted.

    Attributes:
        records: The evaluations for a result's tables and plots, including the stored ones.
        replay_keys: The entries from before a resume that have not been looked up since. Their
            first lookup is not a cache hit.
        failure_hit_keys: The key of each hit that was a failure, so that a retry can correct the
            failure counts.
        first_indexed_generation: The generation from which `key_by_index` applies.
        on_distribution: Receives the distribution and the duration of each lazy genome that is
            recorded. Its record has no genome.
    """

    def __init__(
        self, space: Space, key_by_index: bool, is_persistent: bool, caches_inexpensive: bool
    ) -> None:
        self.is_persistent = is_persistent
        self.caches_inexpensive = caches_inexpensive
        self.hit_count = 0
        self.unsaved_records: list[EvaluationRecord] = []
        self.records = RecordBuffer()
        self.replay_keys: set[bytes] = set()
        self.failure_hit_keys: list[bytes] = []
        self.first_indexed_generation = -math.inf if key_by_index else math.inf
        self.on_distribution: Callable[[Distribution, float | None], None] | None = None
        self._space = space
        self._keeps_all_records = is_persistent or isinstance(space, FidelitySpace)  # its curves
        self._scores: dict[bytes, bytes] = {}
        self._metadata: dict[bytes, EvaluationMetadata] = {}
        self._metadata_bytes = 0
        self._speculative_streams: dict[bytes, int] = {}
        """For an entry that a segment recorded, the root key of its generation's stream."""

    def __contains__(self, key: bytes) -> bool:
        return key in self._scores

    def contains_any(self, keys: Sequence[bytes]) -> bool:
        return any(map(self._scores.__contains__, keys))

    @property
    def entry_count(self) -> int:
        return len(self._scores)

    @property
    def is_replaying(self) -> bool:
        return bool(self.replay_keys)

    @property
    def is_space_exhausted(self) -> bool:
        """Whether the cache holds every genome of the space."""
        is_keyed_by_genome = self.first_indexed_generation == math.inf
        return is_keyed_by_genome and len(self._scores) >= self._space.get_cardinality()

    def compute_keys(
        self, task: EvaluationTask, generation: int, min_count: int = 1
    ) -> Iterator[bytes]:
        """Yield the key of each genome, for a caller that takes at least `min_count`."""
        is_resample = task.island < 0
        is_indexed = generation >= self.first_indexed_generation or is_resample
        root_key, first_index = task.stream
        if is_lazy(task.genomes):
            for index, sample in enumerate(task.genomes.samples, first_index):
                yield sample.compute_cache_key((root_key, index) if is_indexed else ())
            return
        # A caller may stop at the first known genome, so later keys are computed in larger parts.
        start = 0
        while start < len(task.genomes):
            stop = 16 * start + min_count
            genome_keys = self._space.list_cache_keys(task.genomes[start:stop])
            for index, data in enumerate(genome_keys, first_index + start):
                prefix = f"{root_key} {index} ".encode() if is_indexed else b""
                yield hashlib.blake2b(prefix + data, digest_size=16).digest()
            start = stop

    def lookup_result(self, task: EvaluationTask, generation: int) -> TaskResult | None:
        """Return the result of `task` and count the hits, if all of its genomes are cached."""
        keys = list(itertools.takewhile(self.__contains__, self.compute_keys(task, generation)))
        return self.read_result(task, keys) if len(keys) == len(task.genomes) else None

    def read_result(self, task: EvaluationTask, keys: Sequence[bytes]) -> TaskResult:
        """Return the result of `task` and count the hits. All of its `keys` must be cached."""
        hit_keys = [key for key in keys if key not in self.replay_keys]
        if self._speculative_streams:
            hit_keys = [key for key in hit_keys if not self._take_speculative_key(key, task)]
        self.hit_count += len(hit_keys)
        self.failure_hit_keys += [key for key in hit_keys if any(self._scores[key][:_STATUS_BYTES])]
        self.replay_keys.difference_update(keys)
        scores = np.array([np.frombuffer(self._scores[key]) for key in keys])
        metadata = {
            row: self._metadata[key] for row, key in enumerate(keys) if key in self._metadata
        }
        return TaskResult(task.genomes.copy(), scores, metadata)

    def record_result(
        self,
        task: EvaluationTask,
        generation: int,
        result: TaskResult,
        task_seconds: float | None,
        worker: str,
        keys: Sequence[bytes] | None = None,
    ) -> None:
        """Add the evaluations of `task`. Those that were not timed share its remaining time.

        `keys` are those of `compute_keys`, if the caller has them.
        """
        genomes, scores, count = task.genomes, result.scores, len(task.genomes)
        assert scores is not None
        mean_seconds = task_seconds
        if task_seconds and count > 1:
            durations = [entry.seconds for entry in result.metadata.values() if entry.seconds]
            mean_seconds = max(task_seconds - sum(durations), 0.0) / max(count - len(durations), 1)
        needs_records = self._keeps_all_records or not (
            self.caches_inexpensive and (task_seconds or math.inf) < MIN_LOOKUP_SECONDS * count
        )
        records, first_index = [], task.stream.offspring_index
        samples = genomes.samples if is_lazy(genomes) else None
        for row, key in enumerate(keys or self.compute_keys(task, generation)):
            score = scores[row].tobytes()
            cause, extras, seconds = result.metadata.get(row, _NO_METADATA)
            if result.outputs is not None:
                extras = result.get_extras(row)
            self.add_entry(key, score, cause, extras)
            self.replay_keys.discard(key)
            if samples and self.on_distribution:
                self.on_distribution(samples[row].distribution, seconds or mean_seconds)
            if needs_records:
                record = EvaluationRecord(
                    key,
                    task.island,
                    generation,
                    first_index + row,
                    None if samples else genomes[row].tobytes(),
                    score,
                    cause,
                    extras,
                    seconds or mean_seconds,
                    worker,
                )
                records.append(record)
        if records:
            self._add_records(records)

    def mark_speculative(self, task: EvaluationTask, generation: int) -> None:
        """Count no hit if a discarded segment's `task`, which is recorded, is repeated."""
        root_key, _ = task.stream
        self._speculative_streams |= dict.fromkeys(self.compute_keys(task, generation), root_key)

    def record_evaluations(
        self, evaluations: list[CompletedEvaluation], batches: list[Batch], keys: list[bytes]
    ) -> list[EvaluationRecord]:
        """Add expensive evaluations of genomes that the cache lacks, and return their records."""
        create_tuple = tuple.__new__  # twice as fast as the constructor of a NamedTuple
        records = [
            create_tuple(
                EvaluationRecord,
                (
                    key,
                    evaluation.task.island,
                    batch.generation,
                    evaluation.task.stream.offspring_index,
                    evaluation.task.genomes.tobytes(),
                    evaluation.score,
                    None,
                    evaluation.extras_json,
                    evaluation.seconds or evaluation.task_seconds,
                    evaluation.worker,
                ),
            )
            for evaluation, batch, key in zip(evaluations, batches, keys, strict=True)
        ]
        for evaluation, key in zip(evaluations, keys, strict=True):
            self._scores[key] = evaluation.score
            if extras := evaluation.extras_json:
                self._metadata[key] = metadata = EvaluationMetadata(None, extras)
                self._metadata_bytes += _estimate_bytes(metadata)
        self._evict_if_full()
        self._add_records(records)
        return records

    def add_entry(self, key: bytes, score: bytes, cause: str | None, extras: str | None) -> None:
        if key in self._metadata:
            self.remove_entry(key)
        self._scores[key] = score
        if cause or extras:
            self._metadata[key] = metadata = EvaluationMetadata(cause, extras)
            self._metadata_bytes += _estimate_bytes(metadata)
        self._evict_if_full()

    def remove_entry(self, key: bytes) -> None:
        self._scores.pop(key, None)
        self._speculative_streams.pop(key, None)
        self.replay_keys.discard(key)
        if metadata := self._metadata.pop(key, None):
            self._metadata_bytes -= _estimate_bytes(metadata)

    def truncate_entries(self, entry_count: int) -> None:
        """Keep the first `entry_count` entries, for a run that starts again from generation 0."""
        for key in list(self._scores)[entry_count:]:
            self.remove_entry(key)
        self.records.keep_keys(self._scores)
        self.replay_keys, self.hit_count, self.failure_hit_keys = set(self._scores), 0, []

    def _take_speculative_key(self, key: bytes, task: EvaluationTask) -> bool:
        """Return whether `task` repeats the evaluation of a segment, which it does only once."""
        root_key, _ = task.stream
        is_repeat = self._speculative_streams.get(key) == root_key
        if is_repeat:
            del self._speculative_streams[key]
        return is_repeat

    def _add_records(self, records: list[EvaluationRecord]) -> None:
        self.records.add_records(records, time.time())
        if self.is_persistent:
            self.unsaved_records += records

    def _evict_if_full(self) -> None:
        if _ENTRY_BYTES * len(self._scores) + self._metadata_bytes > MAX_CACHE_BYTES:
            for old_key in list(itertools.islice(self._scores, len(self._scores) // 10)):
                self.remove_entry(old_key)


def _estimate_bytes(metadata: EvaluationMetadata) -> int:
    return _ENTRY_BYTES + len(metadata.cause or "") + len(metadata.extras_json or "")
