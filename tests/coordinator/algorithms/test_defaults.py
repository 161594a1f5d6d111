"""The selection of the default algorithm, and the imports that it causes."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import skerry as sk
from skerry.coordinator.algorithms.defaults import select_default_algorithm
from skerry.coordinator.algorithms.grid import Grid
from skerry.shared.algorithm_task import Task
from skerry.shared.spaces.mixed import MixedSpace

REALS = sk.Reals(0, 1, 3)
MIXED = MixedSpace({"rate": sk.Real(0, 1), "depth": sk.Integer(1, 9)})
INTEGERS = sk.Integers(0, 9, 4)

CASES = {
    # Spaces that no model covers
    "trees": (Task(sk.Trees([np.add], ["x"]), budget=100), sk.GP()),
    "bits": (Task(sk.Bits(3), budget=100), sk.LinkageSearch()),
    "categories": (Task(sk.Categories("abc", 100), budget=100), sk.LinkageSearch()),
    "categories, small budget": (Task(sk.Categories("abc", 100), budget=99), sk.GA()),
    "categories, many values": (Task(sk.Categories(range(257), 2)), sk.GA()),
    "bits, long": (Task(sk.Bits(20_001)), sk.GA()),
    "bits, constrained": (Task(sk.Bits(50), budget=500, constrained=True), sk.LinkageSearch()),
    "bits, constrained, large budget": (Task(sk.Bits(50), budget=501, constrained=True), sk.GA()),
    "permutation": (Task(sk.Permutation(3), budget=100), sk.SimulatedAnnealing()),
    "subset": (Task(sk.Subset(9, 3), budget=100), sk.SimulatedAnnealing()),
    "permutation, noisy": (Task(sk.Permutation(3), budget=100, noisy=True), sk.GA()),
    "bits, objectives": (Task(sk.Bits(3), budget=100, objectives=2), sk.NSGA2()),
    "200 genes": (Task(sk.Integers(0, 9, 200), budget=100), sk.Surrogate()),
    "201 genes": (Task(sk.Integers(0, 9, 201), budget=100), sk.GA()),
    # The largest budget of the models
    "integers": (Task(INTEGERS, budget=1000), sk.Surrogate()),
    "integers, few values": (Task(sk.Integers(0, 7, 9), budget=400), sk.Surrogate()),
    "integers, few steps": (Task(INTEGERS, budget=3000, concurrency=100), sk.Surrogate()),
    "integers, constrained": (Task(INTEGERS, budget=50_000, constrained=True), sk.Surrogate()),
    "dict": (Task(MIXED, budget=50_000), sk.Surrogate()),
    "objectives": (Task(REALS, budget=50_000, objectives=2), sk.Surrogate()),
    "constrained": (Task(REALS, budget=50_000, constrained=True), sk.Surrogate()),
    "asynchronous": (Task(REALS, budget=50_000, asynchronous=True), sk.Surrogate()),
    "integers, large budget": (Task(INTEGERS, budget=1001), sk.IntegerSearch()),
    "few values, large budget": (Task(sk.Integers(0, 7, 9), budget=401), sk.IntegerSearch()),
    "integers, no budget": (Task(INTEGERS, constrained=True), sk.IntegerSearch()),
    "integers, small space": (Task(sk.Integers(0, 9, 3)), sk.GA()),
    "integers, noisy": (Task(INTEGERS, noisy=True), sk.GA()),
    "integers, generations": (Task(INTEGERS, has_generation_limit=True), sk.IntegerSearch()),
    "integers, patience": (Task(INTEGERS, has_stall_limit=True), sk.IntegerSearch()),
    "dict, large budget": (Task(MIXED, budget=50_001), sk.LSHADE()),
    "objectives, large budget": (Task(REALS, budget=50_001, objectives=2), sk.NSGA2()),
    "constrained, large budget": (Task(REALS, budget=50_001, constrained=True), sk.LSHADE()),
    "asynchronous, large budget": (Task(REALS, budget=50_001, asynchronous=True), sk.DE()),
    "generations": (Task(MIXED, budget=100, has_generation_limit=True), sk.LSHADE()),
    "islands": (Task(MIXED, budget=3125, island_count=16), sk.Surrogate()),
    "islands, large budget": (Task(MIXED, budget=3126, island_count=16), sk.LSHADE()),
    "many islands": (Task(MIXED, budget=100, island_count=17), sk.LSHADE()),
    "dict, no budget": (Task(MIXED), sk.LSHADE()),
    # Unconstrained reals in a synchronous run
    "1,500 evaluations": (Task(REALS, budget=1500), sk.Surrogate()),
    "over 1,500 evaluations": (Task(REALS, budget=1501), sk.Portfolio()),
    "30 steps per gene": (Task(REALS, budget=9000, concurrency=100), sk.Surrogate()),
    "over 30 steps per gene": (Task(REALS, budget=9001, concurrency=100), sk.Portfolio()),
    "few steps, large budget": (Task(REALS, budget=50_001, concurrency=1000), sk.Portfolio()),
    "300 steps": (Task(sk.Reals(0, 1, 15), budget=3000, concurrency=10), sk.Surrogate()),
    "over 300 steps": (Task(sk.Reals(0, 1, 15), budget=3001, concurrency=10), sk.Portfolio()),
    "30 reals": (Task(sk.Reals(0, 1, 30), budget=750), sk.Surrogate()),
    "30 reals, larger budget": (Task(sk.Reals(0, 1, 30), budget=751), sk.Portfolio()),
    "60 reals": (Task(sk.Reals(0, 1, 60), budget=100), sk.Surrogate()),
    "61 reals": (Task(sk.Reals(0, 1, 61), budget=100), sk.Portfolio()),
    "noisy": (Task(REALS, budget=1500, noisy=True), sk.Surrogate()),
    "noisy, many steps": (Task(REALS, budget=1501, noisy=True), sk.CMAES()),
    "reals, no budget": (Task(REALS), sk.Portfolio()),
}
CASES_WITH_POPULATION = {
    "dict": (Task(MIXED, budget=1000), sk.Surrogate()),
    "asynchronous": (Task(REALS, budget=1000, asynchronous=True), sk.Surrogate()),
    "dict, large budget": (Task(MIXED, budget=1001), sk.LSHADE(shrink=False)),
    "asynchronous, large budget": (Task(REALS, budget=1001, asynchronous=True), sk.DE()),
    "dict, noisy": (Task(MIXED, budget=100, noisy=True), sk.LSHADE(shrink=False)),
    "dict, objectives": (Task(MIXED, budget=100, objectives=2), sk.NSGA2()),
    "integers": (Task(INTEGERS, budget=100), sk.GA()),
    "constrained": (Task(REALS, budget=100, constrained=True), sk.LSHADE(shrink=False)),
    "noisy": (Task(REALS, budget=100, noisy=True), sk.CMAES()),
    "reals": (Task(REALS, budget=100), sk.Portfolio()),
}


@pytest.mark.parametrize(("task", "expected"), CASES.values(), ids=CASES)
def test_default_algorithm_follows_the_documented_rules(task, expected):
    assert select_default_algorithm(task, sum) == expected


@pytest.mark.parametrize(
    ("task", "expected"), CASES_WITH_POPULATION.values(), ids=CASES_WITH_POPULATION
)
def test_default_algorithm_with_population_follows_the_documented_rules(task, expected):
    assert select_default_algorithm(replace(task, population=8), sum) == expected


def test_default_algorithm_of_an_exhaustive_run_is_a_grid():
    assert select_default_algorithm(Task(INTEGERS), sum, is_exhaustive=True) == Grid()


def test_default_algorithm_of_a_built_in_problem_applies_to_one_objective():
    problem = sk.Tours(np.random.default_rng(0).random((20, 20)))
    assert isinstance(select_default_algorithm(Task(problem.space), problem), sk.EAX)
    assert select_default_algorithm(Task(problem.space, objectives=2), problem) == sk.NSGA2()


@pytest.mark.parametrize("config", ["sk.Surrogate()", "sk.CMAES(surrogate=True)"])
def test_scipy_linalg_is_first_imported_when_a_surrogate_is_built(config):
    script = f"""
import sys
import skerry as sk
from skerry.kit import Task

config = {config}
assert "scipy.linalg" not in sys.modules
config.build(Task(sk.Reals(0, 1, 3)))
assert "scipy.linalg" in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
