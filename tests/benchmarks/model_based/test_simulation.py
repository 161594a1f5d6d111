"""Tests of skerry's engine on the simulated clock."""

import itertools
from functools import partial

import pytest

import skerry as sk
from benchmarks.model_based.problems import make_problem
from benchmarks.model_based.runs import evolve_problem
from benchmarks.model_based.simulation import simulate_run


@pytest.mark.parametrize(("worker_count", "expected_time"), [(4, 10), (8, 5), (16, 5)])
def test_simulated_run_takes_one_step_per_batch(worker_count, expected_time):
    problem = make_problem("g09")
    run = partial(
        evolve_problem, problem, algorithm=sk.CMAES(), population=8, evaluations=40, seed=0
    )

    result, pool = simulate_run(run, worker_count, itertools.repeat(1.0))

    assert result.evaluations == len(pool.evaluations) == 40
    assert max(evaluation.end_time for evaluation in pool.evaluations) == expected_time
    assert pool.compute_utilization(expected_time) == 40 / (worker_count * expected_time)
