"""The interface of a search for formulas."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any

from skerry.regression.context import SearchContext
from skerry.regression.postprocessing.pipeline import CandidateFormula


class Search(ABC):
    """A search for formulas in one context.

    Attributes:
        subsearches: The searches that this one has started, whose counts add up to its own.
    """

    def __init__(self, context: SearchContext) -> None:
        self.context = context
        self.subsearches: list[Search] = []

    @property
    def evaluation_count(self) -> int:
        return sum(search.evaluation_count for search in self.subsearches)

    @property
    def generation_count(self) -> int:
        return sum(search.generation_count for search in self.subsearches)

    @abstractmethod
    def run(self, options: Mapping[str, Any]) -> None:
        """Search with the keywords of `run_search`."""

    @abstractmethod
    def list_candidates(self, is_final: bool) -> list[CandidateFormula]:
        """Return a constant, then the best formulas, and if `is_final` the best of each size."""


SearchFactory = Callable[[SearchContext, Any], Search]
"""Its second argument is None, or an earlier search on the same columns to continue from."""
