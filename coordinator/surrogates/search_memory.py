"""The stored variables of the global search. Unlike the search, this module imports no scipy."""

from dataclasses import dataclass

import numpy as np

from skerry.shared.algorithm import StoredMemory
from skerry.shared.population import Array

GLOBAL, LOCAL = 0, 1


@dataclass(frozen=True, slots=True)
class GlobalSearchMemory:
    hyperparameters: tuple[Array, Array]
    """Those of `AcquisitionBuilder`, for the global and the local scope."""
    step_count: int
    denoised_rows: Array
    """With a noisy fitness, the best rows of the archive by their posterior means."""
    denoised_scores: Array
    """The scores of `denoised_rows`, with the posterior mean as the objective."""

    @classmethod
    def create(cls, gene_count: int) -> "GlobalSearchMemory":
        unfitted = np.empty((0, gene_count + 1))
        return cls((unfitted, unfitted), 0, np.empty(0, np.int64), np.empty((0, 3)))

    def to_stored(self) -> StoredMemory:
        return {
            "global hyperparameters": self.hyperparameters[GLOBAL],
            "local hyperparameters": self.hyperparameters[LOCAL],
            "model steps": self.step_count,
            "denoised rows": self.denoised_rows,
            "denoised scores": self.denoised_scores,
        }

    @classmethod
    def from_stored(cls, stored: StoredMemory) -> "GlobalSearchMemory":
        hyperparameters = stored["global hyperparameters"], stored["local hyperparameters"]
        return cls(
            hyperparameters,
            stored["model steps"],
            stored["denoised rows"],
            stored["denoised scores"],
        )
