"""The search distribution of the local search, and its generations on a model.

References:
    Glasmachers, Schaul, Sun, Wierstra and Schmidhuber (2010), "Exponential natural evolution
    strategies".
"""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from skerry.coordinator.surrogates.features import clip_values
from skerry.shared.population import Array

MIN_OFFSPRING_COUNT, OFFSPRING_PER_GENE = 128, 10
"""A model evaluates offspring cheaply, and many of them allow a high learning rate."""
LEARNING_RATE = 0.6
MAX_DEVIATION = 1 / 3
"""The largest standard deviation of a gene, as a fraction of its range."""
BOUND_PENALTY = 0.1
"""Keeps the mean near the bounds, beyond which the clipped offspring are all equal."""
_MAX_OFFSET = 1e50
"""Keeps squared distances finite where `scale` is far smaller than the bounds."""


@dataclass(frozen=True)
class Distribution:
    """A normal distribution, whose samples are `mean + scale * (factor @ z)`."""

    mean: Array
    scale: Array
    """(d,) each gene's unit, which keeps `factor` well conditioned whatever the bounds."""
    factor: Array
    """(d, d) a square root of the covariance matrix."""

    @functools.cached_property
    def deviations(self) -> Array:
        """(d,) the standard deviation of each gene."""
        deviations: Array = self.scale * np.sqrt(np.add.reduce(np.square(self.factor), axis=1))
        return deviations

    @property
    def log_size(self) -> float:
        """The mean logarithm of the standard deviations along the principal axes."""
        return float(np.linalg.slogdet(self.factor)[1] / len(self.mean))

    @functools.cached_property
    def _inverse_factor(self) -> Array:
        return np.linalg.inv(self.factor)

    def to_genes(self, z: Array) -> Array:
        genes: Array = self.mean + self.scale * (z @ self.factor.T)
        return genes

    def to_points(self, genes: Array) -> Array:
        """Invert `to_genes` for (n, d) `genes`."""
        offsets = clip_values((genes - self.mean) / self.scale, -_MAX_OFFSET, _MAX_OFFSET)
        points: Array = offsets @ self._inverse_factor.T
        return points

    def draw_samples(self, count: int, rng: np.random.Generator) -> Array:
        return self.to_genes(rng.standard_normal((count, len(self.mean))))

    def scale_deviations(self, ratio: float, widths: Array) -> "Distribution":
        """Multiply the standard deviations by `ratio`, up to `MAX_DEVIATION` of `widths`."""
        ratios = ratio / np.maximum(ratio * self.deviations / (MAX_DEVIATION * widths), 1)
        return Distribution(self.mean, self.scale, self.factor * ratios[:, None])

    def run_generation(
        self,
        predict: Callable[[Array], Array],
        low: Array,
        high: Array,
        rng: np.random.Generator,
    ) -> tuple["Distribution", Array, Array]:
        """Return the distribution after one generation of xNES, its offspring and their values."""
        gene_count = len(self.mean)
        z = _sample_symmetric(gene_count, rng)
        unclipped = self.to_genes(z)
        offspring = clip_values(unclipped, low, high)
        values = predict(offspring)
        excess = np.square((unclipped - offspring) / self.deviations).sum(axis=1)
        penalized = values + BOUND_PENALTY * values.std() * excess if excess.any() else values
        z = z[penalized.argsort(kind="stable")]
        weights = _compute_weights(len(z))
        rates, axes = np.linalg.eigh((z.T * (weights - 1 / len(z))) @ z)
        factor = self.factor @ (axes * np.exp(LEARNING_RATE / 2 * rates)) @ axes.T
        return Distribution(self.to_genes(weights @ z), self.scale, factor), offspring, values


def _sample_symmetric(gene_count: int, rng: np.random.Generator) -> Array:
    """Return mirrored samples whose covariance is exactly the identity, to reduce random drift."""
    pair_count = max(MIN_OFFSPRING_COUNT, OFFSPRING_PER_GENE * gene_count) // 2
    z = np.linalg.qr(rng.standard_normal((pair_count, gene_count))).Q * math.sqrt(pair_count)
    return np.concatenate([z, -z])


@functools.cache
def _compute_weights(count: int) -> Array:
    weights: Array = np.maximum(math.log((count + 1) / 2) - np.log(np.arange(1, count + 1)), 0)
    weights /= weights.sum()
    return weights
