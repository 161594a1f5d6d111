"""The scheduler's pending batches, indexed so that no step takes time that is linear in them."""

import math

from skerry.coordinator.engine.batch import Batch
from skerry.coordinator.engine.island import Island
from skerry.coordinator.engine.pending_batch import PendingBatch, count_task_genomes
from skerry.coordinator.engine.run_state import RunState
from skerry.shared.tasks import BatchTask, TaskResult, VariationTask


class BatchTable:
    """Each dict of batches is an ordered set.

    Attributes:
        pending: The batches that lack a score.
        dispatchable: Those that may have a task to send.
        partial: Those that hold results.
        evaluating_count: The genomes of the running evaluation tasks and fused tasks.
        spare_task_count: The tasks that the running variation tasks will supply, beyond one for
            each of their own workers.
    """

    def __init__(self, run_state: RunState) -> None:
        self.pending: dict[PendingBatch, None] = {}
        self.dispatchable: dict[PendingBatch, None] = {}
        self.partial: dict[PendingBatch, None] = {}
        self.evaluating_count = self.spare_task_count = 0
        self._run_state = run_state
        self._task_size = run_state.engine_config.required_batch_size or 1
        self._batch_by_worker: dict[str, PendingBatch] = {}

    def add_batch(self, pending: PendingBatch) -> PendingBatch:
        self.pending[pending] = self.dispatchable[pending] = None
        return pending

    def mark_dispatchable(self, pending: PendingBatch) -> None:
        if pending in self.pending:
            self.dispatchable[pending] = None

    def on_scored(self, pending: PendingBatch) -> None:
        """Call this when scores were added to `pending`. A complete batch is removed."""
        if not pending.unscored_count:
            del self.pending[pending]
            self.dispatchable.pop(pending, None)
            self.partial.pop(pending, None)
            return
        if pending.undispatched_count:
            self.dispatchable[pending] = None
        if not pending.is_streamed:
            self.partial[pending] = None

    def on_task_started(self, worker: str, pending: PendingBatch, task: BatchTask) -> None:
        self._batch_by_worker[worker] = pending
        self._count_task(task, 1)

    def on_evaluations_started(self, workers: list[str], pending: PendingBatch) -> None:
        """Act as `on_task_started` for tasks of one genome."""
        self._batch_by_worker.update(dict.fromkeys(workers, pending))
        self.evaluating_count += len(workers)

    def are_streamed(self, workers: list[str]) -> bool:
        """Return whether the task of each of `workers` is of a pending and streamed batch."""
        return all(
            pending and pending.is_streamed and pending in self.pending
            for pending in set(map(self._batch_by_worker.get, workers))
        )

    def on_evaluations_streamed(self, workers: list[str]) -> list[Batch]:
        """Act as `on_task_ended`, `PendingBatch.add_result` and `on_scored`, for tasks of one
        genome, and return the batch of each."""
        batches = []
        for pending in map(self._batch_by_worker.pop, workers):
            assert pending.batch
            batches.append(pending.batch)
            pending.unscored_count -= 1
            if not pending.unscored_count:
                self.on_scored(pending)
        self.evaluating_count -= len(workers)
        return batches

    def on_task_ended(self, worker: str, task: BatchTask) -> PendingBatch:
        """Return the task's batch, which is no longer pending if its epoch was aborted."""
        self._count_task(task, -1)
        return self._batch_by_worker.pop(worker)

    def remove_batches(self) -> list[tuple[Batch, TaskResult]]:
        """Remove all batches, and return the results that they hold."""
        results = [(entry.batch, entry.pop_results()) for entry in self.partial if entry.batch]
        for batches in (self.pending, self.dispatchable, self.partial):
            batches.clear()
        return results

    def count_ready_tasks(self) -> int:
        """Return how many workers the undispatched genomes of an expensive fitness can occupy."""
        genome_count = sum([pending.undispatched_count for pending in self.dispatchable])
        return math.ceil(genome_count / self._task_size)

    def preview_islands(self) -> list[Island]:
        """Return the islands, with the held results counted in their statistics."""
        islands = list(self._run_state.islands)
        for pending in self.partial:
            if pending.batch:
                index = pending.batch.island.index
                islands[index] = self._run_state.preview_island(islands[index], pending.results)
        return islands

    def _count_task(self, task: BatchTask, sign: int) -> None:
        if isinstance(task, VariationTask):
            self.spare_task_count += sign * (math.ceil(len(task.proposal) / self._task_size) - 1)
        else:
            self.evaluating_count += sign * count_task_genomes(task)
