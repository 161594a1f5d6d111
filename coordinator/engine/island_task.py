"""The worker's side of an island task."""

from skerry.coordinator.engine.config import EngineConfig
from skerry.coordinator.engine.generation_loop import GenerationLoop
from skerry.coordinator.engine.offloading import IslandTaskPayload, IslandTaskResult
from skerry.coordinator.engine.run_state import RunState
from skerry.coordinator.engine.segment_task import (
    AddressReply,
    AddressRequest,
    PartitionRunner,
    SegmentPayload,
    SegmentResult,
)
from skerry.coordinator.engine.termination import TerminationCriteria
from skerry.shared.jit import read_work_clock
from skerry.shared.peers import PeerNetwork
from skerry.shared.tasks import BatchExecutor


def run_island_task(
    engine_config: EngineConfig,
    payload: IslandTaskPayload | SegmentPayload | AddressRequest,
    execute_task: BatchExecutor,
    peers: PeerNetwork | None,
) -> IslandTaskResult | SegmentResult | AddressReply:
    """Run the islands of `payload` in turn, until their criteria are met or one stops early."""
    if isinstance(payload, AddressRequest):
        return AddressReply(payload.segment_id, peers.start_listening() if peers else None)
    if isinstance(payload, SegmentPayload):
        return PartitionRunner(engine_config, payload, execute_task, peers).run_segment()
    run_state = RunState(engine_config, TerminationCriteria(), payload.islands)
    loop = GenerationLoop(run_state, payload.cost_model, execute_task, payload.known_generations)
    deadline = read_work_clock() + payload.max_seconds
    for island in payload.islands:
        if not loop.run_generations(island, deadline):
            break
    return IslandTaskResult(
        payload.islands, loop.expensive_results, loop.evaluation_seconds, loop.partial_generation
    )
