"""For reals and a large budget: a restart schedule of Brent-STEP, CMA-ES and L-SHADE.

The alternation of large populations and small steps follows BIPOP-CMA-ES, but in a fixed order and
not by the budget that each regime has used.

References:
    Hansen (2009), "Benchmarking a BI-population CMA-ES on the BBOB-2009 function testbed".
"""

import functools
import math
from dataclasses import dataclass, replace

from skerry.coordinator.algorithms.brent_step import (
    MAX_STALL_GENERATIONS,
    BrentSTEPStrategy,
    suits_brent_step,
)
from skerry.coordinator.algorithms.cmaes import CMAES, CMAESFactory
from skerry.coordinator.algorithms.lshade import create_shrinking_lshade
from skerry.coordinator.algorithms.one_hot import OneHotStrategy, create_one_hot_codec
from skerry.coordinator.algorithms.restarts import RestartInfo, RestartStrategy
from skerry.shared.algorithm import Algorithm, RestartableAlgorithm
from skerry.shared.algorithm_task import Task
from skerry.shared.spaces.numeric import Reals
from skerry.shared.validation import validated_dataclass
from skerry.workers.operators.differential import DifferentialVariation

MAX_BRENT_STEP_CONCURRENCY = 8
MAX_BRENT_STEP_IDLE_FRACTION = 0.05
"""Above that concurrency, the idle time that Brent-STEP may cause, relative to the budget."""
MIN_WIDE_CONCURRENCY = 1000
"""From this concurrency, a run without a budget skips Brent-STEP."""
MIN_LSHADE_EVALUATIONS_PER_GENE = 2000
SMALL_STEP_FACTOR = 0.2
"""The initial step size of a local restart, relative to the default."""


@validated_dataclass
class Portfolio:
    """The default for `Reals` and a large budget, which runs several algorithms in sequence.

    It searches along each gene for as long as the fitness is additively separable, and then runs
    CMA-ES. Restarts alternate between large populations, small step sizes and L-SHADE. If
    `population` is set, every stage is CMA-ES with that population size.

    It takes one objective, and a population of at least 4.
    """

    def build(self, task: Task) -> Algorithm:
        """Return the strategy for one island, or raise `InputError` if `task` is unsupported."""
        task.require(self, Reals, least=4)
        if codec := create_one_hot_codec(task):
            return OneHotStrategy(self.build(replace(task, space=codec.expanded_space)), codec)
        factory = CMAESFactory.from_config(CMAES(), task)
        schedule = _PortfolioSchedule(factory)
        # A skipped stage keeps its index, because a resume may change the concurrency.
        first_index = int(suits_brent_step(task) and _is_brent_step_too_narrow(task))
        return RestartStrategy(factory.initial_size, DifferentialVariation(), schedule, first_index)


def _is_brent_step_too_narrow(task: Task) -> bool:
    """Return whether Brent-STEP's generations would leave too many workers idle."""
    if task.concurrency <= MAX_BRENT_STEP_CONCURRENCY:
        return False
    if task.budget == math.inf:
        return task.concurrency >= MIN_WIDE_CONCURRENCY
    generation_size = task.space.size + 1
    idle_count = -generation_size % task.concurrency
    test_idle_count = task.concurrency - BrentSTEPStrategy.size
    total_idle_count = test_idle_count + MAX_STALL_GENERATIONS * idle_count
    return total_idle_count > MAX_BRENT_STEP_IDLE_FRACTION * task.budget


@dataclass(frozen=True, eq=False)
class _PortfolioSchedule:
    factory: CMAESFactory

    @functools.lru_cache(maxsize=16)  # noqa: B019
    def __call__(self, restart_info: RestartInfo) -> RestartableAlgorithm:
        factory, task = self.factory, self.factory.task
        index = restart_info.restart_index
        if task.population:  # the user may have chosen it to keep all workers busy
            seed = restart_info.restart_seed if index else None
            scale_factor = SMALL_STEP_FACTOR if index % 3 == 2 else 1.0
            return factory.create_strategy(task.population, seed, scale_factor)
        if suits_brent_step(task):
            if index == 0:
                return BrentSTEPStrategy(factory.space)
            index -= 1
        if index == 0:
            size = min(task.budget / (25 * task.space.size + 80), 6 * factory.base_size)
            return factory.create_strategy(max(factory.base_size, int(size)), seed=None)
        # Each cycle is one global restart and two local ones.
        cycle, position = divmod(index - 1, 3)
        if position == 0:
            return self._create_global_stage(restart_info, cycle)
        seed = restart_info.restart_seed
        return factory.create_strategy(factory.base_size, seed, SMALL_STEP_FACTOR)

    def _create_global_stage(self, restart_info: RestartInfo, cycle: int) -> RestartableAlgorithm:
        """Return CMA-ES with a population that doubles each cycle, or L-SHADE in every third."""
        factory, task = self.factory, self.factory.task
        gene_count = task.space.size
        remaining_budget = task.budget - restart_info.evaluation_count
        if remaining_budget <= 0:  # the run was extended
            remaining_budget = math.inf
        min_lshade_budget = MIN_LSHADE_EVALUATIONS_PER_GENE * gene_count
        if cycle % 3 == 2 and remaining_budget > min_lshade_budget:
            budget = min(remaining_budget, max(restart_info.evaluation_count, min_lshade_budget))
            return create_shrinking_lshade(task, budget)
        generations_to_converge = 150 + 8 * gene_count
        max_size = remaining_budget / generations_to_converge
        size = int(min(factory.base_size * 4 * 2 ** min(cycle, 20), max_size))
        return factory.create_strategy(max(factory.base_size, size), restart_info.restart_seed)
