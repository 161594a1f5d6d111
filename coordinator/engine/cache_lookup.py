"""The scheduler's use of the evaluation cache: lookups, and one evaluation for equal genomes."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from skerry.coordinator.engine.batch import Batch
from skerry.coordinator.engine.cost_model import CostModel
from skerry.coordinator.engine.evaluation_cache import EvaluationCache, EvaluationRecord
from skerry.coordinator.engine.pending_batch import PendingBatch
from skerry.shared.lazy_genomes import is_lazy
from skerry.shared.population import Array
from skerry.shared.tasks import (
    EXPENSIVE_SECONDS,
    CompletedEvaluation,
    EvaluationTask,
    FusedTask,
    TaskCompleted,
    TaskResult,
)

ResultSink = Callable[[EvaluationTask, int, TaskResult, float | None, str], None]
"""A function with the parameters of `EvaluationCache.record_result`."""


class CacheHit(NamedTuple):
    task: EvaluationTask
    result: TaskResult


class CacheLookup:
    """Decides which genomes of a task need an evaluation, and records expensive results.

    Args:
        cache: None if the run has no cache, as inside an island task.
        cost_model: The source of `is_enabled`.
        requires_full_batch: Whether a task can only be looked up as a whole.
        record_result: Receives the evaluations to cache and store.
    """

    def __init__(
        self,
        cache: EvaluationCache | None,
        cost_model: CostModel,
        requires_full_batch: bool,
        record_result: ResultSink,
    ) -> None:
        self.is_persistent = cache is not None and cache.is_persistent
        self.record_result = record_result
        self._cache = cache
        self._cost_model = cost_model
        self._requires_full_batch = requires_full_batch
        self._keys_by_worker: dict[str, Sequence[bytes]] = {}
        """The cache keys of the genomes that each worker is evaluating."""
        self._waiting_tasks: dict[bytes, tuple[tuple[PendingBatch, EvaluationTask], ...]] = {}
        """For each of those keys, the tasks that need the same genome."""

    @property
    def is_enabled(self) -> bool:
        """Whether genomes are looked up before their evaluation."""
        cache = self._cache
        if cache is None:
            return False
        return self._cost_model.is_expensive or cache.is_replaying or cache.caches_inexpensive

    def look_up_task(
        self, worker: str, pending_batch: PendingBatch, task: EvaluationTask
    ) -> EvaluationTask | CacheHit | None:
        """Resolve the first genomes of `task`, and requeue the others.

        Returns:
            A task of unknown genomes for `worker`; or a cache hit; or None if the first genome
            waits for its evaluation on another worker.
        """
        cache, generation = self._cache, pending_batch.generation
        assert cache is not None
        if self._requires_full_batch:
            result = cache.lookup_result(task, generation)
            return CacheHit(task, result) if result else task
        keys = cache.compute_keys(task, generation)
        first_key, new_keys = next(keys), []
        for key in itertools.chain([first_key], keys):
            if key in self._waiting_tasks or key in cache:
                break
            new_keys.append(key)
            self._waiting_tasks[key] = ()
        count = max(len(new_keys), 1)
        if count < len(task.genomes):
            pending_batch.requeue_task(task.get_slice(count))
            task = task.get_slice(0, count)
        if not new_keys:
            return self.look_up_genome(worker, pending_batch, task, first_key)
        self._keys_by_worker[worker] = new_keys
        return task

    def list_keys(self, task: EvaluationTask, generation: int) -> list[bytes]:
        assert self._cache is not None
        return list(self._cache.compute_keys(task, generation, len(task.genomes)))

    def mark_speculative(self, task: EvaluationTask, generation: int) -> None:
        if self._cache is not None:
            self._cache.mark_speculative(task, generation)

    def reserve_new_keys(self, workers: Iterable[str], keys: list[bytes]) -> bool:
        """Give one key to each of the first `workers`, if all keys are distinct and unknown."""
        assert self._cache is not None
        waiting_tasks = dict.fromkeys(keys, ())
        is_repeated = len(waiting_tasks) < len(keys) or any(
            map(self._waiting_tasks.__contains__, keys)
        )
        if is_repeated or self._cache.contains_any(keys):
            return False
        self._waiting_tasks.update(waiting_tasks)
        self._keys_by_worker.update(zip(workers, zip(keys, strict=True), strict=False))
        return True

    def look_up_genome(
        self, worker: str, pending_batch: PendingBatch, task: EvaluationTask, key: bytes
    ) -> EvaluationTask | CacheHit | None:
        """Act as `look_up_task` for a task of one genome, whose cache key is `key`."""
        cache = self._cache
        assert cache is not None
        if key in cache:
            return CacheHit(task, cache.read_result(task, [key]))
        if key in self._waiting_tasks:
            self._waiting_tasks[key] += ((pending_batch, task),)
            return None
        self._waiting_tasks[key], self._keys_by_worker[worker] = (), (key,)
        return task

    def release_keys(self, worker: str) -> list[PendingBatch]:
        """Requeue the tasks that waited for the genomes of `worker`, and return their batches."""
        return self._requeue_waiting_tasks(self._keys_by_worker.pop(worker, ()))

    def have_keys(self, workers: list[str]) -> bool:
        """Return whether the task of each of `workers` was looked up."""
        return all(map(self._keys_by_worker.__contains__, workers))

    def release_single_keys(self, workers: list[str]) -> tuple[list[bytes], list[PendingBatch]]:
        """Act as `release_keys` for workers that have one genome each. Return its key too."""
        keys = list(itertools.chain.from_iterable(map(self._keys_by_worker.pop, workers)))
        return keys, self._requeue_waiting_tasks(keys)

    def record_evaluations(
        self, evaluations: list[CompletedEvaluation], batches: list[Batch], keys: list[bytes]
    ) -> list[EvaluationRecord]:
        """Record evaluations whose keys came from `release_single_keys`."""
        assert self._cache is not None
        seconds = sum([evaluation.task_seconds for evaluation in evaluations])
        self._cost_model.record_duration(len(evaluations), seconds)
        return self._cache.record_evaluations(evaluations, batches, keys)

    def on_result(
        self,
        task: EvaluationTask | FusedTask,
        generation: int,
        result: TaskResult,
        event: TaskCompleted,
    ) -> None:
        """Record all of `result` while lookups are enabled, and otherwise its slow rows."""
        keys = self._keys_by_worker.get(event.worker)
        is_looked_up = keys is not None or self.is_enabled
        if not (is_looked_up or result.metadata or event.seconds >= EXPENSIVE_SECONDS):
            return
        for entry in result.metadata.values():
            if entry.seconds:
                self._cost_model.record_slow_evaluations(entry.seconds)
        # The keys of the lookup are still valid unless the evaluation has repaired a genome.
        if keys and isinstance(task, EvaluationTask) and _are_equal(task.genomes, result.genomes):
            assert self._cache is not None
            self._cache.record_result(task, generation, result, event.seconds, event.worker, keys)
            return
        count = len(result.genomes)
        slow_rows = [row for row, entry in result.metadata.items() if entry.seconds]
        if is_looked_up or (event.seconds >= EXPENSIVE_SECONDS * count and not slow_rows):
            spans = [(0, count)]
        else:
            spans = [(row, row + 1) for row in slow_rows]
        for start, stop in spans:
            rows = result.get_slice(start, stop)
            evaluation_task = EvaluationTask(task.island, task.stream.advance(start), rows.genomes)
            self.record_result(evaluation_task, generation, rows, event.seconds, event.worker)

    def _requeue_waiting_tasks(self, keys: Iterable[bytes]) -> list[PendingBatch]:
        pending_batches = []
        for waiting_tasks in filter(None, map(self._waiting_tasks.pop, keys)):
            for pending_batch, task in waiting_tasks:
                pending_batch.requeue_task(task)
                pending_batches.append(pending_batch)
        return pending_batches


def _are_equal(first: Array, second: Array) -> bool:
    if is_lazy(first):  # no repair changes them, but a slow evaluation can end their task early
        return len(first) == len(second)
    return first.tobytes() == second.tobytes()


def discard_result(*_: object) -> None:
    """Act as the `ResultSink` of a run without a cache."""
