"""The batches of an asynchronous run, and the end of its epochs.

An ask and a tell each take time that is linear in the population. If one of each for every
evaluation would saturate the coordinator, they handle a chunk of offspring instead: the scheduler
keeps part of a chunk bred in advance, and results are buffered until the next ask.
"""

import math
import time
from collections import deque
from collections.abc import Iterable, Sequence

from skerry.coordinator.engine.batch import Batch
from skerry.coordinator.engine.batch_sources import BatchSource
from skerry.coordinator.engine.cost_model import CostModel
from skerry.coordinator.engine.fidelity_budget import compute_remaining_budgets
from skerry.coordinator.engine.island import Island
from skerry.coordinator.engine.result_buffer import BufferedResult, ResultBuffer, join_results
from skerry.coordinator.engine.run_state import RunState
from skerry.coordinator.selection import ranking
from skerry.shared.algorithm import (
    ModelBasedAlgorithm,
    has_batch_survival,
    has_rivals,
    is_model_based,
)
from skerry.shared.population import Array
from skerry.shared.random_streams import Stream
from skerry.shared.tasks import TaskResult

WORKERS_PER_CHUNK_OFFSPRING = 32
"""Limits a chunk, whose offspring have older parents than single ones would. Several objectives,
whose survival is slower, allow twice that size."""
ALGORITHM_TIME_FRACTION = 0.15
"""The part of the coordinator's time that asks and tells may take before chunks grow."""
VARIATION_TASK_SECONDS = 0.0002
"""The coordinator's time to send a variation task and to receive its genomes."""
MAX_VARIATION_FRACTION = 0.02
"""The duration of one variation task, for which many workers may wait, relative to an
evaluation."""
ROWS_PER_RIVAL = 16
"""Limits a tell, because `rivals` sees only the population from before all of its offspring."""
_DECAY = 0.7
"""The weight that earlier measurements keep in a moving average, for each new one."""


class SteadyStateSource(BatchSource):
    """Asks the islands in turn whenever a worker needs an offspring.

    An epoch is one generation, and pending batches carry over into the next one.

    Attributes:
        worker_count: The live workers, which the scheduler sets.
        chunk_size: The tasks that an ask supplies, unless more workers wait.
    """

    def __init__(self, run_state: RunState, cost_model: CostModel) -> None:
        super().__init__(run_state, cost_model)
        self.worker_count = 0
        self.chunk_size = 1
        self._ask_count = 0
        self._pending_count = 0
        """Genomes that were asked for and not told."""
        self._remaining_count = 0.0
        """Genomes that the budget still allows asking for."""
        self._queued_batches: deque[Batch] = deque()
        """Batches from `RunState.ask_many` that the scheduler has not taken yet."""
        self._pending_genomes: dict[Stream, tuple[int, Array]] = {}
        """The island index and the explicit genomes of each pending batch of a model."""
        self._buffer = ResultBuffer(run_state.engine_config)
        objective_count = run_state.engine_config.objective_count
        self._max_chunk_fraction = min(objective_count, 2) / WORKERS_PER_CHUNK_OFFSPRING
        # Moving averages, and sums with the same decay.
        self._ask_seconds = self._variation_seconds = self._variation_count = 0.0

    def start_epoch(self) -> None:
        self._update_remaining_count()
        self.is_epoch_done = self._is_budget_spent

    def ask(self, idle_count: int) -> Batch | None:
        is_timed = self.worker_count * self._max_chunk_fraction >= 2
        start_time = time.thread_time() if is_timed else 0.0
        self._tell_buffered_results()
        if self._queued_batches:
            return self._queued_batches.popleft()
        if self._remaining_count <= 0:
            return None
        engine_config, islands = self.run_state.engine_config, self.run_state.islands
        island = islands[self._ask_count % len(islands)]
        algorithm = engine_config.algorithms[island.index]
        self._ask_count += 1
        if is_model_based(algorithm):
            self._queue_model_batches(algorithm, island, idle_count)
            return self._queued_batches.popleft()
        if self._cost_model.is_expensive:
            task_count = max(self.chunk_size, math.ceil(idle_count / len(islands)))
            task_size = engine_config.required_batch_size or 1
            max_count = task_size * max(min(task_count, self._variation_limit // task_size), 1)
        else:
            max_count = engine_config.required_batch_size or algorithm.size // 4
        batch = self.run_state.ask(island, max(1, min(max_count, self._remaining_count)))
        self._pending_count += len(batch.proposal)
        self._remaining_count -= len(batch.proposal)
        self._update_chunk_size(time.thread_time() - start_time if is_timed else 0.0)
        return batch

    def is_streamed(self, batch: Batch) -> bool:
        """Return whether each result of a new `batch` goes to `add_results`, and none to `tell`."""
        if batch.stream in self._pending_genomes:
            return len(batch.proposal) == 1
        return self._cost_model.is_expensive

    def on_varied(self, batch: Batch, seconds: float) -> None:
        """Record that one task has created all genomes of a streamed batch."""
        self._variation_seconds = _DECAY * self._variation_seconds + seconds
        self._variation_count = _DECAY * self._variation_count + len(batch.proposal)
        self._buffer.release_parents(batch)

    def add_results(self, results: Iterable[BufferedResult]) -> None:
        """Buffer the scores of parts of streamed batches."""
        self._buffer.add_results(results)

    def finish_step(self, may_buffer: bool) -> None:
        """Tell the buffered results, unless an ask is about to.

        A checkpoint counts every saved result as told, so an epoch ends with an empty buffer.
        """
        is_full = self._buffer.result_count >= 2 * self.chunk_size - 1
        if is_full or not may_buffer or self.is_epoch_done or self._remaining_count <= 0:
            self._tell_buffered_results()

    def tell(self, batch: Batch, result: TaskResult) -> None:
        self._pending_genomes.pop(batch.stream, None)
        self._tell_buffered_results()
        self._tell_batch(batch, result)

    def abort_epoch(self, partial_results: Sequence[tuple[Batch, TaskResult]]) -> None:
        # Partial results are dropped: those of expensive evaluations are streamed.
        self._tell_buffered_results()
        self._pending_count, self.is_epoch_done = 0, True
        self._queued_batches.clear()
        self._pending_genomes.clear()
        self.run_state.finish_first_generation()

    def on_evaluations_reserved(self) -> None:
        self._tell_buffered_results()
        self._update_remaining_count()
        self.is_epoch_done |= self._is_budget_spent

    def _tell_buffered_results(self) -> None:
        if not self._buffer.result_count:
            return
        for entries in self._buffer.take_groups():
            if self._pending_genomes:
                for batch, _, _ in entries:
                    self._pending_genomes.pop(batch.stream, None)
            start = 0
            while start < len(entries):
                stop = start + (self._compute_tell_size(entries[0][0]) if len(entries) > 1 else 1)
                self._tell_batch(*join_results(entries[start:stop]))
                start = stop

    def _compute_tell_size(self, batch: Batch) -> int:
        """Return how many results one tell may take. The history needs each generation's end."""
        engine_config = self.run_state.engine_config
        generation_size = engine_config.total_population_size
        count = generation_size - self._count_told_evaluations() % generation_size
        algorithm = engine_config.algorithms[batch.island.index]
        max_rival_count = algorithm.size // ROWS_PER_RIVAL
        if has_rivals(algorithm) and not has_batch_survival(algorithm):
            count = min(count, max_rival_count)
        return max(count // (engine_config.required_batch_size or 1), 1)

    def _tell_batch(self, batch: Batch, result: TaskResult) -> None:
        self._pending_count -= len(batch.proposal)
        self.is_epoch_done |= self.run_state.tell(batch, result)
        target, best_score = self.run_state.termination.target, batch.island.stats.best_score
        has_reached_target = target is not None and ranking.reaches_target(best_score, target)
        if has_reached_target or self._is_budget_spent:
            self.is_epoch_done = True
            self.run_state.finish_first_generation()

    @property
    def _variation_limit(self) -> int:
        """The offspring that one task may create."""
        if not self._variation_count:
            return 1
        evaluation_seconds = self._cost_model.seconds_per_evaluation
        seconds = max(MAX_VARIATION_FRACTION * evaluation_seconds, 10 * VARIATION_TASK_SECONDS)
        return int(seconds * self._variation_count / max(self._variation_seconds, 1e-9))

    def _update_chunk_size(self, ask_seconds: float) -> None:
        """Take the time of an ask and its tells, or 0 if there are too few workers for chunks."""
        cost_model, self.chunk_size = self._cost_model, 1
        if self.run_state.engine_config.has_model:  # a fit serves all idle workers anyway
            return
        if not (ask_seconds and cost_model.is_expensive and cost_model.evaluation_count):
            return
        # One measurement can include the compilation of a kernel.
        ask_seconds = min(ask_seconds, 4 * (self._ask_seconds + VARIATION_TASK_SECONDS))
        self._ask_seconds = _DECAY * self._ask_seconds + (1 - _DECAY) * ask_seconds
        interval = (self._ask_seconds + VARIATION_TASK_SECONDS) / ALGORITHM_TIME_FRACTION
        fraction = min(interval / cost_model.seconds_per_evaluation, self._max_chunk_fraction)
        self.chunk_size = max(min(int(fraction * self.worker_count), self._variation_limit), 1)

    def _count_told_evaluations(self) -> int:
        return sum([island.stats.evaluation_count for island in self.run_state.islands])

    def _queue_model_batches(
        self, algorithm: ModelBasedAlgorithm, island: Island, idle_count: int
    ) -> None:
        """Get a batch for each of the idle workers from one model fit."""
        engine_config = self.run_state.engine_config
        batch_size = min(engine_config.required_batch_size or 1, algorithm.batch_size)
        # Without a limit, the first island would take every worker at the start.
        max_count = algorithm.batch_size if len(engine_config.algorithms) > 1 else math.inf
        count = math.ceil(min(idle_count * batch_size, max_count, self._remaining_count))
        pending = self._pending_genomes
        for batch in self.run_state.ask_many(island, count, pending.values(), batch_size):
            pending[batch.stream] = island.index, batch.proposal.parents
            self._pending_count += len(batch.proposal)
            self._remaining_count -= len(batch.proposal)
            self._queued_batches.append(batch)
        if engine_config.fidelity:
            self._update_remaining_count()

    @property
    def _is_budget_spent(self) -> bool:
        return self._remaining_count <= 0 and not self._pending_count

    def _update_remaining_count(self) -> None:
        run_state = self.run_state
        if fidelity := run_state.engine_config.fidelity:
            self._remaining_count, _ = compute_remaining_budgets(
                run_state.islands,
                self._pending_genomes.values(),
                run_state.evaluation_budget,
                fidelity,
            )
            return
        told_count = self._count_told_evaluations()
        self._remaining_count = run_state.evaluation_budget - told_count - self._pending_count
