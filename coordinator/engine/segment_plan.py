"""How far the islands may run without the coordinator, and how they are divided among workers.

A segment is a sequence of epochs between which the coordinator has nothing to decide. Its length
follows from timing, and never changes the result.
"""

import collections
import math
from typing import NamedTuple

import numpy as np

from skerry.coordinator.engine.cost_model import MAX_TASK_SECONDS
from skerry.coordinator.engine.migration import Islands
from skerry.coordinator.engine.run_state import RunState
from skerry.shared.population import Array

MIN_EPOCH_COUNT = 2
"""A shorter segment has no advantage over ordinary island tasks."""
MAX_SEGMENT_SECONDS = 3.0
"""A bound on the work that a lost worker, Ctrl-C or a discarded segment can waste."""
SEGMENT_SECONDS_PER_ISLAND = 0.005
"""About 20 times what the coordinator takes to send an island and to receive it again."""
SEGMENT_SECONDS_PER_PARTITION = 0.007
"""Each partition adds a task, and a worker that is idle between two segments."""


class SegmentPlan(NamedTuple):
    """What all partitions of a segment have in common.

    Attributes:
        start_generation: The generation that every island has completed.
        sampled_generations: (n,) int64, the generations whose statistics the coordinator needs.
        target: The objective value at which a partition stops.
        max_epoch_evaluations: If each island has this many evaluations left at the end, and uses
            fewer in each epoch, no division of the budget would have cut an epoch short.
        timeout: The seconds of work after which a partition stops.
    """

    start_generation: int
    last_generation: int
    island_count: int
    partition_count: int
    sampled_generations: Array
    target: float | None
    max_epoch_evaluations: int
    timeout: float

    def needs_peers(self, policy: Islands) -> bool:
        return self.partition_count > 1 and policy.migrants > 0

    def find_partition(self, island_index: int) -> int:
        return island_index * self.partition_count // self.island_count

    def get_island_indices(self, partition_index: int) -> range:
        start, stop = (
            -(-index * self.island_count // self.partition_count)
            for index in (partition_index, partition_index + 1)
        )
        return range(start, stop)

    def find_target_partitions(
        self, sources_by_island: list[list[int]], partition_index: int
    ) -> dict[int, set[int]]:
        """Return the other partitions to which each island of one partition sends."""
        indices, targets = self.get_island_indices(partition_index), collections.defaultdict(set)
        for target, sources in enumerate(sources_by_island):
            for source in sources:
                if source in indices and target not in indices:
                    targets[source].add(self.find_partition(target))
        return targets


def get_segment_seconds(island_count: int, partition_count: int) -> float:
    """Return the duration at which the start and the end of a segment take little of its time."""
    seconds = island_count * SEGMENT_SECONDS_PER_ISLAND
    seconds += partition_count * SEGMENT_SECONDS_PER_PARTITION
    return min(max(seconds, MAX_TASK_SECONDS), MAX_SEGMENT_SECONDS)


def plan_segment(
    run_state: RunState, partition_count: int, max_epoch_count: float
) -> SegmentPlan | None:
    """Return the longest segment that is likely to be kept, or None if that is too short."""
    islands, termination = run_state.islands, run_state.termination
    start, every = run_state.last_recorded_generation, run_state.engine_config.migration.every
    max_epoch_evaluations = 0
    if termination.max_evaluations < math.inf:
        epoch_evaluations = every * _estimate_generation_size(run_state)
        max_epoch_evaluations = 2 * epoch_evaluations + 1
        budget = min(
            island.termination.max_evaluations - island.stats.evaluation_count for island in islands
        )
        max_epoch_count = min(max_epoch_count, (budget - max_epoch_evaluations) / epoch_evaluations)
    last = min((start // every + int(max_epoch_count)) * every, termination.max_generations)
    stall_checks = range(0)
    if termination.max_stall_generations < math.inf:
        last, stall_checks = _limit_by_stall(run_state, int(last))
    if last - start < MIN_EPOCH_COUNT * every:
        return None
    recorded, _ = run_state.history.select_generations(start + 1, int(last))
    sampled = {*stall_checks, *(generation for generation in recorded if generation > start)}
    return SegmentPlan(
        start_generation=start,
        last_generation=int(last),
        island_count=len(islands),
        partition_count=partition_count,
        sampled_generations=np.array(sorted(sampled), np.int64),
        target=termination.target,
        max_epoch_evaluations=max_epoch_evaluations,
        timeout=0.5 + 2 * get_segment_seconds(len(islands), partition_count),
    )


def _estimate_generation_size(run_state: RunState) -> int:
    """Return the evaluations in a generation of the largest island."""
    return max(
        max(
            len(island.state.population),
            algorithm.size,
            island.stats.evaluation_count // (island.stats.generation + 1),
        )
        for island, algorithm in zip(
            run_state.islands, run_state.engine_config.algorithms, strict=True
        )
    )


def _limit_by_stall(run_state: RunState, last: int) -> tuple[int, range]:
    """Return the segment's last generation, and the earlier ones at which a stall can end the run.

    Only a run that is making progress continues beyond the first of those.
    """
    stats, every = run_state.stats, run_state.engine_config.migration.every
    max_stall_generations = int(run_state.termination.max_stall_generations)
    stall_generation = stats.best_generation + max_stall_generations
    limit = stall_generation + -stall_generation % every
    if stats.generation - stats.best_generation < every:
        limit = max(limit, 3 * stats.generation // 2 // every * every)
    last = min(last, limit)
    if run_state.is_random:  # the best genome can then move to an island with a longer stall
        stall_generation = max_stall_generations + min(
            island.stats.best_generation for island in run_state.islands
        )
    first = max(stall_generation, stats.generation + 1)
    return last, range(first + -first % every, last, every)
