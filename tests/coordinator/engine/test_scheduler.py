"""Races as lists of events, with no Ray and no sleeps."""

import itertools
import pickle
import random
import time
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import skerry as sk
from skerry.api.builder import assemble_run
from skerry.api.config import RunConfig
from skerry.coordinator.engine.checks.failure_monitor import FailureMonitor
from skerry.coordinator.engine.cost_model import MIN_UNBATCHED_SECONDS
from skerry.coordinator.engine.driver import Driver
from skerry.coordinator.engine.epochs import start_epoch
from skerry.coordinator.engine.scheduler import Dispatch, Scheduler
from skerry.shared.objectives import ObjectiveSpec
from skerry.shared.pool import Pool
from skerry.shared.random_streams import Stream
from skerry.shared.tasks import (
    EvaluationTask,
    FusedTask,
    IslandTask,
    TaskCompleted,
    VariationTask,
    WorkerJoined,
    WorkerLost,
)
from skerry.workers.pools.inline import InlinePool, execute_task

WEIGHTS = np.random.default_rng(0).normal(size=30)
SEED, POPULATION_SIZE = 3, 70


def build_run(**options):
    config = RunConfig(**{"seed": SEED, "population": POPULATION_SIZE, "generations": 6} | options)
    space = sk.Reals(-1, 1, size=30)
    return assemble_run(lambda x: x @ WEIGHTS, space, ObjectiveSpec({"f": "min"}), config)


def start_scheduler(run_state):
    scheduler = Scheduler.create(run_state, FailureMonitor(None, None, None))
    start_epoch(run_state)
    scheduler.start_epoch()
    return scheduler


class RandomOrderPool(Pool):
    """Workers that reply in a random order, report `cost` seconds per evaluation, and may die."""

    def __init__(self, job, worker_count, cost, seed=0, is_fatal=lambda task: False):
        self.job, self.cost, self.is_fatal = job, cost, is_fatal
        self.random = random.Random(seed)
        self.joining_workers = [f"w{index}" for index in range(worker_count)]
        self.running_tasks, self.completed_tasks = {}, []

    def submit(self, worker, task):
        assert worker not in self.running_tasks
        self.running_tasks[worker] = pickle.loads(pickle.dumps(task))

    def wait_for_events(self, timeout):
        if self.joining_workers:
            return [WorkerJoined(self.joining_workers.pop())]
        worker = self.random.choice(sorted(self.running_tasks))
        task = self.running_tasks.pop(worker)
        if self.is_fatal(task):
            self.joining_workers.append(worker + "+")
            return [WorkerLost(worker)]
        self.completed_tasks.append(task)
        event = execute_task(self.job, task, worker)
        count = POPULATION_SIZE if isinstance(task, IslandTask) else len(event.result.genomes)
        return [replace(event, seconds=self.cost * count)]


def get_result_fingerprint(summary):
    arrays = [
        (population.genomes.tobytes(), population.scores.tobytes())
        for population in summary.populations
    ]
    return arrays, list(summary.history), summary.stats.best_genome.tobytes(), summary.stop_reason


@given(
    worker_count=st.integers(1, 9),
    cost=st.sampled_from([1e-7, 1e-4, 1e-2, 10]),
    seed=st.integers(0, 99),
    allows_offloading=st.booleans(),
    fatal_steps=st.sets(st.integers(0, 25), max_size=2),
    options=st.fixed_dictionaries(
        {"islands": st.sampled_from([1, sk.Islands(3, "random", every=2)])},
        optional={
            "vectorized": st.just(True),
            "evaluations": st.integers(1, 900),
            "target": st.just(-9.0),
            "patience": st.just(1),
            "algorithm": st.just(sk.GA(sk.Roulette(), mutation=lambda x, rng: x * rng.random())),
        },
    ),
)
def test_result_does_not_depend_on_schedule(
    worker_count, cost, seed, allows_offloading, fatal_steps, options
):
    run_state, job = build_run(**options)
    expected = get_result_fingerprint(Driver(run_state, InlinePool(job)).run())
    run_state, job = build_run(**options)
    steps = itertools.count()
    pool = RandomOrderPool(job, worker_count, cost, seed, lambda task: next(steps) in fatal_steps)
    summary = Driver(run_state, pool, allows_offloading=allows_offloading).run()
    assert get_result_fingerprint(summary) == expected


@pytest.mark.parametrize(
    ("cost", "allows_offloading", "expected_types"),
    [
        (1e-7, True, {IslandTask}),
        (1e-7, False, {FusedTask}),
        (10, True, {VariationTask, EvaluationTask}),
    ],
)
def test_task_type_follows_from_cost(cost, allows_offloading, expected_types):
    run_state, job = build_run(islands=4)
    pool = RandomOrderPool(job, 2, cost)
    Driver(run_state, pool, allows_offloading=allows_offloading).run()
    # Generation 0 measures the cost.
    first_keys = {Stream.from_seed(SEED, island, 0).root_key for island in range(4)}
    tasks = [
        task
        for task in pool.completed_tasks
        if isinstance(task, IslandTask) or task.stream.root_key not in first_keys
    ]
    assert {type(task) for task in tasks} == expected_types
    assert all(len(task.genomes) == 1 for task in tasks if isinstance(task, EvaluationTask))


def test_time_limit_excludes_compilation_on_workers():
    class CompilingPool(InlinePool):
        def wait_for_events(self, timeout):
            return [
                replace(event, compile_seconds=1e6) if isinstance(event, TaskCompleted) else event
                for event in super().wait_for_events(timeout)
            ]

    run_state, job = build_run()
    summary = Driver(run_state, CompilingPool(job), time_limit=1e-9).run()
    assert summary.stop_reason == "generations"


def test_scheduler_ignores_late_result_from_lost_worker():
    run_state, job = build_run(vectorized=True, population=20)
    scheduler = start_scheduler(run_state)
    ((worker, task),) = scheduler.handle_events([WorkerJoined("a"), WorkerJoined("b")])
    assert worker == "a"
    assert scheduler.handle_events([WorkerLost("a")]) == [("b", task)]
    assert scheduler.handle_events([execute_task(job, task, "a"), WorkerLost("a")]) == []
    assert not scheduler.is_epoch_done
    scheduler.handle_events([execute_task(job, task, "b")])
    assert scheduler.is_epoch_done
    assert run_state.stats.evaluation_count == 20


@pytest.mark.parametrize("dispatch", [Dispatch.NO_NEW_BATCHES, Dispatch.NOTHING])
def test_restricted_dispatch_starts_no_generation(dispatch):
    scheduler = start_scheduler(build_run()[0])
    assert scheduler.handle_events([WorkerJoined("a")], dispatch) == []
    assert len(scheduler.handle_events([])) == 1


def test_variation_task_that_keeps_killing_workers_ends_the_run():
    run_state, job = build_run()
    pool = RandomOrderPool(job, 2, 1e-3, is_fatal=lambda task: True)
    with pytest.raises(sk.WorkerError, match="died in crossover, mutation or repair"):
        Driver(run_state, pool).run()


def test_pickled_proposal_contains_only_its_own_parents():
    run_state, job = build_run(population=5000, generations=0)
    Driver(run_state, InlinePool(job)).run()
    proposal = run_state.ask(run_state.islands[0], 10).proposal
    unpickled = pickle.loads(pickle.dumps(proposal))
    assert len(unpickled.parents) <= 40
    assert np.array_equal(unpickled.parents[unpickled.mates], proposal.parents[proposal.mates])


@pytest.mark.parametrize("worker_count", [0, 2])
def test_generation_with_a_slow_evaluation_returns_to_the_coordinator(worker_count, tmp_path):
    """With a store, an island task ends after a slow evaluation, and no genome is repeated."""
    genomes = []

    def evaluate(genome):
        genomes.append(genome.tobytes())
        if len(genomes) == 325 and is_slow:
            time.sleep(1.5 * MIN_UNBATCHED_SECONDS)
        return genome @ genome

    def run_driver():
        config = RunConfig(
            algorithm=sk.DE(), seed=SEED, population=10, generations=50, store=tmp_path / "run.db"
        )
        space, spec = sk.Reals(-1, 1, size=30), ObjectiveSpec({"f": "min"})
        run_state, job = assemble_run(evaluate, space, spec, config)
        pool = RandomOrderPool(job, worker_count, 1e-7) if worker_count else InlinePool(job)
        return get_result_fingerprint(Driver(run_state, pool).run())

    is_slow = False
    expected, expected_genomes = run_driver(), genomes.copy()
    genomes.clear()
    is_slow = True
    assert run_driver() == expected
    assert sorted(genomes) == sorted(expected_genomes)
