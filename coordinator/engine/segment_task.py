"""The worker's side of a segment: one partition of the islands, run for many epochs.

Migrants go directly to the workers that need them, and an island waits only for its own sources.
A worker that cannot complete the segment closes its connections, which stops the others too.
"""

import collections
import itertools
import logging
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from skerry.coordinator.engine.config import EngineConfig
from skerry.coordinator.engine.cost_model import CostModel
from skerry.coordinator.engine.generation_loop import (
    ExpensiveResult,
    GenerationLoop,
    SlowGenerations,
)
from skerry.coordinator.engine.island import Island
from skerry.coordinator.engine.migrant_codec import MigrantCodec
from skerry.coordinator.engine.migrant_exchange import (
    accept_immigrants,
    create_migration_stream,
    select_emigrants,
)
from skerry.coordinator.engine.run_state import RunState
from skerry.coordinator.engine.segment_plan import SegmentPlan
from skerry.coordinator.engine.statistics import RunStatistics
from skerry.coordinator.engine.statistics_table import create_table
from skerry.coordinator.engine.termination import TerminationCriteria
from skerry.coordinator.selection import ranking
from skerry.shared.jit import read_work_clock
from skerry.shared.peers import PeerNetwork, PeerStoppedError, PeerUnreachableError
from skerry.shared.population import OBJECTIVE, Array
from skerry.shared.random_streams import Stream
from skerry.shared.tasks import BatchExecutor

_log = logging.getLogger("skerry")


@dataclass(slots=True)
class SegmentPayload:
    """Copies of one partition's islands.

    Attributes:
        targets: The address of each partition to which the islands may send migrants.
        known_generations: Results from discarded segments, which are not evaluated again.
    """

    segment_id: int
    plan: SegmentPlan
    partition_index: int
    islands: list[Island]
    targets: dict[int, bytes]
    cost_model: CostModel
    known_generations: SlowGenerations


class SegmentResult(NamedTuple):
    """What one partition did.

    Attributes:
        islands: The islands at the end of the segment, or none if the partition stopped earlier.
        tables: (island_count, field_count, sample_count) statistics of the sampled generations.
        stop_generation: If one of its islands stopped it, the last epoch end that a repeat of the
            segment can reach.
        is_unreachable: Whether it stopped because it could not connect to a peer.
        seconds_per_epoch: The duration of an epoch, with the waiting for peers.
    """

    segment_id: int
    islands: list[Island]
    tables: Array | None
    stop_generation: int | None
    is_unreachable: bool
    evaluation_count: int
    seconds_per_epoch: float
    expensive_results: list[ExpensiveResult]
    slow_generations: SlowGenerations


@dataclass(frozen=True, slots=True)
class AddressRequest:
    """The payload that makes a worker listen for peers."""

    segment_id: int


class AddressReply(NamedTuple):
    segment_id: int
    address: bytes | None


class _Routes(NamedTuple):
    """One migration. `target_partitions` has only other partitions, for this one's islands."""

    generation: int
    stream: Stream
    sources: list[list[int]]
    target_partitions: dict[int, set[int]]


class PartitionRunner:
    """Runs one `SegmentPayload`. `peers` may be None if no migrant leaves a partition."""

    def __init__(
        self,
        engine_config: EngineConfig,
        payload: SegmentPayload,
        execute_task: BatchExecutor,
        peers: PeerNetwork | None,
    ) -> None:
        self._engine_config = engine_config
        self._payload = payload
        self._plan = plan = payload.plan
        self._peers = peers if plan.needs_peers(engine_config.migration) else None
        run_state = RunState(engine_config, TerminationCriteria(), payload.islands)
        self._loop = GenerationLoop(
            run_state,
            payload.cost_model,
            execute_task,
            payload.known_generations,
            is_speculative=True,
        )
        self._codec = MigrantCodec(engine_config.space, engine_config.objective_count)
        self._completed_generation = plan.start_generation
        self._evaluation_limits = {
            island.index: island.termination.max_evaluations - plan.max_epoch_evaluations
            for island in payload.islands
            if island.termination.max_evaluations < np.inf
        }
        self._sampled_generations = set(plan.sampled_generations.tolist())
        self._samples: dict[int, list[RunStatistics]] = collections.defaultdict(list)
        self._emigrants: dict[int, dict[int, object]] = collections.defaultdict(dict)
        """By the generation of their migration, and then by their island."""
        self._deadline = read_work_clock() + plan.timeout

    def run_segment(self) -> SegmentResult:
        """Run to the end of the segment, or until this or another partition stops."""
        payload, plan, start_time = self._payload, self._plan, read_work_clock()
        previous_count = sum(island.stats.evaluation_count for island in payload.islands)
        peer_error = None
        try:
            if self._peers:
                self._peers.open_connections(
                    payload.segment_id, payload.partition_index, payload.targets
                )
            self._run_epochs()
        except PeerStoppedError as error:
            peer_error = error
        except Exception:  # an ordinary task raises it again, unless the run ends before its epoch
            _log.debug("A segment stopped at an exception.", exc_info=True)
        finally:
            if self._peers:
                self._peers.close_connections()
        is_complete = self._completed_generation == plan.last_generation
        generation_count = max(self._completed_generation - plan.start_generation, 1)
        epoch_count = max(generation_count / self._engine_config.migration.every, 1)
        evaluation_count = sum(island.stats.evaluation_count for island in payload.islands)
        return SegmentResult(
            segment_id=payload.segment_id,
            islands=payload.islands if is_complete else [],
            tables=self._create_tables() if is_complete else None,
            stop_generation=None if is_complete or peer_error else self._completed_generation,
            is_unreachable=isinstance(peer_error, PeerUnreachableError),
            evaluation_count=evaluation_count - previous_count,
            seconds_per_epoch=(read_work_clock() - start_time) / epoch_count,
            expensive_results=self._loop.expensive_results,
            slow_generations=self._loop.slow_generations,
        )

    def _run_epochs(self) -> None:
        plan, policy, islands = self._plan, self._engine_config.migration, self._payload.islands
        first_end = (plan.start_generation // policy.every + 1) * policy.every
        epoch_ends = range(first_end, plan.last_generation, policy.every)
        incoming = None
        for generation in itertools.chain(epoch_ends, [plan.last_generation]):
            outgoing = None
            if policy.migrants and generation < plan.last_generation:
                outgoing = self._create_routes(generation, incoming)
            termination = TerminationCriteria(max_generations=generation)
            # In a ring, the last island sends to a peer and the first waits for one. This order
            # gives a message the time of the whole partition's epoch to arrive.
            for island in reversed(islands):
                if incoming:
                    self._receive_immigrants(island, incoming)
                if not self._run_island(island, termination):
                    return
                if outgoing:
                    self._send_emigrants(island, outgoing)
            self._emigrants.pop(self._completed_generation, None)
            self._completed_generation, incoming = generation, outgoing
            if (target := plan.target) is not None and any(
                ranking.reaches_target(island.stats.best_score, target) for island in islands
            ):
                return

    def _run_island(self, island: Island, termination: TerminationCriteria) -> bool:
        """Run one epoch, and return whether the coordinator would have had nothing to decide."""
        island.termination, previous_count = termination, island.stats.evaluation_count
        is_complete = self._loop.run_generations(island, self._deadline)
        sampled_generations = self._sampled_generations
        self._samples[island.index] += [
            stats for stats in island.stats_log if stats.generation in sampled_generations
        ]
        island.stats_log = []
        if (limit := self._evaluation_limits.get(island.index)) is None:
            return is_complete
        count = island.stats.evaluation_count
        is_within_budget = count - previous_count < self._plan.max_epoch_evaluations
        return is_complete and is_within_budget and count <= limit

    def _create_routes(self, generation: int, previous: _Routes | None) -> _Routes:
        policy = self._engine_config.migration
        stream = create_migration_stream(self._engine_config, generation)
        if previous and policy.topology != "random":
            return _Routes(generation, stream, previous.sources, previous.target_partitions)
        sources = policy.list_sources(stream)
        targets = self._plan.find_target_partitions(sources, self._payload.partition_index)
        return _Routes(generation, stream, sources, targets)

    def _send_emigrants(self, island: Island, routes: _Routes) -> None:
        emigrants = select_emigrants(self._engine_config.migration, island, routes.stream)
        self._emigrants[routes.generation][island.index] = emigrants
        if partitions := routes.target_partitions.get(island.index):
            assert self._peers
            message = self._codec.encode_emigrants(routes.generation, island.index, emigrants)
            for partition in partitions:
                self._peers.send_message(partition, message)

    def _receive_immigrants(self, island: Island, routes: _Routes) -> None:
        sources, arrived = routes.sources[island.index], self._emigrants[routes.generation]
        for source in sources:
            while source not in arrived:
                assert self._peers
                start_time = read_work_clock()
                message = self._peers.receive_message(self._plan.find_partition(source))
                self._deadline += read_work_clock() - start_time
                generation, index, emigrants = self._codec.decode_emigrants(message)
                self._emigrants[generation][index] = emigrants
        immigrants = [arrived[source] for source in sources]
        accept_immigrants(self._engine_config.migration, island, immigrants, routes.stream)

    def _create_tables(self) -> Array:
        width, islands = OBJECTIVE + self._engine_config.objective_count, self._payload.islands
        return np.array([create_table(self._samples[island.index], width) for island in islands])
