"""Tree spaces, their variation by GP, and the execution and export of programs."""

import operator
import pickle
import re
import subprocess
import sys
from collections.abc import Callable

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import skerry as sk


def plus(a: int, b: int) -> int:
    assert type(a) is type(b) is int
    return a + b


def less(a: int, b: int) -> bool:
    assert type(a) is type(b) is int
    return a < b


def if_else(condition: bool, then: Callable[[], int], otherwise: Callable[[], int]) -> int:
    assert type(condition) is bool
    return then() if condition else otherwise()


def length(word: str) -> int:
    return len(word)


def loop_forever(body: Callable[[], int]) -> int:
    while True:
        body()


def make_typed_space(**limits):
    inputs = {"n": int, "word": str}  # only this input has type str
    return sk.Trees([plus, less, if_else, length], inputs, constants=(-5, 5), **limits)


@given(st.integers(1, 60), st.integers(0, 8), st.integers(0, 99))
def test_gp_creates_well_typed_trees_within_limits_that_parse_back(size, depth, seed):
    space = make_typed_space(max_size=size, max_depth=depth)

    def check_and_return_size(program):
        assert program.size <= size and program.depth <= depth
        assert type(program(3, "ab")) is int
        assert space.parse(str(program)) == program
        return program.size

    algorithm = sk.GP(crossover_rate=0.5, mutation_rate=0.5)
    options = {"population": 16, "generations": 6, "seed": seed, "workers": 0}
    result = sk.maximize(check_and_return_size, space, algorithm=algorithm, **options)
    assert result.failure is None


def test_trees_sample_uses_ramped_half_and_half():
    space = sk.Trees([operator.add], ["x"], start_depth=(2, 6))
    trees = sk.maximize(
        lambda _: 0, space, population=2000, generations=0, seed=1
    ).population.genomes
    full_depths = [tree.depth for tree in trees if tree.size == 2 ** (tree.depth + 1) - 1]
    assert all(160 < full_depths.count(depth) < 320 for depth in range(2, 7))
    assert len(trees) - len(full_depths) > 400


def test_gp_reference_rates_give_400_crossovers_5_mutations_and_95_copies():
    evaluated = []
    space = sk.Trees([operator.add], ["x"], constants=(0, 10**9), max_size=999, max_depth=40)

    def find_constants(program):
        return set(re.findall(r"\d+", str(program)))

    def fitness(program):
        evaluated.append(program)
        return 0

    algorithm = sk.GP(0.80, 0.01, 0.19, sk.Tournament(7))
    assert algorithm == sk.GP(reproduction_rate=0.19)
    result = sk.maximize(fitness, space, algorithm=algorithm, generations=1, seed=3, workers=0)
    parents, crossed, mutated = evaluated[:500], evaluated[500:900], evaluated[900:]
    assert (result.evaluations, len(mutated), len(result.population)) == (905, 5, 500)
    parent_constants = set().union(*map(find_constants, parents))
    assert all(find_constants(child) <= parent_constants for child in crossed)
    assert any(find_constants(child) - parent_constants for child in mutated)
    distinct_parents = set(parents)
    assert sum(tree in distinct_parents for tree in result.population.genomes) >= 95
    # Crossover only moves nodes between the two offspring of a pair.
    parent_sizes = {parent.size for parent in parents}
    pair_sizes = {a + b for a in parent_sizes for b in parent_sizes}
    assert all(
        a.size + b.size in pair_sizes for a, b in zip(crossed[::2], crossed[1::2], strict=True)
    )


def test_program_evaluates_lazy_arguments_on_demand_up_to_max_steps():
    space = sk.Trees([if_else, less, loop_forever], {"n": int}, constants=[0], max_steps=50)
    program = space.parse("if_else(less(n, 0), loop_forever(n), n)")
    assert program(n=4) == 4
    with pytest.raises(sk.StepLimit):
        program(-1)
    assert program(5) == 5


def test_program_of_maximum_depth_runs_prints_and_exports():
    space = sk.Trees([if_else, less], {"n": int}, max_size=999, max_depth=90)
    text = "n"
    for _ in range(89):
        text = f"if_else(less(n, n), n, {text})"
    program, namespace = space.parse(text), {}
    exec(program.source(), namespace)
    assert (program.depth, str(program), program(7), namespace["program"](7)) == (90, text, 7, 7)


def test_program_source_runs_without_skerry_or_the_defining_module():
    program = make_typed_space().parse("if_else(less(n, length(word)), plus(n, -3), 5)")
    script = program.source("rule") + "import sys\nprint(rule(1, 'abc'), 'skerry' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-I", "-c", script], text=True) == "-2 False\n"
    assert program(1, "abc") == -2


def test_program_source_supports_library_functions_lambdas_and_exact_constants():
    functions = {"add": operator.add, "sin": np.sin, "half": lambda x: x / 2}
    space = sk.Trees(functions, ["x"], constants=(-1.0, 1.0))
    for program in sk.maximize(lambda _: 0, space, population=30, generations=0).population.genomes:
        namespace = {}
        exec(program.source(), namespace)
        assert namespace["program"](0.3) == program(0.3) == space.parse(str(program))(0.3)


def test_program_source_binds_closure_variables_and_defaults():
    make_scaler = lambda k: lambda a: a * k  # noqa: E731
    functions = {"double": make_scaler(2)} | {f"plus{n}": lambda a, n=n: a + n for n in (3, 4)}
    namespace = {}
    exec(sk.Trees(functions, ["x"]).parse("double(plus3(plus4(x)))").source(), namespace)
    assert namespace["program"](1) == 16
    with pytest.raises(sk.InputError, match="'abs' shadows a builtin"):
        sk.Trees({"abs": lambda a: abs(a) + 1}, ["x"]).parse("abs(x)").source()


def test_program_can_be_drawn_and_pickled():
    program = sk.Trees([operator.add], ["x", "y"]).parse("add(x, add(y, x))")
    assert sorted(text.get_text() for text in program.draw().texts) == ["add", "add", "x", "x", "y"]
    assert pickle.loads(pickle.dumps(program))(1, 10) == 12


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: sk.Trees([length], {"n": int}), "no tree can produce a value of type str"),
        (lambda: sk.Trees([plus, operator.neg], {"n": int}), "neg: expected a type"),
        (lambda: sk.Trees([lambda x: x], ["x"]), "a lambda has no name"),
        (lambda: sk.Trees([less], {"n": int}, max_size=2), "no tree of type bool fits"),
        (lambda: make_typed_space(max_depth=91), "max_depth: expected"),
        (lambda: make_typed_space().parse("plus(n, less(n, n))"), "of type int, got 'less'"),
        (lambda: make_typed_space().parse("plus(n)"), "plus takes 2"),
        (lambda: make_typed_space().parse("__import__('os')"), "got '__import__'"),
        (lambda: sk.GP(0.8, 0.1, 0.2), "add up to 1"),
        (lambda: sk.maximize(str, make_typed_space(), algorithm=sk.GA()), "use GP"),
    ],
)
def test_trees_and_gp_reject_invalid_arguments(action, message):
    with pytest.raises(sk.InputError, match=message):
        action()
