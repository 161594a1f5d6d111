"""The refinement of a candidate by sequential quadratic programming on the models.

Random variation rarely finds the narrow ridge of the acquisition where several constraints meet.
"""

import contextlib
import warnings

import numpy as np
from scipy.optimize import minimize

from skerry.coordinator.surrogates.acquisition import Acquisition
from skerry.shared.population import Array

SAFETY_FACTOR = 1.2
"""The standard deviations by which each predicted constraint value must be below 0."""
ITERATION_COUNT = 10
_DIFFERENCE_STEP = 1e-3
"""The step of the central differences, relative to the search scale."""


class _EvaluationLimitError(Exception):
    """Ends a minimization whose line searches make no progress."""


def refine_point(acquisition: Acquisition, start: Array, columns: Array, scale: float) -> Array:
    """Return the (n, len(columns)) iterates of a maximization of the expected improvement.

    Args:
        acquisition: The models, whose constraints the maximization observes.
        start: A (feature_count,) point.
        columns: The features to vary, within [-0.5, 0.5].
        scale: The expected order of magnitude of the distance to the maximum.
    """
    count = len(columns)
    offsets = _DIFFERENCE_STEP * np.vstack([np.zeros(count), np.eye(count), -np.eye(count)])
    iterates: list[Array] = []
    results: dict[bytes, tuple[Array, Array]] = {}

    def evaluate_models(position: Array) -> tuple[Array, Array]:
        """Return the values and the gradients of the objective and the constraints."""
        key = position.tobytes()
        if key not in results:
            if len(results) > 1.5 * ITERATION_COUNT or not np.isfinite(position).all():
                raise _EvaluationLimitError
            points = np.tile(start, (len(offsets), 1))
            points[:, columns] += scale * (position + offsets)
            iterates.append(points[0, columns])
            values = acquisition.compute_terms(points, SAFETY_FACTOR)
            differences = values[:, 1 : count + 1] - values[:, count + 1 :]
            results[key] = values[:, 0], differences / (2 * _DIFFERENCE_STEP)
        return results[key]

    origin = np.zeros(count)
    norms = np.linalg.norm(evaluate_models(origin)[1], axis=1) + 1e-30
    norms[0] = max(norms[0] / 3, 1)
    constraint = {
        "type": "ineq",
        "fun": lambda position: evaluate_models(position)[0][1:] / norms[1:],
        "jac": lambda position: evaluate_models(position)[1][1:] / norms[1:, None],
    }
    with contextlib.suppress(_EvaluationLimitError), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Values in x were outside bounds")
        minimize(
            lambda position: -evaluate_models(position)[0][0] / norms[0],
            origin,
            jac=lambda position: -evaluate_models(position)[1][0] / norms[0],
            method="SLSQP",
            bounds=(np.array([-0.5, 0.5]) - start[columns, None]) / scale,
            constraints=[constraint] if len(norms) > 1 else [],
            options={"maxiter": ITERATION_COUNT, "ftol": 1e-3 / norms[0]},
        )
    return np.array(iterates)
