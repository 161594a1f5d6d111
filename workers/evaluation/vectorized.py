"""Evaluating a fitness function that takes a batch of genomes, one per row."""

import reprlib
import time
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from skerry.shared.errors import PROGRAMMING_ERROR_LIMIT, FitnessError, is_programming_error
from skerry.shared.evaluator import Evaluator
from skerry.shared.objectives import InvalidFitnessError, ObjectiveSpec
from skerry.shared.population import OBJECTIVE, OK, RAISED, STATUS, Array, mark_failed
from skerry.shared.random_streams import EVALUATE, Stream
from skerry.shared.spaces.base import Space
from skerry.shared.tasks import MetadataByRow
from skerry.shared.tensors import convert_tensors
from skerry.workers.evaluation.callers import FitnessCaller
from skerry.workers.evaluation.score_writer import ScoreWriter

INEXPENSIVE_SECONDS_PER_GENOME = 1e-4
"""A faster evaluation is never stored, so only the best row of its batch needs extra values."""

_NUMERIC_DTYPE_KINDS = "biuf"


class VectorizedEvaluator(Evaluator):
    """Calls the fitness function once for each batch.

    A batch that raises is bisected and retried, so that only the genomes that raise fail.

    Args:
        caller: Provides the fitness function.
        objective_spec: The values that the function must return.
        first_stream: The stream of the run's first batch, or None. If that batch's first rows all
            fail with the same programming error, the run will stop, so the others are not tried.
        keeps_all_extras: Whether every row needs its extra values, however inexpensive it is.
    """

    requires_full_batch = True

    def __init__(
        self,
        caller: FitnessCaller,
        objective_spec: ObjectiveSpec,
        first_stream: Stream | None,
        keeps_all_extras: bool = False,
    ) -> None:
        self.caller = caller
        self.objective_spec = objective_spec
        self._first_stream = first_stream
        self._keeps_all_extras = keeps_all_extras

    def close(self) -> None:
        self.caller.close()

    def evaluate(
        self, space: Space, genomes: Array, stream: Stream, scores: Array
    ) -> MetadataByRow:
        spec = self.objective_spec
        writer = ScoreWriter(spec, scores)
        function = self.caller.function
        values = np.empty((len(genomes), len(spec.value_names)))
        pending_ranges = [(0, len(genomes))]
        dicts_with_extras = []
        start_time = time.perf_counter()
        while pending_ranges:
            start, stop = pending_ranges.pop()
            if stream == self._first_stream and _has_programming_error(scores[:start], writer):
                mark_failed(scores, slice(start, None), RAISED)
                break
            kwargs = {}
            if self.caller.accepts_rng:
                kwargs["rng"] = stream.advance(start).generator(EVALUATE)
            try:
                returned = function(space.decode(genomes[start:stop]), **kwargs)
                if type(returned) is not np.ndarray:  # a GPU reports its errors at this copy
                    returned = convert_tensors(returned)
            except (Exception, SystemExit) as error:
                self.caller.reraise_if_fatal(error)
                if stop - start > 1:
                    middle = (start + stop) // 2
                    pending_ranges += [(middle, stop), (start, middle)]
                else:
                    writer.record_failure(start, error)
            else:
                if stop - start == len(genomes) and self._is_plain_array(returned, stop):
                    return writer.write_scores(returned.astype(np.float64, order="C"))
                self._parse_batch(returned, values[start:stop])
                if isinstance(returned, Mapping) and len(returned) > len(spec.objectives):
                    dicts_with_extras.append((range(start, stop), returned))
        metadata = writer.write_scores(values)
        if dicts_with_extras:
            seconds = time.perf_counter() - start_time
            is_inexpensive = seconds < INEXPENSIVE_SECONDS_PER_GENOME * len(genomes)
            best_row = (
                find_first_objective_best(scores)
                if is_inexpensive and not self._keeps_all_extras
                else None
            )
            for rows, returned in dicts_with_extras:
                if best_row is None:
                    _record_extras(writer, returned, rows, selected_rows=rows)
                elif best_row in rows:
                    _record_extras(writer, returned, rows, selected_rows=[best_row])
        return metadata

    def _is_plain_array(self, returned: Any, row_count: int) -> bool:
        """Return whether `returned` is an array of the expected shape that needs no conversion."""
        spec = self.objective_spec
        if type(returned) is not np.ndarray or spec.requires_dict:
            return False
        shape = (row_count, len(spec.objectives)) if spec.is_multi_objective else (row_count,)
        return returned.shape == shape and returned.dtype.kind in _NUMERIC_DTYPE_KINDS

    def _parse_batch(self, returned: object, out: Array) -> None:
        """Copy a return value to `out`, (n, value_count) float64.

        An array has a row for each genome. A dict or a tuple has an array for each value.

        Raises:
            FitnessError: If `returned` has the wrong type or shape.
        """
        spec, row_count = self.objective_spec, len(out)
        if isinstance(returned, np.ndarray) and spec.is_multi_objective and not spec.requires_dict:
            if returned.shape != out.shape:
                raise _make_shape_error(f"shape {returned.shape}", out.shape)
            returned = tuple(returned.T)
        try:
            columns = spec.extract_values(returned)
        except InvalidFitnessError as error:
            raise FitnessError(f"The fitness function's return value is invalid. {error}") from None
        for index, column in enumerate(columns):
            values = _to_array(column, allow_scalar=isinstance(returned, tuple))
            if values.dtype.kind not in _NUMERIC_DTYPE_KINDS:
                raise _make_shape_error(reprlib.repr(returned), (row_count,))
            constraint_index = index - len(spec.objectives)
            is_constraint = 0 <= constraint_index < len(spec.output_constraints)
            if is_constraint and values.ndim > 1 and len(values) == row_count:
                values = spec.output_constraints[constraint_index].select_worst(values)
            if values.shape not in ((row_count,), (row_count, 1)):
                raise _make_shape_error(f"shape {values.shape}", (row_count,))
            out[:, index] = values.reshape(row_count)


def find_first_objective_best(scores: Array) -> int:
    """Return the first row with the lowest status, then violation, then first objective.

    This must agree with the coordinator's ranking, which workers cannot import.
    """
    return int(np.lexsort(scores.T[OBJECTIVE::-1])[0])


def _has_programming_error(scores: Array, writer: ScoreWriter) -> bool:
    """Return whether there are enough scores to stop the run, all from one programming error."""
    if len(scores) < PROGRAMMING_ERROR_LIMIT or (scores[:, STATUS] == OK).any():
        return False
    last_lines = {(entry.cause or "").rpartition("\n")[2] for entry in writer.metadata.values()}
    return len(last_lines) == 1 and is_programming_error(last_lines.pop())


def _record_extras(
    writer: ScoreWriter, returned: Mapping[object, Any], rows: range, selected_rows: Iterable[int]
) -> None:
    """Record the dict that was returned for `rows` as the extra values of `selected_rows`.

    A value with one element per row is split among the rows. Any other value goes to every row.
    """
    per_row_values = {
        key: getattr(value, "values", value)  # a pandas object must be indexed by position
        for key, value in returned.items()
        if isinstance(value, list | tuple) or getattr(value, "ndim", None)
        if len(value) == len(rows)
    }
    start = rows.start
    for row in selected_rows:
        row_values = {key: values[row - start] for key, values in per_row_values.items()}
        writer.record_extras(row, {**returned, **row_values})


def _to_array(column: Any, allow_scalar: bool) -> Array:
    """Convert one value's column to an array, whose dtype is `object` if the conversion fails."""
    try:
        if isinstance(column, np.ma.MaskedArray):  # asarray would expose the masked data
            column = np.ma.filled(column.astype(np.float64), np.nan)
        return np.atleast_1d(column) if allow_scalar else np.asarray(column)
    except (ValueError, TypeError, RuntimeError):  # such as a ragged list
        return np.asarray(None)


def _make_shape_error(actual: str, expected_shape: tuple[int, ...]) -> FitnessError:
    expected = "one number" if len(expected_shape) == 1 else "each objective"
    return FitnessError(
        f"The vectorized fitness function received {expected_shape[0]} genomes and returned "
        f"{actual}; expected {expected} for each row, shape {expected_shape}."
    )
