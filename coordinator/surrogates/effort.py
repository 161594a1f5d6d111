"""How much modeling a run can afford. It follows from the run's settings, and never from timing."""

import math
from typing import NamedTuple

from skerry.shared.algorithm_task import Task
from skerry.shared.spaces.mixed import is_continuous

FIT_COUNT = 100
"""The number of model fits in a run that has many more steps than this."""
MAX_FULLY_MODELED_BUDGET = 1000
"""Beyond this budget, the models select fewer genomes, unless the run has few steps."""
MAX_FULL_EFFORT_GENES = 60
"""With more genes, a fit costs more and is less informative: there are fewer, and no local ones."""
MIN_TRAINING_SIZE, MAX_TRAINING_SIZE = 128, 256
MIN_ROUND_COUNT, MAX_ROUND_COUNT = 4, 16
FULL_EFFORT_FIT_COUNT = 20
"""In a run of more fits than this, each is less thorough."""
LOCAL_EVALUATIONS, LOCAL_STEPS_PER_GENE, MAX_LOCAL_STEPS = 1500, 30, 300
"""With more evaluations and more steps, CMA-ES with restarts catches up with the local search."""
MAX_FULL_LOCAL_GENES = 15
"""With more genes, the local model has too few points for its metric, and leads for less long."""
MAX_LOCAL_FIT_COUNT = 150


class Effort(NamedTuple):
    model_share: float
    """The fraction of the genomes that models select."""
    fit_size: int
    """The least number of genomes that one fit selects."""
    refill_size: int
    """The number of genomes that are worth creating at once."""


def _get_planned_budget(task: Task, evaluation_count: int) -> float:
    """Return the budget of all islands, or `evaluation_count` without a budget or beyond it."""
    return max(task.total_budget if math.isfinite(task.budget) else 1, evaluation_count, 1)


def plan_effort(task: Task, evaluation_count: int = 0, constraint_count: int = 0) -> Effort:
    """Return the effort, given the `evaluation_count` of all islands so far."""
    budget = _get_planned_budget(task, evaluation_count)
    concurrency = task.concurrency * task.island_count
    gene_cost = max(1, task.space.size / MAX_FULL_EFFORT_GENES)
    output_cost = min((task.objectives + constraint_count) ** 0.3, 1.9)
    affordable_count = MAX_FULLY_MODELED_BUDGET / gene_cost
    affordable_count *= min(1, affordable_count / budget) ** 0.2
    modeled_count = min(budget, max(affordable_count, FIT_COUNT * concurrency))
    fit_count = FIT_COUNT * task.island_count / (gene_cost * output_cost)
    fit_size = max(1, int(min(budget, MAX_FULLY_MODELED_BUDGET / gene_cost) / fit_count))
    refill_size = max(fit_size, min(budget / FIT_COUNT, math.sqrt(budget) / 4) / task.island_count)
    return Effort(modeled_count / budget, fit_size, int(refill_size))


def suits_local_search(task: Task) -> bool:
    """Return whether `task` has one objective on unconstrained reals."""
    return task.objectives == 1 and not task.constrained and is_continuous(task.space)


def compute_local_budget(task: Task) -> float:
    """Return the evaluations of all islands during which the local search has its full share."""
    gene_count, concurrency = task.space.size, task.concurrency * task.island_count
    step_count = min(LOCAL_STEPS_PER_GENE * gene_count, MAX_LOCAL_STEPS)
    budget = max(LOCAL_EVALUATIONS, step_count * concurrency)
    return budget * min(1, MAX_FULL_LOCAL_GENES / gene_count)


def compute_local_fit_interval(task: Task) -> int:
    """Return the number of results between two fits of the local search's model."""
    affordable_interval = min(task.total_budget, compute_local_budget(task)) / MAX_LOCAL_FIT_COUNT
    return max(task.space.size // 2 + 1, int(affordable_interval))  # fewer barely change the model


class FitEffort(NamedTuple):
    """The work of one fit of the global search's models, and of the selection on them."""

    genome_count: int
    training_size: int
    newton_step_count: int
    round_count: int
    refinement_count: int
    """The number of rounds that refine their best candidate with gradients."""


def plan_fit_effort(task: Task, evaluation_count: int, count: int) -> FitEffort:
    """Return the effort for `count` genomes, which grows with their share of the budget."""
    budget = _get_planned_budget(task, evaluation_count)
    fraction = min(1, FULL_EFFORT_FIT_COUNT * count / budget)
    round_count = min(count, max(round(MAX_ROUND_COUNT * fraction), MIN_ROUND_COUNT))
    return FitEffort(
        genome_count=count,
        training_size=max(round(MAX_TRAINING_SIZE * math.sqrt(fraction)), MIN_TRAINING_SIZE),
        newton_step_count=max(round(3 * fraction), 2 if evaluation_count < 30 else 1),
        round_count=round_count,
        refinement_count=math.ceil(round_count * fraction),
    )
