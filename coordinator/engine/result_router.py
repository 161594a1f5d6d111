"""The path of a result, from a worker or the cache, into its batch and on to the `BatchSource`."""

from skerry.coordinator.engine.batch_sources import BatchSource
from skerry.coordinator.engine.batch_table import BatchTable
from skerry.coordinator.engine.checks.failure_monitor import FailureMonitor
from skerry.coordinator.engine.cost_model import CostModel
from skerry.coordinator.engine.pareto_archive import compute_archive_limit
from skerry.coordinator.engine.pending_batch import PendingBatch
from skerry.coordinator.engine.steady_state import SteadyStateSource
from skerry.shared.tasks import (
    BatchTask,
    TaskResult,
    VariationTask,
)


class ResultRouter:
    def __init__(
        self,
        source: BatchSource,
        cost_model: CostModel,
        batches: BatchTable,
        failure_monitor: FailureMonitor | None,
    ) -> None:
        self._source = source
        self._cost_model = cost_model
        self._batches = batches
        self._failure_monitor = failure_monitor
        self._engine_config = source.run_state.engine_config

    def add_result(
        self, pending: PendingBatch, task: BatchTask, result: TaskResult, is_cached: bool = False
    ) -> None:
        """Add `result` to `pending`, and tell the batch once it is complete, or stream it."""
        if pending not in self._batches.pending:  # its epoch was aborted
            return
        pending.add_result(task, result)
        batch = pending.batch  # None for an out-of-band evaluation
        if result.scores is None:
            self._batches.dispatchable[pending] = None
            return
        if batch and self._engine_config.objective_count > 1:
            batch.island.archive_limit = compute_archive_limit(
                self._cost_model.is_expensive_overall, len(self._engine_config.algorithms)
            )
        if batch and self._failure_monitor:
            assert not isinstance(task, VariationTask)
            self._failure_monitor.on_result(task, result, is_cached)
        if pending.is_streamed:
            assert isinstance(self._source, SteadyStateSource) and batch
            self._source.add_results([(batch, task.stream.offspring_index, result)])
        self._batches.on_scored(pending)
        if batch and not (pending.unscored_count or pending.is_streamed):
            self._source.tell(batch, pending.pop_results())
