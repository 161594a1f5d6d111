"""Ephemeral random constants: `Trees(constants=function)`."""

import itertools
import re

import numpy as np
import pytest

import skerry as sk
from skerry.api.spec import read_spec

OPTIONS = {"population": 30, "seed": 1, "workers": 0}


def scale(value: float, count: int, negate: bool) -> float:
    return value * count * (-1 if negate else 1)


def collect_constants(space, **options):
    constants = []

    def compute_fitness(program):
        constants.extend(map(float, re.findall(r"[\d.]+|nan", str(program))))
        return abs(program(1) - 40)

    sk.minimize(compute_fitness, space, **OPTIONS | options)
    return constants


def test_constants_function_is_seeded_in_sampling_and_mutation():
    space = sk.Trees([np.add], ["x"], constants=lambda rng: rng.uniform(5, 6), max_size=9)
    first_generation = collect_constants(space, generations=0)
    options = {"algorithm": sk.GP(0.5, 0.5), "generations": 3}
    constants = collect_constants(space, **options)
    assert all(5 <= constant <= 6 for constant in constants)
    assert len(set(constants)) > len(set(first_generation)) > 20
    assert constants == collect_constants(space, **options)
    assert set(constants).isdisjoint(collect_constants(space, seed=2, **options))


def test_typed_constants_are_parsed_and_loaded_exactly(tmp_path):
    constants = {
        float: lambda rng: rng.normal(),
        int: lambda rng: rng.integers(7, 9),
        bool: lambda rng: rng.random() < 0.5,
    }
    space, store = sk.Trees([scale], constants=constants, max_size=4), tmp_path / "run.db"
    best = sk.maximize(lambda p: p(), space, generations=2, store=store, **OPTIONS).best
    assert re.fullmatch(r"scale\(-?\d\.\d+, [78], (True|False)\)", str(best.genome))
    assert space.parse(sk.load(store).best.genome)() == best.fitness


def test_spec_accepts_a_constants_function(write_file):
    write_file(
        "drawing.py",
        "def draw(rng): return 2.5\ndef add(a: float, b: float) -> float: return a + b",
    )
    for constants in ('"drawing.py:draw"', '{ float = "drawing.py:draw", int = [1] }'):
        text = f"""
            objectives = {{ error = "min" }}
            fitness = {{ function = "drawing.py:draw" }}
            space = {{ type = "trees", functions = ["drawing.py:add"], constants = {constants} }}
        """
        space = read_spec(write_file("spec.toml", text), text)["space"]
        result = sk.minimize(lambda program: program(), space, generations=0, **OPTIONS)
        assert result.best.fitness == 5.0


@pytest.mark.parametrize(
    ("constants", "message"),
    [
        (lambda: 1.0, "a function of one parameter"),
        (lambda rng: "a", "returns ints, floats or bools"),
        ({int: lambda rng: 0.5}, "returns ints, got"),
    ],
)
def test_trees_rejects_an_invalid_constants_function(constants, message):
    with pytest.raises(sk.InputError, match=message):
        sk.Trees([np.add], ["x"], constants=constants)


def test_non_finite_constant_ends_the_run():
    values = itertools.chain([1.0] * 40, itertools.repeat(np.inf))
    space = sk.Trees([np.add], ["x"], constants=lambda rng: next(values))
    with pytest.raises(sk.OperatorError, match="returned inf; expected a finite float"):
        collect_constants(space, generations=0)
