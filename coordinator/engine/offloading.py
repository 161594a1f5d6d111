"""The coordinator's side of island tasks: with an inexpensive fitness, a task for each generation
costs more than the generation, so a worker runs whole islands for many generations."""

import collections
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from skerry.coordinator.engine.batch import Batch
from skerry.coordinator.engine.batch_sources import GenerationalSource
from skerry.coordinator.engine.cache_lookup import CacheLookup
from skerry.coordinator.engine.checks.failure_monitor import FailureMonitor
from skerry.coordinator.engine.cost_model import MAX_TASK_SECONDS, CostModel
from skerry.coordinator.engine.generation_loop import ExpensiveResult, SlowGenerations
from skerry.coordinator.engine.island import Island
from skerry.coordinator.engine.pareto_archive import compute_archive_limit
from skerry.coordinator.engine.segment_task import SegmentResult
from skerry.coordinator.engine.segments import SegmentDispatcher
from skerry.shared.tasks import IslandTask, TaskCompleted

MAX_LOST_ISLAND_TASKS = 2
"""After this many lost tasks in an epoch, an island stays on the coordinator to isolate a crash."""
INLINE_ISLAND_TASK_SECONDS = 0.02
"""The length of an island task in the calling process, whose generations Ctrl-C discards."""
MIN_INLINE_GENERATION_COUNT = 3
"""In the calling process, a shorter island task costs more than it saves."""


@dataclass(slots=True)
class IslandTaskPayload:
    """Copies of islands, whose termination criteria define the end of the task."""

    islands: list[Island]
    cost_model: CostModel
    max_seconds: float
    known_generations: SlowGenerations


class IslandTaskResult(NamedTuple):
    """The advanced islands, and the attributes of their `GenerationLoop`."""

    islands: list[Island]
    expensive_results: list[ExpensiveResult]
    evaluation_seconds: float
    partial_generation: tuple[int, TaskCompleted] | None


class IslandOffloader:
    """Creates island tasks and merges their results. The originals stay on the coordinator.

    Attributes:
        segments: None if the coordinator is needed after every epoch.
    """

    def __init__(
        self,
        source: GenerationalSource,
        cost_model: CostModel,
        cache_lookup: CacheLookup,
        failure_monitor: FailureMonitor,
    ) -> None:
        self._source = source
        self._run_state = source.run_state
        self._cost_model = cost_model
        self._cache_lookup = cache_lookup
        self._failure_monitor = failure_monitor
        self._offloaded_indices: set[int] = set()
        self._loss_counts: collections.Counter[int] = collections.Counter()
        engine_config = self._run_state.engine_config
        # A callback sees the populations of every migration, and a model fit outlasts a round trip.
        has_segments = len(engine_config.algorithms) > 1 and not (
            engine_config.has_callback or engine_config.has_model
        )
        self.segments = SegmentDispatcher(source, cost_model) if has_segments else None

    def clear_islands(self) -> None:
        """At the start or the abort of an epoch, stop waiting for the offloaded islands."""
        self._offloaded_indices.clear()
        self._loss_counts.clear()
        if self.segments:
            self.segments.clear_segment()

    def is_worthwhile(self, population_size: int, worker_count: int) -> bool:
        island_count = len(self._run_state.islands)
        if island_count == 1 and self._run_state.engine_config.has_model:
            return False  # the model fit, which is most of the work, would be no faster
        return self._cost_model.favors_offloading(population_size, island_count, worker_count)

    def create_segment_tasks(self, workers: Sequence[str]) -> list[tuple[str, IslandTask]]:
        """Return tasks for idle remote `workers`, if all islands can now run for many epochs."""
        engine_config = self._run_state.engine_config
        if not (self.segments and self._failure_monitor.allows_offloading):
            return []
        population_size = engine_config.total_population_size // len(engine_config.algorithms)
        if not self.is_worthwhile(population_size, len(workers)):
            return []
        return self.segments.create_tasks(workers)

    def create_task(self, worker_count: int, idle_count: int, is_remote: bool) -> IslandTask | None:
        """Return one idle worker's share of the ready islands, if offloading them is faster."""
        ready_islands = self._source.ready_islands
        if not (ready_islands and self._failure_monitor.allows_offloading):
            return None
        population_size = self._run_state.engine_config.algorithms[ready_islands[0].index].size
        max_seconds = MAX_TASK_SECONDS if is_remote else INLINE_ISLAND_TASK_SECONDS
        evaluation_count = self._cost_model.estimate_evaluation_count(max_seconds)
        generation_count = max(1, evaluation_count // population_size)
        is_faster = self.is_worthwhile(population_size, worker_count) and (
            is_remote or self._is_worthwhile_inline(ready_islands[0], generation_count)
        )
        # While the cache is not in use, only an island task avoids repeating known generations.
        if not (is_faster or (self.segments and self.segments.known_generations)):
            return None
        # The cost model does not include a model fit, which alone justifies a round trip.
        max_island_length = 1 if self._run_state.engine_config.has_model else math.inf
        max_island_count = math.ceil(len(ready_islands) / idle_count)
        archive_limit = compute_archive_limit(
            self._cost_model.is_expensive_overall, len(self._run_state.islands)
        )
        copies: list[Island] = []
        while len(copies) < max_island_count and generation_count > 0:
            if not self._can_offload(ready_islands[0]):
                break
            island = ready_islands.popleft()
            generation = island.stats.generation
            length = min(generation_count, max_island_length)
            last_generation = min(island.termination.max_generations, generation + length)
            generation_count -= int(last_generation) - generation
            termination = replace(island.termination, max_generations=last_generation)
            log = island.log.create_continuation()
            island.archive_limit = archive_limit
            copies.append(replace(island, termination=termination, stats_log=[], log=log))
            self._offloaded_indices.add(island.index)
        if not copies:
            return None
        known = self.segments.select_known_generations(copies) if self.segments else {}
        return IslandTask(IslandTaskPayload(copies, replace(self._cost_model), max_seconds, known))

    def on_task_completed(
        self, event: TaskCompleted, is_remote: bool
    ) -> tuple[Batch, TaskCompleted] | None:
        """Merge a task's islands. Return any partial generation, and the event of its task."""
        result = event.result
        if isinstance(result, IslandTaskResult | SegmentResult):
            self._record_expensive_results(result.expensive_results, event.worker)
        if isinstance(result, SegmentResult):
            for expensive in result.expensive_results:
                self._cache_lookup.mark_speculative(expensive.task, expensive.generation)
        if not isinstance(result, IslandTaskResult):
            assert self.segments
            self.segments.on_task_completed(event)
            return None
        partial_index, partial_event = result.partial_generation or (None, None)
        partial_generation = None
        evaluation_count = 0
        for island in result.islands:
            original = self._take_original(island.index)
            if original is None:
                return None
            evaluation_count += island.stats.evaluation_count - original.stats.evaluation_count
            island.termination = original.termination
            island.stats_log = original.stats_log + island.stats_log
            island.log = original.log.add_continuation(island.log)
            self._run_state.islands[island.index] = island
            if island.stats.generation > original.stats.generation:
                self._failure_monitor.on_island_result(
                    island.consecutive_failures, island.failure_cause
                )
            if partial_event and island.index == partial_index:
                # `ask` returns the same batch as on the worker, with the state that was not sent.
                budget = island.termination.max_evaluations - island.stats.evaluation_count
                batch = self._run_state.ask(island, budget)
                partial_generation = batch, replace(partial_event, worker=event.worker)
            else:
                self._source.release_island(island)
        includes_algorithm = is_remote and not (
            self._run_state.engine_config.has_model or partial_event
        )
        if evaluation_count:
            seconds = event.seconds if includes_algorithm else result.evaluation_seconds
            self._cost_model.record_duration(evaluation_count, seconds)
        return partial_generation

    def on_task_lost(self, task: IslandTask) -> None:
        if not isinstance(task.payload, IslandTaskPayload):
            assert self.segments
            self.segments.on_task_lost(task.payload)
            return
        for island in task.payload.islands:
            if original := self._take_original(island.index):
                self._loss_counts[island.index] += 1
                self._source.release_island(original)

    def _record_expensive_results(self, results: Sequence[ExpensiveResult], worker: str) -> None:
        for expensive in results:
            metadata = expensive.result.metadata.values()
            self._cost_model.record_slow_evaluations(sum(entry.seconds or 0 for entry in metadata))
            self._cache_lookup.record_result(*expensive, worker)

    def _is_worthwhile_inline(self, island: Island, generation_count: int) -> bool:
        remaining_count = island.termination.max_generations - island.stats.generation
        is_long = min(generation_count, remaining_count) >= MIN_INLINE_GENERATION_COUNT
        return is_long and not self._run_state.engine_config.has_model

    def _take_original(self, index: int) -> Island | None:
        """Return the coordinator's copy of an offloaded island, unless its epoch was aborted."""
        if index not in self._offloaded_indices:
            return None
        self._offloaded_indices.remove(index)
        return self._run_state.islands[index]

    def _can_offload(self, island: Island) -> bool:
        # The failure monitor and crash isolation both need per-evaluation results.
        return (
            island.stats.generation >= 0
            and not island.consecutive_failures
            and self._loss_counts[island.index] < MAX_LOST_ISLAND_TASKS
        )
