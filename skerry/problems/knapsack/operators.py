"""Initialization, mutation and repair for a knapsack whose items are sorted by efficiency.

The greedy solution packs items in descending order of efficiency (value per weight), up to the
break item, which is the first that does not fit. An optimal solution differs from it in a few
items. Nearly all of them are in the core: their efficiency is close to the break item's. Mutation
flips core items. Repair then makes the offspring feasible and fills its remaining capacity.

References:
    Balas and Zemel (1980), "An Algorithm for Large Zero-One Knapsack Problems".
"""

import numpy as np

from skerry.problems.knapsack.problem import Knapsack, sum_value_and_weight
from skerry.problems.knapsack_utils import compute_efficiencies, sample_core_item
from skerry.shared.jit import kernel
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
from skerry.shared.spaces.bits import flip_bit, is_bit_set
from skerry.workers.operators.base import Mutation, Repair

_MAX_FLIPS_PER_SIDE = 3
_SWAP_ATTEMPT_COUNT = 8
"""The core items that repair samples as candidates for removal in one swap."""
_SWAP_WINDOW_SIZE = 24
"""The replacements that it examines per candidate: the heaviest items that would fit."""
_SWAP_BEFORE_DROP_PROBABILITY = 0.5
# The first draw index of each of a repair's two swaps. Their draws must not overlap.
_FIRST_SWAP_DRAW = 1
_SECOND_SWAP_DRAW = 99


class KnapsackCore:
    """The items in ascending order of absolute reduced cost, at the break item's efficiency.

    Attributes:
        core_items: All items that are no heavier than the capacity.
        packed_items: Those that precede the break item, which the greedy solution packs.
        unpacked_items: The others.
    """

    def __init__(self, problem: Knapsack) -> None:
        values, weights = problem.values, problem.weights
        packed_count = int(np.searchsorted(np.cumsum(weights), problem.capacity, side="right"))
        break_item = min(packed_count, len(values) - 1)
        break_efficiency = values[break_item] / weights[break_item] if weights[break_item] else 0.0
        reduced_costs = values - break_efficiency * weights
        # Break ties at random, so that the first few core items are not all similar.
        shuffled = np.random.default_rng(0).permutation(len(values))
        sort_order = shuffled[np.argsort(abs(reduced_costs)[shuffled], kind="stable")]
        self.core_items = sort_order[weights[sort_order] <= problem.capacity]
        self.packed_items = self.core_items[self.core_items < packed_count]
        self.unpacked_items = self.core_items[self.core_items >= packed_count]


def create_greedy_solutions(problem: Knapsack) -> Array:
    """Return (n, n_items) bool: the greedy solution, and those for values shifted by a constant.

    If values and weights are strongly correlated, the optimum can have one item more or fewer than
    the greedy solution, and no short sequence of improving moves reaches it.
    """
    values, weights = problem.values, problem.weights
    magnitudes = np.median(values) * 2.0 ** np.arange(-7, 4)
    shifts = (0, *magnitudes, *-magnitudes)
    solutions = np.zeros((len(shifts), len(values)), bool)
    for solution, shift in zip(solutions, shifts, strict=True):
        sort_order = np.argsort(-compute_efficiencies(values + shift, weights), kind="stable")
        solution[sort_order] = np.cumsum(weights[sort_order]) <= problem.capacity
    return solutions


class BreakItemMutation(Mutation):
    """Flips up to three core items on each side of the break item."""

    storage_name = "MarginalFlips"

    def __init__(self, core: KnapsackCore) -> None:
        self._core = core

    def mutate(self, space: Space, genomes: Array, stream: Stream) -> None:
        core = self._core
        _flip_core_items(genomes, core.packed_items, core.unpacked_items, stream.derive_key(MUTATE))


class GreedyRepair(Repair):
    """Drops the least efficient items until a genome is feasible, refills it, and tries a swap."""

    storage_name = "Repack"

    def __init__(self, problem: Knapsack, core: KnapsackCore) -> None:
        self._problem = problem
        self._core = core
        weights = problem.weights
        self._min_weight_per_word = np.minimum.reduceat(weights, np.arange(0, len(weights), 64))
        self._items_by_weight = np.lexsort((problem.values, weights))
        self._sorted_weights = weights[self._items_by_weight]

    def repair(self, space: Space, genomes: Array, stream: Stream) -> None:
        problem = self._problem
        _repair_genomes(
            genomes,
            genomes.view(np.uint8),
            problem.byte_lookup_tables,
            problem.values,
            problem.weights,
            problem.capacity,
            self._min_weight_per_word,
            self._items_by_weight,
            self._sorted_weights,
            self._core.core_items,
            stream.derive_key(REPAIR),
        )


@kernel
def _flip_core_items(genomes: Array, packed_items: Array, unpacked_items: Array, key: int) -> None:
    """Mutate `genomes`, (n, n_words) uint64, in place."""
    for row in range(len(genomes)):
        stream = derive_substream(key, row)
        for side, items in enumerate((packed_items, unpacked_items)):
            if len(items) == 0:
                continue
            for step in range(random_int(stream, side, _MAX_FLIPS_PER_SIDE + 1)):
                flip_bit(genomes[row], sample_core_item(items, stream, 2 + 2 * step + side))


@kernel
def _repair_genomes(
    genomes: Array,
    genome_bytes: Array,
    lookup_tables: Array,
    values: Array,
    weights: Array,
    capacity: float,
    min_weight_per_word: Array,
    items_by_weight: Array,
    sorted_weights: Array,
    core_items: Array,
    key: int,
) -> None:
    """Repair and improve each genome in place. `slack` is the capacity minus the packed weight.

    genomes:             (n, n_words) uint64
    genome_bytes:        (n, 8 * n_words) uint8, a view of `genomes`
    min_weight_per_word: (n_words,) float64, over the 64 items of each word
    items_by_weight:     (n_items,) int64, in ascending order of weight
    sorted_weights:      (n_items,) float64, their weights
    """
    for row in range(len(genomes)):
        genome = genomes[row]
        stream = derive_substream(key, row)
        slack = capacity - sum_value_and_weight(genome_bytes[row], lookup_tables).imag
        # Dropping alone would undo most mutations, because they add the least efficient items.
        if slack < 0 and random_uniform(stream, 0) < _SWAP_BEFORE_DROP_PROBABILITY:
            slack = _swap_items(
                genome,
                values,
                weights,
                items_by_weight,
                sorted_weights,
                core_items,
                slack,
                stream,
                _FIRST_SWAP_DRAW,
            )
        slack = _drop_items(genome, weights, slack)
        slack = _add_items(genome, weights, min_weight_per_word, slack)
        slack = _swap_items(
            genome,
            values,
            weights,
            items_by_weight,
            sorted_weights,
            core_items,
            slack,
            stream,
            _SECOND_SWAP_DRAW,
        )
        _add_items(genome, weights, min_weight_per_word, slack)


@kernel
def _swap_items(
    genome: Array,
    values: Array,
    weights: Array,
    items_by_weight: Array,
    sorted_weights: Array,
    core_items: Array,
    slack: float,
    stream: np.uint64,
    first_draw: int,
) -> float:
    """Apply the best of a sample of feasible swaps, and return the new slack.

    A swap that loses value is applied only if the genome is overweight.
    """
    best_gain = 0.0 if slack >= 0 else -np.inf
    removed = added = 0  # if no swap is found, the two flips cancel
    attempt_count = _SWAP_ATTEMPT_COUNT if len(core_items) else 0
    for attempt in range(attempt_count):
        item = sample_core_item(core_items, stream, first_draw + attempt)
        if is_bit_set(genome, item):
            stop = np.searchsorted(sorted_weights, weights[item] + slack, side="right")
            for replacement in items_by_weight[max(stop - _SWAP_WINDOW_SIZE, 0) : stop]:
                gain = values[replacement] - values[item]
                if gain > best_gain and not is_bit_set(genome, replacement):
                    best_gain, removed, added = gain, item, replacement
    flip_bit(genome, removed)
    flip_bit(genome, added)
    return float(slack + weights[removed] - weights[added])


@kernel
def _drop_items(genome: Array, weights: Array, slack: float) -> float:
    """Remove the least efficient items until the genome is feasible, and return the new slack."""
    item = len(weights) - 1
    while slack < 0 and item >= 0:
        if not genome[item >> 6]:
            item &= ~63  # skip the empty word
        elif is_bit_set(genome, item):
            flip_bit(genome, item)
            slack += weights[item]
        item -= 1
    return slack


@kernel
def _add_items(genome: Array, weights: Array, min_weight_per_word: Array, slack: float) -> float:
    """Add every item that fits, most efficient first, and return the new slack."""
    for word in range(len(genome)):
        if min_weight_per_word[word] <= slack and ~genome[word]:
            for item in range(64 * word, min(64 * word + 64, len(weights))):
                if weights[item] <= slack and not is_bit_set(genome, item):
                    flip_bit(genome, item)
                    slack -= weights[item]
    return slack
