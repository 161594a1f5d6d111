"""The scheduler: a state machine that takes pool events and returns tasks. It does no I/O.

`handle_events` first applies the events:

- A worker joined: it is idle.
- A task completed: its result goes into its `PendingBatch`. A batch with all of its scores is told
  to the `BatchSource`, which advances the algorithm. An asynchronous run streams each expensive
  result to it instead.
- A worker was lost: its task is queued again, and is split if that recurs.

It then takes the tasks for the idle workers from the `Dispatcher`.
"""

import enum
from collections.abc import Sequence

from skerry.coordinator.engine.batch_sources import BatchSource, GenerationalSource
from skerry.coordinator.engine.batch_table import BatchTable
from skerry.coordinator.engine.cache_lookup import CacheLookup, discard_result
from skerry.coordinator.engine.checks.failure_monitor import FailureMonitor
from skerry.coordinator.engine.checks.verifier import Verifier
from skerry.coordinator.engine.cost_model import CostModel
from skerry.coordinator.engine.dispatcher import Assignment, Dispatcher
from skerry.coordinator.engine.evaluation_cache import EvaluationCache
from skerry.coordinator.engine.island import Island
from skerry.coordinator.engine.offloading import IslandOffloader
from skerry.coordinator.engine.pending_batch import PendingBatch
from skerry.coordinator.engine.result_router import ResultRouter
from skerry.coordinator.engine.run_state import RunState
from skerry.coordinator.engine.steady_state import SteadyStateSource
from skerry.shared.population import PENDING, STATUS
from skerry.shared.tasks import (
    BatchTask,
    CompletedEvaluation,
    EvaluationsCompleted,
    EvaluationTask,
    IslandTask,
    PoolEvent,
    TaskCompleted,
    VariationTask,
    WorkerJoined,
    WorkerLost,
)

NODE_FAILURE_WEIGHT = 1 / 8
"""The fraction of a worker's death that the loss of its node counts for. Nodes leave for their
own reasons, but a genome could also take one down."""


class Dispatch(enum.Enum):
    """Which tasks `handle_events` may return."""

    ALL = enum.auto()
    NO_NEW_BATCHES = enum.auto()
    NOTHING = enum.auto()


class Scheduler:
    """Takes the islands through one epoch at a time.

    Attributes:
        is_remote, running_tasks, running_checks: Those of the `Dispatcher`.
        has_deferred_batch: Whether `handle_events` must be called again, without waiting for an
            event, to create a slow batch.
    """

    def __init__(
        self,
        source: BatchSource,
        cost_model: CostModel,
        cache_lookup: CacheLookup,
        offloader: IslandOffloader | None = None,
        failure_monitor: FailureMonitor | None = None,
        verifier: Verifier | None = None,
    ) -> None:
        self.source = source
        self.cost_model = cost_model
        self.offloader = offloader
        self.has_deferred_batch = False
        self._engine_config = source.run_state.engine_config
        self._steady_state = source if isinstance(source, SteadyStateSource) else None
        self._cache_lookup = cache_lookup
        self._verifier = verifier
        self._batches = BatchTable(source.run_state)
        self._router = ResultRouter(source, cost_model, self._batches, failure_monitor)
        self._dispatcher = dispatcher = Dispatcher(
            source,
            cost_model,
            cache_lookup,
            self._batches,
            self._router,
            offloader,
            failure_monitor,
            verifier,
        )
        self.is_remote = dispatcher.is_remote
        self.running_tasks = dispatcher.running_tasks
        self.running_checks = dispatcher.running_checks
        self._idle_workers = dispatcher.idle_workers

    @classmethod
    def create(
        cls,
        run_state: RunState,
        failure_monitor: FailureMonitor,
        allows_offloading: bool = True,
        cache: EvaluationCache | None = None,
        verifier: Verifier | None = None,
    ) -> "Scheduler":
        """Return the scheduler of a run's coordinator."""
        cost_model, engine_config = CostModel(), run_state.engine_config
        sink = cache.record_result if cache else discard_result
        cache_lookup = CacheLookup(cache, cost_model, engine_config.requires_full_batch, sink)
        source: BatchSource
        offloader = None
        if engine_config.is_asynchronous:
            source = SteadyStateSource(run_state, cost_model)
        else:
            source = GenerationalSource(run_state, cost_model)
            if allows_offloading and not run_state.engine_config.has_joint_models:
                offloader = IslandOffloader(source, cost_model, cache_lookup, failure_monitor)
        return cls(source, cost_model, cache_lookup, offloader, failure_monitor, verifier)

    def start_epoch(self) -> None:
        self.source.start_epoch()
        if self.offloader:
            self.offloader.clear_islands()

    def abort_epoch(self) -> None:
        """End the epoch now, and count the results of its incomplete generations."""
        self.source.abort_epoch(self._batches.remove_batches())
        if self.offloader:
            self.offloader.clear_islands()

    def submit_out_of_band(self, generation: int, task: EvaluationTask) -> PendingBatch:
        """Queue an evaluation that is not told to the algorithm. The caller pops its results."""
        return self._batches.add_batch(PendingBatch(self._engine_config, generation, task))

    def handle_events(
        self, events: Sequence[PoolEvent], dispatch: Dispatch = Dispatch.ALL
    ) -> list[Assignment]:
        """Apply `events`, and return a task for each idle worker that can have one."""
        verifier, self.has_deferred_batch = self._verifier, False
        for event in events:
            if verifier:
                verifier.on_event(event)
            if isinstance(event, TaskCompleted):
                self._on_task_completed(event)
            elif isinstance(event, EvaluationsCompleted):
                self._on_evaluations_completed(event.evaluations)
            elif isinstance(event, WorkerJoined):
                self.is_remote[event.worker] = event.is_remote
                self._idle_workers.append(event.worker)
            else:
                self._on_worker_lost(event)
        assignments: list[Assignment] = []
        if dispatch is not Dispatch.NOTHING:
            assignments, self.has_deferred_batch = self._dispatcher.assign_tasks(
                dispatch is Dispatch.ALL, bool(events)
            )
        if self._steady_state:
            self._steady_state.finish_step(may_buffer=bool(events) and dispatch is Dispatch.ALL)
        return assignments

    @property
    def is_epoch_done(self) -> bool:
        return self.source.is_epoch_done or self.has_failed

    @property
    def has_failed(self) -> bool:
        """Whether too many evaluations failed. Failures tend to arrive first, so this waits for
        the running tasks, which can still succeed."""
        return not self.running_tasks and self._dispatcher.remaining_failures <= 0

    @property
    def has_success(self) -> bool:
        """Whether any evaluation has succeeded."""
        if any(island.stats.best_genome is not None for island in self.source.run_state.islands):
            return True
        return any(pending.has_success for pending in self._batches.partial)

    @property
    def busy_count(self) -> int:
        return self._dispatcher.busy_count

    @property
    def buffered_result_count(self) -> int:
        """The finished evaluations of batches that are not complete."""
        return sum(pending.size - pending.unscored_count for pending in self._batches.partial)

    @property
    def in_flight_count(self) -> int:
        """The evaluations that workers are running, without those of island tasks."""
        return len(self.running_checks) + self._batches.evaluating_count

    def preview_islands(self) -> list[Island]:
        """Return the islands, with the buffered results counted in their statistics."""
        return self._batches.preview_islands()

    # Events

    def _on_task_completed(self, event: TaskCompleted) -> None:
        worker = event.worker
        if checker := self.running_checks.pop(worker, None):
            self._idle_workers.append(worker)
            checker.on_check_result(worker, event)
            return
        task = self.running_tasks.pop(worker, None)
        if task is None:  # the worker was already reported as lost
            return
        self._idle_workers.append(worker)
        if isinstance(task, IslandTask):
            assert self.offloader
            partial_generation = self.offloader.on_task_completed(event, self.is_remote[worker])
            if partial_generation is None:
                return
            batch, event = partial_generation
            pending = self._batches.add_batch(
                PendingBatch(self._engine_config, batch.generation, batch)
            )
            task = pending.take_whole_task()
        else:
            pending = self._batches.on_task_ended(worker, task)
        result = event.result
        if isinstance(task, VariationTask):
            if pending.is_streamed:
                assert self._steady_state and pending.batch
                self._steady_state.on_varied(pending.batch, event.seconds)
        else:
            # After a slow evaluation, which has metadata, a task can leave its last rows pending.
            if result.metadata and result.scores.item(-1, STATUS) == PENDING:
                result = pending.requeue_pending_rows(task, result)
            self.cost_model.record_duration(len(result.genomes), event.seconds)
            self._cache_lookup.on_result(task, pending.generation, result, event)
            if self._verifier:
                self._verifier.on_result(task, result, worker)
            for waiting in self._cache_lookup.release_keys(worker):
                self._batches.mark_dispatchable(waiting)
        self._router.add_result(pending, task, result)

    def _on_evaluations_completed(self, evaluations: list[CompletedEvaluation]) -> None:
        """Stream the evaluations that need nothing else as records, which hold no arrays."""
        # After this success, further ones tell the failure monitor and the verifier nothing new.
        self._on_task_completed(evaluations[0].create_event())
        evaluations, lookup = evaluations[1:], self._cache_lookup
        workers = [evaluation.worker for evaluation in evaluations]
        if not (workers and self._batches.are_streamed(workers) and lookup.have_keys(workers)):
            for evaluation in evaluations:
                self._on_task_completed(evaluation.create_event())
            return
        assert self._steady_state
        for worker in workers:
            del self.running_tasks[worker]
        self._idle_workers += workers
        keys, waiting_batches = lookup.release_single_keys(workers)
        for waiting in waiting_batches:
            self._batches.mark_dispatchable(waiting)
        batches = self._batches.on_evaluations_streamed(workers)
        records = lookup.record_evaluations(evaluations, batches, keys)
        indices = [record.offspring_index for record in records]
        self._steady_state.add_results(zip(batches, indices, records, strict=True))

    def _on_worker_lost(self, event: WorkerLost) -> None:
        worker = event.worker
        if self.is_remote.pop(worker, None) is None:
            return
        task = self.running_tasks.pop(worker, None)
        if checker := self.running_checks.pop(worker, None):
            checker.on_check_result(worker, None)
        elif task is None:
            self._idle_workers.remove(worker)
        elif isinstance(task, IslandTask):
            assert self.offloader
            self.offloader.on_task_lost(task)
        else:
            self._on_task_lost(worker, task, NODE_FAILURE_WEIGHT if event.is_node_failure else 1)

    def _on_task_lost(self, worker: str, task: BatchTask, weight: float) -> None:
        pending = self._batches.on_task_ended(worker, task)
        for waiting in self._cache_lookup.release_keys(worker):
            self._batches.mark_dispatchable(waiting)
        if crash := pending.on_task_lost(task, weight):
            assert isinstance(task, EvaluationTask)
            if self._cache_lookup.is_enabled:
                self._cache_lookup.record_result(task, pending.generation, crash, None, worker)
            self._router.add_result(pending, task, crash)
        self._batches.mark_dispatchable(pending)
