"""The division of the evaluations among local search, term learning and optimal mixing.

Local search runs alone while it makes progress. Term learning follows for as long as the budget can
pay for the terms that are estimated to be missing, and the polynomial's minimum is evaluated from
time to time. If local search still stalls, it shares the rest with optimal mixing. All thresholds
are multiples of the number of single moves.

The best genome is evaluated again a few times. If its cost then differs by an amount that matters,
the marginal distribution takes over.
"""

import enum
import math
from dataclasses import dataclass

from skerry.coordinator.linkage import term_learning
from skerry.coordinator.linkage.memory import SearchMemory
from skerry.shared.algorithm_task import round_to_concurrency

LEARNING_STALL = 2
LATEST_LEARNING_START = 20
MIN_LEARNING_BUDGET = 10
MAX_EXCLUSIVE_LEARNING = 30
SHARED_LEARNING_STALL = 10
MAX_LEARNING_FRACTION = 0.5
"""The share of term learning after `MAX_EXCLUSIVE_LEARNING`, in case its estimate is too low."""
MIN_LEARNING_FRACTION = 0.02
"""Its share in case the estimate is too high, or the polynomial only seems exact."""
MAX_LEARNING_GROWTH = 30
"""The limit on its estimated evaluations, as a multiple of all so far: a run can stop early."""

MIXING_STALL = 20
MIN_MIXING_BUDGET = 200
MIN_MIXING_SIZE, MAX_MIXING_SIZE = 48, 256
MIXING_BUDGET_PER_MEMBER = 10
"""The first population is as large as leaves each member this many evaluations."""
MIXING_RATIO = 1.5
"""The evaluations of optimal mixing for each of the stalled local search."""
MAX_MIXING_VALUES = 2000
"""The limit on genes times values. A linkage tree takes time and memory in their square."""

REPEAT_GROWTH = 4
"""The factor by which the evaluation count grows between two repeats of the best genome."""

MAX_GENERATION_COUNT = 2000
"""Generations widen to spend the budget in about this many, which amortizes their fixed cost."""
STALLED_WIDTH_FACTOR = 2
MAX_NARROW_BUDGET = 40_000
"""Up to this budget they are half as wide, because tabu search is then short of steps."""


class Source(enum.Enum):
    LOCAL_SEARCH = enum.auto()
    TERM_LEARNING = enum.auto()
    POLYNOMIAL = enum.auto()
    OPTIMAL_MIXING = enum.auto()
    DISTRIBUTION = enum.auto()


@dataclass(frozen=True)
class Allocation:
    """The rules for one island.

    Attributes:
        move_count: The number of single moves, at least 1.
        budget: The planned evaluations.
        min_width: The minimum size of a generation of local search or term learning.
        concurrency: The number that divides the size of a generation.
    """

    move_count: int
    budget: float
    min_width: int
    concurrency: int

    def select_source(self, memory: SearchMemory) -> Source:
        if memory.probabilities is not None:
            return Source.DISTRIBUTION
        if self.is_repeat_due(memory):
            return Source.LOCAL_SEARCH
        if self._is_minimization_due(memory):
            return Source.POLYNOMIAL
        if self._is_learning_due(memory):
            return Source.TERM_LEARNING
        return Source.OPTIMAL_MIXING if self._is_mixing_due(memory) else Source.LOCAL_SEARCH

    def is_repeat_due(self, memory: SearchMemory) -> bool:
        return memory.evaluation_count > REPEAT_GROWTH * memory.repeated_at_count + self.move_count

    def compute_width(self, memory: SearchMemory) -> int:
        """Return the size of a generation. Tabu search can use no more rows than it has moves."""
        planned_count = self.budget if self.budget < math.inf else 0
        width = max(planned_count, 2 * memory.evaluation_count) / MAX_GENERATION_COUNT
        if self.budget <= MAX_NARROW_BUDGET:
            width /= 2
        if memory.stall_count >= MIXING_STALL * self.move_count:
            width *= STALLED_WIDTH_FACTOR
        # The bookkeeping of a generation is linear in the moves.
        width = max(min(width, self.move_count), self.move_count / 200, self.min_width)
        return round_to_concurrency(int(width), self.concurrency)

    def compute_mixing_size(self) -> int:
        """Return the size of optimal mixing's first population."""
        planned_count = self.budget if self.budget < math.inf else 0
        size = min(planned_count / (MIXING_BUDGET_PER_MEMBER * self.move_count), MAX_MIXING_SIZE)
        return round_to_concurrency(int(max(size, MIN_MIXING_SIZE)), self.concurrency)

    def _count_remaining_evaluations(self, memory: SearchMemory) -> float:
        remaining_count = self.budget - memory.evaluation_count
        return remaining_count if remaining_count > 0 else math.inf  # the run was extended

    def _is_minimization_due(self, memory: SearchMemory) -> bool:
        if memory.polynomial is None or memory.learning is None:
            return False
        term_count = len(memory.polynomial.weights)
        if term_count >= 1.15 * memory.minimized_term_count + 2:
            return True
        is_outdated = term_count > memory.minimized_term_count
        is_repeat_due = term_count and memory.evaluation_count > 2 * memory.minimized_at_count
        return bool(is_outdated or is_repeat_due) and term_learning.is_exact(memory.learning)

    def _is_learning_due(self, memory: SearchMemory) -> bool:
        move_count, total_count = self.move_count, memory.evaluation_count
        count = memory.learning_count
        remaining_count = self._count_remaining_evaluations(memory)
        if memory.polynomial is None or memory.learning is None:
            return remaining_count >= MIN_LEARNING_BUDGET * move_count and (
                memory.stall_count >= LEARNING_STALL * move_count
                or total_count >= LATEST_LEARNING_START * move_count
            )
        missing_count = term_learning.estimate_missing_terms(memory.learning)
        if missing_count < math.inf and count < MIN_LEARNING_FRACTION * total_count:
            return True
        if count > MAX_EXCLUSIVE_LEARNING * move_count and (
            count > MAX_LEARNING_FRACTION * total_count
            or memory.stall_count < SHARED_LEARNING_STALL * move_count
        ):
            return False
        count_per_term = (max(count - move_count, 0) + 50) / (len(memory.polynomial.weights) + 5)
        affordable_count = min(remaining_count, MAX_LEARNING_GROWTH * total_count)
        is_affordable = missing_count * count_per_term <= affordable_count
        return is_affordable and not term_learning.is_exact(memory.learning)

    def _is_mixing_due(self, memory: SearchMemory) -> bool:
        if memory.stall_count < MIXING_STALL * self.move_count:
            return False
        if memory.mixing is None:
            remaining_count = self._count_remaining_evaluations(memory)
            is_affordable = remaining_count >= MIN_MIXING_BUDGET * self.move_count
            return is_affordable and memory.local.best_losses.size <= MAX_MIXING_VALUES
        local_count = memory.evaluation_count - memory.learning_count - memory.mixing_count
        return memory.mixing_count <= MIXING_RATIO * local_count
