"""Tests of the simulated clock on which the peers run."""

from benchmarks.model_based.peers import simulate_workers
from benchmarks.model_based.problems import make_problem
from benchmarks.model_based.schedule import Schedule


def trace_calls(schedule: Schedule) -> str:
    """Return "a" for each ask and "t" for each tell."""
    calls = []

    def ask():
        calls.append("a")
        return [1, 2, 2, 1], lambda evaluation: calls.append("t")

    simulate_workers(ask, make_problem("four-bar truss"), schedule, seed=0)
    return "".join(calls)


def test_simulate_workers_runs_batches_with_equal_times():
    assert trace_calls(Schedule(width=3, steps=2)) == "aaattt" * 2


def test_simulate_workers_refills_each_worker_with_unequal_times():
    calls = trace_calls(Schedule(width=3, steps=100, time_sigma=0.5))

    assert calls == "aaa" + "ta" * calls.count("t")
    assert 270 < calls.count("t") < 330
