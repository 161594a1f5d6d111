"""Searching near a known genome when bounds such as (0, 1e20) do not indicate a gene's scale.

A gene's magnitude is its absolute value, and at least 1 or its step. Its bounds are wide if their
range exceeds `WIDE_RATIO` magnitudes. Genes whose bounds are not wide keep their bounds.
"""

import copy

import numpy as np

from skerry.shared.population import Array
from skerry.shared.spaces.base import Space
from skerry.shared.spaces.mixed import MixedSpace
from skerry.shared.spaces.numeric import NumericSpace

WIDE_RATIO = 1e4
RADIUS = 3.0
"""The radius of the region around a genome, in magnitudes."""
DISTANT_FRACTION = 0.25
"""The fraction of initial neighbors with a larger radius: the optimum may be far from `initial`."""


def narrow_space(space: NumericSpace, genome: Array) -> NumericSpace:
    """Return a copy of `space` with wide bounds moved near `genome`, or `space` if it has none."""
    radii = _compute_radii(space, genome)
    if np.isinf(radii).all():
        return space
    narrowed = copy.copy(space)
    narrowed.low = np.maximum(space.low, genome - radii)
    narrowed.high = np.minimum(space.high, genome + radii)
    return narrowed


def sample_neighbors(space: Space, genomes: Array, count: int, seed: int, island: int) -> Array:
    """Return `count` random genomes whose wide genes lie around those of the encoded `genomes`.

    The result has no rows if no gene is wide.
    """
    if not (isinstance(space, NumericSpace) and len(genomes) and count > 0):
        return genomes[:0]
    centers = genomes[(island + np.arange(count)) % len(genomes)]
    if np.isinf(_compute_radii(space, centers)).all():
        return genomes[:0]
    return sample_around(space, centers, DISTANT_FRACTION, np.random.default_rng([seed, island]))


def sample_around(
    space: NumericSpace, centers: Array, distant_fraction: float, rng: np.random.Generator
) -> Array:
    """Return a random genome near each row of `centers`, (n, size).

    With probability `distant_fraction`, a row's radius is log-uniform, up to the full range.
    """
    radii = _compute_radii(space, centers)
    shape = (len(centers), 1)
    exponents = rng.random(shape) * (rng.random(shape) < distant_fraction)
    radii *= np.maximum((space.high - space.low) / radii, 1) ** exponents
    low = np.maximum(space.low, centers - radii)
    high = np.minimum(space.high, centers + radii)
    neighbors: Array = rng.uniform(low, high)
    return neighbors.round() if space.is_integer else neighbors


def _compute_radii(space: NumericSpace, genomes: Array) -> Array:
    """Return `RADIUS` magnitudes for each wide gene, and infinity for the others."""
    min_magnitudes = space.resolutions if isinstance(space, MixedSpace) else 1
    magnitudes = np.maximum(np.abs(genomes), min_magnitudes)
    is_wide = (space.high - space.low) / WIDE_RATIO > magnitudes
    return np.where(is_wide, RADIUS * magnitudes, np.inf)
