"""Asynchronous runs on so many workers that offspring are bred and told in chunks."""

import collections
import json
import math
import random
from dataclasses import replace

import numpy as np
import pytest

import skerry as sk
from skerry.api.builder import assemble_run, create_evaluation_cache
from skerry.api.config import RunConfig
from skerry.api.objective_parsing import parse_objectives
from skerry.coordinator.engine import steady_state
from skerry.coordinator.engine.driver import Driver
from skerry.shared.pool import Pool
from skerry.shared.tasks import VariationTask, WorkerJoined, WorkerLost
from skerry.workers.pools.inline import execute_task
from skerry.workers.pools.ray.event_queue import EventQueue
from skerry.workers.pools.ray.messages import pack_completion

WORKER_COUNT, BUDGET = 160, 1500
CHUNK_SIZE = WORKER_COUNT // steady_state.WORKERS_PER_CHUNK_OFFSPRING


class ManyWorkerPool(Pool):
    """In each step, all variation tasks end, and five random evaluations of 1 s."""

    def __init__(self, job, variation_seconds=1e-5, loss_rate=0.0):
        self.job, self.variation_seconds, self.loss_rate = job, variation_seconds, loss_rate
        self.random = random.Random(0)
        self.events = EventQueue()
        for index in range(WORKER_COUNT):
            self.events.add_event(WorkerJoined(f"w{index}"))
        self.tasks, self.variation_sizes, self.busy_counts = {}, [], []
        self.evaluation_counts = collections.Counter()

    def submit(self, worker, task):
        assert worker not in self.tasks
        self.tasks[worker] = task

    def wait_for_events(self, timeout):
        assert self.events or self.tasks
        self.busy_counts.append(len(self.tasks))
        varying = [name for name, task in self.tasks.items() if isinstance(task, VariationTask)]
        evaluating = [name for name in self.tasks if name not in varying]
        for worker in varying + self.random.sample(evaluating, min(len(evaluating), 5)):
            task = self.tasks.pop(worker)
            if self.random.random() < self.loss_rate:
                self.events.add_event(WorkerLost(worker, is_node_failure=True))
                self.events.add_event(WorkerJoined(worker + "+"))
                continue
            event = execute_task(self.job, task, worker)
            count = len(event.result.genomes)
            if worker in varying:
                self.variation_sizes.append(count)
            else:
                self.evaluation_counts.update(map(self.job.space.get_cache_key, task.genomes))
            event.seconds = count * (self.variation_seconds if worker in varying else 1)
            if isinstance(reply := pack_completion(task, event), bytes):
                self.events.add_evaluation(worker, task, reply)
            else:
                self.events.add_event(event)
        return self.events.take_events()


@pytest.fixture(autouse=True)
def _use_largest_chunks(monkeypatch):
    monkeypatch.setattr(steady_state, "ALGORITHM_TIME_FRACTION", 1e-6)


def compute_sphere(genome):
    return {"f": np.square(genome, dtype=float).sum(axis=-1), "g": genome[..., 0] * -1.0}


def run_on_pool(space, objectives="f", pool_options=None, **options):
    options = {"asynchronous": True, "population": 200, "evaluations": BUDGET, "seed": 1} | options
    config, spec = RunConfig(**options), parse_objectives(dict.fromkeys(objectives, "min"))
    run_state, job = assemble_run(compute_sphere, space, spec, config)
    pool = ManyWorkerPool(job, **pool_options or {})
    cache = create_evaluation_cache(compute_sphere, job, config)
    return Driver(run_state, pool, cache=cache).run(), pool


@pytest.mark.parametrize(
    ("space", "objectives", "options"),
    [
        (sk.Reals(-5, 5, 4), "f", {}),
        (sk.Reals(-5, 5, 4), "f", {"algorithm": sk.GA(), "population": 40, "islands": 3}),
        (sk.Reals(-5, 5, 4), "f", {"vectorized": True, "batch_size": 2}),
        (sk.Reals(-5, 5, 4), "fg", {}),
        (sk.Bits(14), "f", {}),
    ],
)
def test_chunked_run_counts_each_evaluation_once_through_losses(space, objectives, options):
    summary, pool = run_on_pool(space, objectives, {"loss_rate": 0.02}, **options)
    assert max(pool.variation_sizes) >= CHUNK_SIZE
    assert summary.stats.evaluation_count == BUDGET
    assert pool.evaluation_counts.total() + summary.cache_hit_count == BUDGET
    assert "vectorized" in options or set(pool.evaluation_counts.values()) == {1}
    best = compute_sphere(space.decode(summary.stats.best_genome[None]))
    assert objectives == "fg" or json.loads(summary.stats.best_extras)["g"] == best["g"][0]
    for population in summary.populations:
        expected = compute_sphere(space.decode(population.genomes))["f"]
        assert np.allclose(population.scores[:, 2], expected)
        assert len(np.unique(population.genomes, axis=0)) == len(population)


def test_chunks_keep_every_worker_busy_with_few_variation_tasks():
    _, pool = run_on_pool(sk.Reals(-5, 5, 4))
    assert set(pool.busy_counts[10:250]) == {WORKER_COUNT}
    assert len(pool.variation_sizes) < WORKER_COUNT + 1.5 * BUDGET / CHUNK_SIZE


def test_slow_variation_is_not_chunked():
    _, pool = run_on_pool(sk.Reals(-5, 5, 4), pool_options={"variation_seconds": 0.1})
    assert set(pool.variation_sizes) == {1}


def test_chunked_run_records_the_end_of_every_generation():
    summary, _ = run_on_pool(sk.Reals(-5, 5, 4), algorithm=sk.NSGA2(), population=25)
    assert [evaluation_count for _, evaluation_count, *_ in summary.history] == list(
        range(25, BUDGET + 1, 25)
    )


def test_chunked_run_counts_and_records_failures():
    def fail_sometimes(genome):
        return math.nan if int(1e6 * genome[0]) % 4 == 0 else genome @ genome

    config = RunConfig(asynchronous=True, population=200, evaluations=BUDGET, seed=1)
    config = replace(config, max_consecutive_failures=12)
    spec = parse_objectives({"f": "min"})
    run_state, job = assemble_run(fail_sometimes, sk.Reals(-5, 5, 4), spec, config)
    cache = create_evaluation_cache(fail_sometimes, job, config)
    summary = Driver(run_state, ManyWorkerPool(job), cache=cache).run()
    causes = [record.failure_cause for record, _ in summary.records.iterate_records()]
    assert summary.stats.evaluation_count == len(causes) + summary.cache_hit_count == BUDGET
    assert 200 < sum(map(bool, causes)) <= summary.stats.failure_count < 450
