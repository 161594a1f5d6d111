"""The 0/1 knapsack problem as a fitness function, with a penalty for excess weight."""

import functools
import reprlib

import numpy as np
from numpy.typing import ArrayLike

from skerry.coordinator.algorithms.genetic import GA
from skerry.shared.algorithm import AlgorithmConfig
from skerry.shared.algorithm_task import Task
from skerry.shared.errors import InputError
from skerry.shared.jit import kernel
from skerry.shared.population import Array
from skerry.shared.problem import Problem
from skerry.shared.spaces.bits import Bits
from skerry.shared.validation import error_context

_MIN_GA_BUDGET = 20_000
_MAX_MAGNITUDE = 1e290
"""Keeps the sum over all items finite."""
_LOOKUP_ROW_LENGTH = 260
"""256 entries and padding. With rows 4,096 bytes apart, the entries for a run of equal bytes would
evict each other from the cache."""


class Knapsack(Problem):
    """The 0/1 knapsack problem, as a compiled fitness function to maximize.

    Bit i of a genome selects item i. The fitness is the total value of the selected items if their
    total weight is at most `capacity`. Otherwise it is negative: `capacity` minus that weight.

    Args:
        values: (n_items,) the non-negative value of each item.
        weights: (n_items,) the non-negative weight of each item.
        capacity: The maximum total weight.

    Attributes:
        space: `Bits(n_items)`, the search space to pass with the problem.
        values: (n_items,) float64.
        weights: (n_items,) float64.
        capacity: The maximum total weight, as a float.

    Raises:
        InputError: If a number is negative or not finite, or if `values` and `weights` are empty
            or differ in length.

    Example:
        >>> problem = sk.Knapsack(values=[4, 2, 7], weights=[5, 6, 5], capacity=10)
        >>> result = sk.maximize(problem, problem.space, generations=20)
    """

    maximize = True

    def __init__(self, values: ArrayLike, weights: ArrayLike, capacity: float) -> None:
        with error_context("Knapsack"):
            self.values = _to_non_negative_array("values", values, ndim=1)
            self.weights = _to_non_negative_array("weights", weights, ndim=1)
            self.capacity = float(_to_non_negative_array("capacity", capacity, ndim=0))
            if len(self.weights) != len(self.values):
                raise InputError(
                    f"weights: expected {len(self.values)}, one for each value, "
                    f"got {len(self.weights)}"
                )
        self.space = Bits(len(self.values))

    def __getstate__(self) -> dict[str, object]:
        """Omit the lookup tables, which are large and quick to rebuild."""
        return {name: value for name, value in vars(self).items() if name != "byte_lookup_tables"}

    @functools.cached_property
    def byte_lookup_tables(self) -> Array:
        """(n_bytes, 260) complex128: `value + weight * 1j`, by a byte's index and content.

        As one complex number, the two sums share a load and an addition.
        """
        word_count = self.space.allocate_genomes(0).shape[1]
        items = np.zeros(64 * word_count, np.complex128)
        items[: len(self.values)] = self.values + 1j * self.weights
        tables = np.zeros((len(items) // 8, _LOOKUP_ROW_LENGTH), np.complex128)
        for bit in range(8):
            tables[:, 1 << bit : 2 << bit] = tables[:, : 1 << bit] + items[bit::8, None]
        return tables

    def get_instance_data(self) -> object:
        return self.values, self.weights, self.capacity

    def select_default_algorithm(self, task: Task) -> AlgorithmConfig | None:
        """The capacity links all items, so local search pays only in a short run."""
        return None if task.total_budget < _MIN_GA_BUDGET else GA()

    def compute_fitness(self, genomes: Array, out: Array) -> None:
        _compute_fitness(genomes.view(np.uint8), self.byte_lookup_tables, self.capacity, out)


def _to_non_negative_array(name: str, raw_value: ArrayLike, ndim: int) -> Array:
    try:
        array = np.array(raw_value, np.float64)
    except (TypeError, ValueError):
        array = np.array(np.nan)
    if array.ndim != ndim or not array.size or not (abs(array) < _MAX_MAGNITUDE).all():
        expected = "a list of finite numbers" if ndim else "a finite number"
        raise InputError(f"{name}: expected {expected}, got {reprlib.repr(raw_value)}")
    if (array < 0).any():
        raise InputError(f"{name}: expected no negative number, got {array.min()}")
    return array


@kernel
def sum_value_and_weight(genome_bytes: Array, lookup_tables: Array) -> complex:
    """Return `value + weight * 1j` of one genome.

    genome_bytes:  (n_bytes,) uint8
    lookup_tables: (n_bytes, 260) complex128
    """
    sum_0 = sum_1 = sum_2 = sum_3 = 0j  # independent sums let the processor overlap the additions
    for group in range(len(genome_bytes) // 4):
        offset = 4 * group
        sum_0 += lookup_tables[offset, genome_bytes[offset]]
        sum_1 += lookup_tables[offset + 1, genome_bytes[offset + 1]]
        sum_2 += lookup_tables[offset + 2, genome_bytes[offset + 2]]
        sum_3 += lookup_tables[offset + 3, genome_bytes[offset + 3]]
    return (sum_0 + sum_1) + (sum_2 + sum_3)


@kernel
def _compute_fitness(
    genome_bytes: Array, lookup_tables: Array, capacity: float, out: Array
) -> None:
    """Fill `out`, (n,) float64, with the fitness of `genome_bytes`, (n, n_bytes) uint8."""
    for row in range(len(genome_bytes)):
        total = sum_value_and_weight(genome_bytes[row], lookup_tables)
        value, weight = total.real, total.imag
        out[row] = value if weight <= capacity else capacity - weight
