"""The stored variables of the local search. Unlike the search, this module imports no scipy."""

from dataclasses import dataclass

import numpy as np

from skerry.coordinator.surrogates.local_distribution import Distribution
from skerry.shared.algorithm import StoredMemory
from skerry.shared.population import Array


@dataclass(frozen=True, slots=True)
class LocalSearchMemory:
    """One descent, which lasts from a start or restart until convergence."""

    distribution: Distribution
    metric_root: Array
    """(d, d) the model's last metric, as a map from genes in units of `distribution.scale`."""
    hyperparameters: Array
    """Those of the last model; empty before the first."""
    archive_size: int
    """The size of the archive at the last update."""
    is_isolated: bool
    """Whether only `proposals` train the model, so that it does not return to a known optimum."""
    proposals: Array
    """(n, gene_count) the latest genomes of an isolated descent."""
    best_values: Array
    """The best value of the training set at each of the latest updates."""

    @classmethod
    def create(
        cls, distribution: Distribution, archive_genomes: Array, is_isolated: bool
    ) -> "LocalSearchMemory":
        return cls(
            distribution=distribution,
            metric_root=np.linalg.inv(distribution.factor),
            hyperparameters=np.empty(0),
            archive_size=len(archive_genomes),
            is_isolated=is_isolated,
            proposals=archive_genomes[:0],
            best_values=np.empty(0),
        )

    def to_stored(self) -> StoredMemory:
        return {
            "descent mean": self.distribution.mean,
            "descent scale": self.distribution.scale,
            "descent factor": self.distribution.factor,
            "descent metric": self.metric_root,
            "descent hyperparameters": self.hyperparameters,
            "descent archive size": self.archive_size,
            "descent is isolated": self.is_isolated,
            "descent proposals": self.proposals,
            "descent best values": self.best_values,
        }

    @classmethod
    def from_stored(cls, stored: StoredMemory) -> "LocalSearchMemory | None":
        """Return None if no descent has started."""
        if "descent mean" not in stored:
            return None
        return cls(
            distribution=Distribution(
                stored["descent mean"], stored["descent scale"], stored["descent factor"]
            ),
            metric_root=stored["descent metric"],
            hyperparameters=stored["descent hyperparameters"],
            archive_size=stored["descent archive size"],
            is_isolated=stored["descent is isolated"],
            proposals=stored["descent proposals"],
            best_values=stored["descent best values"],
        )
