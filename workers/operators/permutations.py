"""Crossover and mutation for `Permutation`. Every result is a permutation."""

from typing import ClassVar

import numpy as np

from skerry.shared.jit import kernel
from skerry.shared.population import Array
from skerry.shared.random_streams import (
    CROSS,
    MUTATE,
    Stream,
    derive_substream,
    random_int,
    random_uniform,
)
from skerry.shared.spaces.permutation import Permutation, shuffle_segment
from skerry.shared.validation import Probability, validated_dataclass
from skerry.workers.operators.base import Crossover, Mutation, sample_two_indices

_OX, _PMX, _CX = range(3)
_SWAP, _INVERSION, _INSERTION, _SCRAMBLE = range(4)

_EDGE_BONUS = 9
"""Exceeds a neighbor count, so that ERX ranks an edge of both parents before all others."""
_MAX_EDGE_COST = 99


class _PermutationCrossover(Crossover):
    supported_spaces = (Permutation,)
    _method: ClassVar[int]

    def cross(self, space: Permutation, genomes: Array, rows: Array, stream: Stream) -> None:
        workspace = space.allocate_genomes(4)
        _cross_permutations(genomes, rows, self._method, stream.derive_key(CROSS), workspace)


@validated_dataclass
class OrderCrossover(_PermutationCrossover):
    """Order crossover (OX) for `Permutation`.

    An offspring keeps a random segment of one parent. The other elements follow in the order that
    they have in the other parent, starting after the segment and wrapping around.

    Davis (1985), "Applying Adaptive Algorithms to Epistatic Domains".
    """

    _method = _OX


@validated_dataclass
class PartiallyMapped(_PermutationCrossover):
    """Partially mapped crossover (PMX) for `Permutation`.

    An offspring keeps a random segment of one parent. The other positions get the other parent's
    elements, and the mapping between the two parents' segments resolves duplicates.

    Goldberg and Lingle (1985), "Alleles, Loci, and the Traveling Salesman Problem".
    """

    _method = _PMX


@validated_dataclass
class CycleCrossover(_PermutationCrossover):
    """Cycle crossover (CX) for `Permutation`.

    An offspring takes the cycles of positions from the two parents alternately, so every element
    keeps the position that it has in one of them.

    Oliver, Smith and Holland (1987), "A Study of Permutation Crossover Operators on the Traveling
    Salesman Problem".
    """

    _method = _CX


@validated_dataclass
class EdgeRecombination(Crossover):
    """Edge recombination crossover (ERX) for a `Permutation` that represents a closed tour.

    Nearly all adjacent elements of an offspring are adjacent in a parent. Edges that both parents
    share take precedence.

    Whitley, Starkweather and Fuquay (1989), "Scheduling Problems and Traveling Salesmen: The
    Genetic Edge Recombination Operator".
    """

    supported_spaces = (Permutation,)

    def cross(self, space: Permutation, genomes: Array, rows: Array, stream: Stream) -> None:
        edge_map = np.empty((space.size, 4), np.int32)
        _apply_erx(genomes, rows, stream.derive_key(CROSS), edge_map, space.allocate_genomes(2))


@validated_dataclass
class _PermutationMutation(Mutation):
    """Applies one move to a genome with probability `rate`."""

    supported_spaces = (Permutation,)
    _method: ClassVar[int]
    rate: Probability = 0.5

    def mutate(self, space: Permutation, genomes: Array, stream: Stream) -> None:
        _mutate_permutations(genomes, self._method, self.rate, stream.derive_key(MUTATE))


@validated_dataclass
class Swap(_PermutationMutation):
    """Swap mutation for `Permutation`: two random elements exchange their positions.

    Args:
        rate: The probability per genome of one swap.

    Raises:
        InputError: If `rate` is not between 0 and 1.
    """

    _method = _SWAP


@validated_dataclass
class Inversion(_PermutationMutation):
    """Inversion mutation for `Permutation`: a random segment is reversed, as in a 2-opt move.

    Args:
        rate: The probability per genome of one inversion.

    Raises:
        InputError: If `rate` is not between 0 and 1.
    """

    _method = _INVERSION


@validated_dataclass
class Insertion(_PermutationMutation):
    """Insertion mutation for `Permutation`: a random element moves to another position.

    Args:
        rate: The probability per genome of one insertion.

    Raises:
        InputError: If `rate` is not between 0 and 1.
    """

    _method = _INSERTION


@validated_dataclass
class Scramble(_PermutationMutation):
    """Scramble mutation for `Permutation`: a random segment is shuffled.

    Args:
        rate: The probability per genome of one shuffle.

    Raises:
        InputError: If `rate` is not between 0 and 1.
    """

    _method = _SCRAMBLE


@kernel
def _cross_permutations(
    genomes: Array, rows: Array, method: int, key: int, workspace: Array
) -> None:
    """Cross the pairs that start at `rows` of `genomes`, (n, size) int32, by OX, PMX or CX.

    `workspace` is (4, size) int32, for copies of both parents and their inverse permutations.
    """
    size = genomes.shape[1]
    parents, inverses = workspace[:2], workspace[2:]
    for row in rows:
        for side in range(2):
            for position in range(size):
                element = genomes[row + side, position]
                parents[side, position] = element
                inverses[side, element] = position
        start, stop = sample_two_indices(derive_substream(key, row), 0, size + 1)
        for side in range(2):
            child, donor, positions = genomes[row + side], parents[1 - side], inverses[side]
            if method == _OX:
                _apply_ox(child, donor, positions, start, stop)
            elif method == _PMX:
                _apply_pmx(child, donor, positions, start, stop)
            else:
                _apply_cx(child, donor, positions)


# In the next three kernels, all arrays are (size,) int32. `child` starts as a copy of one parent,
# `positions` is that parent's inverse permutation, and `donor` is the other parent. Negative
# indices make the traversal start at `stop` and wrap around.


@kernel
def _apply_ox(child: Array, donor: Array, positions: Array, start: int, stop: int) -> None:
    source = target = stop - len(child)
    while target < start:
        element = donor[source]
        child[target] = element
        source += 1
        # An element of the retained segment is overwritten in the next iteration.
        target += (positions[element] < start) | (positions[element] >= stop)


@kernel
def _apply_pmx(child: Array, donor: Array, positions: Array, start: int, stop: int) -> None:
    for position in range(stop - len(child), start):
        element = donor[position]
        while start <= positions[element] < stop:
            element = donor[positions[element]]
        child[position] = element


@kernel
def _apply_cx(child: Array, donor: Array, positions: Array) -> None:
    """Copy every second cycle from `donor`. Visited entries of `positions` are set to -1."""
    is_donor_cycle = False
    for first in range(len(child)):
        if positions[donor[first]] < 0 or positions[donor[first]] == first:
            continue  # the cycle was visited, or the parents agree at this position
        position = np.int64(first)
        while positions[donor[position]] >= 0:
            next_position = positions[donor[position]]
            positions[donor[position]] = -1
            if is_donor_cycle:
                child[position] = donor[position]
            position = next_position
        is_donor_cycle = not is_donor_cycle


@kernel
def _apply_erx(genomes: Array, rows: Array, key: int, edge_map: Array, workspace: Array) -> None:
    """Cross the pairs that start at `rows` of `genomes`, (n, size) int32.

    edge_map:  (size, 4) int32 workspace for each element's neighbors in both parents
    workspace: (2, size) int32, for the list of unused elements and each element's index in it
    """
    size = genomes.shape[1]
    unused, unused_indices = workspace[0], workspace[1]
    for row in rows:
        for side in range(2):
            parent = genomes[row + side]
            for position in range(size):
                edge_map[parent[position], 2 * side] = parent[position - 1]
                edge_map[parent[position - 1], 2 * side + 1] = parent[position]
        for side in range(2):
            child = genomes[row + side]
            stream = derive_substream(key, row + side)
            for element in range(size):
                unused[element] = unused_indices[element] = element
            for position in range(size):
                unused_count = size - position
                if position == 0:
                    element = child[0]
                else:
                    previous = child[position - 1]
                    element = _select_neighbor(edge_map, unused_indices, previous, unused_count)
                if element < 0:
                    element = unused[random_int(stream, position, unused_count)]
                child[position] = element
                # Remove the element from the list by moving the last entry to its index.
                index, last = unused_indices[element], unused[unused_count - 1]
                unused[index], unused_indices[last] = last, index
                unused_indices[element] = size


@kernel
def _select_neighbor(
    edge_map: Array, unused_indices: Array, element: int, unused_count: int
) -> int:
    """Return an unused neighbor of `element`, or -1. The arrays are those of `_apply_erx`.

    A neighbor in both parents is preferred, and then the one with the fewest unused neighbors.
    """
    selected, min_cost = -1, _MAX_EDGE_COST
    for neighbor in edge_map[element]:
        if unused_indices[neighbor] < unused_count:
            cost = 0
            for other in edge_map[neighbor]:
                cost += (unused_indices[other] < unused_count) - _EDGE_BONUS * (other == element)
            if cost < min_cost:
                selected, min_cost = neighbor, cost
    return selected


@kernel
def _mutate_permutations(genomes: Array, method: int, rate: float, key: int) -> None:
    """Apply one move to each row of `genomes`, (n, size) int32, with probability `rate`."""
    for row in range(len(genomes)):
        stream = derive_substream(key, row)
        genome = genomes[row]
        if random_uniform(stream, 0) >= rate:
            continue
        first, last = sample_two_indices(stream, 1, len(genome))
        if method == _SWAP:
            genome[first], genome[last] = genome[last], genome[first]
        elif method == _SCRAMBLE:
            shuffle_segment(genome, first, last + 1, stream, 3)
        else:
            _reverse_segment(genome, first, last)
            if method == _INSERTION:
                # Reversing again without one end restores the order of the other elements.
                is_forward = random_uniform(stream, 3) < 0.5
                _reverse_segment(genome, first + 1 - is_forward, last - is_forward)


@kernel
def _reverse_segment(genome: Array, first: int, last: int) -> None:
    """Reverse a (size,) genome from `first` to `last` inclusive."""
    for offset in range((last - first + 1) // 2):
        left, right = first + offset, last - offset
        genome[left], genome[right] = genome[right], genome[left]
