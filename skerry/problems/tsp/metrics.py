"""TSPLIB's distance functions, by `EDGE_WEIGHT_TYPE`.

Each maps one point, (n_axes,), and all points, (n_cities, n_axes), to (n_cities,) distances.

References:
    Reinelt (1991), "TSPLIB: A Traveling Salesman Problem Library".
"""

from collections.abc import Callable

import numpy as np

from skerry.shared.population import Array

# TSPLIB's published tour lengths depend on these exact values.
_PI = 3.141592
_EARTH_RADIUS_KM = 6378.388


def convert_to_radians(coordinates: Array) -> Array:
    """Convert angles that are written as `degrees.minutes`."""
    degrees = np.trunc(coordinates)
    radians: Array = _PI * (degrees + 5 * (coordinates - degrees) / 3) / 180
    return radians


def _round_half_up(values: Array) -> Array:
    return np.floor(values + 0.5)


def _sum_squared_differences(point: Array, points: Array) -> Array:
    sums: Array = ((point - points) ** 2).sum(axis=1)
    return sums


def _compute_euclidean(point: Array, points: Array) -> Array:
    return _round_half_up(np.sqrt(_sum_squared_differences(point, points)))


def _compute_ceiling_euclidean(point: Array, points: Array) -> Array:
    return np.ceil(np.sqrt(_sum_squared_differences(point, points)))


def _compute_pseudo_euclidean(point: Array, points: Array) -> Array:
    return np.ceil(np.sqrt(_sum_squared_differences(point, points) / 10))


def _compute_manhattan(point: Array, points: Array) -> Array:
    return _round_half_up(np.abs(point - points).sum(axis=1))


def _compute_chebyshev(point: Array, points: Array) -> Array:
    return _round_half_up(np.abs(point - points).max(axis=1))


def _compute_geographical(point: Array, points: Array) -> Array:
    latitude, longitude = convert_to_radians(point)
    latitudes, longitudes = convert_to_radians(points).T
    q1 = np.cos(longitude - longitudes)
    q2 = np.cos(latitude - latitudes)
    q3 = np.cos(latitude + latitudes)
    cosines = ((1 + q1) * q2 - (1 - q1) * q3) / 2
    distances: Array = np.floor(_EARTH_RADIUS_KM * np.arccos(cosines.clip(-1, 1)) + 1)
    return distances


METRICS: dict[str, Callable[[Array, Array], Array]] = {
    "ATT": _compute_pseudo_euclidean,
    "GEO": _compute_geographical,
    "CEIL_2D": _compute_ceiling_euclidean,
    "EUC_2D": _compute_euclidean,
    "EUC_3D": _compute_euclidean,
    "MAN_2D": _compute_manhattan,
    "MAN_3D": _compute_manhattan,
    "MAX_2D": _compute_chebyshev,
    "MAX_3D": _compute_chebyshev,
}
