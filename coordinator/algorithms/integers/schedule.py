"""The sequence of stages that searches integer genes, once it is known which are ordered."""

import enum
import functools
import math
from dataclasses import dataclass, replace

import numpy as np

from skerry.coordinator.algorithms.cmaes import CMAES, CMAESFactory
from skerry.coordinator.algorithms.genetic import GA
from skerry.coordinator.algorithms.integers import stencil_search
from skerry.coordinator.algorithms.integers.stencil_search import StencilSearch
from skerry.coordinator.algorithms.integers.subspace_stage import (
    GeneSubspace,
    LabelSubspace,
    SubspaceStage,
)
from skerry.coordinator.algorithms.linkage_search import (
    create_linkage_strategy,
    suits_linkage_search,
)
from skerry.coordinator.algorithms.restarts import RestartInfo, RestartStrategy
from skerry.shared.algorithm import AS_GIVEN, Algorithm, RestartableAlgorithm
from skerry.shared.algorithm_task import Task
from skerry.shared.population import Array
from skerry.shared.spaces.numeric import NumericSpace

GLOBAL_STENCIL_SCALE = 1 / 8
UNPLANNED_STENCIL_EVALUATIONS_PER_GENE = 200
"""The budget that a stencil search assumes in a run that has none."""
ORDERED_VARIANTS = ((5, False), (16, True), (16, False))
MIXED_VARIANTS = ((1, False), (5, True))
"""The label search of each cycle: the values about the incumbent that an ordered gene has, and
whether to use a GA. A tabu search would prefer small steps of ordered genes to new labels."""
MIN_LABEL_EVALUATIONS_PER_GENE = 20
WINDOW_SEARCH_RATIO = 0.25
"""The budget of a label search on only ordered genes, relative to the evaluations so far."""
MAX_WINDOW_EVALUATIONS_PER_GENE = 150
"""Its limit. Label search has more overhead per evaluation than CMA-ES."""
LONG_RUN_BUDGET = 50_000
"""Above this, label stages have wide generations, as they do under a limit on generations."""
CMAES_BUDGET_FRACTION = 0.8
"""The limit on one stage's share of the remaining budget, so that its result is still refined."""


class _Kind(enum.Enum):
    STENCIL = enum.auto()
    CMAES = enum.auto()
    LABELS = enum.auto()


def create_search(task: Task, is_ordered: Array, size: int) -> RestartStrategy | SubspaceStage:
    """Return the strategy for genes of which the (gene_count,) `is_ordered` are ordered."""
    assert isinstance(task.space, NumericSpace)
    schedule = _Schedule(task, task.space, is_ordered, size)
    if is_ordered.any():
        return RestartStrategy(size, AS_GIVEN, schedule)
    return replace(schedule.create_label_stage(task.budget, cycle=0), budget=math.inf)


@dataclass(frozen=True, eq=False)
class _Schedule:
    """Starts with a wide stencil search, and then cycles through the three kinds of stage."""

    task: Task
    space: NumericSpace
    is_ordered: Array
    size: int

    @property
    def _has_labels(self) -> bool:
        return bool((~self.is_ordered & (self.space.high > self.space.low)).any())

    @functools.lru_cache(maxsize=16)  # noqa: B019
    def __call__(self, restart_info: RestartInfo) -> RestartableAlgorithm:
        index, spent_count = restart_info.restart_index, restart_info.evaluation_count
        remaining_budget = self.task.budget - spent_count
        if remaining_budget <= 0:  # the run was extended
            remaining_budget = math.inf
        kinds = [_Kind.CMAES, _Kind.STENCIL, _Kind.LABELS]
        if self._has_labels:
            kinds.reverse()
        if self.is_ordered.sum() > stencil_search.MAX_GENES:
            kinds.remove(_Kind.STENCIL)
        elif index == 0:
            return self._create_stencil_stage(GLOBAL_STENCIL_SCALE, remaining_budget)
        else:
            index -= 1
        cycle, position = divmod(index, len(kinds))
        if kinds[position] is _Kind.STENCIL:  # unit steps, and no Hessian that dominates the cost
            return self._create_stencil_stage(0.0, min(spent_count, remaining_budget) / 2)
        if kinds[position] is _Kind.LABELS:
            max_window_budget = MAX_WINDOW_EVALUATIONS_PER_GENE * self.space.size
            window_budget = min(WINDOW_SEARCH_RATIO * spent_count, max_window_budget)
            budget = spent_count if self._has_labels else window_budget
            budget = max(budget, MIN_LABEL_EVALUATIONS_PER_GENE * self.space.size)
            return self.create_label_stage(min(budget, remaining_budget), cycle)
        budget = CMAES_BUDGET_FRACTION * remaining_budget
        if self._has_labels:
            budget = min(budget, spent_count / 2)
        return self._create_cmaes_stage(budget, cycle, restart_info.restart_seed)

    def create_label_stage(self, budget: float, cycle: int) -> SubspaceStage:
        """Return the default search for `Categories`, with a window for each ordered gene."""
        value_counts = (self.space.high - self.space.low + 1).astype(np.int64)
        variants = MIXED_VARIANTS if self._has_labels else ORDERED_VARIANTS
        window_size, uses_ga = variants[cycle % len(variants)]
        window_sizes = value_counts.clip(max=window_size)
        subspace = LabelSubspace(self.space, np.where(self.is_ordered, window_sizes, value_counts))
        is_part_of_long_run = self.task.budget > max(budget, LONG_RUN_BUDGET)
        task = replace(
            self.task,
            space=subspace.inner_space,
            budget=budget,
            has_generation_limit=self.task.counts_generations or is_part_of_long_run,
            compute_rejections=None,
        )
        if suits_linkage_search(task) and not uses_ga:
            strategy: Algorithm = create_linkage_strategy(task, subspace.value_counts)
        else:
            strategy = GA().build(task)
        return SubspaceStage(strategy, subspace, budget)

    def _create_stencil_stage(self, scale: float, budget: float) -> StencilSearch:
        task, genes = self.task, np.flatnonzero(self.is_ordered)
        if budget == math.inf:
            budget = UNPLANNED_STENCIL_EVALUATIONS_PER_GENE * len(genes)
        return StencilSearch(
            self.size, self.space, genes, scale, budget, task.concurrency, task.is_warm_start
        )

    def _create_cmaes_stage(self, budget: float, cycle: int, seed: int) -> SubspaceStage:
        """Return CMA-ES on the ordered genes, with a population that doubles in each cycle."""
        subspace = GeneSubspace(self.space, np.flatnonzero(self.is_ordered))
        task = replace(self.task, space=subspace.inner_space, compute_rejections=None)
        factory = CMAESFactory.from_config(CMAES(surrogate=False), task)
        generations_to_converge = 100 + 10 * task.space.size
        size = min(factory.base_size * 2 ** min(cycle + 1, 20), budget / generations_to_converge)
        strategy = factory.create_strategy(
            max(factory.base_size, int(size)), seed if cycle else None
        )
        return SubspaceStage(strategy, subspace, budget, is_restart=cycle > 0)
