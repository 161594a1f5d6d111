"""Whether a run enumerates its space as a grid, and when that run ends."""

import math
from dataclasses import dataclass

from skerry.api.config import RunConfig
from skerry.api.signatures import FitnessFunction
from skerry.coordinator.algorithms.grid import GridStrategy
from skerry.coordinator.engine.statistics import RunStatistics
from skerry.coordinator.engine.termination import MAX_RESERVED_EVALUATIONS, TerminationCriteria
from skerry.shared.algorithm import AnyAlgorithm
from skerry.shared.algorithm_task import Task
from skerry.shared.population import Array
from skerry.shared.problem import Problem
from skerry.workers.evaluation.callers import fitness_accepts_rng

MAX_ENUMERATED_GENOMES = 1000
"""A run without `evaluations` exhausts a space this small. Its evaluations are always cached."""


def is_exhaustive_run(fitness: FitnessFunction | None, task: Task, config: RunConfig) -> bool:
    """Return whether the run will evaluate every genome, so that their order does not matter.

    `fitness` is None for an `Optimizer`, whose caller can stop at any time.
    """
    if fitness is None or isinstance(fitness, Problem):
        return False
    early_limits = (config.generations, config.seconds, config.patience, config.target)
    if any(limit is not None for limit in early_limits) or task.noisy:
        return False
    if config.callback and not config.evaluations:  # it is then the stopping criterion
        return False
    if task.population or task.island_count > 1:  # the user has configured an evolution
        return False
    if config.prior_evaluations and config.initial is not None:  # their overlap is unknown
        return False
    budget = config.evaluations or MAX_ENUMERATED_GENOMES
    is_covered = task.space.get_cardinality() <= budget + task.prior_count
    return is_covered and not fitness_accepts_rng(fitness)


@dataclass(frozen=True, slots=True, kw_only=True)
class GridTermination(TerminationCriteria):
    """Ends a run as "exhausted" after `max_evaluations`, the unevaluated genomes of its grid."""

    user_criteria: TerminationCriteria

    def reserve_samples(self) -> tuple[TerminationCriteria, int]:
        """Reserve only what the user's budget has beyond the grid, which must stay complete.

        One sample of each genome does not exhaust the space, so a larger budget is used whole.
        """
        spare_count = self.user_criteria.max_evaluations - self.max_evaluations
        if MAX_RESERVED_EVALUATIONS <= spare_count < math.inf:
            return self.user_criteria.reserve_samples()
        return self, int(min(TerminationCriteria.reserve_samples(self)[1], spare_count))

    def get_stop_reason(self, stats: RunStatistics) -> str | None:
        reason = TerminationCriteria.get_stop_reason(self, stats)
        return "exhausted" if reason == "evaluations" else reason


def limit_to_grid(
    termination: TerminationCriteria,
    config: RunConfig,
    task: Task,
    algorithm: AnyAlgorithm,
    initial: Array,
) -> TerminationCriteria:
    """Return criteria that end a grid search with its grid, unless a resume lowered the budget."""
    if not isinstance(algorithm, GridStrategy):
        return termination
    repeat_count = len(initial) - len(set(algorithm.compute_keys(initial)))
    grid_size = int(task.space.get_cardinality()) + repeat_count - task.prior_count
    if grid_size > termination.max_evaluations:
        return termination
    has_patience = config.patience is not None
    return GridTermination(
        max_generations=termination.max_generations,
        max_stall_generations=termination.max_stall_generations if has_patience else math.inf,
        target=termination.target,
        max_evaluations=grid_size,
        user_criteria=termination,
    )
