"""Keeping a constant step size from moving a search away from a good initial genome."""

from dataclasses import dataclass, replace

import numpy as np

from skerry.shared.algorithm import StoredMemory
from skerry.shared.population import Array

MAX_WORSE_COUNT = 3
"""The consecutive generations with a worse mean, after which the search returns to the start."""
SHRINK_FACTOR, MIN_SCALE = 1 / 3, 1e-6
NOISE_MARGIN = 2
"""The tolerance beyond the start's worst sample, relative to the range of its samples."""


@dataclass(frozen=True, slots=True)
class StartGuard:
    """The initial mean, and the step size that has not led away from it.

    Attributes:
        genome: (n,) the initial mean.
        low: The lowest of its minimized objective values, which differ if the fitness is random.
        high: The highest one.
        worse_count: The consecutive generations whose mean was worse.
        scale: The factor of the default step size.
    """

    genome: Array
    low: float
    high: float
    worse_count: int = 0
    scale: float = 1.0

    @property
    def requires_return(self) -> bool:
        return self.worse_count == MAX_WORSE_COUNT

    def observe_mean(self, mean: Array, value: float) -> "StartGuard":
        """Return the guard after a generation whose (n,) `mean` had the objective `value`."""
        if np.array_equal(mean, self.genome):
            return replace(
                self, low=min(self.low, value), high=max(self.high, value), worse_count=0
            )
        is_worse = value > self.high + NOISE_MARGIN * (self.high - self.low)
        return replace(self, worse_count=self.worse_count + 1 if is_worse else 0)

    def shrink_scale(self) -> "StartGuard":
        return replace(self, worse_count=0, scale=max(self.scale * SHRINK_FACTOR, MIN_SCALE))

    def to_stored(self) -> StoredMemory:
        return {
            "start genome": self.genome,
            "start range": np.array([self.low, self.high]),
            "worse count": self.worse_count,
            "step scale": self.scale,
        }

    @classmethod
    def from_stored(cls, stored: StoredMemory) -> "StartGuard | None":
        if "start genome" not in stored:
            return None
        low, high = stored["start range"].tolist()
        return cls(stored["start genome"], low, high, stored["worse count"], stored["step scale"])
