"""The logarithm of the expected improvement over the best value, or over a Pareto front.

Predictions are the (candidate_count, objective_count) means and standard deviations of warped
objectives.

References:
    Ament et al. (2023), "Unexpected improvements to expected improvement for Bayesian
    optimization".
    Lacour, Klamroth and Fonseca (2017), "A box decomposition algorithm to compute the hypervolume
    indicator".
    Zhan, Cheng and Liu (2017), "Expected improvement matrix-based infill criteria for expensive
    multiobjective optimization".
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy.special import erfcx, ndtr

from skerry.coordinator.surrogates.warping import LogWarp
from skerry.shared.population import Array

MAX_HYPERVOLUME_OBJECTIVES = 4
"""With more objectives, the non-dominated region has too many boxes."""
_TINY = 1e-300


class Improvement(Protocol):
    def compute_log_expectation(self, means: Array, deviations: Array) -> Array:
        """Return a (candidate_count,) array."""

    def add_targets(self, targets: Array) -> "Improvement":
        """Return the criterion after observing (n, objective_count) warped objectives."""


@dataclass(frozen=True)
class ScalarImprovement:
    """The improvement of one warped objective."""

    best_target: float
    margin: float
    """Smaller improvements do not count, so that a converged search explores."""
    residual_variance: float
    """The variance of the targets about the model, where a favorable deviation is a real gain."""

    def compute_log_expectation(self, means: Array, deviations: Array) -> Array:
        deviations = np.sqrt(deviations[:, 0] ** 2 + self.residual_variance)
        z = (self.best_target - self.margin - means[:, 0]) / deviations
        # h(z) = z Phi(z) + phi(z) underflows for negative z, and h(z) = z + h(-z).
        magnitudes = np.abs(z)
        factors = 1 - magnitudes * np.sqrt(np.pi / 2) * erfcx(magnitudes / np.sqrt(2))
        log_tails = np.log(np.maximum(factors, 1e-16)) - (z**2 + np.log(2 * np.pi)) / 2
        log_h = np.where(z > 0, np.log(magnitudes + np.exp(log_tails) + _TINY), log_tails)
        log_expectations: Array = log_h + np.log(deviations)
        return log_expectations

    def add_targets(self, targets: Array) -> "ScalarImprovement":
        return replace(self, best_target=targets.min(initial=self.best_target))


@dataclass(frozen=True)
class ObjectiveScaling:
    """Maps warped objectives to coordinates with the ideal point at 0 and the reference at 1."""

    warps: Sequence[LogWarp]
    ideal: Array
    ranges: Array
    floors: Array
    """The least possible coordinate of each objective, or minus infinity if none is apparent."""

    def convert_targets(self, targets: Array) -> Array:
        values = [
            warp.invert_targets(column) for warp, column in zip(self.warps, targets.T, strict=True)
        ]
        coordinates: Array = (np.column_stack(values) - self.ideal) / self.ranges
        return coordinates.clip(self.floors)

    def compute_shortfalls(
        self, objective: int, levels: Array, means: Array, deviations: Array
    ) -> Array:
        """Return E[max(level - coordinate, 0)] for each level and candidate, in that shape."""
        levels = np.append(levels, self.floors[objective])
        warp, width = self.warps[objective], self.ranges[objective]
        mean, deviation = means[:, objective], np.minimum(deviations[:, objective], 5)
        ratios = (levels * width + self.ideal[objective] - warp.origin) / warp.offset
        ratios = np.maximum(ratios, -1 + 1e-15)[:, None]
        z = (np.log1p(ratios) - mean) / deviation
        lognormal_means = np.exp(np.minimum(mean + deviation**2 / 2, 300))
        shortfalls: Array = (1 + ratios) * ndtr(z) - lognormal_means * ndtr(z - deviation)
        attainable: Array = np.maximum(shortfalls[:-1] - shortfalls[-1], 0)
        return attainable * float(min(warp.offset / width, 1e30))


@dataclass(frozen=True)
class HypervolumeImprovement:
    """The improvement of the dominated volume. The other volume is a union of disjoint boxes."""

    scaling: ObjectiveScaling
    defining_points: Array
    """(box_count, m, m): row j is the point that limits a box's upper corner in objective j."""
    point_count: int = 0

    @classmethod
    def create(cls, scaling: ObjectiveScaling, front: Array) -> "HypervolumeImprovement":
        """Return the criterion of a front in the coordinates of `scaling`."""
        reference_points = np.where(np.eye(front.shape[1]), 1.0, -np.inf)
        return cls(scaling, reference_points[None])._insert_points(front)

    def compute_log_expectation(self, means: Array, deviations: Array) -> Array:
        volumes = np.ones((len(self.defining_points), len(means)))
        for objective, (levels, lower, upper) in enumerate(self._box_edges):
            shortfalls = self.scaling.compute_shortfalls(objective, levels, means, deviations)
            volumes *= shortfalls[upper] - shortfalls[lower] if objective else shortfalls[upper]
        log_expectations: Array = np.log(np.maximum(volumes.sum(axis=0), _TINY))
        return log_expectations

    def add_targets(self, targets: Array) -> "HypervolumeImprovement":
        return self._insert_points(self.scaling.convert_targets(targets))

    @cached_property
    def _box_edges(self) -> list[tuple[Array, Array, Array]]:
        """For each objective, its distinct levels and the indices of each box's two edges."""
        edges = []
        for objective in range(self.defining_points.shape[1]):
            coordinates = self.defining_points[:, :, objective]
            lower = coordinates[:, :objective].max(axis=1, initial=-np.inf)
            levels, indices = np.unique([lower, coordinates[:, objective]], return_inverse=True)
            edges.append((levels, indices.ravel()[: len(lower)], indices.ravel()[len(lower) :]))
        return edges

    def _insert_points(self, points: Array) -> "HypervolumeImprovement":
        boxes, count = self.defining_points, self.point_count + len(points)
        off_diagonal = np.where(np.eye(points.shape[1]), -np.inf, 0.0)
        # The decomposition requires that no two points share a coordinate.
        for point in points + 1e-12 * np.arange(self.point_count, count)[:, None]:
            is_split = (point < boxes.diagonal(axis1=1, axis2=2)).all(axis=1)
            split = boxes[is_split]
            rows, objectives = np.nonzero(point > (split + off_diagonal).max(axis=1))
            parts = split[rows]
            parts[np.arange(len(rows)), objectives] = point
            boxes = np.concatenate([boxes[~is_split], parts])
        return HypervolumeImprovement(self.scaling, boxes, count)


@dataclass(frozen=True)
class DistanceImprovement:
    """For many objectives: the least norm of the expected improvements over a front's points."""

    scaling: ObjectiveScaling
    front: Array

    def compute_log_expectation(self, means: Array, deviations: Array) -> Array:
        squares = np.zeros((len(self.front), len(means)))
        for objective, levels in enumerate(self.front.T):
            squares += self.scaling.compute_shortfalls(objective, levels, means, deviations) ** 2
        log_expectations: Array = np.log(np.maximum(squares.min(axis=0), _TINY)) / 2
        return log_expectations

    def add_targets(self, targets: Array) -> "DistanceImprovement":
        return replace(self, front=np.vstack([self.front, self.scaling.convert_targets(targets)]))
