"""The verifier, on simulated workers whose results depend on their node or on concurrency."""

import heapq
import os
from dataclasses import replace

import numpy as np
import pytest

import skerry as sk
from skerry.api.builder import assemble_run, create_evaluation_cache, create_verifier
from skerry.api.config import RunConfig
from skerry.coordinator.engine.checks.references import ReferenceEvaluation
from skerry.coordinator.engine.checks.verifier import STORE_ORIGIN, MismatchError
from skerry.coordinator.engine.driver import Driver
from skerry.shared.objectives import ObjectiveSpec
from skerry.shared.pool import Pool
from skerry.shared.population import OBJECTIVE
from skerry.shared.random_streams import Stream
from skerry.shared.tasks import (
    TaskCompleted,
    TaskResult,
    VariationTask,
    VerificationTask,
    WorkerJoined,
)
from skerry.workers.pools.inline import execute_task

HOUR = 3600.0
OPTIONS = {"seed": 1, "population": 60, "evaluations": 600, "algorithm": sk.DE()}


def compute_fitness(x):
    return x @ x + 0 * os.getpid()  # inspection cannot show that it is pure


class SimulatedPool(Pool):
    """A pool with a simulated clock, which adds an offset to each fitness.

    Args:
        job: The job that the workers execute.
        joins: The `(join_time, node)` of each worker.
        evaluation_seconds: The simulated duration of one evaluation.
        get_offset: Maps a task's node, and whether it overlapped another task, to the offset.
    """

    def __init__(self, job, joins, evaluation_seconds, get_offset):
        self.job = job
        self.evaluation_seconds = evaluation_seconds
        self.get_offset = get_offset
        self.now = 0.0
        self.check_count = 0
        self.busy_workers = set()
        self.overlapped_workers = set()
        self.node_by_worker = {}
        self.events = []
        for index, (join_time, node) in enumerate(joins):
            worker = f"w{index}"
            self.node_by_worker[worker] = node
            self.events.append((join_time, worker, WorkerJoined(worker, node_address=node)))

    def submit(self, worker, task):
        if isinstance(task, VerificationTask):
            self.check_count += 1
        self.busy_workers.add(worker)
        if len(self.busy_workers) > 1:
            self.overlapped_workers |= self.busy_workers
        event = execute_task(self.job, task, worker)
        evaluation_count = 0 if isinstance(task, VariationTask) else len(event.result.genomes)
        seconds = evaluation_count * self.evaluation_seconds
        heapq.heappush(self.events, (self.now + seconds, worker, replace(event, seconds=seconds)))

    def wait_for_events(self, timeout):
        self.now, worker, event = heapq.heappop(self.events)
        if worker in self.busy_workers and event.result.scores is not None:
            offset = self.get_offset(self.node_by_worker[worker], worker in self.overlapped_workers)
            event.result.scores[:, OBJECTIVE] += offset
        self.busy_workers.discard(worker)
        self.overlapped_workers.discard(worker)
        return [event]


def build_run():
    return assemble_run(
        compute_fitness, sk.Reals(-5, 5, 3), ObjectiveSpec({"f": "min"}), RunConfig(**OPTIONS)
    )


def simulate_run(joins, evaluation_seconds, get_offset=lambda *_: 0, stored_score=None):
    run_state, job = build_run()
    pool = SimulatedPool(job, joins, evaluation_seconds, get_offset)
    verifier = create_verifier(compute_fitness, run_state, job)
    if stored_score is not None:
        stats = run_state.stats._replace(best_genome=np.ones(3), best_score=(0, 0, stored_score))
        verifier.request_check(ReferenceEvaluation.from_best(stats), STORE_ORIGIN)
    cache = create_evaluation_cache(compute_fitness, job, RunConfig(**OPTIONS))
    return Driver(run_state, pool, cache=cache, verifier=verifier).run(), pool


@pytest.mark.parametrize("noise_scale", [0, 0.1])
def test_verifier_does_not_delay_a_run_of_long_evaluations(noise_scale):
    rng = np.random.default_rng(0)
    summary, pool = simulate_run(
        [(0, "a")] * 64, HOUR, lambda *_: rng.normal(0, noise_scale), stored_score=3
    )
    assert summary.stats.evaluation_count == 600
    assert pool.now == (12 if noise_scale else 10) * HOUR  # two steps resample the best
    assert pool.check_count <= 8


def test_verifier_detects_changed_stored_result_while_other_tasks_run():
    with pytest.raises(MismatchError) as exc_info:
        simulate_run([(0, "a")] * 64, HOUR, stored_score=4)
    assert exc_info.value.mismatch.category == "changed"


def test_verifier_reports_late_node_with_different_results():
    joins = [(0, "a")] * 8 + [(5.5 * HOUR, "b")] * 8
    with pytest.raises(MismatchError) as exc_info:
        simulate_run(joins, HOUR, lambda node, _: 1 if node == "b" else 0)
    assert (exc_info.value.mismatch.category, exc_info.value.mismatch.node) == ("node", "b")


def test_verifier_tolerates_rounding_differences_between_nodes():
    summary, _ = simulate_run(
        [(0, "a")] * 2 + [(1, "b")] * 2, 0.1, lambda node, _: 1e-5 if node == "b" else 0
    )
    assert summary.stats.evaluation_count == 600


def test_verifier_distinguishes_interference_without_a_file_from_noise():
    rng = np.random.default_rng(0)

    def get_offset(node, is_overlapped):
        noise = rng.normal()
        return noise if is_overlapped else 0

    with pytest.raises(MismatchError) as exc_info:
        simulate_run([(0, "a")] * 4, 0.1, get_offset)
    assert exc_info.value.mismatch.category == "concurrency"


def test_verifier_does_not_classify_random_failures_as_interference():
    failure_scores = np.array([[1, np.inf, np.inf]])
    for seed in range(10):
        rng = np.random.default_rng(seed)
        verifier = create_verifier(compute_fitness, *build_run())
        for worker in "ab":
            verifier.on_event(WorkerJoined(worker, node_address="node"))
        for _ in range(20):
            reference = ReferenceEvaluation(
                VerificationTask(0, Stream(0), np.ones((1, 3))), np.array([[0, 0, 3.0]])
            )
            verifier.request_check(reference)
            while check := verifier.get_next_check("a", 0):
                verifier.on_busy(2)
                scores = failure_scores if rng.random() < 0.5 else reference.scores
                result = TaskResult(check.genomes, scores)
                verifier.on_check_result("a", TaskCompleted("a", result, seconds=0.01))
        assert verifier.mismatch is None
