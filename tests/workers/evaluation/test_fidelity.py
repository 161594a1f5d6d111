"""Calling a generator, or a function with a `fidelity` parameter, at one fidelity."""

import functools
import itertools
import json

import numpy as np
import pytest

import skerry as sk
from skerry.shared.fidelity import CURVE_KEY
from skerry.shared.objectives import ObjectiveSpec
from skerry.shared.population import INVALID_FITNESS, OBJECTIVE, RAISED, STATUS, allocate_scores
from skerry.shared.random_streams import Stream
from skerry.shared.spaces.fidelity_space import FidelitySpace
from skerry.workers.evaluation.callers import FitnessCaller
from skerry.workers.evaluation.fidelity import (
    MAX_CURVE_LENGTH,
    FidelityEvaluator,
    create_fidelity_function,
)

SPEC = ObjectiveSpec({"loss": "min"})


def evaluate_at(fitness, value, low=1, high=4):
    """Return the score and the extra values of one evaluation at the fidelity `value`."""
    fidelity, scores = sk.Fidelity(low, high), allocate_scores(1, 1)
    evaluator = FidelityEvaluator(
        FitnessCaller(create_fidelity_function(fitness, fidelity, SPEC)), SPEC
    )
    space = FidelitySpace(sk.Reals(0, 1, size=1), fidelity)
    metadata = evaluator.evaluate(space, np.array([[0.5, value]]), Stream(0), scores)
    return scores[0], json.loads((0 in metadata and metadata[0].extras_json) or "{}")


def generate_steps(genome, start=1):
    yield from itertools.count(start)


class Trainer:
    def __call__(self, genome):
        yield from generate_steps(genome)


@pytest.mark.parametrize(("value", "expected"), [(2, [1, 2, "closed"]), (4, [1, 2, 3, 4, "saved"])])
def test_generator_is_closed_only_if_it_is_pruned(value, expected):
    events = []

    def train(genome):
        try:
            for step in range(1, 5):
                events.append(step)
                yield {"loss": -step, "step": step}
            events.append("saved")
        except GeneratorExit:
            events.append("closed")

    score, extras = evaluate_at(train, value)

    assert (events, score[OBJECTIVE]) == (expected, -value)
    assert extras == {"step": value, CURVE_KEY: [[step, -step] for step in range(1, value + 1)]}


@pytest.mark.parametrize(
    "fitness",
    [
        Trainer,
        Trainer(),
        functools.partial(generate_steps, start=1),
        lambda genome, fidelity: fidelity,
    ],
)
def test_each_form_of_fitness_is_evaluated_at_the_fidelity(fitness):
    assert evaluate_at(fitness, 3)[0][OBJECTIVE] == 3


def test_first_value_of_a_generator_belongs_to_low():
    assert evaluate_at(generate_steps, 4, low=3, high=9)[1][CURVE_KEY] == [[3, 1], [4, 2]]


@pytest.mark.parametrize(("high", "expected"), [(4, int), (4.0, float)])
def test_fidelity_has_the_type_of_its_bounds(high, expected):
    score, _ = evaluate_at(lambda genome, fidelity: type(fidelity) is expected, 2, high=high)

    assert score[OBJECTIVE] == 1


@pytest.mark.parametrize(
    ("values", "expected"),
    [([None, 5], [0, 0, 5]), ([], [INVALID_FITNESS]), ([1, 1, np.nan], [INVALID_FITNESS])],
)
def test_only_the_last_value_of_a_generator_must_be_valid(values, expected):
    def train(genome):
        yield from values

    assert evaluate_at(train, 3)[0][: len(expected)].tolist() == expected


def test_exception_in_a_generator_fails_the_evaluation():
    def train(genome):
        yield 1
        raise OverflowError

    assert evaluate_at(train, 3)[0][STATUS] == RAISED


def test_long_curve_is_downsampled_up_to_its_last_point():
    curve = evaluate_at(generate_steps, 2501, high=9000)[1][CURVE_KEY]

    assert (len(curve) <= MAX_CURVE_LENGTH, curve[-1]) == (True, [2501, 2501])


def test_generator_with_too_many_values_is_reported(caplog):
    score, _ = evaluate_at(generate_steps, 4, low=2)
    assert score[OBJECTIVE] == 3
    assert "yields more than the 3 values" in caplog.text
