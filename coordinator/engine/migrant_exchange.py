"""One migration: what each kind of island sends, and how it takes in what it receives.

`select_emigrants` and `accept_immigrants` each need only one island, so the coordinator and the
workers of a segment both use them.
"""

from collections.abc import Sequence
from typing import Any

from skerry.coordinator.engine.config import EngineConfig
from skerry.coordinator.engine.elite_migration import merge_archives, take_best_elite
from skerry.coordinator.engine.island import Island
from skerry.coordinator.engine.migration import MAX_MONITORED_ISLANDS, Islands, MigrationRecord
from skerry.coordinator.engine.run_state import RunState
from skerry.coordinator.selection import ranking
from skerry.shared.algorithm import State, is_model_based
from skerry.shared.elite_archive import EliteArchive
from skerry.shared.population import Population
from skerry.shared.random_streams import Stream
from skerry.shared.tasks import TaskResult


def create_migration_stream(engine_config: EngineConfig, generation: int) -> Stream:
    """Return the stream of the migration that follows `generation`."""
    return Stream.from_seed(engine_config.seed, len(engine_config.algorithms), generation)


def select_emigrants(policy: Islands, island: Island, stream: Stream) -> Population | EliteArchive:
    """Return what `island` sends along each of its edges."""
    if island.elites is not None:
        return island.elites
    population = island.state.population
    rows = policy.select_emigrant_rows(population.scores, stream.advance(island.index))
    return population.take(rows)


def accept_immigrants(
    policy: Islands, island: Island, immigrants: Sequence[Any], stream: Stream
) -> None:
    """Give `island` the values of `select_emigrants` for its sources, in their order."""
    if island.elites is not None:
        island.elites = merge_archives(island.elites, immigrants)
    elif immigrants:
        joined = immigrants[0] if len(immigrants) == 1 else Population.join(immigrants)
        state, stream = island.state, stream.advance(island.index)
        island.state = State(
            policy.insert_immigrants(state.population, joined, stream), state.memory
        )


def exchange_migrants(run_state: RunState, generation: int) -> None:
    """Migrate between all islands. All emigrants leave before any arrive."""
    engine_config, islands = run_state.engine_config, run_state.islands
    policy = engine_config.migration
    if policy.migrants:
        stream = create_migration_stream(engine_config, generation)
        sources_by_island, scores_before = policy.list_sources(stream), _find_best_scores(islands)
        emigrants = [select_emigrants(policy, island, stream) for island in islands]
        for island, sources in zip(islands, sources_by_island, strict=True):
            if not _is_model_based(engine_config, island):
                accept_immigrants(policy, island, [emigrants[index] for index in sources], stream)
        if engine_config.has_model:
            _share_results(run_state, sources_by_island, stream)
        run_state.last_migration = MigrationRecord(
            generation, policy, stream, scores_before, _find_best_scores(islands)
        )
    if engine_config.has_model:
        for island in islands:
            island.recent_results = ()


def _share_results(run_state: RunState, sources_by_island: list[list[int]], stream: Stream) -> None:
    """Let each model-based island observe immigrants from its sources' results in this epoch.

    It receives these because a population would send a genome repeatedly.
    """
    engine_config, emigrants = run_state.engine_config, {}
    for island in run_state.islands:
        if island.recent_results:
            joined = TaskResult.join(island.recent_results)
            rows = engine_config.migration.select_emigrant_rows(
                joined.population.scores, stream.advance(island.index)
            )
            emigrants[island.index] = joined.take_rows(rows)
    for island, sources in zip(run_state.islands, sources_by_island, strict=True):
        immigrants = [emigrants[source] for source in sources if source in emigrants]
        if immigrants and _is_model_based(engine_config, island):
            run_state.observe_result(island, TaskResult.join(immigrants).copy())


def _is_model_based(engine_config: EngineConfig, island: Island) -> bool:
    return engine_config.has_model and is_model_based(engine_config.algorithms[island.index])


def _find_best_scores(islands: Sequence[Island]) -> list[ranking.Score]:
    populations = [
        island.state.population if island.elites is None else take_best_elite(island.elites)
        for island in islands[:MAX_MONITORED_ISLANDS]
    ]
    return [ranking.find_best_score(population.scores) for population in populations]
