"""The encoding of genomes as input points of a surrogate model, and distances between them."""

import numpy as np

from skerry.shared.population import Array
from skerry.shared.spaces.mixed import MixedSpace
from skerry.shared.spaces.numeric import MIN_RANGE, NumericSpace
from skerry.shared.spaces.parameters import Parameter
from skerry.shared.spaces.permutation import Permutation

_ONE_HOT_VALUE = 0.5
_MAX_COORDINATE = 1e3
"""Limits points far outside a narrow region, whose squared distances would lose all precision."""


class FeatureEncoder:
    """Scales numeric genes to [-0.5, 0.5], and one-hot encodes choices of over two categories.

    Args:
        region: The space, or a copy of it with narrower bounds.

    Attributes:
        gene_indices: (feature_count,) the gene from which each feature derives.
    """

    def __init__(self, region: NumericSpace) -> None:
        self._center = (region.low + region.high) / 2
        self._widths = np.maximum(region.high - region.low, MIN_RANGE)
        category_counts = get_category_counts(region)
        self._is_one_hot = category_counts > 2
        feature_counts = np.where(self._is_one_hot, category_counts, 1)
        self.gene_indices = np.repeat(np.arange(region.size), feature_counts)
        self._categories = np.concatenate([np.arange(count) for count in feature_counts])

    def encode_genomes(self, genomes: Array) -> Array:
        """Return the (n, feature_count) points of (n, gene_count) quantized genomes."""
        scaled = self._scale_differences(genomes - self._center)
        if not self._is_one_hot.any():
            return scaled
        one_hot = _ONE_HOT_VALUE * (genomes[:, self.gene_indices] == self._categories)
        return np.where(self._is_one_hot[self.gene_indices], one_hot, scaled[:, self.gene_indices])

    def compute_distances_to(self, genome: Array, genomes: Array) -> Array:
        """Return the (n,) distances between the points of quantized `genome` and `genomes`."""
        differences = self._scale_differences(genomes - genome)
        if self._is_one_hot.any():
            are_different = differences[:, self._is_one_hot] != 0
            differences[:, self._is_one_hot] = np.sqrt(2) * _ONE_HOT_VALUE * are_different
        distances: Array = np.sqrt(np.einsum("ij,ij->i", differences, differences))
        return distances

    def _scale_differences(self, differences: Array) -> Array:
        limits = _MAX_COORDINATE * self._widths
        scaled: Array = clip_values(differences, -limits, limits) / self._widths
        return scaled


def get_category_counts(space: NumericSpace) -> Array:
    """Return (gene_count,) integers: the categories of a categorical gene, and otherwise 0."""
    counts = space.category_counts
    return np.zeros(space.size, int) if counts is None else counts.astype(int)


def compute_gene_steps(space: NumericSpace) -> Array:
    """Return the (gene_count,) mean distances between adjacent values, which are 0 for reals."""
    if not isinstance(space, MixedSpace):
        return np.full(space.size, float(space.is_integer))
    steps = []
    for component in space.parameters.values():
        if isinstance(component, Parameter):
            low, high = component.get_gene_bounds()
            steps.append((high - low) / component.get_cardinality())
        elif isinstance(component, NumericSpace):
            steps += [float(component.is_integer)] * component.size
        else:
            step = 1 / component.size if isinstance(component, Permutation) else 1.0
            steps += [step] * component.size
    return np.array(steps)


def clip_values(values: Array, low: Array | float, high: Array | float) -> Array:
    """Return `values.clip(low, high)`, in half of its time for a small array."""
    clipped: Array = np.minimum(np.maximum(values, low), high)
    return clipped


def compute_distances(points: Array, other_points: Array) -> Array:
    """Return the (m, n) Euclidean distances between m and n points."""
    squares: Array = (-2 * points) @ other_points.T
    squares += np.einsum("ij,ij->i", points, points)[:, None]
    squares += np.einsum("ij,ij->i", other_points, other_points)
    np.abs(squares, out=squares)
    return np.sqrt(squares, out=squares)


def select_spread_rows(points: Array, first_rows: Array, count: int) -> Array:
    """Extend `first_rows` to `count` rows, each time by the point farthest from those selected."""
    rows = first_rows.tolist()
    squared_norms = np.einsum("ij,ij->i", points, points)
    gaps = compute_distances(points, points[first_rows]).min(axis=1) ** 2
    gaps[first_rows] = -np.inf
    for _ in range(min(count, len(points)) - len(rows)):
        row = int(gaps.argmax())
        rows.append(row)
        np.minimum(gaps, squared_norms - points @ (2 * points[row]) + squared_norms[row], out=gaps)
        gaps[row] = -np.inf
    return np.array(rows)
