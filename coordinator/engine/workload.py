"""An estimate of a run's remaining work, from which a pool decides how many workers to start."""

import math

from skerry.coordinator.engine.config import get_generation_size
from skerry.coordinator.engine.run_state import RunState
from skerry.coordinator.engine.scheduler import Scheduler
from skerry.shared.tasks import WorkloadEstimate

EPOCHS_PER_BARRIER = 20
"""The migrations directly between workers that cost as much as one through the coordinator."""


def estimate_workload(
    run_state: RunState,
    scheduler: Scheduler,
    elapsed_seconds: float,
    time_limit: float,
    seconds_since_result: float,
) -> WorkloadEstimate:
    """Extrapolate the measured cost. The running tasks cost at least `seconds_since_result`."""
    engine_config, termination = run_state.engine_config, run_state.termination
    generation_size, island_count = engine_config.total_population_size, len(run_state.islands)
    if engine_config.has_model and not engine_config.is_asynchronous:
        generation_size = sum(map(get_generation_size, engine_config.algorithms))
    cost = max(
        scheduler.cost_model.seconds_per_evaluation,
        seconds_since_result / (scheduler.in_flight_count or math.inf),
    )
    generation_seconds = cost * generation_size
    told_count = sum(island.stats.evaluation_count for island in run_state.islands)
    remaining_count = run_state.evaluation_budget - told_count - scheduler.buffered_result_count
    if pruned_count := sum(island.pruned_count for island in run_state.islands):
        remaining_count *= 1 + pruned_count / told_count  # `cost` is the mean of all fidelities
    remaining_seconds = min(remaining_count * cost if cost else 0.0, time_limit - elapsed_seconds)
    can_stop_early = (
        termination.target is not None
        or termination.max_stall_generations < math.inf
        or engine_config.has_callback
    )
    if can_stop_early:  # then expect it to continue for as long as it has run
        remaining_seconds = min(remaining_seconds, max(elapsed_seconds, 3 * generation_seconds))
    offloader, population_size = scheduler.offloader, generation_size // island_count
    if island_count > 1 and offloader and offloader.is_worthwhile(population_size, island_count):
        interval_seconds = generation_seconds * engine_config.migration.every
        if offloader.segments and offloader.segments.is_enabled:
            interval_seconds *= EPOCHS_PER_BARRIER
        task_count = island_count
    else:
        interval_seconds = generation_seconds
        task_count = math.ceil(generation_size / (engine_config.required_batch_size or 1))
    genome_bytes = run_state.islands[0].state.population.genomes.strides[0]
    return WorkloadEstimate(
        remaining_seconds=remaining_seconds,
        barrier_interval_seconds=interval_seconds,
        max_parallel_tasks=task_count,
        transfer_bytes=3 * generation_size * genome_bytes,  # two parents out, one offspring back
        measured_seconds=scheduler.cost_model.total_seconds + seconds_since_result,
    )
