"""Tests of skerry's scored runs."""

import pytest

from benchmarks.model_based.problems import make_problem
from benchmarks.model_based.runs import run_skerry_on_schedule
from benchmarks.model_based.schedule import Schedule


@pytest.mark.parametrize("time_sigma", [0, 0.5])
def test_run_on_schedule_scores_only_evaluations_that_end_in_time(time_sigma):
    schedule = Schedule(width=4, steps=5, time_sigma=time_sigma)

    run = run_skerry_on_schedule(make_problem("four-bar truss"), schedule, seed=0)

    assert 0 < len(run.curve) <= 4 * 5
    assert 0 < run.curve[-1] < 1
