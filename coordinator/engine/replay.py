"""Applying stored evaluations to a restored run.

A synchronous run repeats its steps from the checkpoint, and the evaluation cache supplies the
stored results. It is told them only if its search has changed, and proposes other genomes.
"""

import collections
import itertools
import operator
from collections.abc import Iterable, Sequence

import numpy as np

from skerry.coordinator.engine.batch import Batch
from skerry.coordinator.engine.epochs import finish_epoch
from skerry.coordinator.engine.evaluation_cache import EvaluationCache, EvaluationRecord
from skerry.coordinator.engine.fidelity_budget import add_cost
from skerry.coordinator.engine.reevaluation import NO_ISLAND, OutOfBandEvaluator
from skerry.coordinator.engine.run_state import RunState
from skerry.coordinator.selection import ranking
from skerry.shared.algorithm import State, has_rivals
from skerry.shared.population import STATUS
from skerry.shared.spaces.fidelity_space import compute_costs
from skerry.shared.tasks import TaskResult

_TELLS_PER_GENERATION = 64
"""A tell takes time that is linear in the population, so a large one is told several records."""


def replay_records(run_state: RunState, records: Iterable[EvaluationRecord]) -> None:
    """Tell an asynchronous run, which cannot repeat its steps, the results after its checkpoint."""
    run_state.continue_generation_count()
    engine_config = run_state.engine_config
    results_by_island: dict[int, list[TaskResult]] = collections.defaultdict(list)

    def tell_results(index: int) -> None:
        result = TaskResult.join(results_by_island.pop(index))
        if run_state.tell(Batch.from_external(run_state.islands[index], result.genomes), result):
            finish_epoch(run_state)

    for record in records:
        if record.island_index == NO_ISLAND or not record.genome:
            continue
        island = run_state.islands[record.island_index]
        generation_size = engine_config.algorithms[island.index].size
        next_index = record.generation * generation_size + record.offspring_index + 1
        island.next_offspring_index = max(island.next_offspring_index, next_index)
        results = results_by_island[island.index]
        results.append(record.to_result(island.state.population.genomes.dtype))
        # A new sample of the best genome is recognized only in a batch of its own.
        if engine_config.is_noisy or len(results) >= generation_size // _TELLS_PER_GENERATION:
            tell_results(island.index)
    for index in list(results_by_island):
        tell_results(index)


def adapt_to_changed_search(run_state: RunState, records: Sequence[EvaluationRecord]) -> bool:
    """Prepare a restored run for algorithms of another size, or with other proposals.

    Returns:
        Whether the run was told `records`, the evaluations after its checkpoint. An asynchronous
        run has `replay_records` for them, and unevaluated `initial` genomes need generation 0.
    """
    engine_config = run_state.engine_config
    for island, algorithm in zip(run_state.islands, engine_config.algorithms, strict=True):
        population, size = island.state.population, algorithm.size
        if len(population) > size and has_rivals(algorithm):  # replacement never drops a row
            survivors = population.take(ranking.best(population.scores, size))
            island.state = State(survivors, island.state.memory)
    if engine_config.is_asynchronous:
        return False
    if run_state.stats.generation < 0:
        initial = {row.tobytes() for genomes in engine_config.initial_genomes for row in genomes}
        if not records or not initial <= {record.genome for record in records}:
            return False
    # A checkpoint from within an epoch has no statistics for that epoch's earlier generations.
    run_state.last_recorded_generation = run_state.stats.generation
    tell_skipped_records(run_state, records)
    return True


def tell_skipped_records(run_state: RunState, records: Sequence[EvaluationRecord]) -> None:
    """Tell a synchronous run stored evaluations that it will not propose again.

    The run advances to their last generation. So it does not reuse their random streams, and a
    later resume sees that its checkpoint includes them.
    """
    dtype = run_state.islands[0].state.population.genomes.dtype
    by_generation = operator.attrgetter("generation")
    for generation, group in itertools.groupby(sorted(records, key=by_generation), by_generation):
        for record in group:
            island, result = run_state.islands[record.island_index], record.to_result(dtype)
            run_state.tell(Batch.from_external(island, result.genomes), result)
        if generation > run_state.stats.generation:
            for island in run_state.islands:
                island.finish_generation(generation, run_state.engine_config.has_callback)
            finish_epoch(run_state)


def retry_failures(
    run_state: RunState,
    cache: EvaluationCache,
    records: Sequence[EvaluationRecord],
    evaluate: OutOfBandEvaluator,
) -> None:
    """Evaluate failed genomes again. Each result replaces its failure in the counts."""
    dtype, seed = run_state.islands[0].state.population.genomes.dtype, run_state.engine_config.seed
    for record in records:
        cache.remove_entry(record.key)
    hit_counts = collections.Counter(cache.failure_hit_keys)
    results = evaluate([(record.generation, record.to_task(dtype, seed)) for record in records])
    for record, result in zip(records, results, strict=True):
        island = run_state.islands[record.island_index]
        fidelity = run_state.engine_config.fidelity
        add_cost(island, -compute_costs(result.genomes, fidelity).item() if fidelity else -1)
        run_state.tell(Batch.from_external(island, result.genomes), result)
        hit_count = 0 if result.first_failure_cause else hit_counts.pop(record.key, 0)
        _remove_failures(run_state, int(np.frombuffer(record.score)[STATUS]), 1 + hit_count)
    cache.failure_hit_keys = list(hit_counts.elements())


def _remove_failures(run_state: RunState, status: int, count: int) -> None:
    """A cache hit may have been on any island, and only the sum over the islands is reported."""
    for island in run_state.islands:
        failures = list(island.stats.failures_by_status)
        removed_count = min(failures[status], count)
        failures[status] -= removed_count
        count -= removed_count
        island.stats = island.stats._replace(failures_by_status=tuple(failures))
        if not any(failures):
            island.failure_cause = None
