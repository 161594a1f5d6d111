"""The evaluation cache and asynchronous runs, on simulated workers with a simulated clock."""

import collections
import heapq
import itertools
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import skerry as sk
from skerry.api.builder import assemble_run, create_evaluation_cache
from skerry.api.config import RunConfig
from skerry.coordinator.engine.driver import Driver
from skerry.shared.objectives import ObjectiveSpec
from skerry.shared.pool import Pool
from skerry.shared.tasks import TaskCompleted, VariationTask, WorkerJoined, WorkerLost
from skerry.workers.pools.inline import execute_task


class LognormalPool(Pool):
    """An evaluation takes a lognormal time, or 2 ms if it fails. Some tasks are lost."""

    def __init__(self, job, worker_count, seed, loss_rate):
        self.job, self.rng, self.loss_rate = job, np.random.default_rng(seed), loss_rate
        self.names = (f"w{index}" for index in itertools.count())
        first_names = itertools.islice(self.names, worker_count)
        self.events = [(0, name, WorkerJoined(name)) for name in first_names]
        self.now = self.busy_seconds = 0.0

    def submit(self, worker, task):
        if self.rng.random() < self.loss_rate:
            for event in (WorkerLost(worker), WorkerJoined(next(self.names))):
                heapq.heappush(self.events, (self.now, event.worker, event))
            return
        event = execute_task(self.job, task, worker)
        is_fast = isinstance(task, VariationTask) or event.result.first_failure_cause
        seconds = 0.002 if is_fast else self.rng.lognormal(size=len(event.result.genomes)).sum()
        heapq.heappush(self.events, (self.now + seconds, worker, replace(event, seconds=seconds)))

    def wait_for_events(self, timeout):
        self.now, _, event = heapq.heappop(self.events)
        if isinstance(event, TaskCompleted):
            self.busy_seconds += event.seconds
        return [event]


def simulate_run(fitness, space, worker_count=8, timing_seed=0, loss_rate=0.0, **options):
    """Return the run's summary and the workers' utilization."""
    config = RunConfig(**{"seed": 1, "population": 16, "evaluations": 300} | options)
    run_state, job = assemble_run(fitness, space, ObjectiveSpec({"f": "min"}), config)
    pool = LognormalPool(job, worker_count, timing_seed, loss_rate)
    cache = create_evaluation_cache(fitness, job, config)
    summary = Driver(run_state, pool, cache=cache, time_limit=config.seconds or np.inf).run()
    return summary, pool.busy_seconds / pool.now / worker_count


@given(st.integers(1, 12), st.integers(0, 99), st.sampled_from([1, 3]), st.sampled_from([0, 0.002]))
def test_cache_evaluates_each_genome_once_without_changing_the_result(
    worker_count, timing_seed, islands, loss_rate
):
    call_counts = collections.Counter()

    def compute_fitness(bits):
        call_counts[bits.tobytes()] += 1
        return bits @ np.sin(np.arange(7))

    space = sk.Bits(7)
    summary, _ = simulate_run(
        compute_fitness, space, worker_count, timing_seed, loss_rate, islands=islands
    )
    assert max(call_counts.values()) == 1
    assert len(call_counts) + summary.cache_hit_count == 300
    options = {"seed": 1, "population": 16, "evaluations": 300, "islands": islands, "workers": 0}
    assert list(summary.history) == sk.minimize(compute_fitness, space, **options).history


def test_run_stops_when_the_space_is_exhausted():
    summary, _ = simulate_run(sum, sk.Bits(3), seconds=3600, evaluations=10**9)
    assert summary.stop_reason == "exhausted"


@pytest.mark.parametrize("islands", [1, sk.Islands(2, every=2)])
@pytest.mark.parametrize("algorithm", [sk.GA(), sk.DE()], ids=["GA", "DE"])
def test_asynchronous_run_keeps_workers_busy_and_converges(algorithm, islands):
    arguments = lambda x: x @ x, sk.Reals(-5, 5, 4), 16
    options = {"algorithm": algorithm, "islands": islands, "evaluations": 2001}
    _, synchronous_utilization = simulate_run(*arguments, **options)
    summary, utilization = simulate_run(*arguments, asynchronous=True, **options)
    assert synchronous_utilization < 0.7 < 0.88 < utilization
    assert (summary.stats.evaluation_count, summary.stop_reason) == (2001, "evaluations")
    assert summary.stats.best_objective < 0.02
    assert {len(population) for population in summary.populations} == {16}


def test_asynchronous_run_survives_fast_failures_but_not_total_failure():
    def fail_below_threshold(x):
        return x[0] if x[0] > 0.7 else 1 / 0

    space, options = sk.Reals(0, 1, 2), {"asynchronous": True, "algorithm": sk.DE()}
    summary, _ = simulate_run(fail_below_threshold, space, 32, population=64, **options)
    assert summary.stats.evaluation_count == 300
    with pytest.raises(sk.FitnessError, match=r"in 15. evaluations in a row"):
        simulate_run(lambda x: 1 / 0, space, **options)
