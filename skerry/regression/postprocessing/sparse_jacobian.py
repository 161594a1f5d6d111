"""The Jacobian of an expression with constants that differ by category.

A table row depends on only one value of each such constant, so the cost of the normal equations
does not grow with the number of categories.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from skerry.regression.postprocessing.expressions import CategoryConstant
from skerry.shared.population import Array


@dataclass(frozen=True)
class SparseJacobian:
    """The nonzero derivatives. The free shared parameters come first, then the category constants.

    Attributes:
        derivatives: (n_constants, n_rows).
        indices: (n_constants, n_rows), the parameter that each derivative refers to.
        category_ranges: The parameter indices of each category constant.
        parameter_count: The number of parameters, including the fixed ones.
    """

    derivatives: Array
    indices: Array
    category_ranges: list[range]
    parameter_count: int

    @classmethod
    def from_rows(
        cls,
        jacobian: Array,
        shared_indices: Array,
        constants: Sequence[tuple[range, CategoryConstant]],
        columns: Array,
    ) -> Self:
        """Select the rows of `jacobian`, in the layout of `autodiff.Backward`, that are in use."""
        rows = np.array([*shared_indices, *(indices.start for indices, _ in constants)], int)
        indices = np.repeat(rows[:, None], jacobian.shape[1], axis=1)
        for row, (_, constant) in enumerate(constants, start=len(shared_indices)):
            indices[row] += columns[constant.column].astype(int)
        return cls(
            derivatives=np.nan_to_num(jacobian[rows], copy=False, posinf=0, neginf=0),
            indices=indices,
            category_ranges=[indices for indices, _ in constants],
            parameter_count=len(jacobian),
        )

    def multiply_by_category(self, vector: Array, codes: Array | int, count: int) -> Array:
        """Return `J.T @ vector` over the rows of each category: (n_parameters, count)."""
        bins = (self.indices * count + codes).ravel()
        sums = np.bincount(bins, (self.derivatives * vector).ravel(), self.parameter_count * count)
        return sums.reshape(self.parameter_count, count)

    def compute_gram_matrix(self) -> Array:
        """Return `J.T @ J`, of shape (n_parameters, n_parameters)."""
        shared, shared_indices = self._get_shared_part()
        gram = np.zeros((self.parameter_count, self.parameter_count))
        gram[np.ix_(shared_indices, shared_indices)] = shared @ shared.T
        for row, indices in enumerate(self.category_ranges, start=len(shared)):
            codes = self.indices[row] - indices.start
            block = self.multiply_by_category(self.derivatives[row], codes, len(indices))
            gram[:, indices], gram[indices] = block, block.T
        return gram

    def compute_leverage(self, basis: Array) -> Array:
        """Return the squared norm of each row of `J @ basis`, of shape (n_rows,)."""
        inverse_gram = basis @ basis.T
        shared, shared_indices = self._get_shared_part()
        shared_block = inverse_gram[np.ix_(shared_indices, shared_indices)]
        leverage: Array = (shared * (shared_block @ shared)).sum(axis=0)
        for row in range(len(shared), len(self.derivatives)):
            products = inverse_gram[self.indices[row], self.indices[: row + 1]]
            products *= self.derivatives[: row + 1]
            leverage += self.derivatives[row] * (2 * products[:-1].sum(axis=0) + products[-1])
        return leverage

    def _get_shared_part(self) -> tuple[Array, Array]:
        count = len(self.derivatives) - len(self.category_ranges)
        return self.derivatives[:count], self.indices[:count, 0]
