"""Evaluating a fitness function at the fidelity that each genome carries."""

import contextlib
import functools
import inspect
import itertools
import json
import logging
import math
from collections.abc import Callable, Generator
from typing import Any, NamedTuple

from skerry.shared.errors import InputError
from skerry.shared.fidelity import CURVE_KEY, Fidelity
from skerry.shared.objectives import InvalidFitnessError, ObjectiveSpec
from skerry.shared.population import Array
from skerry.shared.random_streams import Stream
from skerry.shared.spaces.base import Space
from skerry.shared.spaces.fidelity_space import FidelitySpace, get_fidelities
from skerry.shared.tasks import EvaluationMetadata, MetadataByRow
from skerry.workers.evaluation.callers import find_fitness_class
from skerry.workers.evaluation.elementwise import ElementwiseEvaluator

MAX_CURVE_LENGTH = 1000
"""Of a longer learning curve, evenly spaced points are kept, which include the last."""

_log = logging.getLogger("skerry")

_Curve = list[list[float]]


class _StoppedGenerator(NamedTuple):
    """The last value that a generator yielded, and its rows `[fidelity, *objectives]`."""

    value: object
    curve: _Curve


def create_fidelity_function(
    fitness: Callable[..., Any], fidelity: Fidelity, objective_spec: ObjectiveSpec
) -> Callable[..., object]:
    """Return a fitness class whose instances take `fidelity`, or raise `InputError`.

    A caller instantiates a class in the process that evaluates, so that a generator never has to
    cross the boundary to a timeout's subprocess.
    """
    fitness_class = find_fitness_class(fitness)
    function = fitness_class.__call__ if fitness_class else fitness
    accepts_fidelity = _has_fidelity_parameter(function)
    is_generator = _is_generator_function(function)
    if not (accepts_fidelity or is_generator):
        raise InputError(
            "fidelity: expected a fitness function that yields a value after each step, or that "
            "has a parameter named fidelity, got one with neither"
        )
    if is_generator and not fidelity.is_integer:
        raise InputError(f"fidelity: expected integer bounds for a generator, got {fidelity}")
    return functools.partial(FidelityFunction, fitness, accepts_fidelity, fidelity, objective_spec)


def _has_fidelity_parameter(function: Callable[..., object]) -> bool:
    with contextlib.suppress(ValueError):  # some built-in functions have no signature
        return "fidelity" in inspect.signature(function).parameters
    return False


def _is_generator_function(function: Callable[..., object]) -> bool:
    while isinstance(function, functools.partial):
        function = function.func
    candidates = function, inspect.unwrap(function), type(function).__call__
    return any(map(inspect.isgeneratorfunction, candidates))


class FidelityFunction:
    """Calls the user's function with a fidelity, and runs a generator up to it."""

    def __init__(
        self,
        fitness: Callable[..., Any],
        accepts_fidelity: bool,
        fidelity: Fidelity,
        objective_spec: ObjectiveSpec,
    ) -> None:
        self._function = fitness() if find_fitness_class(fitness) else fitness
        self._accepts_fidelity = accepts_fidelity
        self._fidelity = fidelity
        self._objective_spec = objective_spec
        self._has_warned = False

    def __call__(self, genome: object, fidelity: float, **keywords: object) -> object:
        if self._accepts_fidelity:
            keywords["fidelity"] = fidelity
        returned = self._function(genome, **keywords)
        if not isinstance(returned, Generator):
            return returned
        with contextlib.closing(returned):
            steps = range(int(self._fidelity.low), int(fidelity) + 1)
            stopped = self._run_generator(returned, steps)
            if fidelity == self._fidelity.high:
                self._finish_generator(returned, len(steps))
            return stopped

    def _finish_generator(self, generator: Generator[Any], step_count: int) -> None:
        """Run the code after its loop, which may save the model. It may also be endless."""
        if any(True for _ in itertools.islice(generator, 1)) and not self._has_warned:
            self._has_warned = True
            _log.warning(
                "The generator yields more than the %d values of %s, so it is closed before its "
                "end. Its first value belongs to `low`: yield only the steps from `low` to `high`.",
                *(step_count, self._fidelity),
            )

    def _run_generator(self, generator: Generator[Any], steps: range) -> _StoppedGenerator:
        """A generator that ends early has converged, so its last value stands for later steps."""
        stride = math.ceil(len(steps) / MAX_CURVE_LENGTH)
        curve: _Curve = []
        value, step = None, None
        for step, value in zip(steps, generator, strict=False):
            if (steps[-1] - step) % stride == 0:
                curve.append([step, *self._parse_objectives(value)])
        if step is None:
            raise InvalidFitnessError("The generator ended without yielding a value.")
        return _StoppedGenerator(value, curve)

    def _parse_objectives(self, value: object) -> list[float]:
        """Only the last value must be valid, and the evaluator reports it if it is not."""
        count = len(self._objective_spec.objectives)
        try:
            values = self._objective_spec.parse_values(value)
        except InvalidFitnessError:
            return [math.nan] * count
        return values[:count] if isinstance(values, list) else [values]


class FidelityEvaluator(ElementwiseEvaluator):
    """Passes each genome's fidelity to the caller, and adds learning curves to the extra values."""

    def evaluate(
        self, space: Space, genomes: Array, stream: Stream, scores: Array
    ) -> MetadataByRow:
        assert isinstance(space, FidelitySpace)
        rows = enumerate(get_fidelities(genomes, space.fidelity).tolist())
        function = self._bind_rng(stream) if self.caller.accepts_rng else self.caller.function
        curves: dict[int, _Curve] = {}

        def call_function(genome: object) -> object:
            row, fidelity = next(rows)
            returned = function(genome, fidelity=fidelity)
            if not isinstance(returned, _StoppedGenerator):
                return returned
            curves[row] = returned.curve
            return returned.value

        metadata = self._evaluate_function(call_function, space, genomes, scores)
        for row, curve in curves.items():
            entry = metadata.get(row, EvaluationMetadata())
            extras = json.loads(entry.extras_json or "{}") | {CURVE_KEY: curve}
            metadata[row] = entry._replace(extras_json=json.dumps(extras))
        return metadata
