"""Resuming a run whose search takes other steps than the call that wrote the store."""

import contextlib
import itertools
import sqlite3
import time
from dataclasses import dataclass

import numpy as np
import pytest

import skerry as sk
from skerry.api import builder
from skerry.shared.algorithm import AS_GIVEN, Proposal, State
from skerry.shared.population import OBJECTIVE, Population
from skerry.shared.random_streams import MUTATE
from skerry.shared.tasks import EXPENSIVE_SECONDS

SPACE = sk.Reals(-5, 5, size=3)
BUDGET = 160
ALGORITHMS = [sk.GA(), sk.DE(), sk.NSGA2(), sk.LSHADE(), sk.CMAES(), sk.Portfolio(), sk.Surrogate()]


def rosenbrock(x):
    return float((100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum())


class RecordedRun:
    """Calls of `minimize` on one store, with a fitness that is slow enough to be stored."""

    def __init__(self, store):
        self.store = store
        self.call_count = 0

    def minimize(self, stop_at=None, **options):
        def evaluate(x):
            if self.call_count == stop_at:
                raise KeyboardInterrupt
            time.sleep(1.2 * EXPENSIVE_SECONDS)
            self.call_count += 1
            return rosenbrock(x)

        options = {"evaluations": BUDGET, "seed": 1, "workers": 0, "accept_changes": True} | options
        with contextlib.suppress(KeyboardInterrupt):
            return sk.minimize(evaluate, SPACE, store=self.store, **options)
        self.execute_sql("DELETE FROM checkpoints WHERE name = 'latest'")  # as after a kill
        return None

    def execute_sql(self, statement):
        with contextlib.closing(sqlite3.connect(self.store)) as connection, connection:
            return connection.execute(statement).fetchall()

    def read_values(self):
        rows = self.execute_sql("SELECT score FROM evaluations")
        return [np.frombuffer(score)[OBJECTIVE] for (score,) in rows]

    def assert_complete(self, result):
        ((row_count, key_count),) = self.execute_sql(
            "SELECT count(*), count(DISTINCT key) FROM evaluations"
        )
        assert result.evaluations == BUDGET
        assert row_count == key_count == result.evaluations - result.reused
        assert result.best.fitness == min(self.read_values())


@pytest.fixture
def run(tmp_path):
    return RecordedRun(tmp_path / "run.db")


@pytest.mark.parametrize("algorithm", ALGORITHMS, ids=lambda algorithm: type(algorithm).__name__)
@pytest.mark.parametrize(("first", "second"), [(1, 16), (64, 4)])
def test_resume_with_other_concurrency_counts_every_evaluation(run, algorithm, first, second):
    run.minimize(stop_at=75, algorithm=algorithm, concurrency=first)
    run.minimize(stop_at=110, algorithm=algorithm, concurrency=second)
    result = run.minimize(algorithm=algorithm)
    run.assert_complete(result)
    assert result.concurrency == sk.load(run.store).concurrency == second


@pytest.mark.parametrize(
    "options",
    [{"islands": 3}, {"asynchronous": True}, {"initial": np.linspace(-1, 1, 21).reshape(7, 3)}],
    ids=lambda options: next(iter(options)),
)
def test_resume_with_other_concurrency_within_first_generation(run, options):
    run.minimize(stop_at=5, algorithm=sk.DE(), concurrency=24, **options)
    run.assert_complete(run.minimize(algorithm=sk.DE(), concurrency=4, **options))


def test_resume_with_other_concurrency_after_interrupt_records_generations_once(tmp_path):
    call_counter = itertools.count()

    def interrupt_once(x):
        if next(call_counter) == 700:
            raise KeyboardInterrupt
        return rosenbrock(x)

    options = {"algorithm": sk.DE(), "evaluations": 1000, "workers": 0, "accept_changes": True}
    with pytest.raises(KeyboardInterrupt):
        sk.minimize(interrupt_once, SPACE, store=tmp_path / "run.db", **options)
    result = sk.minimize(rosenbrock, SPACE, store=tmp_path / "run.db", concurrency=32, **options)
    assert (np.diff(result.history.generation) > 0).all()


def test_resume_without_concurrency_equals_uninterrupted_run(run):
    run.minimize(stop_at=50, algorithm=sk.LSHADE(), concurrency=16)
    result = run.minimize(algorithm=sk.LSHADE())
    options = {"algorithm": sk.LSHADE(), "evaluations": BUDGET, "seed": 1, "workers": 0}
    expected = sk.minimize(rosenbrock, SPACE, concurrency=16, **options)
    assert result.history == expected.history


def test_extension_with_other_concurrency_keeps_inexpensive_evaluations(tmp_path):
    options = {"algorithm": sk.DE(), "seed": 1, "workers": 0, "store": tmp_path / "run.db"}
    first = sk.minimize(rosenbrock, SPACE, evaluations=1000, **options)
    finished = sk.minimize(rosenbrock, SPACE, evaluations=1000, concurrency=64, **options)
    extended = sk.minimize(rosenbrock, SPACE, evaluations=1100, concurrency=64, **options)
    assert (finished.concurrency, extended.concurrency) == (1, 64)
    assert extended.history[: len(first.history)] == first.history
    assert len(extended.population) == 64


def test_asynchronous_resume_with_higher_concurrency_continues_generations(tmp_path):
    options = {"algorithm": sk.DE(), "asynchronous": True, "workers": 0, "store": tmp_path / "a.db"}
    first = sk.minimize(rosenbrock, SPACE, evaluations=400, **options)
    second = sk.minimize(rosenbrock, SPACE, evaluations=720, concurrency=64, **options)
    assert second.generations >= first.generations + 4


def test_resume_keeps_stored_default_algorithm(tmp_path, monkeypatch):
    options = {"population": 10, "seed": 1, "workers": 0}
    expected = sk.minimize(rosenbrock, SPACE, generations=8, **options)
    sk.minimize(rosenbrock, SPACE, generations=4, store=tmp_path / "run.db", **options)
    monkeypatch.setattr(builder, "select_default_algorithm", lambda *_: sk.GA())
    result = sk.minimize(rosenbrock, SPACE, generations=8, store=tmp_path / "run.db", **options)
    assert result.history == expected.history


@dataclass(frozen=True)
class RandomModel:
    """A model-based algorithm. A store does not see a change of its class attribute `radius`."""

    radius = 5.0
    size = batch_size = 10
    variation = AS_GIVEN

    def build(self, task):
        return self

    def start(self, empty):
        return State(empty)

    def propose_batch(self, state, stream, count, pending):
        genomes = stream.generator(MUTATE).uniform(-self.radius, self.radius, (count, SPACE.size))
        return state, Proposal.given(genomes, count)

    def observe(self, state, offspring, constraint_values):
        return State(Population.join([state.population, offspring]))


@pytest.mark.parametrize("is_released_store", [False, True])
def test_resume_with_other_proposals_observes_every_evaluation(run, monkeypatch, is_released_store):
    run.minimize(stop_at=37, algorithm=RandomModel())
    if is_released_store:
        run.execute_sql("DELETE FROM facts WHERE name = 'concurrency'")
    monkeypatch.setattr(RandomModel, "radius", 4.0)
    run.minimize(stop_at=82, algorithm=RandomModel())
    result = run.minimize(algorithm=RandomModel())
    run.assert_complete(result)
    assert sorted(result.population.fitness) == sorted(run.read_values())


@pytest.mark.parametrize("algorithm", [sk.CMAES(), sk.DE()], ids=["CMAES", "DE"])
def test_optimizer_with_other_concurrency_keeps_told_and_pending_genomes(tmp_path, algorithm):
    options = {"algorithm": algorithm, "seed": 1, "store": tmp_path / "run.db"}
    with sk.Optimizer(SPACE, concurrency=8, **options) as optimizer:
        for _ in range(19):
            genome = optimizer.ask()
            optimizer.tell(genome, rosenbrock(genome))
        pending = optimizer.ask(2)
    with sk.Optimizer(SPACE, concurrency=32, **options) as optimizer:
        assert np.array_equal(optimizer.pending, pending)
        for genome in [*pending, *optimizer.ask(32)]:
            optimizer.tell(genome, rosenbrock(genome))
    with sk.Optimizer(SPACE, **options) as optimizer:
        assert (optimizer.result.evaluations, optimizer.result.concurrency) == (19 + 2 + 32, 32)
