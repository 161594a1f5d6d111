"""Local search for tours: 2-opt with neighbor lists and don't-look bits.

A 2-opt move reverses a segment, which changes its length if distances are asymmetric. Asymmetric
instances therefore use the 3-opt move that exchanges two adjacent segments, a generalization of
Or-opt.

References:
    Croes (1958), "A Method for Solving Traveling-Salesman Problems".
    Bentley (1992), "Fast Algorithms for Geometric Traveling Salesman Problems".
"""

import numpy as np
from numpy.typing import ArrayLike

from skerry.problems.tsp.distances import DistanceMatrix, to_distance_matrix
from skerry.shared.jit import kernel
from skerry.shared.population import Array
from skerry.shared.random_streams import Stream
from skerry.shared.spaces.base import Space
from skerry.shared.spaces.permutation import Permutation
from skerry.shared.validation import error_context
from skerry.workers.operators.base import Repair

_Endpoints = tuple[int | np.int64, ...]
"""Six entries: the cities whose edges a move changed, padded with -1."""


class TwoOpt(Repair):
    """2-opt local search for a `Permutation` space, as the `repair` of `GA` or `NSGA2`.

    It reverses segments of each tour for as long as that shortens it. If `distances` is asymmetric,
    it exchanges adjacent segments instead. It considers only moves that connect a city to one of
    its 12 nearest neighbors.

    Args:
        distances: (n_cities, n_cities) matrix, as for `Tours`. `distances[a][b]` is the distance
            from city a to city b.

    Raises:
        InputError: If `distances` is invalid; or, during a run, if the size of the space is not
            `n_cities`.

    Example:
        >>> algorithm = sk.GA(crossover=sk.EdgeRecombination(), repair=sk.TwoOpt(distances))
    """

    supported_spaces = (Permutation,)

    def __init__(self, distances: ArrayLike | DistanceMatrix) -> None:
        with error_context("TwoOpt"):
            self._distance_matrix = to_distance_matrix(distances)

    def repair(self, space: Space, genomes: Array, stream: Stream) -> None:
        """Improve each tour of `genomes`, (n, n_cities) int32, in place."""
        matrix = self._distance_matrix
        matrix.check_size(space.size)
        positions, queue, is_queued = space.allocate_genomes(3)
        _improve_tours(
            genomes,
            matrix.distances,
            matrix.nearest_neighbors,
            matrix.is_symmetric,
            matrix.gain_tolerance,
            positions,
            queue,
            is_queued,
        )


@kernel
def _improve_tours(
    tours: Array,
    distances: Array,
    neighbors: Array,
    is_symmetric: bool,
    tolerance: float,
    positions: Array,
    queue: Array,
    is_queued: Array,
) -> None:
    """Apply improving moves to each tour. A city is examined again only if its edges change.

    tours:     (n, n_cities) int32
    distances: (n_cities, n_cities) float64
    neighbors: (n_cities, n_neighbors) int32
    positions: (n_cities,) scratch, for each city's index in the tour
    queue:     (n_cities,) scratch, a circular buffer of the cities to examine
    is_queued: (n_cities,) scratch, the inverse of the don't-look bits
    """
    size = tours.shape[1]
    if size < 3:
        return
    for row in range(len(tours)):
        tour = tours[row]
        for position in range(size):
            city = tour[position]
            positions[city] = position
            queue[position] = city
            is_queued[position] = 1
        head, queue_length = 0, size
        while queue_length:
            city = queue[head]
            head = (head + 1) % size
            queue_length -= 1
            is_queued[city] = 0
            if is_symmetric:
                endpoints = _try_2_opt(tour, positions, city, distances, neighbors[city], tolerance)
            else:
                endpoints = _try_3_opt(tour, positions, city, distances, neighbors, tolerance)
            for endpoint in endpoints:
                if endpoint >= 0 and not is_queued[endpoint]:
                    queue[(head + queue_length) % size] = endpoint
                    is_queued[endpoint] = 1
                    queue_length += 1


@kernel
def _try_2_opt(
    tour: Array, positions: Array, a: int, distances: Array, neighbors_of_a: Array, tolerance: float
) -> _Endpoints:
    """Apply the first improving move that replaces edges a-b and c-d with a-c and b-d."""
    size = len(tour)
    for direction in range(1, -2, -2):
        b = tour[(positions[a] + direction) % size]
        for c in neighbors_of_a:
            partial_gain = distances[a, b] - distances[a, c]
            if partial_gain <= 0:
                break
            d = tour[(positions[c] + direction) % size]
            if partial_gain + distances[c, d] - distances[b, d] > tolerance:
                if direction == 1:
                    first, last = positions[b], positions[c]
                else:
                    first, last = positions[c], positions[b]
                if 2 * ((last - first) % size) > size:  # the complement is shorter to reverse
                    first, last = last + 1, first - 1
                _reverse_segment(tour, positions, first, (last - first) % size + 1)
                return np.int64(a), np.int64(b), np.int64(c), np.int64(d), -1, -1
    return -1, -1, -1, -1, -1, -1


@kernel
def _try_3_opt(
    tour: Array, positions: Array, a: int, distances: Array, neighbors: Array, tolerance: float
) -> _Endpoints:
    """Apply the first improving move that turns a, b..c, d..e, f into a, d..e, b..c, f."""
    size = len(tour)
    start = positions[a] + 1
    b = tour[start % size]
    for d in neighbors[a]:
        partial_gain = distances[a, b] - distances[a, d]
        if partial_gain <= 0:
            break
        c = tour[positions[d] - 1]
        first_length = (positions[d] - start) % size
        for f in neighbors[c]:
            e = tour[positions[f] - 1]
            total_length = (positions[f] - start) % size
            gain = (
                partial_gain + distances[c, d] - distances[c, f] + distances[e, f] - distances[e, b]
            )
            if total_length > first_length and gain > tolerance:
                _reverse_segment(tour, positions, start, first_length)
                _reverse_segment(tour, positions, start + first_length, total_length - first_length)
                _reverse_segment(tour, positions, start, total_length)
                return np.int64(a), np.int64(b), np.int64(c), np.int64(d), np.int64(e), np.int64(f)
    return -1, -1, -1, -1, -1, -1


@kernel
def _reverse_segment(tour: Array, positions: Array, start: int, length: int) -> None:
    """Reverse `length` cities from index `start`, wrapping around, and update `positions`."""
    size = len(tour)
    left, right = start % size, (start + length - 1) % size
    for _ in range(length // 2):
        tour[left], tour[right] = tour[right], tour[left]
        positions[tour[left]], positions[tour[right]] = left, right
        left = left + 1 if left + 1 < size else 0
        right = right - 1 if right else size - 1
