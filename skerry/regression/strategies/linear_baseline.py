"""Linear models, which seed the search and set the error that the selected formula must match."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from skerry.regression.search import opcodes as ops
from skerry.regression.search.space import ExpressionSpace
from skerry.shared.population import Array

MAX_SELECTED_COLUMNS = 60
_COLLINEARITY_TOLERANCE = 1e-8
_MIN_RELATIVE_GAIN = 1e-9


@dataclass(frozen=True)
class LinearBaseline:
    """A sequence of linear models, found by forward stepwise selection.

    Attributes:
        selected_columns: The column indices in order of selection.
        best_column_count: The number of those in the model with the lowest leave-one-out error.
        leave_one_out_predictions: (n_rows,), of that model.
    """

    selected_columns: list[int]
    best_column_count: int
    leave_one_out_predictions: Array

    @classmethod
    def from_arrays(cls, inputs: Array, target: Array, weights: Array) -> Self:
        """Select columns of `inputs`, (n_rows, n_columns), by Gram-Schmidt orthogonalization."""
        sqrt_weights = np.sqrt(weights / weights.sum())
        # The part of each column, and of the target, that the selected columns do not explain.
        residuals = np.vstack([inputs.T, target]) * sqrt_weights
        residuals -= np.outer(residuals @ sqrt_weights, sqrt_weights)  # the intercept
        column_residuals, target_residual = residuals[:-1], residuals[-1]  # views
        initial_squared_norms = np.square(column_residuals).sum(axis=1)
        leverage = sqrt_weights**2
        selected_columns: list[int] = []
        # PRESS is the sum of squared leave-one-out residuals.
        best_press, best_press_residual, best_column_count = np.inf, target_residual, 0
        max_column_count = min(MAX_SELECTED_COLUMNS, len(column_residuals), len(target) // 2)
        for _ in range(max_column_count + 1):
            press_residual = target_residual / np.maximum(1 - leverage, 1e-6)
            press = press_residual @ press_residual
            if press < best_press:
                best_press, best_press_residual = press, press_residual
                best_column_count = len(selected_columns)
            squared_norms = np.einsum("ij,ij->i", column_residuals, column_residuals)
            is_independent = squared_norms > _COLLINEARITY_TOLERANCE * initial_squared_norms
            projections = column_residuals @ target_residual
            gains = projections**2 / np.where(is_independent, squared_norms, np.inf)
            if gains.max(initial=0) <= _MIN_RELATIVE_GAIN * best_press:
                break
            column = int(gains.argmax())
            selected_columns.append(column)
            direction = column_residuals[column] / np.sqrt(squared_norms[column])
            residuals -= np.outer(residuals @ direction, direction)
            leverage = leverage + direction**2
        return cls(
            selected_columns=selected_columns,
            best_column_count=best_column_count,
            leave_one_out_predictions=target - best_press_residual / sqrt_weights,
        )

    def build_trees(self, space: ExpressionSpace) -> Array:
        """Encode the sums of the first 1, 2, ... selected columns. The search fits the weights."""
        has_addition = space.sampling_tables.builtin_mask & (1 << ops.ADD)
        max_term_count = (space.max_size + 1) // 2 if has_addition else 1
        trees = space.allocate_genomes(min(len(self.selected_columns), max_term_count))
        for addition_count, tree in enumerate(trees):
            columns = self.selected_columns[: addition_count + 1]
            nodes = [(0.0, ops.ADD, 2 * count + 1) for count in range(addition_count, 0, -1)]
            nodes += [(1.0, ops.LEAF + 1 + column, 1) for column in columns]
            tree[: len(nodes)] = nodes
        return trees
