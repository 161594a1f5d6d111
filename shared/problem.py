"""The base class of built-in problems."""

from abc import ABC, abstractmethod

import numpy as np

from skerry.shared.algorithm import AlgorithmConfig
from skerry.shared.algorithm_task import Task
from skerry.shared.population import Array
from skerry.shared.spaces.base import Space


class Problem(ABC):
    """A built-in fitness function, which evaluates encoded genomes in batches.

    Attributes:
        space: The search space to pass with it.
        maximize: Whether a higher fitness is better.
    """

    space: Space
    maximize: bool
    default_batch_size: int | None = None
    """Set where the variation is too expensive for the engine's default batch size."""

    @abstractmethod
    def compute_fitness(self, genomes: Array, out: Array) -> None:
        """Fill the (n,) float64 array `out` with the fitness of n encoded genomes."""

    @abstractmethod
    def get_instance_data(self) -> object:
        """Return the arrays and numbers that determine the fitness.

        A store holds their digest, and refuses to resume with a different instance.
        """

    def select_default_algorithm(self, task: Task) -> AlgorithmConfig | None:
        """Return a specialized algorithm for a single-objective run, or None for the default."""
        return None

    def __call__(self, genome: object) -> float:
        """Evaluate one genome.

        Args:
            genome: A decoded genome of `space`, as in `result.best.genome`.

        Returns:
            Its fitness.

        Raises:
            InputError: If `genome` is not in the space.
        """
        out = np.empty(1)
        self.compute_fitness(self.space.encode([genome]), out)
        return float(out[0])
