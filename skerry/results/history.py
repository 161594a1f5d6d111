"""The convergence history of a run."""

from typing import NamedTuple

import numpy as np

from skerry.coordinator.engine.history import HistoryView
from skerry.shared.population import Array


class Generation(NamedTuple):
    """One row of a `History`: statistics of the first objective after one generation.

    The statistics cover feasible genomes only, and are NaN if there is none.

    Attributes:
        generation (int): The generation's index. The initial population is generation 0.
        evaluations (int): The cumulative number of evaluations.
        best (float): The best fitness so far, in this or any earlier generation.
        mean (float): The mean fitness of the population.
        median (float): The median fitness of the population. With several islands, the median
            of the islands' medians.
        worst (float): The worst fitness in the population.
    """

    generation: int
    evaluations: int
    best: float
    mean: float
    median: float
    worst: float


class History(list[Generation]):
    """A list of `Generation` rows, in order, whose columns are available as arrays.

    `history[-1].best` is one value, and `history.best` is the column. The history of a long
    run is downsampled evenly to at most 2,000 rows, and always ends with the last generation.

    Attributes:
        generation (numpy.ndarray): Generation indices, (row_count,) int.
        evaluations (numpy.ndarray): Cumulative evaluation counts, (row_count,) int.
        best (numpy.ndarray): The best fitness so far, (row_count,) float64.
        mean (numpy.ndarray): The population's mean fitness, (row_count,) float64.
        median (numpy.ndarray): The population's median fitness, (row_count,) float64.
        worst (numpy.ndarray): The population's worst fitness, (row_count,) float64.
    """

    def __getattr__(self, name: str) -> Array:
        if name not in Generation._fields:
            raise AttributeError(name)
        return np.array([getattr(row, name) for row in self])


def decode_history(view: HistoryView, sign: float) -> History:
    """Convert the engine's history to fitness values. `sign` is -1 for a maximized objective."""
    return History(
        Generation(
            generation=max(generation, 0),  # it is -1 until the initial population is complete
            evaluations=evaluations,
            best=sign * best,
            mean=sign * mean,
            median=sign * median,
            worst=sign * worst,
        )
        for generation, evaluations, best, mean, median, worst in view
    )
