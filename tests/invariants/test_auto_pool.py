"""`workers="auto"` uses Ray only while that is faster than evaluating inline.

The tests wait for events. None of them compares durations.
"""

import os
import threading
import time

import pytest

import skerry as sk
from skerry.api.builder import assemble_run
from skerry.api.config import RunConfig
from skerry.api.objective_parsing import parse_objectives
from skerry.shared.tasks import WorkloadEstimate
from skerry.workers.pools import auto
from skerry.workers.pools.auto import estimate_saved_time_fraction
from skerry.workers.pools.cpu_count import count_local_cores

SPACE = sk.Reals(0, 1, size=2)
COORDINATOR_PID = os.getpid()

requires_multiple_cores = pytest.mark.skipif(
    count_local_cores() < 2, reason="workers cannot save time on a single core"
)


@pytest.fixture(autouse=True)
def _prevent_automatic_ray_start():
    """Override the fixture of conftest.py, so that these tests can start Ray."""


@pytest.mark.parametrize(
    ("interval_seconds", "task_count", "transfer_bytes", "core_count", "is_faster"),
    [
        pytest.param(0.0002, 4, 10**5, 8, False, id="inexpensive generation"),
        pytest.param(0.2, 4, 10**5, 8, True, id="epoch of inexpensive islands"),
        pytest.param(0.5, 100, 10**5, 1, False, id="single core"),
        pytest.param(0.5, 1, 10**5, 8, False, id="single batch"),
        pytest.param(0.5, 100, 10**9, 8, False, id="large genomes"),
    ],
)
def test_saved_time_fraction_is_positive_only_if_parallelism_exceeds_overhead(
    interval_seconds, task_count, transfer_bytes, core_count, is_faster
):
    workload = WorkloadEstimate(
        remaining_seconds=1000,
        barrier_interval_seconds=interval_seconds,
        max_parallel_tasks=task_count,
        transfer_bytes=transfer_bytes,
    )
    assert (estimate_saved_time_fraction(workload, core_count) > 0) == is_faster


@pytest.mark.parametrize(
    ("interval_seconds", "measured_seconds", "expected_switch_count"),
    [
        pytest.param([0.001, 0.2, 0.1, 0.05, 0.001] * 3, 9.0, 0, id="pauses"),
        pytest.param([0.1] * auto.REQUIRED_ESTIMATE_COUNT, 0.5, 1, id="lasting cost"),
        pytest.param([5.0], 1.0, 1, id="long generation"),
        pytest.param([15.0, 0.001], 0.15, 0, id="slow first call"),
    ],
)
def test_auto_pool_starts_ray_only_for_a_reliable_estimate(
    interval_seconds, measured_seconds, expected_switch_count, monkeypatch
):
    switches = []
    monkeypatch.setattr(auto.AutoPool, "_get_capacity", lambda _: (8, auto.COLD_START_SECONDS))
    monkeypatch.setattr(auto.AutoPool, "_switch_to_ray", lambda pool: switches.append(pool))
    _, job = assemble_run(sum, SPACE, parse_objectives({"fitness": "min"}, None), RunConfig())
    pool = auto.AutoPool(job)
    for seconds in interval_seconds:
        pool.update_workload(WorkloadEstimate(1000, seconds, 100, 0, measured_seconds))
    assert len(switches) == expected_switch_count


@requires_multiple_cores
def test_auto_pool_switches_to_workers_and_back_when_fitness_becomes_inexpensive(tmp_path):
    worker_marker = tmp_path / "worker_started"
    inline_calls_after_switch = []

    def compute_fitness(genomes):
        if os.getpid() != COORDINATOR_PID:
            worker_marker.touch()
        elif worker_marker.exists():
            inline_calls_after_switch.append(1)
        else:
            time.sleep(0.1)
        return genomes[:, 0]

    def has_switched_back(result):
        return len(inline_calls_after_switch) > 100

    result = sk.maximize(
        compute_fitness,
        SPACE,
        algorithm=sk.GA(elites=0),
        vectorized=True,
        batch_size=10,
        seconds=120,
        callback=has_switched_back,
    )
    assert result.stopped == "callback"


@requires_multiple_cores
def test_auto_pool_starts_workers_during_long_first_evaluation(tmp_path):
    worker_marker = tmp_path / "worker_started"

    def wait_for_worker(genome):
        if os.getpid() != COORDINATOR_PID:
            time.sleep(0.1)
            worker_marker.touch()
        deadline = time.monotonic() + 90
        while not worker_marker.exists() and time.monotonic() < deadline:
            time.sleep(0.05)
        return worker_marker.exists()

    result = sk.minimize(wait_for_worker, SPACE, evaluations=30, population=30)
    assert result.best.fitness == 1  # an evaluation that timed out would have returned 0
    assert result.evaluations == 30


@requires_multiple_cores
def test_auto_pool_stays_inline_and_warns_if_fitness_is_unpicklable(caplog):
    lock = threading.Lock()

    def compute_fitness(genome):
        with lock:
            time.sleep(0.05)
        return 0

    def has_warned(result):
        return bool(caplog.text)

    result = sk.minimize(
        compute_fitness, SPACE, generations=10**6, seconds=120, callback=has_warned
    )
    assert result.stopped == "callback"
    assert "stays on one core" in caplog.text
    assert "'lock'" in caplog.text
