"""The coordinator's side of segments, in which all islands stay on workers for many epochs.

The coordinator keeps the islands as they were at the start. It adopts a segment only if every
partition completed it, and no epoch before the last would have ended the run. Otherwise it discards
the segment, repeats it up to the epoch that needs a decision, and runs that epoch in the ordinary
way. The islands are deterministic, so none of this shows in the result.
"""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from skerry.coordinator.engine.batch_sources import GenerationalSource
from skerry.coordinator.engine.cost_model import CostModel
from skerry.coordinator.engine.generation_loop import SlowGenerations
from skerry.coordinator.engine.island import Island
from skerry.coordinator.engine.pareto_archive import compute_archive_limit
from skerry.coordinator.engine.segment_plan import (
    MIN_EPOCH_COUNT,
    SegmentPlan,
    get_segment_seconds,
    plan_segment,
)
from skerry.coordinator.engine.segment_task import (
    AddressReply,
    AddressRequest,
    SegmentPayload,
    SegmentResult,
)
from skerry.coordinator.engine.statistics_table import merge_tables
from skerry.shared.random_streams import Stream
from skerry.shared.tasks import IslandTask, TaskCompleted

MAX_DENSE_PARTITION_COUNT = 256
"""A limit for the topologies in which each worker connects to all others."""
MAX_CONNECTION_FAILURES = 2
"""The consecutive segments whose live workers cannot connect, after which none is tried."""
EPOCH_COUNT_GROWTH = 4
"""After a discarded segment, the factor by which each adopted one raises the limit on the next."""

_log = logging.getLogger("skerry")


@dataclass(slots=True)
class _RunningSegment:
    """`plan` is None while the workers are only asked for their addresses."""

    plan: SegmentPlan | None
    pending_count: int
    is_random: bool
    results: list[SegmentResult] = field(default_factory=list)
    has_lost_task: bool = False


class SegmentDispatcher:
    """Creates the tasks of a segment, and adopts or discards their results. It does no I/O.

    Attributes:
        is_enabled: False once the workers have proved unable to connect to each other.
        max_seconds: A limit on the next segment's expected duration, which the driver sets.
        known_generations: The slow generations of discarded segments, until the run passes them.
    """

    def __init__(self, source: GenerationalSource, cost_model: CostModel) -> None:
        self.is_enabled = True
        self.max_seconds = math.inf
        self.known_generations: SlowGenerations = {}
        self._source = source
        self._run_state = source.run_state
        self._policy = source.run_state.engine_config.migration
        self._cost_model = cost_model
        self._addresses: dict[str, bytes] = {}
        self._segment_id = 0
        self._running: _RunningSegment | None = None
        self._seconds_per_epoch = 0.0
        """As the last segment measured it, or 0."""
        self._max_epoch_count = math.inf
        self._stop_generation = self._resume_generation = 0
        """A segment may end at the first of these, or start from the second."""
        self._discard_count = self._connection_failure_count = 0

    def create_tasks(self, workers: Sequence[str]) -> list[tuple[str, IslandTask]]:
        """Return tasks that must all run at the same time, if a segment can start now."""
        islands = self._run_state.islands
        if not (self.is_enabled and len(self._source.ready_islands) == len(islands)):
            return []
        max_count = min(len(islands), MAX_DENSE_PARTITION_COUNT) if self._is_dense else len(islands)
        workers = sorted(workers, key=lambda worker: worker not in self._addresses)[:max_count]
        if (plan := self._plan_segment(len(workers))) is None:
            return []
        self._segment_id += 1
        self._source.ready_islands.clear()
        new_workers = [worker for worker in workers if worker not in self._addresses]
        if new_workers and plan.needs_peers(self._policy):
            self._running = _RunningSegment(None, len(new_workers), self._run_state.is_random)
            return [(name, IslandTask(AddressRequest(self._segment_id))) for name in new_workers]
        self._running = _RunningSegment(plan, len(workers), self._run_state.is_random)
        payloads = self._create_payloads(plan, workers)
        return [(workers[payload.partition_index], IslandTask(payload)) for payload in payloads]

    def on_task_completed(self, event: TaskCompleted) -> None:
        result: SegmentResult | AddressReply = event.result
        if isinstance(result, SegmentResult):
            self.known_generations |= result.slow_generations
            if result.evaluation_count:
                self._cost_model.record_duration(result.evaluation_count, event.seconds)
        elif result.address is None:
            self.is_enabled = False
        else:
            self._addresses[event.worker] = result.address
        if self._running and result.segment_id == self._segment_id:
            if isinstance(result, SegmentResult):
                self._running.results.append(result)
            self._finish_task(self._running)

    def on_task_lost(self, payload: SegmentPayload | AddressRequest) -> None:
        if self._running and payload.segment_id == self._segment_id:
            self._running.has_lost_task = True
            self._finish_task(self._running)

    def clear_segment(self) -> None:
        """At the start or the abort of an epoch, stop waiting for any segment."""
        self._running, last_generation = None, self._run_state.last_recorded_generation
        if self.known_generations:
            self.known_generations = {
                (index, generation): known
                for (index, generation), known in self.known_generations.items()
                if generation > last_generation
            }

    def select_known_generations(self, islands: Sequence[Island]) -> SlowGenerations:
        indices = {island.index for island in islands} if self.known_generations else ()
        return {key: known for key, known in self.known_generations.items() if key[0] in indices}

    @property
    def _is_dense(self) -> bool:
        return self._policy.topology in ("full", "random")

    def _plan_segment(self, partition_count: int) -> SegmentPlan | None:
        run_state, every = self._run_state, self._policy.every
        generation, island_count = run_state.last_recorded_generation, len(run_state.islands)
        if generation < self._stop_generation:
            max_epoch_count: float = self._stop_generation // every - generation // every
        elif generation >= self._resume_generation:
            max_epoch_count = self._max_epoch_count
        else:
            return None
        seconds = min(get_segment_seconds(island_count, partition_count), self.max_seconds)
        if self._seconds_per_epoch:
            epoch_count = seconds / self._seconds_per_epoch
        else:
            population_size = run_state.engine_config.total_population_size / island_count
            generation_size = population_size * math.ceil(island_count / partition_count)
            epoch_count = self._cost_model.estimate_evaluation_count(seconds) / generation_size
            epoch_count /= every
        epoch_count = min(epoch_count, max_epoch_count)
        if epoch_count < MIN_EPOCH_COUNT:
            self._seconds_per_epoch = 0.0  # it may include a wait for a peer's compilation
            return None
        if any(
            island.stats.generation != generation or island.consecutive_failures
            for island in run_state.islands
        ):
            return None
        return plan_segment(run_state, partition_count, epoch_count)

    def _create_payloads(self, plan: SegmentPlan, workers: Sequence[str]) -> list[SegmentPayload]:
        payloads, cost_model = [], replace(self._cost_model)
        archive_limit = compute_archive_limit(cost_model.is_expensive_overall, plan.island_count)
        for index, targets in enumerate(self._list_target_partitions(plan)):
            indices = plan.get_island_indices(index)
            islands = [
                replace(island, log=island.log.create_continuation(), archive_limit=archive_limit)
                for island in self._run_state.islands[indices.start : indices.stop]
            ]
            addresses = {target: self._addresses[workers[target]] for target in targets - {index}}
            known = self.select_known_generations(islands)
            payloads.append(
                SegmentPayload(self._segment_id, plan, index, islands, addresses, cost_model, known)
            )
        return payloads

    def _list_target_partitions(self, plan: SegmentPlan) -> list[set[int]]:
        """Return, for each partition, those that it sends to in any migration."""
        targets: list[set[int]] = [set() for _ in range(plan.partition_count)]
        if not plan.needs_peers(self._policy):
            return targets
        if self._is_dense:
            return [set(range(plan.partition_count))] * plan.partition_count
        for target, sources in enumerate(self._policy.list_sources(Stream(0))):
            for source in sources:
                targets[plan.find_partition(source)].add(plan.find_partition(target))
        return targets

    def _finish_task(self, segment: _RunningSegment) -> None:
        segment.pending_count -= 1
        if segment.pending_count:
            return
        self._running = None
        if segment.plan:
            self._count_connection_failures(segment)
            stop_generation = self._try_to_adopt(segment, segment.plan)
            if stop_generation is not None:
                self._delay_next_segment(stop_generation)
            elif segment.plan.start_generation >= self._resume_generation:
                self._discard_count = 0
                self._max_epoch_count *= EPOCH_COUNT_GROWTH
        for island in self._run_state.islands:
            self._source.release_island(island)

    def _try_to_adopt(self, segment: _RunningSegment, plan: SegmentPlan) -> int | None:
        """Advance the run by `segment`, or else return the generation up to which to repeat it."""
        run_state, results = self._run_state, segment.results
        self._seconds_per_epoch = 0.0
        if segment.has_lost_task or segment.is_random != run_state.is_random:
            return plan.start_generation
        if not all(result.islands for result in results):
            stops = [item.stop_generation for item in results if item.stop_generation is not None]
            return min(stops, default=plan.start_generation)
        self._seconds_per_epoch = max(result.seconds_per_epoch for result in results)
        results.sort(key=lambda result: result.islands[0].index)
        tables = np.concatenate([result.tables for result in results])
        samples = merge_tables(tables, plan.sampled_generations.tolist())
        for stats in samples:
            is_epoch_end = not stats.generation % self._policy.every
            is_early = is_epoch_end and stats.generation < plan.last_generation
            if is_early and run_state.termination.get_stop_reason(stats):
                return stats.generation
        run_state.history.add_generations(plan.start_generation + 1, plan.last_generation, samples)
        run_state.last_recorded_generation = plan.last_generation
        for result in results:
            for island in result.islands:
                original = run_state.islands[island.index]
                island.log = original.log.add_continuation(island.log)
                run_state.islands[island.index] = island
        return None

    def _delay_next_segment(self, stop_generation: int) -> None:
        """Back off exponentially, so that a cause that keeps recurring wastes little work."""
        self._stop_generation = stop_generation
        self._resume_generation = stop_generation + self._policy.every * 2**self._discard_count
        self._discard_count += 1
        self._max_epoch_count = MIN_EPOCH_COUNT

    def _count_connection_failures(self, segment: _RunningSegment) -> None:
        if segment.has_lost_task or not any(result.is_unreachable for result in segment.results):
            self._connection_failure_count = 0
            return
        self._connection_failure_count += 1
        if self._connection_failure_count == MAX_CONNECTION_FAILURES:
            self.is_enabled = False
            _log.warning(
                "The workers cannot connect to each other, so migrants pass through the "
                "coordinator, which is slower. A firewall between the nodes may be the cause."
            )
