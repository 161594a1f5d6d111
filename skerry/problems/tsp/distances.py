"""The distance matrix of a traveling salesman problem, and its neighbor lists."""

import functools
import hashlib
import reprlib

import numpy as np

from skerry.shared.errors import InputError
from skerry.shared.jit import kernel
from skerry.shared.population import Array

MAX_CITY_COUNT = 10_000
NEIGHBOR_COUNT = 12

_MAX_DISTANCE = 1e15


class DistanceMatrix:
    """A validated distance matrix, which a problem and its operators share.

    Attributes:
        distances: (n_cities, n_cities) float64 with a zero diagonal. `distances[a, b]` is the
            distance from city a to city b.
        is_symmetric: Whether the matrix equals its transpose.
    """

    def __init__(self, distances: object) -> None:
        try:
            matrix = np.asarray(distances, np.float64, order="C")
        except (TypeError, ValueError):
            matrix = np.empty(0)
        is_square = matrix.ndim == 2 and matrix.shape[0] == matrix.shape[1]
        if not (is_square and 0 < len(matrix) <= MAX_CITY_COUNT):
            raise InputError(
                f"distances: expected a square matrix of numbers for 1 to {MAX_CITY_COUNT:,} "
                f"cities, got {reprlib.repr(distances)}"
            )
        if matrix.diagonal().any():  # it is often infinite, and no tour uses it
            matrix = matrix.copy()
            np.fill_diagonal(matrix, 0)
        if not -_MAX_DISTANCE < matrix.min() <= matrix.max() < _MAX_DISTANCE:
            row, column = divmod(int(np.abs(matrix).argmax()), len(matrix))
            raise InputError(
                f"distances[{row}][{column}]: expected a magnitude below {_MAX_DISTANCE:g}, "
                f"got {matrix[row, column]}"
            )
        self.distances = matrix
        self.is_symmetric = bool((matrix == matrix.T).all())

    def __repr__(self) -> str:
        return self.storage_name

    @property
    def storage_name(self) -> str:
        return f"distances {hashlib.sha256(self.distances.data).hexdigest()[:16]}"

    @functools.cached_property
    def nearest_neighbors(self) -> Array:
        """The neighbor lists; see `find_nearest_neighbors`."""
        return find_nearest_neighbors(self.distances)

    @functools.cached_property
    def gain_tolerance(self) -> float:
        """The largest reduction in tour length that could be a rounding error."""
        return 1e-12 * max(float(self.distances.max()), -float(self.distances.min()))

    def check_size(self, city_count: int) -> None:
        """Raise `InputError` unless the matrix has `city_count` rows."""
        if city_count != len(self.distances):
            raise InputError(f"distances: expected {city_count} cities, got {len(self.distances)}")

    def get_instance_data(self) -> Array:
        return self.distances


def to_distance_matrix(distances: object) -> DistanceMatrix:
    return distances if isinstance(distances, DistanceMatrix) else DistanceMatrix(distances)


def find_nearest_neighbors(distances: Array) -> Array:
    """Return (n_cities, up to NEIGHBOR_COUNT) int32: each city's neighbors, nearest first."""
    city_count = len(distances)
    neighbors = np.empty((city_count, min(NEIGHBOR_COUNT, city_count - 1)), np.int32)
    _fill_neighbor_lists(np.ascontiguousarray(distances), neighbors)
    return neighbors


@kernel
def _fill_neighbor_lists(distances: Array, out: Array) -> None:
    """Fill `out`, (n_cities, n_neighbors) int32, by insertion sort."""
    max_count = out.shape[1]
    for city in range(len(distances)):
        row, neighbors = distances[city], out[city]
        count = 0
        for step in range(1, len(distances)):
            # Start after `city`, so that different cities break ties differently.
            other = (city + step) % len(distances)
            if count < max_count or row[other] < row[neighbors[max_count - 1]]:
                index = min(count, max_count - 1)
                count = min(count + 1, max_count)
                while index and row[other] < row[neighbors[index - 1]]:
                    neighbors[index] = neighbors[index - 1]
                    index -= 1
                neighbors[index] = other
