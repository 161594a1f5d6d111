"""The step from a search's expressions to its candidate formulas."""

from skerry.regression.context import SearchContext
from skerry.regression.postprocessing.description_length import compute_description_length
from skerry.regression.postprocessing.expressions import Sum
from skerry.regression.postprocessing.pipeline import CandidateFormula, PostProcessor

PRUNED_FORMULA_COUNT = 6
MAX_PRUNED_SIZE = 30
"""Pruning serves to find a law. For larger formulas, it would take seconds."""


class CandidateBuilder(PostProcessor):
    """Post-processes expressions in the columns of a context."""

    def __init__(self, context: SearchContext) -> None:
        super().__init__(context.data, context.function_set, context.input_names)
        self._max_size = context.max_size

    def build_candidates(self, expressions: list[Sum], prunes: bool) -> list[CandidateFormula]:
        """Return a constant, the expressions' formulas, and if `prunes` variants of the best."""
        candidates = self.process_expressions(expressions)
        if prunes:
            distinct = list({candidate.identity: candidate for candidate in candidates}.values())
            distinct.sort(key=lambda candidate: compute_description_length(candidate, self._data))
            best = [
                candidate.expression
                for candidate in distinct[:PRUNED_FORMULA_COUNT]
                if candidate.size <= MAX_PRUNED_SIZE
            ]
            candidates = distinct + self.process_expressions(best, prunes=True)
        allowed = [candidate for candidate in candidates if candidate.size <= self._max_size]
        return [self.process_constant(), *allowed]
