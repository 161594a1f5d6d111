"""The means of the islands' search distributions, for algorithms that have one."""

from collections.abc import Iterable, Mapping

import numpy as np

from skerry.coordinator.engine.island import Island
from skerry.shared.population import Array

MEAN_KEY = "reported mean"
"""The entry of a checkpoint's memory that holds the attribute `reported_mean`."""


def get_mean(island: Island) -> Array | None:
    """Return the (gene_count,) encoded mean, which may be outside the bounds and not rounded."""
    memory = island.state.memory
    if isinstance(memory, Mapping):
        return memory.get(MEAN_KEY)
    return getattr(memory, "reported_mean", None)


def list_means(islands: Iterable[Island]) -> list[Array]:
    """Return the islands' means, ordered by the median fitness of their last generation."""
    candidates = [island for island in islands if get_mean(island) is not None]
    candidates.sort(
        key=lambda island: np.nan_to_num(island.stats.fitness_summary.median, nan=np.inf)
    )
    return [mean for mean in map(get_mean, candidates) if mean is not None]
