"""One search for formulas over the columns of a table, with its preparation and post-processing."""

import functools
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from skerry.regression.context import SearchContext
from skerry.regression.data.feature_scaler import FeatureScaler
from skerry.regression.postprocessing.expressions import Sum
from skerry.regression.postprocessing.pipeline import (
    CandidateFormula,
    PostProcessor,
    build_leaf_expressions,
)
from skerry.regression.search.algorithm import sort_by_front
from skerry.regression.search.run import POPULATION_SIZE, build_problem, run_search
from skerry.regression.search.tree_selection import select_pareto_rows, select_top_rows
from skerry.regression.strategies.base_search import Search
from skerry.regression.strategies.candidate_builder import CandidateBuilder
from skerry.regression.strategies.linear_baseline import LinearBaseline
from skerry.regression.strategies.outer_power import restore_target, transform_target
from skerry.results.result import Result
from skerry.shared.population import Array

INTERMEDIATE_TREE_COUNT = 4
"""The trees that are post-processed after a stage that is not the last."""
FINAL_TREE_COUNT = 16
MAX_ALTERNATIVE_NODE_COUNT = 20
"""Alternatives serve to find a law. For larger formulas, they would take seconds."""


class FormulaSearch(Search):
    """Runs the engine once.

    Args:
        previous: A search on the same columns, with other rows or weights, to continue from.
        fits_intercept: Whether a constant is added to every tree. Any loss but the squared error
            requires it.
        outer_power: The power to which every tree is raised. Unless it is 1, `can_apply_power`
            must hold.

    Attributes:
        result: The engine's result, which is partial after an interruption. None before `run`, and
            if there was nothing to search for.
    """

    def __init__(
        self,
        context: SearchContext,
        previous: "FormulaSearch | None" = None,
        fits_intercept: bool = True,
        outer_power: float = 1.0,
    ) -> None:
        super().__init__(context)
        self._outer_power = outer_power
        self._data = data = transform_target(context.data, outer_power)
        self._scaler: FeatureScaler = (
            previous._scaler if previous else FeatureScaler.from_data(data)
        )
        self._leaves = build_leaf_expressions(self._scaler)
        self._post_processor = PostProcessor(data, context.function_set, context.input_names)
        self.problem = build_problem(data, self._scaler, context.function_set, context.max_size)
        self.problem.fits_intercept = fits_intercept
        self.result: Result | None = None
        self._previous_trees: Array | None = (
            previous._select_trees_to_continue() if previous else None
        )

    @property
    def evaluation_count(self) -> int:
        return 0 if self.result is None else self.result.evaluations

    @property
    def generation_count(self) -> int:
        return 0 if self.result is None else self.result.generations

    @property
    def is_exact(self) -> bool:
        """Whether a tree reproduces the target in float32."""
        return self.result is not None and self.result.best.fitness <= self.problem.exact_error

    def run(self, options: Mapping[str, Any]) -> None:
        problem, initial, size_limit = self.problem, self._previous_trees, 0
        if len(self._scaler.varying_columns) == 0 or np.ptp(self._data.target) == 0:
            return  # no formula can do better than a constant
        if initial is None:
            baseline = LinearBaseline.from_arrays(problem.inputs, problem.target, problem.weights)
            initial = baseline.build_trees(problem.space)
        else:
            size_limit = int(problem.space.compute_sizes(initial).max())
        initial["value"][:, -1] = np.inf  # the tuning hint, so that all rows are used
        is_exact = functools.partial(self._post_processor.is_exact, leaves=self._leaves)
        try:
            self.result = run_search(problem, is_exact, size_limit, initial=initial, **options)
        except KeyboardInterrupt as interruption:
            self.result = vars(interruption).get("result")
            raise
        except Exception as error:
            vars(error)["result"] = None  # it holds encoded trees, which the user cannot interpret
            raise

    def list_candidates(self, is_final: bool) -> list[CandidateFormula]:
        expressions = self.list_expressions(is_final)
        return CandidateBuilder(self.context).build_candidates(expressions, is_final)

    def list_expressions(self, is_final: bool) -> list[Sum]:
        """Return the best trees so far, simplified but not yet fitted in float64."""
        expressions = self._post_processor.convert_trees(
            self._select_best_trees(is_final), self._leaves, self.problem.fits_intercept
        )
        return [restore_target(item, self.context.data, self._outer_power) for item in expressions]

    def _select_best_trees(self, is_final: bool) -> Iterable[Array]:
        if self.result is None:
            return () if self._previous_trees is None else self._previous_trees[:FINAL_TREE_COUNT]
        trees, errors = self.result.population.genomes, self.result.population.fitness
        sizes, data = self.problem.space.compute_sizes(trees), self._data
        row_costs = np.array([data.compute_negative_log_likelihood(error) for error in errors])
        max_count = FINAL_TREE_COUNT if is_final else INTERMEDIATE_TREE_COUNT
        rows = select_top_rows(sizes, data.sample_count * row_costs, max_count)
        if is_final:
            rows[1:] = [row for row in rows[1:] if sizes[row] <= MAX_ALTERNATIVE_NODE_COUNT]
            rows += select_pareto_rows(sizes, errors)
        return [trees[row] for row in dict.fromkeys(rows)]

    def _select_trees_to_continue(self) -> Array | None:
        if self.result is None:
            return self._previous_trees
        trees, errors = self.result.population.genomes, self.result.population.fitness
        rows, _ = sort_by_front(self.problem.space.compute_sizes(trees), errors)
        selected: Array = trees[rows[:POPULATION_SIZE]]
        return selected
