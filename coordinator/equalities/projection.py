"""Short steps onto linearized constraints, for many genomes at once.

Steps and Jacobians are in units of each gene's range.
"""

import math
from dataclasses import dataclass

import numpy as np

from skerry.coordinator.equalities.bands import Bands
from skerry.shared.population import Array
from skerry.shared.spaces.mixed import MixedSpace
from skerry.shared.spaces.numeric import Reals

MAX_BOUND_FRACTION = 0.999
"""A step covers at most this part of the distance to a bound, where a function may be singular."""
_MAX_PASS_COUNT = 8
_OVERSHOOT = 0.25
"""A step aims inside a violated constraint by this fraction of its violation."""
_UNKNOWN_WIDTH_OVERSHOOT = 0.05
"""The same for a folded column that has never held, where the overshoot is the next violation."""
_MAX_RELATIVE_MARGIN = 0.6
"""The limit as a fraction of the band. Above a half, an underestimated width grows."""
_JACOBIAN_ERROR = 0.01
MIN_MARGIN = 1e-13
"""A distance from a constraint that exceeds rounding errors."""


def find_continuous_genes(space: Reals) -> Array:
    """Return a (gene_count,) mask of the genes that have infinitely many values."""
    is_continuous: Array = space.high > space.low
    if isinstance(space, MixedSpace):
        for name, component in space.parameters.items():
            is_continuous[space.get_columns(name)] &= math.isinf(component.get_cardinality())
    return is_continuous


@dataclass(frozen=True)
class UnitBox:
    """The bounds of a space, and the genes that a step can change."""

    low: Array
    high: Array
    ranges: Array
    is_continuous: Array

    @classmethod
    def from_space(cls, space: Reals) -> "UnitBox":
        ranges = np.where(space.high > space.low, space.high - space.low, 1.0)
        return cls(space.low, space.high, ranges, find_continuous_genes(space))

    def compute_step_limits(self, genomes: Array, radius: float) -> tuple[Array, Array]:
        """Return the lowest and the highest steps from (..., gene_count) `genomes`."""
        factors = MAX_BOUND_FRACTION * self.is_continuous / self.ranges
        lower, upper = (self.low - genomes) * factors, (self.high - genomes) * factors
        return np.maximum(lower, -radius), np.minimum(upper, radius)

    def apply_steps(self, genomes: Array, steps: Array) -> Array:
        moved: Array = (genomes + steps * self.ranges).clip(self.low, self.high)
        return moved


def predict_values(values: Array, jacobians: Array, steps: Array) -> Array:
    """Return the (..., k) linear predictions after (..., gene_count) `steps`."""
    predicted: Array = values + (jacobians @ steps[..., None])[..., 0]
    return predicted


def compute_projection_steps(
    values: Array, jacobians: Array, lower: Array, upper: Array, bands: Bands
) -> Array:
    """Return (n, gene_count) steps that satisfy the linearized constraints, if it finds such steps.

    Each pass solves for the shortest step, then adds the constraints that this violates to the
    equations, and fixes the genes that exceed their limits.

    Args:
        values: (n, k) constraint values.
        jacobians: (n, k, gene_count)
        lower: (n, gene_count) the lowest steps.
        upper: (n, gene_count) the highest steps.
        bands: The bands of the k columns.
    """
    norms = np.linalg.norm(jacobians, axis=2)
    is_usable = (norms > 0) & ~bands.is_ignored
    norms[~is_usable] = np.inf
    directions = jacobians / norms[..., None]
    distances = (np.abs(bands.compute_excess(values)) / norms).max(axis=1, keepdims=True)
    base_margins = np.where(is_usable, norms, 0) * (_JACOBIAN_ERROR * distances + MIN_MARGIN)
    has_unknown_width = bands.is_folded & np.isinf(bands.widths)
    overshoots = np.where(has_unknown_width, _UNKNOWN_WIDTH_OVERSHOOT, _OVERSHOOT)

    steps, is_free = np.zeros_like(lower), lower < upper
    targets, is_active = values, np.zeros_like(is_usable)
    is_clipped = np.zeros_like(is_free)
    for pass_index in range(_MAX_PASS_COUNT):
        predicted = predict_values(values, jacobians, steps)
        excess = np.abs(bands.compute_excess(predicted))
        is_added = (excess > 0) if pass_index else (excess > 0) | bands.is_narrow & (distances > 0)
        is_added &= is_usable & ~is_active
        if not (is_added.any() or is_clipped.any()):
            break
        margins = np.minimum(
            overshoots * excess + base_margins, _MAX_RELATIVE_MARGIN * bands.widths
        )
        inside = np.where(
            predicted > -bands.widths / 2,
            np.minimum(predicted, -margins),
            np.maximum(predicted, margins - bands.widths),
        )
        targets, is_active = np.where(is_added, inside, targets), is_active | is_added
        fixed_steps = steps * ~is_free
        residuals = (targets - predict_values(values, jacobians, fixed_steps)) / norms
        matrices = directions * is_active[..., None] * is_free[:, None]
        columns = is_active.any(axis=0)
        unlimited = fixed_steps + _solve_least_norm(
            matrices[:, columns], (residuals * is_active)[:, columns]
        )
        steps = unlimited.clip(lower, upper)
        is_clipped = steps != unlimited
        is_free &= ~is_clipped
    return steps


def _solve_least_norm(matrices: Array, residuals: Array) -> Array:
    """Solve (n, k, gene_count) systems whose rows have at most unit norm, and may be dependent."""
    transposed = matrices.transpose(0, 2, 1)
    gram = matrices @ transposed + 1e-12 * np.eye(matrices.shape[1])
    solutions: Array = (transposed @ np.linalg.solve(gram, residuals[..., None]))[..., 0]
    return solutions
