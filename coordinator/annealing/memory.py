"""The variables of `SimulatedAnnealing` on one island."""

from dataclasses import dataclass

import numpy as np

from skerry.coordinator.selection.ranking import Score
from skerry.shared.algorithm import StoredMemory
from skerry.shared.population import Array


@dataclass(slots=True)
class AnnealingMemory:
    trail: Array
    """(k, gene_count) int32: the current genome, and then its predecessors, in slot order.

    A permutation's slots are its indices. A subset's new item takes the slot of the one that it
    replaces, so that the model can learn which items substitute for each other."""
    trail_energies: Array
    """(k,) float64. That of a combination is a prediction."""
    is_combination: bool
    """Whether the current genome combines several moves, and is not evaluated yet. It is then
    followed in `trail` by the result of the best move alone."""
    combination_limit: float
    """The most moves to combine. It falls when their effects do not add up."""
    best_score: Score
    """The best score that the search has seen. A better one in the population is an immigrant."""
    evaluation_count: int
    next_return: float
    """The `evaluation_count` at which the search returns to the best genome."""
    model: Array
    drift: float
    """The model's accumulated process noise."""
    class_statistics: Array
    magnitudes: Array
    """A ring buffer of the absolute differences of unscreened moves."""
    magnitude_count: int
    visited: Array

    def to_stored(self) -> StoredMemory:
        return {
            "trail": self.trail,
            "trail energies": self.trail_energies,
            "is combination": self.is_combination,
            "combination limit": self.combination_limit,
            "best score": np.array(self.best_score),
            "evaluation count": self.evaluation_count,
            "next return": self.next_return,
            "model": self.model,
            "drift": self.drift,
            "class statistics": self.class_statistics,
            "magnitudes": self.magnitudes,
            "magnitude count": self.magnitude_count,
            "visited": self.visited,
        }

    @classmethod
    def from_stored(cls, stored: StoredMemory) -> "AnnealingMemory":
        return cls(
            trail=stored["trail"],
            trail_energies=stored["trail energies"],
            is_combination=stored["is combination"],
            combination_limit=stored["combination limit"],
            best_score=tuple(stored["best score"].tolist()),
            evaluation_count=stored["evaluation count"],
            next_return=stored["next return"],
            model=stored["model"],
            drift=stored["drift"],
            class_statistics=stored["class statistics"],
            magnitudes=stored["magnitudes"],
            magnitude_count=stored["magnitude count"],
            visited=stored["visited"],
        )
