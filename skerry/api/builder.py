"""Construction of the coordinator's state and the workers' job from a run's configuration."""

import functools
import math
import secrets
from collections.abc import Mapping
from dataclasses import replace

from skerry.api.config import RunConfig
from skerry.api.evaluator_factory import (
    create_evaluator,
    create_function_value_reader,
    create_rejection_function,
)
from skerry.api.fidelity_planning import add_early_stopping, create_run_space
from skerry.api.grid_planning import MAX_ENUMERATED_GENOMES, is_exhaustive_run, limit_to_grid
from skerry.api.initial_genomes import encode_initial_genomes, extend_with_neighbors
from skerry.api.objective_parsing import list_constraint_functions
from skerry.api.pool_factory import get_thread_count
from skerry.api.signatures import FitnessFunction
from skerry.api.termination_defaults import create_termination_criteria, stops_when_exhausted
from skerry.api.user_functions import collect_user_functions
from skerry.coordinator.algorithms.defaults import select_default_algorithm
from skerry.coordinator.engine.checks.verifier import Verifier
from skerry.coordinator.engine.config import EngineConfig, get_generation_size
from skerry.coordinator.engine.evaluation_cache import EvaluationCache
from skerry.coordinator.engine.island_task import run_island_task
from skerry.coordinator.engine.migration import Islands
from skerry.coordinator.engine.run_state import RunState
from skerry.shared.algorithm import (
    AlgorithmConfig,
    AnyAlgorithm,
    Variation,
    get_sampling_traits,
    is_built_in,
    is_model_based,
    learns_from_any_batch,
    supports_steady_state,
)
from skerry.shared.algorithm_task import Task
from skerry.shared.errors import InputError
from skerry.shared.objectives import ObjectiveSpec
from skerry.shared.pool import Job
from skerry.shared.population import Population, allocate_scores
from skerry.shared.problem import Problem
from skerry.shared.spaces.base import Space
from skerry.shared.spaces.fidelity_space import append_fidelity
from skerry.shared.spaces.mixed import MixedSpace
from skerry.shared.validation import error_context, format_value
from skerry.storage.restored_values import NOTHING_RESTORED, RestoredValues
from skerry.workers.evaluation.callers import fitness_accepts_rng
from skerry.workers.evaluation.command import Command
from skerry.workers.inspection.dependencies import find_dependencies
from skerry.workers.operators.user_defined import ValidatedVariation
from skerry.workers.pools.memory import get_total_memory

MAX_LOOKED_UP_EVALUATIONS = 50_000
"""With prior evaluations, a run of this budget looks up every genome, even if that is slower."""

_BATCHES_PER_GENERATION = 4
_MAX_GENES_PER_BATCH = 2**18

_LIVE_GENERATION_COUNT = 3
"""Parents, offspring and the next generation are in memory at the same time."""
_OVERHEAD_BYTES_PER_GENOME = 40
_OVERHEAD_BYTES_PER_ISLAND = 2000
_MIN_CHECKED_BYTES = 10**8
"""Reading the memory limit takes 1 ms, so smaller populations are not checked."""


def parse_space(space: object) -> Space:
    """Convert the argument `space`, in which a dict of parameters stands for a `MixedSpace`."""
    if isinstance(space, Mapping):
        with error_context("space"):
            return MixedSpace(space)
    if not isinstance(space, Space):
        expected = (
            "Bits, Reals, Integers, Permutation, Subset, Categories, Trees, Custom "
            "or a dict of parameters"
        )
        raise InputError(f"space: expected {expected}, got {format_value(space)}")
    if active_if := getattr(space, "active_if", None):
        raise InputError(
            f"space: expected no active_if outside a dict, got {format_value(active_if)}"
        )
    return space


def resolve_islands(config: RunConfig) -> Islands:
    """Return the configured islands. The default is one for each algorithm."""
    if isinstance(config.islands, Islands):
        return config.islands
    default_count = len(config.algorithm) if isinstance(config.algorithm, list) else 1
    return _get_default_islands(config.islands or default_count)


_get_default_islands = functools.lru_cache(Islands)
"""A run needs them several times, and each construction validates its arguments."""


def resolve_algorithm_configs(
    fitness: FitnessFunction | None,
    space: Space,
    objective_spec: ObjectiveSpec,
    config: RunConfig,
    restored: RestoredValues,
) -> list[AlgorithmConfig]:
    """Return the configured or default algorithms, which are assigned to the islands in turn."""
    if isinstance(config.algorithm, list):
        return config.algorithm
    if config.algorithm:
        return [config.algorithm]
    task = _create_task(space, objective_spec, config, restored, is_warm_start=False)
    if stored_algorithm := _find_stored_algorithm(task, restored):
        return [stored_algorithm]
    return [select_default_algorithm(task, fitness, is_exhaustive_run(fitness, task, config))]


def _find_stored_algorithm(task: Task, restored: RestoredValues) -> AlgorithmConfig | None:
    """Return the store's default algorithm, which another release or concurrency may not select."""
    if not restored.algorithm:
        return None
    from skerry.api.stored_algorithms import find_default_algorithm  # imports every algorithm

    algorithm_config = find_default_algorithm(restored.algorithm)
    if algorithm_config is None:
        return None
    try:
        _build_algorithm(algorithm_config, task, initial_count=0)
    except InputError:  # the store holds another run, and will name the difference
        return None
    return algorithm_config


def supports_asynchronous(
    space: Space, objective_spec: ObjectiveSpec, config: RunConfig, restored: RestoredValues
) -> bool:
    """Return whether all of the run's algorithms can accept one result at a time."""
    config = replace(config, asynchronous=True)
    task = _create_task(space, objective_spec, config, restored, is_warm_start=False)
    algorithm_configs = resolve_algorithm_configs(None, space, objective_spec, config, restored)
    return all(supports_steady_state(algorithm.build(task)) for algorithm in algorithm_configs)


def get_planned_budget(config: RunConfig, restored: RestoredValues) -> float:
    """Return the number of evaluations for which defaults are chosen; infinity without a limit.

    An extended run keeps its first budget, and therefore its algorithm and population size.
    """
    return restored.planned_budget or config.evaluations or math.inf


def assemble_run(
    fitness: FitnessFunction,
    space: Space,
    objective_spec: ObjectiveSpec,
    config: RunConfig,
    restored: RestoredValues = NOTHING_RESTORED,
) -> tuple[RunState, Job]:
    """Return the coordinator's initial state and the workers' job, or raise `InputError`."""
    if not callable(fitness):
        raise InputError(f"fitness: expected a function, got {format_value(fitness)}")
    _validate_keyword_combination(objective_spec, config)
    islands = resolve_islands(config)
    objective_count = len(objective_spec.objectives)
    seed = secrets.randbits(32) if config.seed is None else config.seed

    initial = encode_initial_genomes(space, config, islands.count)
    initial_count = len(initial) if restored.initial_count is None else restored.initial_count
    task = _create_task(space, objective_spec, config, restored, is_warm_start=initial_count > 0)
    algorithm_configs = resolve_algorithm_configs(fitness, space, objective_spec, config, restored)
    fidelity = config.fidelity_range
    if not fidelity:
        is_only_algorithm = len(algorithm_configs) == 1 and is_built_in(algorithm_configs[0])
        has_rng = fitness_accepts_rng(fitness)
        task = replace(task, has_rng=has_rng, allows_lazy_genomes=is_only_algorithm)
    distinct_algorithms = [
        _build_algorithm(algorithm_config, task, math.ceil(initial_count / islands.count))
        for algorithm_config in add_early_stopping(algorithm_configs, fidelity)
    ]
    algorithms = [
        distinct_algorithms[index % len(distinct_algorithms)] for index in range(islands.count)
    ]
    noise_group_sizes = [get_sampling_traits(item).noise_group_size for item in algorithms]
    takes_any_number = all(map(learns_from_any_batch, distinct_algorithms))
    _validate_population_size(space, algorithms, 0 if takes_any_number else len(initial))

    has_model = any(map(is_model_based, distinct_algorithms))
    evaluator = create_evaluator(fitness, space, objective_spec, config, restored, seed, has_model)
    batch_size = _compute_batch_size(fitness, task, config, distinct_algorithms)
    initial_by_island = [initial[index :: islands.count] for index in range(islands.count)]
    first_genomes = extend_with_neighbors(space, initial, initial_by_island, algorithms, seed)
    termination = create_termination_criteria(objective_spec, config, algorithms[0])
    termination = limit_to_grid(termination, config, task, algorithms[0], first_genomes[0])
    run_space = create_run_space(space, config)
    if fidelity:  # the neighbors would use the budget without being screened
        initial_by_island = [append_fidelity(rows, fidelity.high) for rows in initial_by_island]
        first_genomes = initial_by_island
    engine_config = EngineConfig(
        seed=seed,
        space=run_space,
        objective_spec=objective_spec,
        algorithms=algorithms,
        migration=_select_migration(config, islands, algorithms),
        initial_genomes=initial_by_island,
        first_generation_genomes=first_genomes,
        objective_count=objective_count,
        batch_size=batch_size,
        requires_full_batch=evaluator.requires_full_batch,
        has_callback=config.callback is not None,
        is_asynchronous=config.asynchronous,
        is_noisy=config.noisy and not fidelity,  # a reevaluation would have the full cost
        max_consecutive_failures=config.max_consecutive_failures,
        concurrency=config.concurrency or 1,
        fidelity=fidelity,
    )

    constraint_functions = list_constraint_functions(config.constraints)
    user_functions = collect_user_functions(fitness, space, constraint_functions)
    dependencies = find_dependencies(user_functions)
    job = Job(
        space=run_space,
        evaluator=evaluator,
        objective_count=objective_count,
        variations=[_create_variation(algorithm) for algorithm in algorithms],
        batch_size=batch_size,
        run_island_task=functools.partial(run_island_task, engine_config),
        thread_count=get_thread_count(config),
        user_functions=user_functions,
        is_pure=dependencies.is_pure and not isinstance(fitness, Command),
        has_state=dependencies.has_state,
        output_names=objective_spec.descriptor_names,
        noise_group_sizes=noise_group_sizes if task.has_rng and max(noise_group_sizes) > 1 else (),
    )

    empty = Population(run_space.allocate_genomes(0), allocate_scores(0, objective_count))
    run_state = RunState.create(engine_config, termination, empty)
    if config.noisy or fitness_accepts_rng(fitness):
        run_state.mark_random()
    return run_state, job


def create_evaluation_cache(
    fitness: FitnessFunction, job: Job, config: RunConfig
) -> EvaluationCache:
    """Return an empty cache, keyed by offspring index too if a score depends on more than genes."""
    key_by_index = config.noisy or job.evaluator.requires_full_batch or fitness_accepts_rng(fitness)
    is_persistent = config.store is not None
    is_enumerable = job.space.get_cardinality() <= MAX_ENUMERATED_GENOMES and not key_by_index
    caches_inexpensive = is_enumerable and stops_when_exhausted(config)
    if config.prior_evaluations and not key_by_index:  # so that none is repeated
        caches_inexpensive |= (config.evaluations or math.inf) <= MAX_LOOKED_UP_EVALUATIONS
    caches_inexpensive |= config.fidelity is not None  # so that every learning curve is kept
    return EvaluationCache(job.space, key_by_index, is_persistent, caches_inexpensive)


def create_verifier(fitness: FitnessFunction, run_state: RunState, job: Job) -> Verifier:
    """Return the verifier that checks whether workers reproduce known results."""
    engine_config = run_state.engine_config
    compares_nodes = fitness_accepts_rng(fitness) or not engine_config.is_noisy
    return Verifier(
        engine_config.required_batch_size, run_state.is_random, compares_nodes, job.is_pure
    )


def _validate_keyword_combination(objective_spec: ObjectiveSpec, config: RunConfig) -> None:
    store_keywords = {"retry_failed": config.retry_failed, "accept_changes": config.accept_changes}
    for name, is_used in store_keywords.items():
        if is_used and config.store is None:
            raise InputError(f"{name}: requires store")
    single_objective_keywords = {
        "target": config.target is not None,
        "patience": config.patience is not None,
        "noisy": config.noisy,
    }
    for name, is_used in single_objective_keywords.items():
        if is_used and objective_spec.is_multi_objective:
            raise InputError(f"{name}: requires a single objective")
    island_count = resolve_islands(config).count
    if isinstance(config.algorithm, list) and len(config.algorithm) > island_count:
        raise InputError(
            f"islands: expected at least {len(config.algorithm)}, one for each algorithm, "
            f"got {island_count}"
        )


def _create_task(
    space: Space,
    objective_spec: ObjectiveSpec,
    config: RunConfig,
    restored: RestoredValues,
    *,
    is_warm_start: bool,
) -> Task:
    island_count = resolve_islands(config).count
    concurrency = 1 if config.population else config.concurrency or 1
    return Task(
        space=space,
        budget=get_planned_budget(config, restored) / island_count,
        objectives=len(objective_spec.objectives),
        constrained=bool(config.constraints),
        asynchronous=config.asynchronous,
        noisy=config.noisy,
        is_warm_start=is_warm_start or restored.prior_count > 0,
        population=config.population,
        concurrency=math.ceil(concurrency / island_count),
        has_generation_limit=config.generations is not None,
        has_stall_limit=config.patience is not None,
        island_count=island_count,
        compute_rejections=create_rejection_function(space, objective_spec, config),
        prior_count=restored.prior_count,
        has_ordered_choices=restored.has_ordered_choices,
        has_legacy_cmaes=restored.has_legacy_cmaes,
        has_fidelity=config.fidelity is not None,
        output_constraints=objective_spec.output_constraints,
        compute_function_values=create_function_value_reader(space, objective_spec, config),
    )


def _build_algorithm(
    algorithm_config: AlgorithmConfig, task: Task, initial_count: int
) -> AnyAlgorithm:
    """Build an island's algorithm, whose default population grows to hold `initial_count`."""
    task = replace(task, initial_count=initial_count)
    algorithm = algorithm_config.build(task)
    size = task.fit_initial_genomes(algorithm.size)
    if size > algorithm.size and not learns_from_any_batch(algorithm):
        algorithm = algorithm_config.build(replace(task, population=size, concurrency=1))
    if task.asynchronous and not supports_steady_state(algorithm):
        raise InputError(
            f"algorithm={type(algorithm_config).__name__} does not support asynchronous=True. "
            "Use GA, GP, DE, NSGA2, MAPElites, SimulatedAnnealing or Surrogate, or set "
            "asynchronous=False."
        )
    return algorithm


def _select_migration(
    config: RunConfig, islands: Islands, algorithms: list[AnyAlgorithm]
) -> Islands:
    """Return `islands`, unless only their count was given and all of them are model-based.

    Such a run has too few generations for the default interval, so its islands share every result.
    """
    models = list(filter(is_model_based, algorithms))
    if isinstance(config.islands, Islands) or len(models) < len(algorithms):
        return islands
    migrant_count = max(max(model.size, model.batch_size) for model in models)
    return Islands(islands.count, topology="full", every=1, migrants=migrant_count)


def _create_variation(algorithm: AnyAlgorithm) -> Variation:
    """Return the algorithm's variation, with its offspring validated if it is user-defined."""
    return (
        algorithm.variation if is_built_in(algorithm) else ValidatedVariation(algorithm.variation)
    )


def _validate_population_size(
    space: Space, algorithms: list[AnyAlgorithm], initial_count: int
) -> None:
    """Check that the islands' populations hold the initial genomes, and fit in memory."""
    total_size = sum(algorithm.size for algorithm in algorithms)
    if initial_count > total_size:
        raise InputError(
            f"initial: expected at most {total_size} genomes, the total population size, "
            f"got {initial_count}"
        )
    genome_bytes = _OVERHEAD_BYTES_PER_GENOME
    if not get_sampling_traits(algorithms[0]).is_lazy:
        genome_bytes += space.allocate_genomes(1).nbytes
    required_bytes = _LIVE_GENERATION_COUNT * total_size * genome_bytes
    required_bytes += _OVERHEAD_BYTES_PER_ISLAND * len(algorithms)
    if required_bytes <= _MIN_CHECKED_BYTES:
        return
    available_bytes = get_total_memory()
    if required_bytes > available_bytes:
        raise InputError(
            f"population: {total_size:,} genomes of this size need about "
            f"{required_bytes / 1e9:,.1f} GB, and this process may use "
            f"{available_bytes / 1e9:,.1f} GB"
        )


def _compute_batch_size(
    fitness: FitnessFunction, task: Task, config: RunConfig, algorithms: list[AnyAlgorithm]
) -> int:
    """Return the offspring per batch. It affects the result, so it must not depend on timing."""
    if config.batch_size is not None:
        if not config.vectorized:
            raise InputError("batch_size: requires vectorized=True")
        return config.batch_size
    if isinstance(fitness, Problem) and fitness.default_batch_size:
        return int(fitness.default_batch_size)
    # A batch is large enough to amortize Python's overhead, and small enough for the CPU cache.
    # A generation has several batches, because workers cannot share one of a vectorized function.
    min_size = 64 if config.vectorized else 256
    max_size = min(max(_MAX_GENES_PER_BATCH // task.space.gene_count, 32), 4096)
    population_size = max(algorithm.size for algorithm in algorithms)
    size = min(max(math.ceil(population_size / _BATCHES_PER_GENERATION), min_size), max_size)
    size += size % 2  # rounded up to an even number
    if config.vectorized and task.concurrency > 1:  # a batch for each worker
        generation_size = min(map(get_generation_size, algorithms))
        return min(size, max(generation_size // task.concurrency, 1))
    return size
