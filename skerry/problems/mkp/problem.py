"""The multidimensional knapsack problem as a fitness function, and its LP relaxation."""

from typing import NamedTuple

import numpy as np

from skerry.shared.jit import kernel
from skerry.shared.population import Array
from skerry.shared.problem import Problem
from skerry.shared.spaces.bits import ONE, Bits, find_lowest_set_bit


class MultiKnapsack(Problem):
    """The total value of the selected items. `ChuBeasleyRepair` must make the genomes feasible.

    Args:
        values: (n_items,) float64, in the order of the encoded genome.
        space: One bit per item.
    """

    maximize = True

    def __init__(self, values: Array, space: Bits) -> None:
        self._values = values
        self.space = space

    def get_instance_data(self) -> None:
        """Return nothing, because the solver's space holds a checksum of the instance."""

    def compute_fitness(self, genomes: Array, out: Array) -> None:
        _sum_values(genomes, self._values, out)


class LPRelaxation(NamedTuple):
    """The solution of the linear program in which items can be selected fractionally.

    Attributes:
        upper_bound: Its optimal value.
        surrogate_weights: (n_items,) each item's weights, summed with the dual variables of the
            constraints as multipliers.
    """

    upper_bound: float
    surrogate_weights: Array


def solve_lp_relaxation(values: Array, weights: Array, capacities: Array) -> LPRelaxation:
    """Solve the LP relaxation. `weights` is (n_constraints, n_items)."""
    from scipy.optimize import linprog  # slow to import, and workers do not need it

    solution = linprog(-values, weights, capacities, bounds=(0, 1))
    dual_variables = np.maximum(-solution.ineqlin.marginals, 0)
    return LPRelaxation(upper_bound=-solution.fun, surrogate_weights=dual_variables @ weights)


@kernel
def _sum_values(genomes: Array, values: Array, out: Array) -> None:
    """Fill `out`, (n,) float64, with the total values of `genomes`, (n, n_words) uint64."""
    for row in range(len(genomes)):
        total = 0.0
        for word in range(genomes.shape[1]):
            bits = genomes[row, word]
            while bits:
                total += values[64 * word + find_lowest_set_bit(bits)]
                bits &= bits - ONE
        out[row] = total
