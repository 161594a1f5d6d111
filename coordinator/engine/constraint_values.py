"""The signed excess over each limit on a returned value, from which an algorithm can learn.

The values come from each row's extra values, which the cache and the store also hold.
"""

import json
import math
import operator

import numpy as np

from skerry.coordinator.selection import ranking
from skerry.shared.objectives import ObjectiveSpec, OutputConstraint
from skerry.shared.population import OBJECTIVE, Array
from skerry.shared.tasks import TaskResult

MAX_ELEMENT_COUNT = 16
"""A longer vector is represented by its largest excess, because each column needs a model."""

ElementCounts = tuple[int, ...]
"""For each output constraint, its columns for each limit. It is empty until a value is known."""


def compute_constraint_values(
    objective_spec: ObjectiveSpec, result: TaskResult, element_counts: ElementCounts
) -> tuple[Array, ElementCounts]:
    """Return the (n, k) argument of `observe`, and the `element_counts` for the next call.

    The first measured row fixes the columns: by constraint, then the lower limit before the upper,
    then by element. A vector of another length has its largest excess in all of its columns.
    """
    constraints, scores = objective_spec.output_constraints, result.population.scores
    rows = np.flatnonzero(ranking.are_measured(scores)).tolist() if constraints else []
    if not rows:
        limit_counts = [math.isfinite(low) + math.isfinite(high) for _, low, high in constraints]
        column_count = sum(map(operator.mul, element_counts, limit_counts))
        return np.full((len(scores), column_count), np.nan), element_counts
    outputs = _read_outputs(objective_spec, result, rows)
    if not element_counts:
        sizes = [
            len(_convert_to_vector(constraint, column[0]))
            for constraint, column in zip(constraints, outputs, strict=True)
        ]
        element_counts = tuple(size if size <= MAX_ELEMENT_COUNT else 1 for size in sizes)
    with np.errstate(over="ignore"):
        measured = np.hstack(list(map(_compute_excess, constraints, outputs, element_counts)))
    values = np.full((len(scores), measured.shape[1]), np.nan)
    values[rows] = measured
    return values, element_counts


def _read_outputs(
    objective_spec: ObjectiveSpec, result: TaskResult, rows: list[int]
) -> list[list[object]]:
    """Return the value in each of `rows`, for each output constraint."""
    extras = json.loads(f"[{','.join(result.get_extras(row) or '{}' for row in rows)}]")
    # A constraint can also limit an objective, which is not among the extra values.
    fitness = result.population.scores[rows, OBJECTIVE:] * objective_spec.signs
    objectives = dict(zip(objective_spec.objectives, fitness.T.tolist(), strict=True))
    return [
        objectives.get(name) or [returned.get(name) for returned in extras]
        for name, _, _ in objective_spec.output_constraints
    ]


def _compute_excess(constraint: OutputConstraint, outputs: list[object], count: int) -> Array:
    """Return (len(outputs), `count` for each finite limit) values."""
    try:
        vectors = np.array(outputs, np.float64).reshape(len(outputs), count)
        lowest = highest = vectors
    except (TypeError, ValueError):
        lowest, highest = np.empty((2, len(outputs), count))
        for row, output in enumerate(outputs):
            vector = _convert_to_vector(constraint, output)
            fits = len(vector) == count
            lowest[row], highest[row] = (vector, vector) if fits else (vector.min(), vector.max())
    sides = (-1, constraint.low, lowest), (1, constraint.high, highest)
    columns = [
        sign * (vectors - limit) / (abs(limit) or 1.0)
        for sign, limit, vectors in sides
        if math.isfinite(limit)
    ]
    return np.hstack([lowest[:, :0], *columns])


def _convert_to_vector(constraint: OutputConstraint, output: object) -> Array:
    try:
        vector = np.asarray(output, np.float64).ravel()
    except (TypeError, ValueError):  # the description of a value that was too long to record
        return np.array([np.nan])
    return vector if len(vector) else constraint.select_worst(vector[None])
