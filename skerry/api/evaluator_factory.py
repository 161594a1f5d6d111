"""Selection of the evaluator for a fitness function, a `Command` or a built-in problem."""

import functools
from collections.abc import Callable

from numba.extending import is_jitted

from skerry.api.command_factory import create_command_caller
from skerry.api.config import RunConfig
from skerry.api.objective_parsing import list_constraint_functions
from skerry.api.pool_factory import get_thread_count
from skerry.api.signatures import FitnessFunction
from skerry.coordinator.engine.cost_model import MAX_TASK_SECONDS, MIN_UNBATCHED_SECONDS
from skerry.shared.errors import InputError
from skerry.shared.evaluator import Evaluator
from skerry.shared.objectives import ObjectiveSpec
from skerry.shared.population import Array
from skerry.shared.problem import Problem
from skerry.shared.random_streams import Stream
from skerry.shared.spaces.base import Space, VectorSpace
from skerry.storage.restored_values import RestoredValues
from skerry.workers.evaluation.callers import FitnessCaller, fitness_accepts_rng
from skerry.workers.evaluation.command import Command
from skerry.workers.evaluation.constraints import (
    REJECTION_SCALE,
    ConstraintEvaluator,
    ConstraintFunctions,
)
from skerry.workers.evaluation.elementwise import ElementwiseEvaluator, JitEvaluator
from skerry.workers.evaluation.fidelity import FidelityEvaluator, create_fidelity_function
from skerry.workers.evaluation.problem_evaluator import ProblemBatchFunction, ProblemEvaluator
from skerry.workers.evaluation.timeouts import CrashIsolatingCaller, SubprocessCaller
from skerry.workers.evaluation.vectorized import VectorizedEvaluator


def create_evaluator(
    fitness: FitnessFunction,
    space: Space,
    objective_spec: ObjectiveSpec,
    config: RunConfig,
    restored: RestoredValues,
    seed: int,
    has_model: bool,
) -> Evaluator:
    """Return the evaluator of `fitness`, preceded by any constraint functions.

    With `has_model`, an algorithm learns from the constrained outputs of every evaluation.
    """
    if isinstance(fitness, Problem):
        evaluator = _create_problem_evaluator(fitness, space, objective_spec, config)
    elif fidelity := config.fidelity_range:
        if isinstance(fitness, Command):
            caller: FitnessCaller = create_command_caller(
                fitness, space, objective_spec, config, restored, seed
            )
        else:
            function = create_fidelity_function(fitness, fidelity, objective_spec)
            caller = _create_caller(function, config, restored)
            caller.accepts_rng = fitness_accepts_rng(fitness)
        evaluator = FidelityEvaluator(caller, objective_spec, _get_early_return_seconds(config))
    else:
        caller = (
            create_command_caller(fitness, space, objective_spec, config, restored, seed)
            if isinstance(fitness, Command)
            else _create_caller(fitness, config, restored)
        )
        evaluator = _create_function_evaluator(
            fitness, caller, space, objective_spec, config, seed, has_model
        )
    constraint_functions = _create_constraint_functions(objective_spec, config)
    if not constraint_functions:
        return evaluator
    violation_scale = get_rejection_scale(restored) if objective_spec.output_constraints else 1.0
    return ConstraintEvaluator(
        evaluator,
        constraint_functions,
        objective_spec,
        fitness_accepts_rng(fitness),
        violation_scale,
    )


def create_rejection_function(
    space: Space, objective_spec: ObjectiveSpec, config: RunConfig
) -> Callable[[Array], Array] | None:
    """Return the value of `Task.compute_rejections`."""
    functions = _create_constraint_functions(objective_spec, config)
    return functools.partial(functions.compute_rejections, space) if functions else None


def create_function_value_reader(
    space: Space, objective_spec: ObjectiveSpec, config: RunConfig
) -> Callable[[Array], Array] | None:
    """Return the value of `Task.compute_function_values`."""
    functions = _create_constraint_functions(objective_spec, config)
    return functools.partial(functions.compute_values, space) if functions else None


def get_rejection_scale(restored: RestoredValues) -> float:
    """Return the factor for the violation of a genome that a constraint function rejects."""
    return REJECTION_SCALE if restored.rejection_scale is None else restored.rejection_scale


def _create_constraint_functions(
    objective_spec: ObjectiveSpec, config: RunConfig
) -> ConstraintFunctions | None:
    functions = list_constraint_functions(config.constraints)
    return ConstraintFunctions(functions, objective_spec, config.vectorized) if functions else None


def _create_problem_evaluator(
    problem: Problem, space: Space, objective_spec: ObjectiveSpec, config: RunConfig
) -> Evaluator:
    if type(space) is not type(problem.space) or space.size != problem.space.size:
        raise InputError(f"space: expected {problem.space} for this problem, got {space}")
    is_maximized = objective_spec.first_objective_sign < 0
    if len(objective_spec.value_names) != 1 or is_maximized != problem.maximize:
        direction = "maximized" if problem.maximize else "minimized"
        raise InputError(
            f"fitness: a {type(problem).__name__} must be {direction}, as the only objective and "
            "without bounds in constraints"
        )
    caller = None
    if config.evaluation_timeout:
        create_function = functools.partial(ProblemBatchFunction, problem)
        thread_count = get_thread_count(config)
        caller = SubprocessCaller(create_function, config.evaluation_timeout, thread_count)
    return ProblemEvaluator(problem, objective_spec, caller)


def _create_function_evaluator(
    fitness: FitnessFunction,
    caller: FitnessCaller,
    space: Space,
    objective_spec: ObjectiveSpec,
    config: RunConfig,
    seed: int,
    has_model: bool,
) -> Evaluator:
    if config.vectorized:
        has_failure_limit = config.max_consecutive_failures is not None
        first_stream = None if has_failure_limit else Stream.from_seed(seed, 0, 0)
        keeps_all_extras = has_model and bool(objective_spec.output_constraints)
        return VectorizedEvaluator(caller, objective_spec, first_stream, keeps_all_extras)
    has_numeric_arrays = isinstance(space, VectorSpace) and space.has_numbers
    is_callable_from_kernel = (
        is_jitted(fitness)
        and has_numeric_arrays
        and type(caller) is FitnessCaller
        and not caller.accepts_rng
        and len(objective_spec.value_names) == 1
    )
    evaluator_type = JitEvaluator if is_callable_from_kernel else ElementwiseEvaluator
    return evaluator_type(caller, objective_spec, _get_early_return_seconds(config))


def _get_early_return_seconds(config: RunConfig) -> float:
    return MAX_TASK_SECONDS if config.store is None else MIN_UNBATCHED_SECONDS


def _create_caller(
    fitness: FitnessFunction, config: RunConfig, restored: RestoredValues
) -> FitnessCaller:
    """Return a caller that runs `fitness` in a subprocess or directly."""
    if config.evaluation_timeout:
        return SubprocessCaller(fitness, config.evaluation_timeout, get_thread_count(config))
    starts_inline = config.workers in (0, "auto") and not config.requires_ray
    if starts_inline and restored.isolation_seconds:
        return CrashIsolatingCaller(fitness, restored.isolation_seconds, get_thread_count(config))
    return FitnessCaller(fitness)
