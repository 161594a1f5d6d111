"""The fits that a search has collected, with their category constants selected."""

import contextlib
import itertools
from collections.abc import Iterable, Iterator

import numpy as np

from skerry.regression.data.training_data import TrainingData
from skerry.regression.postprocessing.categories.scoring import (
    ScoredFit,
    compute_ranking_cost,
    select_pareto_fits,
)
from skerry.regression.postprocessing.categories.selection import CategorySelector
from skerry.regression.postprocessing.expressions import Sum, iterate_parameters, replace_parameters
from skerry.regression.postprocessing.least_squares import LeastSquaresFit

_MAX_TEMPLATE_COUNT, _SELECTED_TEMPLATE_COUNT = 8, 2
"""The templates of one search that are fitted in each category, and those that are then kept."""


class FitArchive:
    """Collects fits on the rows of `selector`. It skips expressions that are not provably finite.

    After the selector's deadline, each method processes only its first expression.

    Args:
        previous: An archive to continue. Its fits are refitted if the rows or weights differ.

    Attributes:
        fits: Those worth keeping, the best first.
        tried_keys: The expressions and templates that are not tried again.
    """

    def __init__(self, selector: CategorySelector, previous: "FitArchive | None") -> None:
        self.selector = selector
        self.fits: list[ScoredFit] = []
        self.tried_keys: set[object] = set()
        if previous and _have_same_rows(previous.selector.data, selector.data):
            self.fits, self.tried_keys = previous.fits, previous.tried_keys
        elif previous:
            for expression in previous.list_expressions():  # even after the deadline
                self.add_expressions([expression])

    def list_expressions(self) -> list[Sum]:
        return [entry.fit.expression for entry in self.fits]

    def add_expressions(self, expressions: Iterable[Sum]) -> None:
        """Fit each expression without new category constants."""
        for expression in self._limit_time(expressions):
            with contextlib.suppress(ArithmeticError):
                self._add_fits([self.selector.optimize(expression)])

    def select_constants(self, expressions: Iterable[Sum]) -> None:
        """Fit each expression, and add category constants to it one at a time."""
        for expression in self._limit_time(item for item in expressions if self._is_new(item)):
            with contextlib.suppress(ArithmeticError):
                start = self.selector.optimize(expression)
                self._add_fits([start, *self.selector.add_constants(start)])

    def extend_best_fit(self) -> None:
        """Continue to add category constants to the best fit."""
        if self._is_new(self.fits[0].fit.expression):
            self._add_fits(self.selector.add_constants(self.fits[0]))

    def add_templates(self, templates: Iterable[Sum], column: int) -> None:
        """Rank expressions from one category of `column` by a fit in every category.

        The rows of one category are too few to tell a law from the formulas that resemble it.
        """
        fits = itertools.islice(self._fit_templates(templates, column), _MAX_TEMPLATE_COUNT)
        best_fits = sorted(fits, key=compute_ranking_cost)[:_SELECTED_TEMPLATE_COUNT]
        self.select_constants(fit.expression for fit in best_fits)

    def _fit_templates(self, templates: Iterable[Sum], column: int) -> Iterator[LeastSquaresFit]:
        for template in self._limit_time(templates):
            if self._is_new((_erase_constants(template), column)):
                with contextlib.suppress(ArithmeticError):
                    if fit := self.selector.fit_each_category(template, column):
                        yield fit

    def _add_fits(self, fits: list[ScoredFit]) -> None:
        self.fits = select_pareto_fits(self.fits + fits)

    def _is_new(self, key: object) -> bool:
        """Return whether `key` is tried for the first time, and record it."""
        is_new = key not in self.tried_keys
        self.tried_keys.add(key)
        return is_new

    def _limit_time(self, expressions: Iterable[Sum]) -> Iterator[Sum]:
        for expression in expressions:
            yield expression
            if self.selector.is_expired:
                return


def _have_same_rows(old: TrainingData, new: TrainingData) -> bool:
    return np.array_equal(old.target, new.target) and np.array_equal(old.weights, new.weights)


def _erase_constants(expression: Sum) -> Sum:
    values = (0.0 if is_free else value for value, is_free, _ in iterate_parameters(expression))
    return replace_parameters(expression, values)
