"""The half of the scheduler that selects a task for each idle worker.

If all workers are idle, it may start a segment (`segments.py`), which takes all islands.
Otherwise it gives each idle worker the first of these that is available:

1. A check of the fitness function (`checks/`).
2. The next task of a pending batch, without the genomes that `CacheLookup` can resolve.
3. Whole islands, if the `IslandOffloader` expects that to be faster.
4. The first task of a new batch from the `BatchSource`. With many workers, an asynchronous run
   starts that before the pending genomes run out.

A new batch may be slow, as with a model fit. It is then deferred to a call that has neither events
nor other tasks, so that the caller can first save those results and submit those tasks.

The `CostModel` decides the size of a task. No decision here changes a synchronous run's result.
"""

import math
from collections import deque

from skerry.coordinator.engine.batch import Batch
from skerry.coordinator.engine.batch_sources import BatchSource
from skerry.coordinator.engine.batch_table import BatchTable
from skerry.coordinator.engine.cache_lookup import CacheHit, CacheLookup
from skerry.coordinator.engine.checks.failure_monitor import FailureMonitor
from skerry.coordinator.engine.checks.references import Checker
from skerry.coordinator.engine.checks.verifier import Verifier
from skerry.coordinator.engine.cost_model import CostModel
from skerry.coordinator.engine.offloading import IslandOffloader
from skerry.coordinator.engine.pending_batch import PendingBatch
from skerry.coordinator.engine.result_router import ResultRouter
from skerry.coordinator.engine.steady_state import SteadyStateSource
from skerry.shared.random_streams import Stream
from skerry.shared.tasks import (
    BatchTask,
    EvaluationTask,
    VerificationTask,
    WorkerTask,
)

Assignment = tuple[str, WorkerTask]
"""A worker, and the task to submit to it."""


class Dispatcher:
    """Assigns tasks to workers. The `Scheduler` updates the attributes when an event occurs.

    Attributes:
        is_remote: For each live worker, whether a task costs a round trip.
        running_tasks: The task of each busy worker, unless that is a check.
        running_checks: For each worker that runs a check, the `Checker` that requested it.
        idle_workers: The other workers, in the order in which they get a task.
    """

    def __init__(
        self,
        source: BatchSource,
        cost_model: CostModel,
        cache_lookup: CacheLookup,
        batches: BatchTable,
        router: ResultRouter,
        offloader: IslandOffloader | None,
        failure_monitor: FailureMonitor | None,
        verifier: Verifier | None,
    ) -> None:
        self.is_remote: dict[str, bool] = {}
        self.running_tasks: dict[str, WorkerTask] = {}
        self.running_checks: dict[str, Checker] = {}
        self.idle_workers: deque[str] = deque()
        self._source = source
        self._cost_model = cost_model
        self._cache_lookup = cache_lookup
        self._batches = batches
        self._router = router
        self._offloader = offloader
        self._failure_monitor = failure_monitor
        self._verifier = verifier
        self._engine_config = source.run_state.engine_config
        self._max_batches_without_task = (
            self._engine_config.total_population_size
            if self._engine_config.is_asynchronous
            else math.inf
        )
        """An asynchronous source has batches beyond its epoch. If the cache resolves them all, the
        driver must still get to test the termination criteria."""
        self._steady_state = source if isinstance(source, SteadyStateSource) else None

    @property
    def busy_count(self) -> int:
        return len(self.running_tasks) + len(self.running_checks)

    @property
    def remaining_failures(self) -> float:
        """The further consecutive failures that end the run, or infinity without a streak."""
        monitor = self._failure_monitor
        return monitor.remaining_failures if monitor and monitor.consecutive_failures else math.inf

    def assign_tasks(
        self, allows_new_batches: bool, has_events: bool
    ) -> tuple[list[Assignment], bool]:
        """Return a task for each idle worker that can have one, and whether a batch is deferred."""
        verifier = self._verifier
        assignments = self._assign_checks() or self._assign_segment(allows_new_batches)
        is_batch_slow, has_deferred_batch = self._engine_config.has_model, False
        if self._steady_state:
            self._steady_state.worker_count = len(self.is_remote)
            if allows_new_batches and not (verifier and verifier.is_exclusive):
                self._breed_in_advance(self._steady_state, assignments)
        while self.idle_workers and not (verifier and verifier.is_exclusive):
            if self._batches.dispatchable and self._assign_single_evaluations(assignments):
                continue
            is_deferred = is_batch_slow and (has_events or bool(assignments))
            task = self._take_next_task(
                self.idle_workers[0], allows_new_batches and not is_deferred
            )
            if task is None:
                has_deferred_batch = is_deferred
                break
            worker = self.idle_workers.popleft()
            self.running_tasks[worker] = task
            assignments.append((worker, task))
        if verifier:
            verifier.on_busy(self.busy_count)
        return assignments, has_deferred_batch

    def _assign_checks(self) -> list[Assignment]:
        verifier, failure_monitor = self._verifier, self._failure_monitor
        assignments: list[Assignment] = []
        if verifier and verifier.has_checks:
            for worker in list(self.idle_workers):
                if check := verifier.get_next_check(worker, self.busy_count):
                    assignments.append(self._start_check(worker, verifier, check))
        if failure_monitor and failure_monitor.consecutive_failures and self.idle_workers:
            check = failure_monitor.get_next_check()
            if check:
                assignments.append(self._start_check(self.idle_workers[0], failure_monitor, check))
        return assignments

    def _assign_segment(self, allows_new_batches: bool) -> list[Assignment]:
        """Give all islands to the workers for many epochs, if nothing else is in progress."""
        offloader, workers = self._offloader, self.idle_workers
        if not (offloader and offloader.segments and allows_new_batches) or self.busy_count:
            return []
        if self._cache_lookup.is_enabled or not (workers and all(self.is_remote.values())):
            return []
        assignments: list[Assignment] = [*offloader.create_segment_tasks(list(workers))]
        self.running_tasks.update(assignments)
        unused_workers = [name for name in workers if name not in self.running_tasks]
        workers.clear()
        workers.extend(unused_workers)
        return assignments

    def _start_check(self, worker: str, checker: Checker, check: VerificationTask) -> Assignment:
        self.idle_workers.remove(worker)
        self.running_checks[worker] = checker
        return worker, check

    def _breed_in_advance(self, source: SteadyStateSource, assignments: list[Assignment]) -> None:
        """Start variation tasks until there are offspring for the idle workers, and a reserve."""
        if source.chunk_size == 1 or self.remaining_failures <= 0:
            return
        idle_workers = self.idle_workers
        ready_count = self._batches.count_ready_tasks()
        while idle_workers:
            shortage = len(idle_workers) - ready_count - self._batches.spare_task_count
            if shortage + source.chunk_size // 2 <= 0 or (batch := source.ask(shortage)) is None:
                return
            pending = self._add_new_batch(batch)
            task = pending.take_next_task(pending.size, needs_cache_lookup=True)
            assert task
            del self._batches.dispatchable[pending]
            self._start_task(pending, task, assignments)

    def _assign_single_evaluations(self, assignments: list[Assignment]) -> bool:
        """Give the idle workers one genome each from the first batch, with one cache lookup.

        Returns:
            False if the next task is of another kind.
        """
        pending, lookup = next(iter(self._batches.dispatchable)), self._cache_lookup
        if (
            self._engine_config.requires_full_batch
            or not lookup.is_enabled
            or not self._needs_single_evaluations(lookup.is_persistent)
            or self.remaining_failures <= 0
        ):
            return False
        if (task := pending.take_new_evaluations(len(self.idle_workers))) is None:
            return False
        idle_workers, tasks = self.idle_workers, _split_rows(task)
        keys = lookup.list_keys(task, pending.generation)
        if len(tasks) > 1 and lookup.reserve_new_keys(idle_workers, keys):
            started = [(idle_workers.popleft(), task) for task in tasks]
            self.running_tasks.update(started)
            self._batches.on_evaluations_started([worker for worker, _ in started], pending)
            assignments += started
            return True
        for task, key in zip(tasks, keys, strict=True):
            found = lookup.look_up_genome(idle_workers[0], pending, task, key)
            if found is task:
                self._start_task(pending, task, assignments)
            elif isinstance(found, CacheHit):
                self._router.add_result(pending, task, found.result, is_cached=True)
        return True

    def _start_task(
        self, pending: PendingBatch, task: BatchTask, assignments: list[Assignment]
    ) -> None:
        worker = self.idle_workers.popleft()
        self.running_tasks[worker] = task
        self._batches.on_task_started(worker, pending, task)
        assignments.append((worker, task))

    def _take_next_task(self, worker: str, allows_new_batches: bool) -> WorkerTask | None:
        is_remote, uses_cache = self.is_remote[worker], self._cache_lookup.is_enabled
        size = self._compute_task_size(is_remote, uses_cache and self._cache_lookup.is_persistent)
        new_batch_count = 0
        while (remaining_failures := self.remaining_failures) > 0:
            if not self._batches.dispatchable:
                if not allows_new_batches or new_batch_count >= self._max_batches_without_task:
                    return None
                new_batch_count += 1
                if self._offloader and not uses_cache:
                    worker_count, idle_count = len(self.is_remote), len(self.idle_workers)
                    island_task = self._offloader.create_task(worker_count, idle_count, is_remote)
                    if island_task:
                        return island_task
                if (batch := self._ask_source()) is None:
                    return None
                self._add_new_batch(batch)
            pending = next(iter(self._batches.dispatchable))
            size = size if size < remaining_failures else int(remaining_failures)
            task = pending.take_next_task(size, uses_cache)
            if task is None:
                del self._batches.dispatchable[pending]
            elif uses_cache and isinstance(task, EvaluationTask):
                task = self._look_up_task(worker, pending, task)
            if task:
                self._batches.on_task_started(worker, pending, task)
                return task
        return None

    def _ask_source(self) -> Batch | None:
        idle_count = len(self.idle_workers)
        if self._steady_state and self._cost_model.is_expensive:
            idle_count -= self._batches.spare_task_count
        return self._source.ask(idle_count) if idle_count > 0 else None

    def _look_up_task(
        self, worker: str, pending: PendingBatch, task: EvaluationTask
    ) -> EvaluationTask | None:
        found = self._cache_lookup.look_up_task(worker, pending, task)
        if isinstance(found, CacheHit):
            self._router.add_result(pending, found.task, found.result, is_cached=True)
            return None
        return found

    def _compute_task_size(self, is_remote: bool, is_stored: bool) -> int:
        if not is_remote:
            return self._cost_model.compute_inline_task_size(is_stored)
        if self._needs_single_evaluations(is_stored):
            return 1
        # An asynchronous run has a pending batch for each worker.
        batches = self._batches.dispatchable if self._steady_state else self._batches.pending
        undispatched_count = sum(pending.undispatched_count for pending in batches)
        return self._cost_model.compute_remote_task_size(
            undispatched_count + self._source.count_ready_offspring(),
            len(self.is_remote),
            len(self.idle_workers),
            is_stored,
        )

    def _needs_single_evaluations(self, is_stored: bool) -> bool:
        if self._steady_state and self._cost_model.is_expensive:
            return True  # each result is told as soon as it exists
        is_remote = self.is_remote[self.idle_workers[0]]
        return is_remote and self._cost_model.needs_single_evaluations(is_stored)

    def _add_new_batch(self, batch: Batch) -> PendingBatch:
        is_streamed = self._steady_state is not None and self._steady_state.is_streamed(batch)
        return self._batches.add_batch(
            PendingBatch(self._engine_config, batch.generation, batch, is_streamed)
        )


def _split_rows(task: EvaluationTask) -> list[EvaluationTask]:
    island, (root_key, start), genomes = task.island, task.stream, task.genomes
    if len(genomes) == 1:
        return [task]
    create_tuple = tuple.__new__  # twice as fast as the constructor of a NamedTuple
    return [
        EvaluationTask(
            island, create_tuple(Stream, (root_key, start + row)), genomes[row : row + 1]
        )
        for row in range(len(genomes))
    ]
