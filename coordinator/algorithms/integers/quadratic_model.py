"""The minimization of a quadratic model over the integer points of a box.

References:
    Agrell, Eriksson, Vardy and Zeger (2002), "Closest point search in lattices".
"""

import numpy as np

from skerry.shared.population import Array

MAX_NEWTON_STEP = 16.0
"""The limit on the step along each eigenvector, in multiples of the stencil's step lengths."""
MIN_RELATIVE_CURVATURE = 1e-10
MIN_CURVATURE = 1e-150
_CHILD_OFFSETS = np.arange(-2.0, 3.0)


def make_positive_definite(hessian: Array, gradient: Array, lengths: Array) -> Array:
    """Return an (n, n) or diagonal (n,) `hessian` with curvatures that limit the Newton step."""
    if hessian.ndim == 1:
        return np.asarray(_raise_curvatures(hessian * lengths**2, gradient * lengths) / lengths**2)
    scale = np.outer(lengths, lengths)
    curvatures, vectors = np.linalg.eigh(hessian * scale)
    curvatures = _raise_curvatures(curvatures, (gradient * lengths) @ vectors)
    definite: Array = (vectors * curvatures) @ vectors.T / scale
    return definite


def _raise_curvatures(curvatures: Array, slopes: Array) -> Array:
    raised = np.maximum(np.abs(curvatures), np.abs(slopes) / MAX_NEWTON_STEP)
    return np.maximum(raised, max(MIN_RELATIVE_CURVATURE * raised.max(), MIN_CURVATURE))


def predict_change(hessian: Array, gradient: Array, step: Array) -> float:
    curvature_term = hessian * step if hessian.ndim == 1 else hessian @ step
    return float(step @ (gradient + curvature_term / 2))


def compute_newton_step(hessian: Array, gradient: Array, low: Array, high: Array) -> Array:
    """Return the model's real minimum, fixing each gene at the bound that it would exceed."""
    if hessian.ndim == 1:
        return np.asarray(np.clip(-gradient / hessian, low, high))
    step, is_free = np.zeros(len(gradient)), np.ones(len(gradient), bool)
    while is_free.any():
        slopes = gradient + hessian @ np.where(is_free, 0, step)
        step[is_free] = -np.linalg.solve(hessian[np.ix_(is_free, is_free)], slopes[is_free])
        is_outside = (step < low) | (step > high)
        if not is_outside.any():
            break
        step, is_free = step.clip(low, high), is_free & ~is_outside
    return step


def find_closest_points(
    hessian: Array, targets: Array, low: Array, high: Array, beam_width: int
) -> Array:
    """Return integer points of the box near each target, in the metric of `hessian`.

    Rounding each gene separately would ignore their correlations. A beam search fixes one gene at
    a time, and moves the target of the others to its conditional minimum.

    Args:
        targets: (m, n) real points.

    Returns:
        (m, k, n) up to `beam_width` distinct points for each target, the closest first.
    """
    if hessian.ndim == 1:
        return np.asarray(targets.round()[:, None])
    covariance = np.linalg.inv(hessian)
    min_variances = 1 / hessian.diagonal()  # exact bounds, which rounding errors could violate
    points, distances = targets[:, None].copy(), np.zeros((len(targets), 1))
    rows, is_free = np.arange(len(targets))[:, None], np.ones(len(low), bool)
    for _ in range(len(low)):
        # The gene that the model determines best is the safest to fix.
        gene = int(np.where(is_free, covariance.diagonal(), np.inf).argmin())
        variance = max(covariance[gene, gene], min_variances[gene])
        is_free[gene] = False
        shifts = np.where(is_free, covariance[gene] / variance, 0)
        means = points[:, :, gene, None]
        values = means.round().clip(low[gene], high[gene]) + _CHILD_OFFSETS
        totals = distances[:, :, None] + (values - means) ** 2 / variance
        totals[(values < low[gene]) | (values > high[gene])] = np.inf
        totals, values = totals.reshape(len(targets), -1), values.reshape(len(targets), -1)
        children = totals.argsort(axis=1, kind="stable")[:, :beam_width]
        points, values = points[rows, children // len(_CHILD_OFFSETS)], values[rows, children]
        points += (values - points[:, :, gene])[:, :, None] * shifts
        points[:, :, gene], distances = values, totals[rows, children]
        covariance -= np.outer(shifts, covariance[gene])
    return points.clip(low, high)
