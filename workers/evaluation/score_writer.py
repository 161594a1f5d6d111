"""Converting a batch's fitness values and failures to scores and metadata."""

import math
from collections.abc import Mapping

import numpy as np

from skerry.shared.errors import EvaluationError, format_user_traceback
from skerry.shared.jit import kernel
from skerry.shared.json_utils import dump_extras
from skerry.shared.objectives import InvalidFitnessError, ObjectiveSpec
from skerry.shared.population import (
    INVALID_FITNESS,
    OBJECTIVE,
    OK,
    RAISED,
    STATUS,
    VIOLATION,
    Array,
    mark_failed,
)
from skerry.shared.tasks import EXPENSIVE_SECONDS, EvaluationMetadata, MetadataByRow

MAX_CAUSE_LENGTH = 64_000
MAX_BATCH_SIZE_FOR_ALL_TRACEBACKS = 32
"""Formatting a traceback is slow. A larger batch implies an inexpensive fitness function, so only
its first failure gets one."""


class ScoreWriter:
    """Fills one batch's scores in place, and collects its metadata.

    Args:
        objective_spec: The objectives and output constraints.
        scores: (n, 2 + objective_count) array from `allocate_scores`. It can have one more column
            for each descriptor.
    """

    def __init__(self, objective_spec: ObjectiveSpec, scores: Array) -> None:
        self._objective_spec = objective_spec
        self._scores = scores
        self._first_failed_row = len(scores)
        self.metadata: MetadataByRow = {}

    def record_failure(self, row: int, error: BaseException) -> None:
        """Mark `row` as failed, and record the cause."""
        if isinstance(error, EvaluationError):
            status, cause = error.status, str(error)
        elif isinstance(error, InvalidFitnessError):
            status, cause = INVALID_FITNESS, str(error)
        elif row < self._first_failed_row or len(self._scores) <= MAX_BATCH_SIZE_FOR_ALL_TRACEBACKS:
            status, cause = RAISED, format_user_traceback(error)
        else:
            status, cause = RAISED, None
        mark_failed(self._scores, row, status)
        if cause is not None:
            valid_text = cause.encode(errors="replace").decode()  # without lone surrogates
            self.metadata[row] = EvaluationMetadata(cause=valid_text[-MAX_CAUSE_LENGTH:])
            self._first_failed_row = min(row, self._first_failed_row)

    def record_extras(self, row: int, returned: Mapping[object, object]) -> None:
        """Record the entries of a returned dict that are not objectives."""
        objectives = self._objective_spec.objectives
        if extras := {str(key): value for key, value in returned.items() if key not in objectives}:
            if self._objective_spec.grid:
                self._objective_spec.convert_descriptors(extras)
            cause = self.metadata[row].cause if row in self.metadata else None
            self.metadata[row] = EvaluationMetadata(cause, dump_extras(extras))

    def set_duration(self, row: int, seconds: float) -> None:
        """Record the evaluation's duration, if it is at least `EXPENSIVE_SECONDS`."""
        if seconds >= EXPENSIVE_SECONDS:
            row_metadata = self.metadata.get(row, EvaluationMetadata())
            self.metadata[row] = row_metadata._replace(seconds=seconds)

    def write_scores(self, values: Array) -> MetadataByRow:
        """Write the scores of the rows that have not failed, and return the batch's metadata.

        Args:
            values: (n, len(objective_spec.value_names)) float64, or (n,) for a single value.
        """
        spec, scores = self._objective_spec, self._scores
        values = values.reshape(len(scores), -1)
        first_invalid_row = _fill_scores(values, spec.signs, spec.constraint_bounds, scores)
        if spec.grid and (count := scores.shape[1] - OBJECTIVE - len(spec.objectives)):
            is_ok = scores[:, STATUS, None] == OK
            np.copyto(scores[:, -count:], values[:, -count:], where=is_ok)
        if first_invalid_row < len(values):
            for row in np.flatnonzero(scores[:, STATUS] == INVALID_FITNESS).tolist():
                row_metadata = self.metadata.get(row, EvaluationMetadata())
                if not row_metadata.cause:
                    cause = _describe_invalid_values(spec, values[row])
                    self.metadata[row] = row_metadata._replace(cause=cause)
        return self.metadata


def _describe_invalid_values(objective_spec: ObjectiveSpec, values: Array) -> str:
    """Describe the first of one genome's values that is NaN or an infinitely good objective."""
    objective_count = len(objective_spec.signs)
    is_invalid = np.isnan(values)
    is_invalid[:objective_count] |= values[:objective_count] * objective_spec.signs == -np.inf
    column = int(is_invalid.argmax())
    value = values[column]
    label = f" for {objective_spec.value_names[column]}" if len(values) > 1 else ""
    if math.isnan(value):
        return f"It returned NaN{label}."
    return (
        f"It returned {value}{label}, which is better than any finite value; a penalty is {-value}."
    )


@kernel
def _fill_scores(values: Array, signs: Array, bounds: Array, scores: Array) -> int:
    """Fill the rows whose status is OK. Return the first row with an invalid value, or else n.

    Each excess is divided by its bound, so that constraints in different units can be added.

    values: (n, objective_count + constraint_count) float64
    signs:  (objective_count,) float64
    bounds: (constraint_count, 2) float64, lower and upper
    scores: (n, 2 + objective_count) float64, updated in place
    """
    first_invalid_row = len(values)
    for row in range(len(values)):
        if scores[row, STATUS] == OK:
            is_valid = True
            for constraint in range(len(bounds)):
                value = values[row, len(signs) + constraint]
                clipped = min(max(value, bounds[constraint, 0]), bounds[constraint, 1])
                is_valid &= not np.isnan(value)
                if clipped != value:
                    scale = abs(clipped) if clipped else 1.0
                    scores[row, VIOLATION] += abs(value - clipped) / scale
            for column in range(len(signs)):
                objective = signs[column] * values[row, column]
                scores[row, OBJECTIVE + column] = objective
                is_valid &= objective > -np.inf  # false for NaN too
            if not is_valid:
                first_invalid_row = min(first_invalid_row, row)
                for column in range(scores.shape[1]):
                    scores[row, column] = INVALID_FITNESS if column == STATUS else np.inf
    return first_invalid_row
