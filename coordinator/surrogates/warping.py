"""Monotonic transformations of a model's targets, among which the marginal likelihood selects.

References:
    Snelson, Rasmussen and Ghahramani (2004), "Warped Gaussian processes".
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from skerry.shared.population import Array

_MAX_MAGNITUDE = 1e100
_PENALTY_RATIO = 1e4
"""A value is a penalty if it exceeds the magnitudes of all lower values by this factor."""
_MAX_PENALTY_SPREAD, _MAX_ROUNDING_ERROR = 1.1, 1e-9
_OUTLIER_RATIO = 5
_RELATIVE_OFFSETS = np.array([0.1, 0.3, 1, 3, 10, 30])
"""Offsets of the logarithm, relative to the distance from the lowest value to the median."""
_LINEAR_OFFSET = 100.0
"""An offset, relative to the range of the values, at which the logarithm is almost linear."""


class WarpedTargets(NamedTuple):
    """Alternative transformations of the same n values."""

    targets: Array
    """(warp_count, n)"""
    log_jacobians: Array
    """(warp_count,) the sum of each transformation's log derivatives at the values."""


@dataclass(frozen=True, slots=True)
class LogWarp:
    """The transformation `log(1 + (value - origin) / offset)`."""

    origin: float
    offset: float

    def invert_targets(self, targets: Array) -> Array:
        values: Array = self.origin + self.offset * np.expm1(np.minimum(targets, 100))
        return values


def clip_magnitudes(values: Array) -> Array:
    """Limit `values`, so that their differences and squares are finite."""
    return values.clip(-_MAX_MAGNITUDE, _MAX_MAGNITUDE)


def compress_penalties(values: Array) -> Array:
    """Move (n,) values such as 1e10, which only mark bad genomes, to just above the others."""
    levels, level_indices = np.unique(values, return_inverse=True)
    magnitudes = np.maximum(np.abs(levels[:-1]), abs(levels[0]))
    gaps = np.flatnonzero(levels[3:] / _PENALTY_RATIO > magnitudes[2:]) + 2
    # Ordinary values also dwarf a few that are 0 up to rounding errors, or have converged to 0.
    is_constant = levels[gaps + 1] > levels[-1] / _MAX_PENALTY_SPREAD
    is_minority = (gaps >= len(levels) // 2) & (magnitudes[gaps] > _MAX_ROUNDING_ERROR)
    gaps = gaps[is_constant | is_minority]
    if len(gaps):
        last = gaps[0]
        fractions = np.linspace(0.5, 1, len(levels) - last - 1)
        levels[last + 1 :] = levels[last] + fractions * (levels[last] - levels[0])
    return levels[level_indices]


def clip_infeasible_outliers(values: Array, is_feasible: Array) -> Array:
    """Raise (n,) infeasible values that are far better than any feasible one.

    A design that does not work can score absurdly well, and the warps compress only bad values.
    """
    if not is_feasible.any():
        return values
    best = values[is_feasible].min()
    spread = max(values[is_feasible].max() - best, np.ptp(np.quantile(values, [0.25, 0.75])))
    if spread == 0 or values.min() > best - _OUTLIER_RATIO * spread:
        return values
    return values.clip(best - spread)


def warp_objective(values: Array) -> tuple[WarpedTargets, list[LogWarp]]:
    """Return transformations of (n,) finite `values`, from logarithmic to almost linear."""
    origin = float(values.min())
    offsets = _select_offsets(values - origin)
    targets = np.log1p((values - origin) / offsets[:, None])
    log_jacobians = -targets.sum(axis=1) - len(values) * np.log(offsets)
    return WarpedTargets(targets, log_jacobians), [LogWarp(origin, offset) for offset in offsets]


def warp_constraint(values: Array) -> WarpedTargets:
    """Return transformations of (n,) finite `values` that keep their signs.

    They compress the upper tail, the lower tail, or both.
    """
    targets, log_jacobians = [], []
    for sign in (1, -1):
        origin = min((sign * values).min(), 0.0)
        shifts = _select_offsets(sign * values - origin)[:, None] - origin
        ratios = np.maximum(sign * values / shifts, -1 + 1e-15)
        targets.append(sign * np.log1p(ratios))
        log_jacobians.append(-(np.log1p(ratios) + np.log(shifts)).sum(axis=1))
    scales = _select_offsets(np.abs(values))[:3, None]
    targets.append(np.arcsinh(values / scales))
    log_jacobians.append(-np.log(np.hypot(values, scales)).sum(axis=1))
    return WarpedTargets(np.vstack(targets), np.concatenate(log_jacobians))


def _select_offsets(distances: Array) -> Array:
    positive = np.sort(distances[distances > 1 / _MAX_MAGNITUDE**2])
    if not len(positive):
        return np.ones(1)
    median = max(positive[len(positive) // 2], positive[-1] / _MAX_MAGNITUDE)
    return np.append(median * _RELATIVE_OFFSETS, positive[-1] * _LINEAR_OFFSET)
