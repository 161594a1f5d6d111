"""Builds the search problem for a table, and runs the engine on it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from skerry.api.optimize import minimize
from skerry.coordinator.engine.migration import Islands
from skerry.regression.data.feature_scaler import FeatureScaler
from skerry.regression.data.training_data import TrainingData
from skerry.regression.functions.function_set import FunctionSet
from skerry.regression.search.algorithm import SizeErrorParetoStrategy
from skerry.regression.search.losses import CustomLoss
from skerry.regression.search.operators import ExpressionVariation
from skerry.regression.search.problem import RegressionProblem
from skerry.regression.search.space import ExpressionSpace
from skerry.results.result import Result
from skerry.shared.algorithm import Algorithm
from skerry.shared.algorithm_task import Task
from skerry.shared.population import Array

POPULATION_SIZE = 300
MAX_SEARCH_ROWS = 4096
"""A larger table is sampled. Post-processing fits the constants again, on more rows."""
MAX_SEARCH_ROWS_WITH_CUSTOM_LOSS = 1024
"""A custom loss runs in Python, on every row for every tree."""
GENERATIONS_AFTER_EXACT_FIT = 30
"""The generations that remain for finding a smaller tree, once one is exact."""


@dataclass(frozen=True)
class SymbolicRegressionConfig:
    """The `algorithm` for a `RegressionProblem`."""

    first_size_limit: int = 0

    def build(self, task: Task) -> Algorithm:
        assert isinstance(task.space, ExpressionSpace)
        size = task.population or POPULATION_SIZE
        return SizeErrorParetoStrategy(
            size, ExpressionVariation(), task.space, self.first_size_limit
        )


def build_problem(
    data: TrainingData, scaler: FeatureScaler, function_set: FunctionSet, max_size: int
) -> RegressionProblem:
    """Build the problem for formulas of up to `max_size` symbols.

    A tree has fewer nodes than its formula has symbols, because a leaf includes its coefficient.
    """
    constraints = function_set.constraints
    space = ExpressionSpace(
        builtin_opcodes=function_set.builtin_opcodes,
        user_functions=function_set.user_functions,
        column_count=len(scaler.varying_columns),
        max_size=min(max_size, math.ceil(6 + 0.45 * max_size) + constraints.max_extra_cost),
        constraints=constraints,
    )
    is_custom = isinstance(data.loss, CustomLoss)
    sample = data.select_first_rows(
        MAX_SEARCH_ROWS_WITH_CUSTOM_LOSS if is_custom else MAX_SEARCH_ROWS
    )
    return RegressionProblem(
        space=space,
        inputs=scaler.transform(sample.columns).T,
        target=sample.target,
        weights=sample.weights,
        domain=np.vstack([[1.0, 1.0], scaler.transform(data.compute_domain())]),
        loss=data.loss,
    )


def run_search(
    problem: RegressionProblem,
    is_exact: Callable[[Array], bool],
    first_size_limit: int,
    islands: int,
    initial: Array,
    on_generation: Callable[[], None] = lambda: None,
    **options: Any,
) -> Result:
    """Minimize `problem` on islands without migration, which find more diverse formulas.

    Args:
        is_exact: Tests a tree in float64. In float32, a long approximation can appear to be exact.
        first_size_limit: The size to which trees may grow from the start.
        initial: The trees to start from. Those that are infeasible in the space are omitted.
        **options: Keywords of `minimize`.
    """
    exact_fit_generation = math.inf
    tested_trees: set[bytes] = set()

    def should_stop(result: Result) -> bool:
        nonlocal exact_fit_generation
        if result.generations:  # the random start is not a generation
            on_generation()
        if exact_fit_generation == math.inf and result.best.fitness <= problem.exact_error:
            population = result.population
            for tree in population.genomes[population.fitness <= problem.exact_error]:
                key = tree.tobytes()
                if key not in tested_trees and is_exact(tree):
                    exact_fit_generation = result.generations
                tested_trees.add(key)
        return result.generations >= exact_fit_generation + GENERATIONS_AFTER_EXACT_FIT

    return minimize(
        problem,
        problem.space,
        algorithm=SymbolicRegressionConfig(first_size_limit),
        population=POPULATION_SIZE,
        islands=Islands(islands, migrants=0),
        callback=should_stop,
        initial=initial[problem.space.find_feasible(initial, problem.space.max_size)],
        **options,
    )
