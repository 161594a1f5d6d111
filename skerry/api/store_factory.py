"""Opening a run's store. This module imports SQLite, so only a run with a store imports it."""

import logging
from dataclasses import replace

from skerry.api.builder import get_planned_budget, resolve_algorithm_configs, resolve_islands
from skerry.api.config import KEYWORDS, RunConfig
from skerry.api.evaluator_factory import get_rejection_scale
from skerry.api.objective_parsing import list_constraint_functions
from skerry.api.prior_sources import parse_prior_sources
from skerry.api.signatures import FitnessFunction
from skerry.coordinator.engine.config import EngineConfig
from skerry.coordinator.engine.evaluation_cache import EvaluationCache
from skerry.coordinator.engine.replay import adapt_to_changed_search
from skerry.coordinator.engine.run_state import RunState
from skerry.shared.objectives import ObjectiveSpec
from skerry.shared.pool import Job
from skerry.shared.spaces.base import Space
from skerry.shared.spaces.fidelity_space import get_search_space
from skerry.storage.config_fingerprint import (
    REQUIRED_KEYS,
    build_config_fingerprint,
    describe_constraints,
    digest_genomes,
    format_setting,
)
from skerry.storage.format_v1 import PRIOR_ROWS_KEY
from skerry.storage.restored_values import RestoredValues
from skerry.storage.resume import LaunchInfo, StoreOptions, StoreSession, read_restored_values
from skerry.workers.pools.ray.jobs import is_in_runtime_cache

_log = logging.getLogger("skerry")


def restore_config(config: RunConfig) -> tuple[RunConfig, RestoredValues]:
    """Return `config` with the stored seed and population as defaults, and the restored values."""
    assert config.store_path is not None
    restored = read_restored_values(config.store_path)
    seed = restored.seed if config.seed is None else config.seed
    population = config.population or restored.population
    return replace(config, seed=seed, population=population), restored


def open_store(
    fitness: FitnessFunction | None,
    run_state: RunState,
    job: Job,
    cache: EvaluationCache,
    objective_spec: ObjectiveSpec,
    config: RunConfig,
    restored: RestoredValues,
    launch: LaunchInfo | None = None,
) -> StoreSession:
    """Open `config.store`, and restore its state. `fitness` is None for an `Optimizer`."""
    assert config.store_path is not None
    if is_in_runtime_cache(config.store_path):
        _log.warning(
            "store: %s is in Ray's copy of the working directory, which Ray may delete after the "
            "job. To keep the store, pass an absolute path.",
            config.store_path.absolute(),
        )
    engine_config, space = run_state.engine_config, get_search_space(job.space)
    initial_count = restored.initial_count
    if initial_count is None:
        initial_count = sum(len(genomes) for genomes in engine_config.initial_genomes)
    config_fingerprint = build_config_fingerprint(
        space,
        objective_spec,
        planned_budget=get_planned_budget(config, restored),
        initial_count=initial_count,
        population_size=engine_config.algorithms[0].size,
        keywords=_describe_fixed_keywords(
            fitness, space, objective_spec, engine_config, config, restored
        ),
    )
    options = StoreOptions(
        path=config.store_path,
        config_fingerprint=config_fingerprint,
        constraint_functions=list_constraint_functions(config.constraints),
        rejection_scale=get_rejection_scale(restored),
        is_vectorized=config.vectorized,
        retry_failed=config.retry_failed,
        accept_changes=config.accept_changes,
        launch=launch,
    )
    store = StoreSession(fitness, run_state, job, cache, objective_spec, options)
    manager = store.checkpoint_manager
    try:
        if manager.needs_adaptation and adapt_to_changed_search(run_state, manager.replay_records):
            manager.mark_adapted()
    except BaseException:
        store.close()
        raise
    return store


def _describe_fixed_keywords(
    fitness: FitnessFunction | None,
    space: Space,
    objective_spec: ObjectiveSpec,
    engine_config: EngineConfig,
    config: RunConfig,
    restored: RestoredValues,
) -> dict[str, object]:
    """Return the JSON value of each keyword that is fixed on resume, by its fingerprint key."""
    algorithm_configs = resolve_algorithm_configs(fitness, space, objective_spec, config, restored)
    function_count = len(list_constraint_functions(config.constraints))
    # For these keywords, the store holds the value in effect, and not the argument.
    effective_values: dict[str, object] = {
        "algorithm": ", ".join(map(format_setting, algorithm_configs)),
        "constraints": describe_constraints(objective_spec, function_count),
        "islands": format_setting(resolve_islands(config)),
        "initial": digest_genomes(engine_config.initial_genomes),
        "seed": engine_config.seed,
        "batch_size": engine_config.batch_size,
    }
    described: dict[str, object] = {}
    if fidelity := engine_config.fidelity:
        effective_values["fidelity"] = [fidelity.low, fidelity.high]
    if config.prior_evaluations:
        sources = parse_prior_sources(config.prior_evaluations)
        effective_values["prior_evaluations"] = [source.name for source in sources]
        described[PRIOR_ROWS_KEY] = [restored.prior_count, restored.prior_digest]
    for name, keyword in KEYWORDS.items():
        key = keyword.fingerprint_key
        if key is None:
            continue
        value = getattr(config, name)
        if name in effective_values:
            described[key] = effective_values[name]
        elif key in REQUIRED_KEYS or value != keyword.default:
            is_scalar = value is None or isinstance(value, int | float | str)
            described[key] = value if is_scalar else format_setting(value)
    return described
