"""Segments on workers that are threads, with real sockets between them."""

import collections
import contextlib
import itertools
import pickle
import queue
import threading
import time
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest

import skerry as sk
from skerry.coordinator.engine import history
from skerry.coordinator.engine.cache_lookup import CacheLookup
from skerry.coordinator.engine.segment_task import SegmentPayload, SegmentResult
from skerry.shared.peers import PeerUnreachableError
from skerry.shared.pool import Pool
from skerry.shared.tasks import IslandTask, WorkerJoined, WorkerLost
from skerry.workers.pools.inline import execute_task
from skerry.workers.pools.peer_sockets import PeerSockets

SPACE = sk.Reals(-5, 5, size=4)
ISLANDS = sk.Islands(5, every=3)


class ThreadPool(Pool):
    """Workers that report a microsecond for each task, so that segments are as long as possible.

    Attributes:
        segments: The first and the last generation of each segment that was started.
    """

    def __init__(self, job, worker_count, create_peers, is_fatal):
        self.segments = []
        self._job, self._create_peers, self._is_fatal = job, create_peers, is_fatal
        self._events, self._peers = queue.SimpleQueue(), {}
        for index in range(worker_count):
            self._add_worker(f"w{index}")

    def submit(self, worker, task):
        payload = task.payload if isinstance(task, IslandTask) else None
        if isinstance(payload, SegmentPayload):
            if payload.partition_index == 0:
                self.segments.append((payload.plan.start_generation, payload.plan.last_generation))
            payload.plan = payload.plan._replace(timeout=60)
            payload.cost_model.record_duration(10**30, 0.0)  # no pause makes it expensive
        threading.Thread(target=self._run_task, args=(worker, pickle.dumps(task))).start()

    def wait_for_events(self, timeout):
        events = [self._events.get(timeout=60)]
        while not self._events.empty():
            events.append(self._events.get())
        for event in events:
            if isinstance(event, Exception):
                raise event
        return events

    def close(self):
        for peers in self._peers.values():
            peers.stop_listening()

    def _add_worker(self, worker):
        self._peers[worker] = self._create_peers()
        self._events.put(WorkerJoined(worker))

    def _run_task(self, worker, message):
        try:
            event = execute_task(self._job, pickle.loads(message), worker, self._peers[worker])
        except Exception as error:
            self._events.put(error)
            return
        if self._is_fatal(pickle.loads(message)):
            self._events.put(WorkerLost(worker))
            self._add_worker(f"{worker}+")
        else:
            if isinstance(event.result, SegmentResult):
                event.result = event.result._replace(seconds_per_epoch=1e-6)
            self._events.put(pickle.loads(pickle.dumps(replace(event, seconds=1e-6))))


@contextlib.contextmanager
def use_threads(worker_count=3, create_peers=lambda: PeerSockets("127.0.0.1"), is_fatal=None):
    """Run on a `ThreadPool`, and yield a list that receives its `segments`."""
    segments = []

    def open_pool(job, *_):
        # The file monitor of an impure fitness function belongs to the process, not to a thread.
        pool = ThreadPool(
            replace(job, is_pure=True), worker_count, create_peers, is_fatal or (lambda _: False)
        )
        pool.segments = segments
        return pool

    with (
        mock.patch("skerry.api.runner.open_pool", open_pool),
        mock.patch("skerry.workers.pools.peer_sockets.PEER_TIMEOUT", 60),
    ):
        yield segments


def evaluate_sphere(genomes):
    return (genomes**2).sum(axis=-1)


def run_and_fingerprint(fitness=evaluate_sphere, space=SPACE, **options):
    defaults = {"islands": ISLANDS, "population": 10, "algorithm": sk.DE(), "vectorized": True}
    defaults |= {"objectives": {"f": "min"}, "seed": 2, "workers": 0, "progress": False}
    result = sk.evolve(fitness, space, **defaults | options)
    population = result.population
    return (
        population.genomes.tobytes(),
        population.fitness.tobytes(),
        repr(list(result.history)),
        result.evaluations,
        result.failures,
        result.stopped,
    )


def run_and_compare(pool_options=None, **options):
    """Assert that threads give the inline result, and return their segments."""
    expected = run_and_fingerprint(**options)
    with use_threads(**pool_options or {}) as segments:
        assert run_and_fingerprint(**options) == expected
    assert segments
    return segments


def is_repeated(segments):
    """Return whether any segment started before the end of the previous one."""
    return any(start < end for (_, end), (start, _) in itertools.pairwise(segments))


@pytest.mark.parametrize(
    ("islands", "worker_count"),
    [
        (ISLANDS, 1),
        (ISLANDS, 2),
        (ISLANDS, 7),
        (sk.Islands(5, "full", every=2), 3),
        (sk.Islands(5, "random", every=1, emigrants="random", replace="random"), 4),
        (sk.Islands(5, {0: [2, 4], 4: [1], 3: [0]}, every=4), 3),
        (sk.Islands(5, migrants=0, every=3), 3),
    ],
)
def test_segments_give_inline_result_for_each_topology(islands, worker_count):
    segments = run_and_compare({"worker_count": worker_count}, islands=islands, generations=47)
    assert max(end - start for start, end in segments) >= 3 * islands.every
    assert not is_repeated(segments)


@pytest.mark.parametrize(
    "options",
    [
        {"algorithm": [sk.CMAES(), sk.GA(), sk.LSHADE()]},
        {"fitness": lambda x, rng: x @ x + rng.normal(), "vectorized": False, "noisy": True},
        {
            "fitness": lambda x: {"f": evaluate_sphere(x), "g": evaluate_sphere(x - 1)},
            "objectives": {"f": "min", "g": "min"},
            "algorithm": sk.NSGA2(),
        },
        {
            "fitness": lambda x: {"f": evaluate_sphere(x), "first": x[:, 0]},
            "algorithm": sk.MAPElites(descriptors={"first": (-5, 5, 20)}),
        },
    ],
    ids=["mixed", "noisy", "objectives", "elites"],
)
def test_segments_give_inline_result_for_each_kind_of_island(options):
    assert not is_repeated(run_and_compare(generations=30, **options))


@pytest.mark.parametrize(
    "options",
    [
        {"evaluations": 2777},
        {"evaluations": 6000, "algorithm": sk.CMAES(), "space": sk.Reals(-5, 5, size=2)},
        {"target": 1e-3},
        {"patience": 7, "fitness": lambda x: evaluate_sphere(x).round(6)},
        {"algorithm": None, "fitness": lambda x: evaluate_sphere(x).round(2)},
    ],
    ids=["evaluations", "restarts", "target", "patience", "default"],
)
def test_segments_stop_at_the_same_epoch(options):
    run_and_compare(**options)


def test_segments_keep_the_same_downsampled_history(monkeypatch):
    monkeypatch.setattr(history, "MAX_ROWS", 8)
    run_and_compare(generations=100)


def test_segment_is_repeated_up_to_a_failed_generation():
    def evaluate_or_fail(genome, rng):
        return np.nan if rng.random() < 0.4 else evaluate_sphere(genome)

    options = {"population": 4, "vectorized": False, "generations": 60}
    assert run_and_compare(fitness=evaluate_or_fail, **options)


def test_segment_raises_only_an_exception_that_the_run_reaches():
    errors = []

    def keep_or_raise(genome, rng):
        if rng.random() < 0.001:
            errors.append(genome)
            raise ValueError("unlucky")
        return genome

    algorithms = [sk.DE(), sk.GA(crossover=False, mutation=keep_or_raise)]
    options = {"algorithm": algorithms, "islands": sk.Islands(2, every=1, migrants=0)}
    run_and_compare(target=0.1, **options)
    assert errors  # the second island ran ahead
    with use_threads(), pytest.raises(sk.SkerryError, match="unlucky"):
        run_and_fingerprint(generations=5000, **options)


def test_segment_with_a_lost_worker_is_discarded():
    losses = iter([False, False, False, False, True])

    def is_fatal(task):
        is_segment = isinstance(task, IslandTask) and isinstance(task.payload, SegmentPayload)
        return is_segment and next(losses, False)

    assert is_repeated(run_and_compare({"is_fatal": is_fatal}, generations=90))


@pytest.mark.parametrize("delay", [0.002, 0.021], ids=["slow", "early_return"])
def test_discarded_segment_neither_loses_nor_repeats_slow_evaluations(delay, tmp_path):
    counts, all_counts = collections.Counter(), collections.Counter()

    def evaluate_slowly(genome, rng):
        draw = rng.random()
        all_counts[draw] += 1
        if draw < 0.004:
            counts[draw, float(genome @ genome)] += 1
            time.sleep(delay)
        return genome @ genome

    options = {"vectorized": False, "target": 1e-4}
    expected = run_and_fingerprint(lambda genome, rng: genome @ genome, **options)
    with use_threads():
        actual = run_and_fingerprint(evaluate_slowly, store=tmp_path / "run.db", **options)
    assert all_counts.total() - len(all_counts) > 20  # inexpensive evaluations were repeated
    assert len(counts) > 5 and set(counts.values()) == {1}
    assert {value for _, value in counts} <= set(sk.export(tmp_path / "run.db").f)
    assert actual == expected


@pytest.mark.parametrize("noisy", [False, True])
def test_replay_of_discarded_segment_is_not_counted_as_reuse(noisy, monkeypatch):
    def evaluate_slowly(genome):
        if int(abs(genome[0]) * 1e9) % 50 == 0:
            time.sleep(0.002)
        return genome @ genome

    def is_fatal(task):
        if not (isinstance(task, IslandTask) and isinstance(task.payload, SegmentPayload)):
            return False
        # The coordinator repeats the segment with lookups, as if the fitness became expensive.
        monkeypatch.setattr(CacheLookup, "is_enabled", property(lambda self: bool(self._cache)))
        return task.payload.partition_index == 0

    options = {"islands": ISLANDS, "population": 10, "algorithm": sk.CMAES(), "noisy": noisy}
    with use_threads(is_fatal=is_fatal) as segments:
        result = sk.minimize(evaluate_slowly, SPACE, generations=24, seed=2, workers=0, **options)
    assert segments
    assert result.reused == 0


def test_run_with_segments_resumes_to_the_same_result(tmp_path):
    with use_threads() as segments:
        run_and_fingerprint(generations=31, store=tmp_path / "run.db")
        actual = run_and_fingerprint(generations=80, store=tmp_path / "run.db")
    assert segments[-1][1] > 31
    assert actual == run_and_fingerprint(generations=80)


def test_unreachable_peers_end_the_use_of_segments(caplog):
    class FirewalledSockets(PeerSockets):
        def open_connections(self, segment_id, index, targets):
            raise PeerUnreachableError

    pool_options = {"create_peers": lambda: FirewalledSockets("127.0.0.1")}
    assert len(run_and_compare(pool_options, generations=60)) == 2
    assert "cannot connect to each other" in caplog.text


@pytest.mark.parametrize(
    ("host", "options"),
    [(None, {}), ("127.0.0.1", {"callback": lambda _: None}), ("127.0.0.1", {"leases": False})],
    ids=["no_address", "callback", "no_leases"],
)
def test_run_has_no_segments(host, options):
    with use_threads(create_peers=lambda: PeerSockets(host)) as segments:
        actual = run_and_fingerprint(generations=20, **options)
    assert (actual, segments) == (run_and_fingerprint(generations=20), [])
