"""The variables of all searches, and their stored form."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from skerry.coordinator.linkage.local_search import LocalMemory
from skerry.coordinator.linkage.optimal_mixing import MixingMemory
from skerry.coordinator.linkage.polynomial import Polynomial
from skerry.coordinator.linkage.tabu_search import TabuMemory
from skerry.coordinator.linkage.term_learning import LearningMemory
from skerry.shared.algorithm import StoredMemory
from skerry.shared.population import Array

_PartT = TypeVar("_PartT")

# The stored keys, in the order of each tuple's fields. The field names of the record arrays are
# part of the format too.
_TABU_KEYS = ("tabu", "labels", "fallback", "losses", "versions", "expiry")
_LOCAL_KEYS = ("best_labels", "best_cost", "best_losses", "operator_counts")
_POLYNOMIAL_KEYS = ("reference", "linear_weights", "terms", "weights")
_LEARNING_KEYS = ("learning", "lanes", "samples")
_MIXING_KEYS = ("members", "genomes", "donors", "cluster_starts", "cluster_genes")
_COUNT_KEYS = (
    "evaluation_count",
    "stall_count",
    "learning_count",
    "mixing_count",
    "minimized_term_count",
    "minimized_at_count",
    "repeated_at_count",
)
_PROBABILITIES_KEY = "probabilities"


class SearchMemory(NamedTuple):
    """A search that has not started is None."""

    local: LocalMemory
    evaluation_count: int
    stall_count: int = 0
    """The evaluations of the local search since it last found a best genome."""
    learning_count: int = 0
    mixing_count: int = 0
    minimized_term_count: int = 0
    minimized_at_count: int = 0
    """The term count and the evaluation count when the polynomial was last minimized."""
    repeated_at_count: int = 0
    """The evaluation count when the best genome was last evaluated again."""
    polynomial: Polynomial | None = None
    learning: LearningMemory | None = None
    mixing: MixingMemory | None = None
    probabilities: Array | None = None
    """The marginal distribution, which replaces all other searches."""

    def to_stored(self) -> StoredMemory:
        parts: dict[tuple[str, ...], Iterable[Any] | None] = {
            _TABU_KEYS: self.local.tabu,
            _LOCAL_KEYS: self.local[1:],
            _COUNT_KEYS: self[1 : 1 + len(_COUNT_KEYS)],
            _POLYNOMIAL_KEYS: self.polynomial,
            _LEARNING_KEYS: self.learning,
            _MIXING_KEYS: self.mixing,
            (_PROBABILITIES_KEY,): None if self.probabilities is None else [self.probabilities],
        }
        return {
            key: np.asarray(value) if isinstance(value, tuple) else value
            for keys, part in parts.items()
            if part
            for key, value in zip(keys, part, strict=True)
        }


def restore_search_memory(stored: StoredMemory) -> SearchMemory:
    """Invert `SearchMemory.to_stored`."""

    def restore_part(create: Callable[..., _PartT], keys: tuple[str, ...]) -> _PartT | None:
        return create(*[stored[key] for key in keys]) if keys[0] in stored else None

    labels, cost, losses, counts = [stored[key] for key in _LOCAL_KEYS]
    tabu = TabuMemory(*[stored[key] for key in _TABU_KEYS])
    memory = SearchMemory(
        LocalMemory(tabu, labels, cost, losses, tuple(counts.tolist())),
        *[stored[key] for key in _COUNT_KEYS],
    )
    return memory._replace(
        polynomial=restore_part(Polynomial, _POLYNOMIAL_KEYS),
        learning=restore_part(LearningMemory, _LEARNING_KEYS),
        mixing=restore_part(MixingMemory, _MIXING_KEYS),
        probabilities=stored.get(_PROBABILITIES_KEY),
    )
