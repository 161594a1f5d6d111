"""The division of one batch into tasks, the collection of their results, and crash isolation."""

from collections import deque

from skerry.coordinator.engine.batch import Batch
from skerry.coordinator.engine.config import EngineConfig
from skerry.coordinator.engine.fidelity_budget import remove_pruned_rows
from skerry.shared.errors import WorkerError
from skerry.shared.population import CRASHED, OK, STATUS, allocate_scores, mark_failed
from skerry.shared.tasks import (
    BatchTask,
    EvaluationMetadata,
    EvaluationTask,
    FusedTask,
    TaskResult,
    VariationTask,
)

MAX_LOSSES_BEFORE_SPLIT = 2
MAX_LOSSES = 3
"""Worker deaths after which a task that cannot be split any further is taken to be the cause."""
MAX_FUSED_OVERSIZE = 1.25
"""A variation batch that exceeds the requested task size by more is evaluated in several tasks."""


def count_task_genomes(task: BatchTask) -> int:
    return len(task.genomes if isinstance(task, EvaluationTask) else task.proposal)


class PendingBatch:
    """A batch between `RunState.ask` and `RunState.tell`.

    Args:
        engine_config: The run's constants.
        generation: The generation under which the evaluations are cached and stored.
        work: A batch from `RunState.ask`, or an out-of-band evaluation, which belongs to none.
        is_streamed: Whether the caller passes on each result, so that none is kept here.

    Attributes:
        batch: None for an out-of-band evaluation.
        undispatched_count: The genomes whose evaluation has not been sent to a worker yet.
        unscored_count: The genomes without a score.
    """

    def __init__(
        self,
        engine_config: EngineConfig,
        generation: int,
        work: Batch | EvaluationTask,
        is_streamed: bool = False,
    ) -> None:
        self.generation = generation
        self.is_streamed = is_streamed
        self._engine_config = engine_config
        self._evaluation_tasks: deque[EvaluationTask] = deque()
        self._retry_tasks: deque[BatchTask] = deque()
        self._loss_counts: dict[tuple[type, int, int], float] = {}
        self._suspect_indices: set[int] = set()
        """The first offspring index of each fused task that kept killing its workers."""
        self._results: dict[int, TaskResult] = {}
        """By the offspring index of their first row."""
        self._previewed_results: list[TaskResult] = []
        self._previewed_count = 0
        self.batch: Batch | None
        if isinstance(work, Batch):
            self.batch, self.size = work, len(work.proposal)
            self._varied_count = 0
            if work.has_final_genomes:
                self._varied_count, genomes = self.size, work.proposal.parents
                self._evaluation_tasks.append(
                    EvaluationTask(work.island.index, work.stream, genomes)
                )
        else:
            self.batch, self.size = None, len(work.genomes)
            self._varied_count = self.size
            self._evaluation_tasks.append(work)
        self.undispatched_count = self.unscored_count = self.size

    @property
    def results(self) -> list[TaskResult]:
        """The results in their order of arrival. Each call joins those that are new."""
        if new_results := list(self._results.values())[self._previewed_count :]:
            self._previewed_results.append(TaskResult.join(new_results))
            self._previewed_count += len(new_results)
        return self._previewed_results

    @property
    def has_success(self) -> bool:
        results = self.results
        if fidelity := self._engine_config.fidelity:
            results = [remove_pruned_rows(result, fidelity) for result in results]
        return any((result.population.scores[:, STATUS] == OK).any() for result in results)

    def take_next_task(self, size: int, needs_cache_lookup: bool) -> BatchTask | None:
        """Return a task of about `size` evaluations, or None if none can be sent now.

        With `needs_cache_lookup`, the genomes must return to the coordinator before evaluation.
        """
        if self._retry_tasks:
            return self._retry_tasks.popleft()
        batch_size = self._engine_config.batch_size
        requires_full_batch = self._engine_config.requires_full_batch
        if self._evaluation_tasks:
            return self._take_evaluation_task(batch_size if requires_full_batch else size)
        start, count = self._varied_count, self.size - self._varied_count
        if not count or self.batch is None:
            return None
        if size < count and not self.is_streamed:
            count = min(count, max(1, round(size / batch_size)) * batch_size)
        self._varied_count += count
        island_index, stream, proposal = (
            self.batch.island.index,
            self.batch.stream,
            self.batch.proposal,
        )
        if count < self.size:
            stream, proposal = stream.advance(start), proposal.get_slice(start, start + count)
        if needs_cache_lookup or (not requires_full_batch and count > MAX_FUSED_OVERSIZE * size):
            return VariationTask(island_index, stream, proposal)
        self.undispatched_count -= count
        return FusedTask(island_index, stream, proposal)

    def take_new_evaluations(self, max_count: int) -> EvaluationTask | None:
        """Return genomes that are ready for their first evaluation, unless a retry is due."""
        if self._retry_tasks or not self._evaluation_tasks:
            return None
        return self._take_evaluation_task(max_count)

    def take_whole_task(self) -> EvaluationTask | FusedTask:
        """Return the task for all of a new batch, of which no other task has been taken."""
        assert self.batch
        self._evaluation_tasks.clear()
        self._varied_count, self.undispatched_count = self.size, 0
        return self.batch.create_task()

    def requeue_task(self, task: EvaluationTask) -> None:
        """Make a task that was not run the next one to be taken."""
        self._retry_tasks.appendleft(task)

    def requeue_pending_rows(
        self, task: EvaluationTask | FusedTask, result: TaskResult
    ) -> TaskResult:
        """Queue the rows that a task left PENDING, and return the others."""
        count = int(result.population.scores[:, STATUS].argmin())
        pending = EvaluationTask(task.island, task.stream.advance(count), result.genomes[count:])
        self._evaluation_tasks.appendleft(pending)
        self.undispatched_count += len(pending.genomes)
        return result.get_slice(0, count)

    def add_result(self, task: BatchTask, result: TaskResult) -> None:
        """Store scored genomes, or queue the evaluation of unscored ones."""
        index = task.stream.offspring_index
        if result.scores is not None:
            if not self.is_streamed:
                self._results[index] = result
            self.unscored_count -= len(result.scores)
            return
        evaluation_task = EvaluationTask(task.island, task.stream, result.genomes)
        if index in self._suspect_indices:
            # Splitting a full batch can change its scores, so it is first retried whole.
            self._split_task(evaluation_task, self._engine_config.required_batch_size or 1)
        else:
            self._evaluation_tasks.append(evaluation_task)

    def on_task_lost(self, task: BatchTask, weight: float) -> TaskResult | None:
        """Retry a task whose worker died. If that recurs, split the task to isolate the cause.

        Args:
            task: The lost task.
            weight: The fraction of one death that this loss counts for.

        Returns:
            The result to add, once a single genome is found to be the cause.

        Raises:
            WorkerError: If variation keeps killing workers.
        """
        genome_count = count_task_genomes(task)
        key = (type(task), task.stream.offspring_index, genome_count)
        loss_count = self._loss_counts[key] = self._loss_counts.get(key, 0) + weight
        is_divisible = isinstance(task, FusedTask) or (
            isinstance(task, EvaluationTask) and genome_count > 1
        )
        if loss_count < (MAX_LOSSES_BEFORE_SPLIT if is_divisible else MAX_LOSSES):
            self._retry_tasks.append(task)
        elif isinstance(task, FusedTask):
            self._suspect_indices.add(task.stream.offspring_index)
            self._retry_tasks.append(VariationTask(task.island, task.stream, task.proposal))
        elif isinstance(task, VariationTask):
            raise WorkerError("three workers in a row died in crossover, mutation or repair")
        elif is_divisible:
            batch_size = self._engine_config.batch_size
            self._split_task(task, batch_size if genome_count > batch_size else 1)
        else:
            scores = allocate_scores(1, self._engine_config.objective_count)
            mark_failed(scores, 0, CRASHED)
            metadata = EvaluationMetadata(cause="its worker died, three times")
            return TaskResult(task.genomes, scores, {0: metadata})
        return None

    def pop_results(self) -> TaskResult:
        """Remove the results, of which there must be some, and join them by offspring index."""
        results, self._results = self._results, {}
        self._previewed_results, self._previewed_count = [], 0
        if len(results) == 1:
            return results.popitem()[1]
        return TaskResult.join([results[index] for index in sorted(results)])

    def _take_evaluation_task(self, size: int) -> EvaluationTask:
        task = self._evaluation_tasks.popleft()
        if size < len(task.genomes):
            self._evaluation_tasks.appendleft(task.get_slice(size))
            task = task.get_slice(0, size)
        self.undispatched_count -= len(task.genomes)
        return task

    def _split_task(self, task: EvaluationTask, size: int) -> None:
        starts = range(0, len(task.genomes), size)
        self._retry_tasks.extend(task.get_slice(start, start + size) for start in starts)
