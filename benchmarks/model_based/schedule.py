"""The workers and the simulated time that a solver is given."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

LOGNORMAL_SIGMA = 0.5


class Schedule(NamedTuple):
    """A number of workers for a simulated time, in which only evaluations take time.

    Attributes:
        width: The number of workers.
        steps: The simulated time, in units of the mean evaluation time.
        time_sigma: The standard deviation of an evaluation time's logarithm. With 0, the solver
            works in batches of `width`.
    """

    width: int
    steps: int
    time_sigma: float = 0.0

    @property
    def budget(self) -> int:
        """The evaluation count with which no worker is idle, on average."""
        # With unequal times, each worker is partway through one more evaluation at the end.
        return self.width * (self.steps + (self.time_sigma > 0))

    def generate_durations(self, seed: int) -> Iterator[float]:
        """Yield evaluation times with mean 1."""
        rng, sigma = np.random.default_rng(seed), self.time_sigma
        return (rng.lognormal(-(sigma**2) / 2, sigma) for _ in itertools.count())
