"""The termination criteria that depend only on a run's statistics."""

import math
from dataclasses import dataclass, replace

from skerry.coordinator.engine.statistics import RunStatistics
from skerry.coordinator.selection import ranking

MAX_RESERVED_EVALUATIONS = 32
"""The evaluations that are set aside to estimate the mean of a random fitness's best genome."""


@dataclass(frozen=True, slots=True)
class TerminationCriteria:
    """When a run ends, or one island's epoch. The driver checks the time limit and the callback."""

    max_generations: float = math.inf
    max_evaluations: float = math.inf
    max_stall_generations: float = math.inf
    target: float | None = None
    """The objective value to reach, with the sign that makes it a minimization."""
    stops_when_exhausted: bool = False
    """Whether the run ends once every genome of the space is cached. A run with a limit on its
    evaluations does not need this, because cache hits soon reach that limit."""

    def get_stop_reason(self, stats: RunStatistics) -> str | None:
        """Return the public name of the first criterion that `stats` meets, if any."""
        if self.target is not None and ranking.reaches_target(stats.best_score, self.target):
            return "target"
        if stats.evaluation_count >= self.max_evaluations:
            return "evaluations"
        if stats.generation >= self.max_generations:
            return "generations"
        if stats.generation - stats.best_generation >= self.max_stall_generations:
            return "patience"
        return None

    def reserve_samples(self) -> tuple["TerminationCriteria", int]:
        """Return the criteria for a random fitness, and the evaluations that they leave out."""
        count = int(min(MAX_RESERVED_EVALUATIONS, self.max_evaluations / 5))
        return replace(self, max_evaluations=self.max_evaluations - count), count

    def compute_evaluation_budget(self, generation_size: int) -> float:
        """Return the maximum number of evaluations, if each generation has `generation_size`."""
        return min(self.max_evaluations, (self.max_generations + 1) * generation_size)
