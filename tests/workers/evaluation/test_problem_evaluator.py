"""Built-in problems as fitness functions."""

import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import skerry as sk


def test_problem_evaluation_times_out():
    class HangingKnapsack(sk.Knapsack):
        def compute_fitness(self, genomes, out):
            time.sleep(600 * (len(genomes) > 1))
            super().compute_fitness(genomes, out)

    problem = HangingKnapsack([1, 2], [1, 1], 1)
    options = {"evaluation_timeout": 0.2, "evaluations": 8, "workers": 0}
    with pytest.raises(sk.FitnessError, match=r"took over 0\.2 s"):
        sk.maximize(problem, problem.space, **options)


def test_problem_subclass_uses_overridden_call():
    class DoubledKnapsack(sk.Knapsack):
        def __call__(self, genome):
            return 2 * super().__call__(genome)

    problem = DoubledKnapsack([1, 2], [1, 1], 1)
    assert sk.maximize(problem, problem.space, generations=1).best.fitness == 4


@given(st.integers(1, 200), st.integers(0, 99))
def test_knapsack_fitness_is_total_value_or_negated_excess_weight(item_count, seed):
    rng = np.random.default_rng(seed)
    values, weights = rng.integers(0, 1000, (2, item_count))
    genome = rng.random(item_count) < 0.5
    assert sk.Knapsack(values, weights, genome @ weights)(genome) == genome @ values
    if genome @ weights >= 3:
        assert sk.Knapsack(values, weights, genome @ weights - 3)(genome) == -3
