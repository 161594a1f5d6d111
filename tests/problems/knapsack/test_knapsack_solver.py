import json
import subprocess
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import skerry as sk
from skerry.problems.knapsack.reader import KnapsackInstance
from skerry.problems.knapsack.solver import KnapsackSolution, solve_knapsack

ITEMS = st.tuples(st.integers(0, 30), st.integers(0, 30))


def compute_optimum(values, weights, capacity):
    """Solve the instance exactly, by dynamic programming."""
    best = np.zeros(capacity + 1, int)
    for value, weight in zip(values, weights, strict=True):
        if weight <= capacity:
            best[weight:] = np.maximum(best[weight:], best[: len(best) - weight] + value)
    return int(best[-1])


def solve_instance(values, weights, capacity, generations=30):
    instance = KnapsackInstance(
        values=[Decimal(str(value)) for value in values],
        weights=[Decimal(str(weight)) for weight in weights],
        capacity=Decimal(capacity),
    )
    result = solve_knapsack(instance, generations=generations, seed=1, workers=0)
    solution = KnapsackSolution.from_genome(instance, result.best.genome)
    assert solution.weight <= instance.capacity
    assert result.best.fitness == pytest.approx(float(solution.value), rel=1e-15)
    return solution


@given(st.lists(ITEMS, min_size=1, max_size=12), st.integers(0, 150))
def test_solve_knapsack_finds_optimum_of_small_instances(items, capacity):
    values, weights = zip(*items, strict=True)
    solution = solve_instance(values, weights, capacity)
    assert solution.value == compute_optimum(values, weights, capacity)


@pytest.mark.parametrize(("noise", "offset"), [(100, 100), (0, 100), (2, 100), (0, 0)])
def test_solve_knapsack_finds_optimum_of_correlated_instances(noise, offset):
    rng = np.random.default_rng(noise + offset)
    weights = rng.integers(1, 1001, 1000)
    values = weights + offset + rng.integers(-noise, noise + 1, 1000)
    solution = solve_instance(values, weights, capacity=20_011, generations=300)
    assert solution.value == compute_optimum(values, weights, capacity=20_011)


def test_solve_knapsack_sums_decimal_weights_exactly():
    assert solve_instance([1, 1], ["0.1", "0.2"], "0.3").items == [1, 2]
    assert solve_instance([1, 2], [0.1 + 0.2, 5], 10).items == [1, 2]
    assert solve_instance([1, 2, 2], [0.1 + 0.2, 0.3, 0.7], 1).items == [2, 3]
    assert solve_instance([1, 2], [10**20, 10**20 + 1], 2 * 10**20).items == [2]


def test_knapsack_command_finds_optimum_on_ray_workers(skerry_executable, examples_directory):
    file = examples_directory / "knapsack.txt"
    flags = ["--islands", "4", "--workers", "2", "--seed", "1", "--json"]
    process = subprocess.run(
        [skerry_executable, "solve", "knapsack", file, *flags], capture_output=True
    )
    output = json.loads(process.stdout)
    (_, capacity), *items = np.loadtxt(file, int)
    values, weights = np.transpose(items)
    selected = np.array(output["items"]) - 1
    assert output["value"] == values[selected].sum() == compute_optimum(values, weights, capacity)
    assert output["weight"] == weights[selected].sum() <= capacity
    assert np.flatnonzero(output["best"]["genome"]).tolist() == selected.tolist()
    assert f"best {output['value']}, generation".encode() in process.stderr


def test_default_algorithm_on_knapsack_is_better_than_linkage_search():
    values, weights = np.random.default_rng(0).integers(1, 100, (2, 300))
    problem = sk.Knapsack(values, weights, weights.sum() // 4)
    options = {"evaluations": 20_000, "seed": 0, "workers": 0}
    default = sk.maximize(problem, problem.space, **options)
    linkage = sk.maximize(problem, problem.space, algorithm=sk.LinkageSearch(), **options)
    assert default.best.fitness > linkage.best.fitness
