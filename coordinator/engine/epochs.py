"""The steps between two epochs: history, migration and the division of the budget.

An epoch is the interval from one migration to the next, in which the islands are independent.
"""

import itertools
import math
from collections.abc import Callable
from dataclasses import replace

from skerry.coordinator.engine.migrant_exchange import exchange_migrants
from skerry.coordinator.engine.run_state import RunState
from skerry.coordinator.engine.statistics import RunStatistics, merge_stats
from skerry.coordinator.engine.termination import TerminationCriteria


def start_epoch(run_state: RunState, single_island_length: int = 1) -> None:
    """Exchange migrants if it is time, and set each island's termination criteria.

    Args:
        run_state: The run.
        single_island_length: The generations in an epoch of a run with one island and no callback.
            That island applies the run's criteria itself, so the length does not change the result.
    """
    if run_state.is_random:
        run_state.mark_random()  # also those islands that were restored or offloaded at the time
    engine_config, islands, stats = run_state.engine_config, run_state.islands, run_state.stats
    interval = engine_config.migration.every
    if stats.generation < 0:
        length = 1  # generation 0 measures the cost, and reveals a broken fitness function
    elif len(islands) > 1:
        length = interval - stats.generation % interval  # a resume can start between migrations
    else:
        length = 1 if engine_config.has_callback else single_island_length
    last_generation = min(run_state.termination.max_generations, stats.generation + length)
    if len(islands) == 1:
        islands[0].termination = replace(run_state.termination, max_generations=last_generation)
        return
    first_generation = 0 if engine_config.has_model and interval == 1 else 1
    if stats.generation >= first_generation and stats.generation % interval == 0:
        exchange_migrants(run_state, stats.generation)
    remaining = run_state.termination.max_evaluations - stats.evaluation_count
    for island, budget in zip(islands, _divide_budget(remaining, len(islands)), strict=True):
        island.termination = TerminationCriteria(
            max_generations=last_generation,
            max_evaluations=island.stats.evaluation_count + budget,
        )


def finish_epoch(
    run_state: RunState, on_generation: Callable[[RunStatistics], None] | None = None
) -> None:
    """Record the epoch's generations in the history, and pass each to `on_generation`.

    An island that ended early, by its budget or the time limit, counts with its last statistics.
    """
    logs = [island.stats_log or [island.stats] for island in run_state.islands]
    last_generation = max(log[-1].generation for log in logs)
    generations = range(run_state.last_recorded_generation + 1, last_generation + 1)
    history = run_state.history
    padded_logs = [itertools.chain(log, itertools.repeat(log[-1])) for log in logs]
    for generation, *island_stats in zip(generations, *padded_logs, strict=False):
        if on_generation or history.is_recorded_generation(generation):
            stats = merge_stats(island_stats)
            history.add_statistics(stats)
            run_state.last_recorded_generation = generation
            if on_generation:
                on_generation(stats)
    run_state.last_recorded_generation = last_generation
    for island in run_state.islands:
        island.stats_log = []


def _divide_budget(evaluation_count: float, island_count: int) -> list[float]:
    if evaluation_count == math.inf:
        return [math.inf] * island_count
    quotient, remainder = divmod(int(evaluation_count), island_count)
    return [quotient + (index < remainder) for index in range(island_count)]
