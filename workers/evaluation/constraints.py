"""Input constraints: functions of the genome that are checked before the fitness is evaluated."""

import itertools
import json
import math
import reprlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from skerry.shared.errors import FitnessError
from skerry.shared.evaluator import Evaluator
from skerry.shared.objectives import (
    VIOLATIONS_KEY,
    InvalidFitnessError,
    ObjectiveSpec,
    label_violations,
)
from skerry.shared.population import (
    OBJECTIVE,
    OK,
    PENDING,
    STATUS,
    VIOLATION,
    Array,
    allocate_scores,
)
from skerry.shared.random_streams import Stream
from skerry.shared.spaces.base import Space
from skerry.shared.tasks import EvaluationMetadata, MetadataByRow
from skerry.shared.tensors import convert_tensors
from skerry.workers.evaluation.score_writer import ScoreWriter

REJECTION_SCALE = 1e200
"""A `violation_scale` that ranks a rejected genome below any that violates an output constraint.

A rejected genome's outputs are unknown, so a search would otherwise converge on the rejected side
of the boundary.
"""

_MIN_UNSCALED_VIOLATION, _MAX_UNSCALED_VIOLATION = 1e-100, 1e50
"""Within these bounds, a violation times `REJECTION_SCALE` is large but finite."""

_ReturnedByRow = dict[int, list[object]]
"""The return value of each constraint function, by the first row of the call."""


class ConstraintFunctions:
    """Calls the user's constraint functions, for an evaluation or for an algorithm.

    Args:
        functions: Functions whose values are at most 0 for a feasible genome.
        objective_spec: The run's objectives.
        is_vectorized: Whether the functions take a batch of genomes.
    """

    def __init__(
        self,
        functions: Sequence[Callable[..., object]],
        objective_spec: ObjectiveSpec,
        is_vectorized: bool,
    ) -> None:
        self._functions = functions
        self._objective_spec = objective_spec
        self._is_vectorized = is_vectorized

    def compute_rejections(self, space: Space, genomes: Array) -> Array:
        """Return the (n,) unscaled violations of (n, ...) encoded genomes.

        Where a function raises or returns NaN, the violation is 0. An algorithm then proposes such
        a genome, and its evaluation fails with the cause.
        """
        scores, _ = self._call_functions(space, genomes)
        return np.where(scores[:, STATUS] == OK, scores[:, VIOLATION], 0.0)

    def compute_values(self, space: Space, genomes: Array) -> Array:
        """Return the (n, k) values of all functions. A row is NaN where a function has failed.

        A row with fewer than k values ends with NaN.
        """
        scores, returned_by_row = self._call_functions(space, genomes)
        blocks = {}
        for start, stop in itertools.pairwise([*sorted(returned_by_row), len(genomes)]):
            if scores[start, STATUS] == OK:
                arrays = map(self._to_array, returned_by_row[start])
                blocks[start] = np.concatenate(
                    [a.reshape(stop - start, -1) for a in arrays], axis=1
                )
        column_count = max((block.shape[1] for block in blocks.values()), default=0)
        values = np.full((len(genomes), column_count), np.nan)
        for start, block in blocks.items():
            values[start : start + len(block), : block.shape[1]] = block
        return values

    def _call_functions(self, space: Space, genomes: Array) -> tuple[Array, _ReturnedByRow]:
        scores = allocate_scores(len(genomes), len(self._objective_spec.objectives))
        if not len(genomes):
            return scores, {}
        writer = ScoreWriter(self._objective_spec, scores)
        return scores, self.fill_violations(space, genomes, scores, writer)

    def label_row_violations(self, returned_by_row: _ReturnedByRow, row: int) -> dict[str, float]:
        """Return the amount by which `row` violates each constraint, by the constraint's name."""
        call_start = max(start for start in returned_by_row if start <= row)
        violations: dict[str, float] = {}
        for index, returned in enumerate(returned_by_row[call_start]):
            function_name = getattr(self._functions[index], "__name__", "<lambda>")
            if function_name == "<lambda>":
                function_name = f"constraints[{index}]"
            named_values = returned if isinstance(returned, Mapping) else {function_name: returned}
            for name, value in named_values.items():
                values = self._to_array(value)
                if self._is_vectorized:
                    values = values[row - call_start]
                violations |= label_violations(str(name), values)
        return violations

    def fill_violations(
        self, space: Space, genomes: Array, scores: Array, writer: ScoreWriter
    ) -> _ReturnedByRow:
        """Fill the VIOLATION column. If a vectorized call raises, retry its rows one at a time."""
        returned_by_row: _ReturnedByRow = {}
        step = len(genomes) if self._is_vectorized else 1
        pending_ranges = [(start, start + step) for start in range(0, len(genomes), step)][::-1]
        # Each function gets its own copy of the genomes, which it may modify.
        inputs = [(function, space.decode(genomes)) for function in self._functions]
        while pending_ranges:
            start, stop = pending_ranges.pop()
            try:
                violation: float | Array = 0.0
                returned_by_row[start] = []
                for function, decoded in inputs:
                    argument = decoded[start:stop].copy() if self._is_vectorized else decoded[start]
                    returned = function(argument)
                    returned_by_row[start].append(returned)
                    violation = violation + self._sum_excess(returned, stop - start)
                scores[start:stop, VIOLATION] = violation
            except FitnessError:
                raise
            except (Exception, SystemExit) as error:
                if stop - start > 1:
                    pending_ranges += [(row, row + 1) for row in reversed(range(start, stop))]
                    continue
                writer.record_failure(start, error)
                if failure := writer.metadata.get(start):
                    cause = f"In a constraint function:\n{failure.cause}"
                    writer.metadata[start] = EvaluationMetadata(cause=cause)
        return returned_by_row

    def _to_array(self, returned: object) -> Array:
        """Convert a return value to an array. If vectorized, its first axis indexes the genomes."""
        parts: Any = list(returned.values()) if isinstance(returned, Mapping) else returned
        if hasattr(parts, "filled"):  # a masked array
            parts = parts.astype(float).filled(np.nan)
        values = np.asarray(convert_tensors(parts))
        # A vectorized function's dict or list holds one array for each constraint.
        is_transposed = self._is_vectorized and isinstance(parts, list | tuple) and values.ndim == 2
        return values.T if is_transposed else values

    def _sum_excess(self, returned: object, row_count: int) -> float | Array:
        """Sum the positive values of one call, as a float or a (row_count,) array."""
        if isinstance(returned, float) and not (self._is_vectorized or math.isnan(returned)):
            return max(returned, 0.0)
        values = self._to_array(returned)
        # Booleans are rejected, because True could mean either satisfied or violated.
        if values.dtype.kind not in "iuf" or (
            self._is_vectorized and values.shape[:1] != (row_count,)
        ):
            shape_hint = ", with one row for each genome" if self._is_vectorized else ""
            raise FitnessError(
                f"The constraint function returned {reprlib.repr(returned)}; expected numbers "
                f"that are at most 0 where a constraint is satisfied{shape_hint}."
            )
        if np.isnan(values).any():
            raise InvalidFitnessError("The constraint function returned NaN.")
        excess: Array = np.maximum(values, 0).reshape(row_count, -1).sum(axis=1)
        return excess


class ConstraintEvaluator(Evaluator):
    """Evaluates only the genomes that satisfy all constraints. Others get infinite objectives.

    Args:
        inner: The evaluator of the fitness function.
        constraint_functions: The functions that reject genomes.
        objective_spec: The run's objectives.
        accepts_rng: Whether the fitness function has an `rng` parameter.
        violation_scale: The factor for the violation of a rejected genome.
    """

    def __init__(
        self,
        inner: Evaluator,
        constraint_functions: ConstraintFunctions,
        objective_spec: ObjectiveSpec,
        accepts_rng: bool,
        violation_scale: float = 1.0,
    ) -> None:
        self.requires_full_batch = inner.requires_full_batch
        self._inner = inner
        self._constraint_functions = constraint_functions
        self._objective_spec = objective_spec
        self._violation_scale = violation_scale
        # A genome's generator depends on its offspring index, which the inner evaluator counts up
        # from the first row that it receives.
        self._requires_consecutive_rows = accepts_rng and not inner.requires_full_batch

    def close(self) -> None:
        self._inner.close()

    def evaluate(
        self, space: Space, genomes: Array, stream: Stream, scores: Array
    ) -> MetadataByRow:
        writer = ScoreWriter(self._objective_spec, scores)
        returned_by_row = self._constraint_functions.fill_violations(space, genomes, scores, writer)
        self._penalize_rejected(scores)
        accepted_rows = np.flatnonzero(scores[:, VIOLATION] == 0)
        metadata = writer.metadata
        for rows in self._group_rows(accepted_rows):
            group_genomes, group_scores = genomes[rows], scores[rows]
            group_stream = stream.advance(int(rows[0]))
            group_metadata = self._inner.evaluate(space, group_genomes, group_stream, group_scores)
            genomes[rows], scores[rows] = group_genomes, group_scores
            metadata |= {int(rows[row]): entry for row, entry in group_metadata.items()}
            if group_scores[-1, STATUS] == PENDING:
                first_pending_row = rows[group_scores[:, STATUS].argmin()]
                scores[first_pending_row:, STATUS] = PENDING
                break
        # Only the row with the smallest violation can become the best, so only it needs details.
        row = int(scores[:, VIOLATION].argmin())
        if scores[row, VIOLATION] > 0 and row not in accepted_rows and scores[row, STATUS] == OK:
            violations = self._constraint_functions.label_row_violations(returned_by_row, row)
            metadata[row] = EvaluationMetadata(extras_json=json.dumps({VIOLATIONS_KEY: violations}))
        return metadata

    def _penalize_rejected(self, scores: Array) -> None:
        is_rejected = scores[:, VIOLATION] > 0
        scores[is_rejected, OBJECTIVE:] = np.inf
        if self._violation_scale != 1:
            is_rejected &= scores[:, STATUS] == OK
            violations = scores[is_rejected, VIOLATION]
            violations = violations.clip(_MIN_UNSCALED_VIOLATION, _MAX_UNSCALED_VIOLATION)
            scores[is_rejected, VIOLATION] = violations * self._violation_scale

    def _group_rows(self, rows: Array) -> list[Array]:
        """Split ascending row indices into one array for each call of the inner evaluator."""
        if not len(rows):
            return []
        if self._requires_consecutive_rows:
            return np.split(rows, np.flatnonzero(np.diff(rows) > 1) + 1)
        return [rows]
