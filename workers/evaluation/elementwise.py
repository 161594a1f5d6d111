"""Evaluating a fitness function that takes one genome, in a Python loop or a compiled loop."""

import functools
import itertools
import math
import time
from collections.abc import Callable, Mapping
from typing import Any

import numba
import numpy as np

from skerry.shared.evaluator import Evaluator
from skerry.shared.jit import infer_signature, kernel, read_work_clock
from skerry.shared.objectives import ObjectiveSpec
from skerry.shared.population import PENDING, STATUS, Array
from skerry.shared.random_streams import EVALUATE, Stream
from skerry.shared.spaces.base import Space
from skerry.shared.tasks import EXPENSIVE_SECONDS, MetadataByRow
from skerry.workers.evaluation.callers import FitnessCaller
from skerry.workers.evaluation.score_writer import ScoreWriter

_PLAIN_NUMBER_TYPES = (np.float64, float, np.int64, np.float32)


class ElementwiseEvaluator(Evaluator):
    """Calls the fitness function from Python, once for each genome.

    Args:
        caller: Provides the fitness function.
        objective_spec: The values that the function must return.
        early_return_seconds: After an evaluation that takes this long, the remaining rows are left
            PENDING, so that its result is reported without waiting for theirs.
    """

    def __init__(
        self,
        caller: FitnessCaller,
        objective_spec: ObjectiveSpec,
        early_return_seconds: float = math.inf,
    ) -> None:
        self.caller = caller
        self.objective_spec = objective_spec
        self._early_return_seconds = early_return_seconds
        value_count = len(objective_spec.value_names)
        self._value_format = (
            _PLAIN_NUMBER_TYPES if value_count == 1 else (),
            # Testing for any mapping is slower, but an algorithm may need the constrained outputs.
            Mapping if objective_spec.requires_dict else dict,
            np.nan if value_count == 1 else [np.nan] * value_count,
        )
        """The returned types that need no parsing, the type of a dict, and a failure's value."""

    def evaluate(
        self, space: Space, genomes: Array, stream: Stream, scores: Array
    ) -> MetadataByRow:
        function = self._bind_rng(stream) if self.caller.accepts_rng else self.caller.function
        return self._evaluate_function(function, space, genomes, scores)

    def _evaluate_function(
        self, function: Callable[[Any], Any], space: Space, genomes: Array, scores: Array
    ) -> MetadataByRow:
        # This loop dominates the time of an inexpensive fitness function, so its lookups are
        # hoisted and `len(values)` serves as the row index.
        spec = self.objective_spec
        writer, value_count = ScoreWriter(spec, scores), len(spec.value_names)
        plain_types, dict_type, missing_value = self._value_format
        values: list[Any] = []
        decoded = space.decode(genomes)
        read_clock = time.perf_counter
        batch_work_start = read_work_clock()
        start_time = read_clock()
        for genome in decoded:
            try:
                value = function(genome)
                if type(value) not in plain_types:
                    if isinstance(value, dict_type):
                        writer.record_extras(len(values), value)
                    value = spec.parse_values(value)
                values.append(value)
            except (Exception, SystemExit) as error:
                self.caller.reraise_if_fatal(error)
                writer.record_failure(len(values), error)
                values.append(missing_value)
            if (end_time := read_clock()) - start_time >= EXPENSIVE_SECONDS:
                # The work clock excludes compilation.
                seconds = min(end_time - start_time, read_work_clock() - batch_work_start)
                writer.set_duration(len(values) - 1, seconds)
                if seconds >= self._early_return_seconds:
                    scores[len(values) :, STATUS] = PENDING
                    values += [missing_value] * (len(genomes) - len(values))
                    break
            start_time = end_time
        flat_values = values if value_count == 1 else itertools.chain.from_iterable(values)
        return writer.write_scores(np.fromiter(flat_values, np.float64, len(values) * value_count))

    def close(self) -> None:
        self.caller.close()

    def _bind_rng(self, stream: Stream) -> Callable[..., Any]:
        """Wrap the fitness function so that its n-th call receives the generator of row n."""
        rows = itertools.count()
        function = self.caller.function
        return lambda genome, **keywords: function(
            genome, rng=stream.advance(next(rows)).generator(EVALUATE), **keywords
        )


class JitEvaluator(ElementwiseEvaluator):
    """Calls a numba function from a compiled loop, if it maps one array to one number.

    For any other signature it falls back to the Python loop.
    """

    def evaluate(
        self, space: Space, genomes: Array, stream: Stream, scores: Array
    ) -> MetadataByRow:
        decoded = space.decode(genomes)
        function = self.caller.function
        compiled_loop = _compile_loop(function, decoded.dtype)
        if compiled_loop is None:
            return super().evaluate(space, genomes, stream, scores)
        writer = ScoreWriter(self.objective_spec, scores)
        values = np.empty(len(genomes))
        next_row = np.zeros(1, np.int64)
        while next_row[0] < len(genomes):
            try:
                compiled_loop(function, decoded, values, next_row)
            except Exception as error:
                writer.record_failure(int(next_row[0]), error)
                next_row += 1
        return writer.write_scores(values)


@functools.lru_cache(maxsize=8)
def _compile_loop(function: Any, gene_dtype: np.dtype[np.generic]) -> Callable[..., None] | None:
    """Compile `_evaluate_rows` for the signature of `function`; return None if it is unsupported.

    Without an explicit `FunctionType`, numba would recompile it for each function and process.
    """
    types = numba.types
    gene_type = numba.from_dtype(gene_dtype)
    try:
        signature = infer_signature(function, gene_type[::1])
        if not isinstance(signature.return_type, types.Integer | types.Float | types.Boolean):
            return None
        argument_types = (
            types.FunctionType(signature),
            gene_type[:, ::1],
            types.float64[::1],
            types.int64[::1],
        )
        loop: Callable[..., None] = _evaluate_rows.compile(argument_types)  # type: ignore[attr-defined]
    except Exception:  # if the user's function is at fault, the Python loop reports the error
        return None
    return loop


@kernel
def _evaluate_rows(
    function: Callable[[Array], float], genomes: Array, values: Array, next_row: Array
) -> None:
    """Evaluate the rows from `next_row[0]` on. If `function` raises, that is the failed row.

    genomes:  (n, gene_count)
    values:   (n,) float64, output
    next_row: (1,) int64, updated after each row
    """
    for row in range(next_row[0], len(genomes)):
        values[row] = function(genomes[row])
        next_row[0] = row + 1
