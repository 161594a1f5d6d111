"""Loading a store's evaluations into the cache, and selecting the failed ones to retry."""

import math
from typing import NamedTuple

import numpy as np

from skerry.coordinator.engine.evaluation_cache import EvaluationCache, EvaluationRecord
from skerry.coordinator.engine.reevaluation import NO_ISLAND
from skerry.coordinator.engine.run_state import RunState
from skerry.storage.database import Database
from skerry.storage.distributions import DistributionReader
from skerry.storage.evaluation_rows import decode_evaluation
from skerry.storage.format_v1 import RECORD_COLUMNS
from skerry.storage.stored_scores import is_measured, is_success


class ReplayPlan(NamedTuple):
    last_generation: int
    """The last generation with a stored evaluation after the checkpoint, or -1."""
    retry_records: list[EvaluationRecord]
    """The failures to repeat once the run has reached that generation."""


def load_cache(
    database: Database,
    cache: EvaluationCache,
    run_state: RunState,
    retry_failed: bool,
    has_error: bool,
) -> ReplayPlan:
    """Add all stored evaluations to `cache`.

    Args:
        database: The store.
        cache: The run's empty cache.
        run_state: The state that was restored from the checkpoint.
        retry_failed: Whether to repeat all failed evaluations.
        has_error: Whether the last call ended with an error. Its final failures are then repeated.
    """
    is_asynchronous = run_state.engine_config.is_asynchronous
    checkpoint_generation = math.inf if is_asynchronous else run_state.stats.generation
    new_keys = _recompute_negative_zero_keys(database, cache, run_state)
    last_generation, last_success_id = -1, 0
    last_success_by_island: dict[int, int] = {}
    failed_ids: dict[bytes, int] = {}
    rows = database.read_evaluations("id, key, island, generation, score, cause, extras")
    for row_id, stored_key, island_index, generation, score, cause, extras in rows:
        key = new_keys.get(stored_key, stored_key)
        cache.add_entry(key, score, cause, extras)
        if generation > checkpoint_generation:
            cache.replay_keys.add(key)
            last_generation = max(last_generation, generation)
        if is_measured(score):
            last_success_by_island[island_index], last_success_id = generation, row_id
            failed_ids.pop(key, None)
        elif not is_success(score):
            failed_ids[key] = row_id
    if not (retry_failed or has_error):
        return ReplayPlan(last_generation, [])
    retry_records, distribution_reader = [], DistributionReader(database)
    for key, row_id in failed_ids.items():
        (row,) = database.query(f"SELECT {RECORD_COLUMNS} FROM evaluations WHERE id = ?", row_id)
        record = decode_evaluation(row)._replace(key=key)
        last_success = last_success_by_island.get(record.island_index, 0)
        # The replay simply evaluates the final failures again. A new result for an earlier one
        # would change the run's trajectory, and make all later stored evaluations useless.
        if record.generation >= max(checkpoint_generation + 1, last_success):
            cache.remove_entry(key)
            continue
        if record.island_index != NO_ISLAND and (retry_failed or row_id > last_success_id):
            retry_records.append(distribution_reader.attach_sample(record))
    return ReplayPlan(last_generation, [record for record in retry_records if record.genome])


def _recompute_negative_zero_keys(
    database: Database, cache: EvaluationCache, run_state: RunState
) -> dict[bytes, bytes]:
    """Map each key that version 0.1.0 derived from a genome with -0.0 to the present key."""
    statement = (
        f"SELECT {RECORD_COLUMNS} FROM evaluations WHERE instr(genome, ?) OR instr(genome, ?)"
    )
    rows = database.query(statement, np.float64(-0.0).tobytes(), b"-0.0")
    dtype, seed = run_state.islands[0].state.population.genomes.dtype, run_state.engine_config.seed
    return {
        record.key: next(cache.compute_keys(record.to_task(dtype, seed), record.generation))
        for record in map(decode_evaluation, rows)
    }
