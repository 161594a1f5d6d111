"""Running an island's generations back to back, in the process that evaluates them.

With an inexpensive fitness, the scheduler's events would cost more than a small generation does.
"""

import copy
import math
import zlib
from typing import NamedTuple

from skerry.coordinator.engine.batch import Batch, Origin
from skerry.coordinator.engine.cache_lookup import CacheLookup
from skerry.coordinator.engine.cost_model import CostModel
from skerry.coordinator.engine.island import Island
from skerry.coordinator.engine.run_state import RunState
from skerry.shared.algorithm import Algorithm
from skerry.shared.jit import read_work_clock
from skerry.shared.population import PENDING, STATUS
from skerry.shared.random_streams import Stream
from skerry.shared.tasks import (
    EXPENSIVE_SECONDS,
    BatchExecutor,
    EvaluationTask,
    FusedTask,
    TaskCompleted,
    TaskResult,
)


class ExpensiveResult(NamedTuple):
    """Evaluations to cache and store. `seconds` is the duration of the task that made them."""

    task: EvaluationTask
    generation: int
    result: TaskResult
    seconds: float | None


class SlowGeneration(NamedTuple):
    """A generation with an expensive evaluation, from a segment that may be discarded.

    `checksum` identifies the state that proposed it, which a random fitness does not reproduce.
    `result` has no durations, because its expensive evaluations are already recorded.
    """

    checksum: int
    result: TaskResult


SlowGenerations = dict[tuple[int, int], SlowGeneration]
"""By island index and generation."""


class GenerationLoop:
    """Asks, executes and tells whole generations, until one needs the coordinator.

    Args:
        run_state: The run, whose islands and history are not used.
        cost_model: A copy of the coordinator's.
        execute_task: Runs a task in this process.
        known_generations: Results to use in place of an evaluation.
        is_speculative: Whether the coordinator may discard the islands, and run them again.

    Attributes:
        slow_generations: If `is_speculative`, the results that such a repeat needs.
        expensive_results: The evaluations that the coordinator must cache and store.
        evaluation_seconds: The time of variation and evaluation, without that of the algorithm.
        partial_generation: The index of an island whose generation returned early after a slow
            evaluation, and that generation's event. It was not told: the coordinator completes it,
            so that each further evaluation is saved as it ends.
    """

    def __init__(
        self,
        run_state: RunState,
        cost_model: CostModel,
        execute_task: BatchExecutor,
        known_generations: SlowGenerations,
        is_speculative: bool = False,
    ) -> None:
        self.slow_generations: SlowGenerations = {}
        self.expensive_results: list[ExpensiveResult] = []
        self.evaluation_seconds = 0.0
        self.partial_generation: tuple[int, TaskCompleted] | None = None
        self._run_state = run_state
        self._cost_model = cost_model
        self._execute_task = execute_task
        self._known_generations = known_generations
        self._is_speculative = is_speculative
        requires_full_batch = run_state.engine_config.requires_full_batch
        self._cache_lookup = CacheLookup(None, cost_model, requires_full_batch, self._defer_result)

    def run_generations(self, island: Island, deadline: float = math.inf) -> bool:
        """Advance `island` to the end of its epoch, and return whether it got there.

        It stops sooner at `deadline` on the work clock. It also does when the coordinator needs
        single results: to monitor failures, or to cache expensive evaluations.
        """
        run_state, termination = self._run_state, island.termination
        algorithm = run_state.engine_config.get_direct_algorithm(island.index)
        if algorithm and not (self._known_generations or island.consecutive_failures):
            return self._run_direct_generations(island, algorithm, deadline)
        while termination.get_stop_reason(island.stats) is None:
            max_count = termination.max_evaluations - island.stats.evaluation_count
            batch = run_state.ask(island, max_count)
            start_time = read_work_clock()
            result = self._find_known_result(batch) or self._execute_task(batch.create_task())
            end_time = read_work_clock()
            if not self._record_evaluations(batch, result, end_time - start_time):
                return False
            run_state.tell(batch, result)
            if island.consecutive_failures or self._cost_model.is_expensive or end_time > deadline:
                return False
        return True

    def _run_direct_generations(
        self, island: Island, algorithm: Algorithm, deadline: float
    ) -> bool:
        """Implement `run_generations` without `ask` and `tell`, whose cases do not apply."""
        engine_config, termination = self._run_state.engine_config, island.termination
        while termination.get_stop_reason(stats := island.stats) is None:
            generation = stats.generation + 1
            stream = Stream.from_seed(engine_config.seed, island.index, generation)
            proposal = algorithm.propose(island.state, stream)
            max_count = termination.max_evaluations - stats.evaluation_count
            if max_count < len(proposal.mates):
                proposal = proposal.get_slice(0, int(max_count))
            start_time = read_work_clock()
            result = self._execute_task(FusedTask(island.index, stream, proposal))
            end_time = read_work_clock()
            seconds = end_time - start_time
            if result.metadata or seconds >= EXPENSIVE_SECONDS:
                batch = Batch(island, generation, stream, proposal, Origin.ALGORITHM)
                if not self._record_evaluations(batch, result, seconds):
                    return False
            else:
                self.evaluation_seconds += seconds
            island.count_result(result)  # before `accept`, which may overwrite the arrays
            island.state = algorithm.accept(island.state, proposal, result.population)
            island.finish_generation(generation, engine_config.has_callback)
            if island.consecutive_failures or self._cost_model.is_expensive or end_time > deadline:
                return False
        return True

    def _record_evaluations(self, batch: Batch, result: TaskResult, seconds: float) -> bool:
        """Record a generation's cost and expensive results, and return whether it is complete."""
        if result.metadata or seconds >= EXPENSIVE_SECONDS:
            event = TaskCompleted("inline", result, seconds)
            if result.population.scores[-1, STATUS] == PENDING:
                self.partial_generation = batch.island.index, event
                if self._is_speculative:  # the coordinator does not complete it now
                    self._record_result(batch, event)
                return False
            self._cost_model.record_duration(len(result.genomes), seconds)
            self._record_result(batch, event)
        self.evaluation_seconds += seconds
        return True

    def _record_result(self, batch: Batch, event: TaskCompleted) -> None:
        previous_count = len(self.expensive_results)
        self._cache_lookup.on_result(batch.create_task(), batch.generation, event.result, event)
        if self._is_speculative and len(self.expensive_results) > previous_count:
            result = event.result.copy()
            result.metadata = {
                row: entry._replace(seconds=None) for row, entry in result.metadata.items()
            }
            key = batch.island.index, batch.generation
            self.slow_generations[key] = SlowGeneration(_compute_checksum(batch), result)

    def _find_known_result(self, batch: Batch) -> TaskResult | None:
        known = self._known_generations.get((batch.island.index, batch.generation))
        if known is None or known.checksum != _compute_checksum(batch):
            return None
        return known.result.copy()

    def _defer_result(
        self,
        task: EvaluationTask,
        generation: int,
        result: TaskResult,
        seconds: float | None,
        worker: str,
    ) -> None:
        expensive = ExpensiveResult(task, generation, result, seconds)
        self.expensive_results.append(copy.deepcopy(expensive))  # algorithms overwrite results


def _compute_checksum(batch: Batch) -> int:
    return zlib.crc32(batch.island.state.population.scores.tobytes(), len(batch.proposal))
