"""Mutation and repair for the multidimensional knapsack problem.

Items must be in descending order of efficiency, Chu and Beasley's pseudo-utility ratio: value per
surrogate weight. `core_items` lists all items in ascending order of absolute reduced cost, the
difference between value and surrogate weight.

References:
    Chu and Beasley (1998), "A Genetic Algorithm for the Multidimensional Knapsack Problem".
    Puchinger, Raidl and Pferschy (2010), "The Multidimensional Knapsack Problem: Structure and
    Algorithms".
"""

from typing import NamedTuple

import numpy as np

from skerry.problems.knapsack_utils import sample_core_item
from skerry.shared.jit import inline_kernel_helper, kernel
from skerry.shared.population import Array
from skerry.shared.random_streams import (
    MUTATE,
    REPAIR,
    Stream,
    derive_substream,
    random_int,
    random_uniform,
)
from skerry.shared.spaces.base import Space
from skerry.shared.spaces.bits import ONE, Bits, find_lowest_set_bit, flip_bit, is_bit_set
from skerry.workers.operators.base import Mutation, Repair

CORE_SIZE = 26
"""The number of core items among which repair searches for swaps."""

_MAX_FLIP_COUNT = 3
_MAX_SKIP_PROBABILITY = 0.7
_UNPACKED, _PACKED = range(2)


class CoreItemMutation(Mutation):
    """Flips up to three items, with a bias toward the first of `core_items`."""

    storage_name = "DoubtfulFlips"

    def __init__(self, core_items: Array) -> None:
        self._core_items = core_items

    def mutate(self, space: Space, genomes: Array, stream: Stream) -> None:
        _flip_core_items(genomes, self._core_items, stream.derive_key(MUTATE))


class _RepairTables(NamedTuple):
    """The constant inputs of repair.

    The last item is a null item with no value and no weight. A swap with it adds or drops one item.

    Attributes:
        values: (n_items + 1,) float64.
        weights: (n_items + 1, n_constraints) int.
        weights_by_constraint: (n_constraints, n_items + 1), a contiguous transpose of `weights`.
        greedy_genome: (n_words,) uint64, the greedy solution. Genomes differ from it in few items,
            so their slack is computed from that difference.
        greedy_slack: (n_constraints,) its remaining capacities.
        core: The first `CORE_SIZE` core items, in ascending order of value.
    """

    values: Array
    weights: Array
    weights_by_constraint: Array
    greedy_genome: Array
    greedy_slack: Array
    core: Array


class ChuBeasleyRepair(Repair):
    """Chu and Beasley's DROP and ADD phases, extended with swaps of core items.

    DROP makes a genome feasible, by one swap or by removing the least efficient items. ADD inserts
    every item that fits, most efficient first. A local search then applies improving swaps.

    Args:
        values: (n_items,) float64.
        weights: (n_items, n_constraints) int64.
        capacities: (n_constraints,) int64.
        core_items: (n_items,) int64.
    """

    storage_name = "Refill"

    def __init__(self, values: Array, weights: Array, capacities: Array, core_items: Array) -> None:
        fits_int32 = weights.sum(axis=0).max() + capacities.max() < 2**31
        dtype = np.int32 if fits_int32 else np.int64
        padded_weights = np.pad(weights, ((0, 1), (0, 0))).astype(dtype, order="C")
        greedy_solution = (weights.cumsum(axis=0) <= capacities).all(axis=1)
        core = core_items[:CORE_SIZE]
        self._tables = _RepairTables(
            values=np.append(values, 0.0),
            weights=padded_weights,
            weights_by_constraint=padded_weights.T.copy(),
            greedy_genome=Bits(len(values)).encode([greedy_solution])[0],
            greedy_slack=(capacities - greedy_solution @ weights).astype(dtype),
            core=core[values[core].argsort(kind="stable")],
        )

    def repair(self, space: Space, genomes: Array, stream: Stream) -> None:
        slack = np.empty_like(self._tables.greedy_slack)
        partition = np.empty((2, CORE_SIZE + 1), np.int64)
        _repair_genomes(genomes, self._tables, stream.derive_key(REPAIR), slack, partition)


@kernel
def _flip_core_items(genomes: Array, core_items: Array, key: int) -> None:
    """Mutate `genomes`, (n, n_words) uint64, in place."""
    for row in range(len(genomes)):
        stream = derive_substream(key, row)
        for step in range(random_int(stream, 0, _MAX_FLIP_COUNT + 1)):
            flip_bit(genomes[row], sample_core_item(core_items, stream, 1 + step))


@kernel
def _repair_genomes(
    genomes: Array, tables: _RepairTables, key: int, slack: Array, partition: Array
) -> None:
    """Repair and improve each genome in place.

    genomes:   (n, n_words) uint64
    slack:     (n_constraints,) scratch, for a genome's remaining capacities
    partition: (2, CORE_SIZE + 1) scratch, for its unpacked and its packed core items
    """
    weights = tables.weights
    item_count = null_item = len(weights) - 1
    for row in range(len(genomes)):
        genome = genomes[row]
        stream = derive_substream(key, row)
        for constraint in range(len(slack)):
            slack[constraint] = tables.greedy_slack[constraint]
        for word in range(len(genome)):
            bits = genome[word] ^ tables.greedy_genome[word]
            while bits:
                item = 64 * word + find_lowest_set_bit(bits)
                _update_slack(item, weights, slack, is_bit_set(genome, item))
                bits &= bits - ONE

        # DROP. The first pass over the items skips some at random, because the optimum often
        # contains the least efficient one.
        item = item_count
        skip_probability = _MAX_SKIP_PROBABILITY * random_uniform(stream, 0)
        while slack[_find_tightest_constraint(slack)] < 0:
            if _apply_best_swap(genome, tables, slack, partition, -np.inf):
                break
            item = (item or item_count) - 1
            while (
                not is_bit_set(genome, item) or random_uniform(stream, 1 + item) < skip_probability
            ):
                skip_probability *= item > 0
                item = (item or item_count) - 1
            _flip_item(genome, item, weights, slack)

        # ADD. Testing the tightest constraint first rejects most items.
        tightest = _find_tightest_constraint(slack)
        for item in range(item_count):
            if (
                tables.weights_by_constraint[tightest, item] <= slack[tightest]
                and not is_bit_set(genome, item)
                and _is_swap_feasible(weights, slack, item, null_item)
            ):
                _flip_item(genome, item, weights, slack)

        while _apply_best_swap(genome, tables, slack, partition, 0.0):
            pass


@kernel
def _apply_best_swap(
    genome: Array, tables: _RepairTables, slack: Array, partition: Array, min_gain: float
) -> bool:
    """Apply the best swap of core items that gives a feasible genome and a gain above `min_gain`.

    Returns whether there was such a swap.
    """
    values, weights = tables.values, tables.weights
    null_item = len(values) - 1
    partition[_UNPACKED, 0] = partition[_PACKED, 0] = null_item
    unpacked_count = packed_count = 1
    for item in tables.core:
        # Branch-free: write the item to both lists, and advance only one.
        is_packed = is_bit_set(genome, item)
        partition[_UNPACKED, unpacked_count] = partition[_PACKED, packed_count] = item
        unpacked_count += 1 - is_packed
        packed_count += is_packed

    tightest = _find_tightest_constraint(slack)
    tightest_weights = tables.weights_by_constraint[tightest]
    best_gain = min_gain
    best_added = best_removed = null_item
    for removed in partition[_PACKED, :packed_count]:
        available_capacity = slack[tightest] + tightest_weights[removed]
        if available_capacity < 0:
            continue
        for index in range(unpacked_count - 1, -1, -1):  # in descending order of value
            added = partition[_UNPACKED, index]
            gain = values[added] - values[removed]
            if gain <= best_gain:
                break
            may_fit = tightest_weights[added] <= available_capacity
            if may_fit and _is_swap_feasible(weights, slack, added, removed):
                best_gain, best_added, best_removed = gain, added, removed
    for item in (best_added, best_removed):
        if item != null_item:
            _flip_item(genome, item, weights, slack)
    return bool(best_added != best_removed)


@inline_kernel_helper
def _flip_item(genome: Array, item: int, weights: Array, slack: Array) -> None:
    flip_bit(genome, item)
    _update_slack(item, weights, slack, is_bit_set(genome, item))


@inline_kernel_helper
def _update_slack(item: int, weights: Array, slack: Array, was_added: bool) -> None:
    item_weights = weights[item]
    if was_added:
        for constraint in range(len(slack)):
            slack[constraint] -= item_weights[constraint]
    else:
        for constraint in range(len(slack)):
            slack[constraint] += item_weights[constraint]


@inline_kernel_helper
def _find_tightest_constraint(slack: Array) -> int:
    tightest = 0
    for constraint in range(len(slack)):
        tightest = constraint if slack[constraint] < slack[tightest] else tightest
    return tightest


@inline_kernel_helper
def _is_swap_feasible(weights: Array, slack: Array, added: int, removed: int) -> bool:
    for constraint in range(len(slack)):
        if weights[added, constraint] - weights[removed, constraint] > slack[constraint]:
            return False
    return True
