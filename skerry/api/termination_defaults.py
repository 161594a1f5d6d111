"""The termination criteria of a run, with defaults for a run that sets no limit."""

import math

from skerry.api.config import RunConfig
from skerry.coordinator.engine.termination import TerminationCriteria
from skerry.shared.algorithm import AnyAlgorithm, is_model_based
from skerry.shared.objectives import ObjectiveSpec

DEFAULT_GENERATIONS = 1000
DEFAULT_STALL_GENERATIONS = 100
DEFAULT_MULTI_OBJECTIVE_GENERATIONS = 500
OPEN_ENDED_GENERATIONS = 10_000
"""A target or a callback may never end a run, so a high limit still applies."""
_REFERENCE_POPULATION_SIZE = 50
"""For a smaller population, the single-objective defaults grow in inverse proportion."""


def create_termination_criteria(
    objective_spec: ObjectiveSpec, config: RunConfig, algorithm: AnyAlgorithm
) -> TerminationCriteria:
    """Return the criteria other than `seconds` and `callback`, which the driver applies."""
    limits = (config.generations, config.evaluations, config.seconds, config.patience)
    if all(limit is None for limit in limits):
        max_generations, max_stall_generations = _get_default_limits(
            objective_spec, config, algorithm.size
        )
    else:
        max_generations = _get_limit(config.generations)
        max_stall_generations = _get_limit(config.patience)
        if is_model_based(algorithm) and not config.asynchronous:
            # Its generation can be one evaluation, and few of those are no evidence of a stall.
            max_stall_generations *= math.ceil(algorithm.size / algorithm.batch_size)
    sign = objective_spec.first_objective_sign
    return TerminationCriteria(
        max_generations=max_generations,
        max_evaluations=_get_limit(config.evaluations),
        max_stall_generations=max_stall_generations,
        target=None if config.target is None else sign * config.target,
        stops_when_exhausted=stops_when_exhausted(config),
    )


def stops_when_exhausted(config: RunConfig) -> bool:
    """Return whether the run ends once it has evaluated every genome of the space."""
    has_count = config.generations is not None or config.evaluations is not None
    return config.seconds is not None or not has_count


def _get_limit(value: int | None) -> float:
    return math.inf if value is None else value


def _get_default_limits(
    objective_spec: ObjectiveSpec, config: RunConfig, population_size: int
) -> tuple[float, float]:
    """Return the maximum number of generations, and of generations without an improvement."""
    is_open_ended = config.target is not None or config.callback is not None
    if objective_spec.is_multi_objective:
        limit = OPEN_ENDED_GENERATIONS if is_open_ended else DEFAULT_MULTI_OBJECTIVE_GENERATIONS
        return limit, math.inf
    if is_open_ended:
        return math.inf, OPEN_ENDED_GENERATIONS
    scale = max(1, _REFERENCE_POPULATION_SIZE // population_size)
    return DEFAULT_GENERATIONS * scale, DEFAULT_STALL_GENERATIONS * scale
