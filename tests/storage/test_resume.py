"""Resuming inline runs from real SQLite files. A raised `KeyboardInterrupt` simulates a signal."""

import contextlib
import sqlite3
import threading
import time

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import skerry as sk
from skerry.coordinator.engine.evaluation_log import MAX_LOGGED_EVALUATIONS
from skerry.storage import checkpoint_manager

REALS = sk.Reals(-1, 1, size=5)
MIXED_SPACE = {
    "rate": sk.Real(1e-4, 1, log=True),
    "n": sk.Integer(1, 9),
    "label": sk.Choice(["=a", None]),
}
EXPENSIVE_DELAY = 0.0012
"""Seconds. Evaluations that take more than 1 ms are stored individually."""


class RecordingFitness:
    """A fitness function that records the genomes of its calls in `calls`.

    Args:
        interrupt_after: The number of calls after which it raises `KeyboardInterrupt`.
        delay: The duration of a call, in seconds.
        shift: A constant that is added to the fitness.
        failing_calls: The calls that raise an error, counted from 1.
    """

    def __init__(
        self, interrupt_after=None, delay=EXPENSIVE_DELAY, shift=0.0, failing_calls=range(0)
    ):
        self.calls = []
        self.interrupt_after = interrupt_after
        self.delay = delay
        self.shift = shift
        self.failing_calls = failing_calls

    def __call__(self, genome):
        if len(self.calls) == self.interrupt_after:
            raise KeyboardInterrupt
        self.calls.append(str(genome))
        if self.delay:
            time.sleep(self.delay)
        if len(self.calls) in self.failing_calls:
            raise OSError("the license server is down")
        values = [genome["rate"], genome["n"]] if isinstance(genome, dict) else genome
        return {"fitness": np.sin(1.7 + np.cumsum(values)).sum() + self.shift, "first": values[0]}


@pytest.fixture
def store(tmp_path):
    return tmp_path / "run.db"


def run_search(fitness, space=REALS, **options):
    defaults = {"seed": 4, "population": 8, "evaluations": 100, "workers": 0}
    return sk.minimize(fitness, space, **defaults | options)


def get_result_fingerprint(result):
    """Return the parts of `result` that must be equal with and without a resume."""
    best, population = result.best, result.population
    counts = result.evaluations, result.generations, result.failures, result.stopped
    genomes = str(best.genome), best.extras, list(map(str, population.genomes))
    return genomes, best.fitness, population.fitness.tolist(), result.history, counts


def assert_same_result(actual, expected):
    assert get_result_fingerprint(actual) == get_result_fingerprint(expected)


@settings(max_examples=10)
@given(
    st.sampled_from([REALS, MIXED_SPACE, sk.Bits(20), sk.Permutation(8)]),
    st.sampled_from([1, sk.Islands(3, every=2)]),
    st.sampled_from([0, EXPENSIVE_DELAY]),
    st.booleans(),
    st.lists(st.integers(1, 25), min_size=1, max_size=2),
)
def test_resume_after_interrupt_gives_same_result_without_repeating_evaluations(
    tmp_path_factory, space, islands, delay, noisy, interrupt_counts
):
    options = {"space": space, "islands": islands, "noisy": noisy, "evaluations": 130}
    store = tmp_path_factory.mktemp("run") / "run.db"
    uninterrupted = RecordingFitness(delay=delay)
    expected = run_search(uninterrupted, **options)
    attempts = [RecordingFitness(count, delay) for count in [*interrupt_counts, None]]
    for fitness in attempts[:-1]:
        with pytest.raises(KeyboardInterrupt):
            run_search(fitness, store=store, **options)
    assert_same_result(run_search(attempts[-1], store=store, **options), expected)
    assert_same_result(sk.load(store), expected)
    if delay:  # apart from a verification call, only an unfinished task of 5 ms is repeated
        call_count = sum(len(fitness.calls) for fitness in attempts)
        assert call_count <= len(uninterrupted.calls) + 5 * len(interrupt_counts)


@pytest.mark.parametrize("islands", [1, sk.Islands(2, every=3)])
@pytest.mark.parametrize(
    "termination", [{"evaluations": 53}, {"generations": 4}, {"seconds": 0.05}]
)
def test_resume_of_finished_run_equals_one_long_run(store, islands, termination):
    first, second, uninterrupted = RecordingFitness(), RecordingFitness(), RecordingFitness()
    run_search(first, store=store, islands=islands, **{"evaluations": None} | termination)
    extended = run_search(
        second, store=store, islands=islands, evaluations=150, seed=None, population=None
    )
    assert_same_result(extended, run_search(uninterrupted, islands=islands, evaluations=150))
    assert sorted(first.calls + second.calls) == sorted(uninterrupted.calls)


@pytest.mark.parametrize("asynchronous", [False, True])
def test_resume_of_noisy_run_uses_exact_budget(store, asynchronous):
    fitness = RecordingFitness()
    for budget in (200, 210, 250, 250):
        result = run_search(
            fitness, store=store, noisy=True, evaluations=budget, asynchronous=asynchronous
        )
        assert result.evaluations == len(fitness.calls) == budget


def test_resume_rejects_edited_script_of_noisy_command(store, write_file):
    script = write_file("p.sh", "echo $1")
    command = sk.Command(["sh", script, "{{0}}"])
    run_search(command, store=store, noisy=True, evaluations=10)
    script.write_text("echo 1")
    with pytest.raises(sk.InputError, match=r"the file \S*p.sh is not the same"):
        run_search(command, store=store, noisy=True)


def test_resume_accepts_store_inside_command_directory(store, write_file):
    write_file("p.sh", "test ! -e run.db && echo $1")
    for budget in (10, 20):
        command = sk.Command(["sh", "p.sh", "{{0}}"], folder=store.parent)
        assert not run_search(command, store=store, noisy=True, evaluations=budget).failures


def test_resume_of_finished_run_evaluates_nothing(store):
    expected, fitness = run_search(RecordingFitness(), store=store), RecordingFitness()
    assert_same_result(run_search(fitness, store=store), expected)
    assert fitness.calls == []


def test_store_of_inexpensive_run_holds_only_checkpoints(store):
    result = run_search(lambda x: x @ x, store=store, evaluations=50_000)
    # Each of the two checkpoints holds the log, whose rows have a genome and a score.
    log_bytes = MAX_LOGGED_EVALUATIONS * (result.best.genome.nbytes + 3 * 8)
    # A call during which the system pauses the process counts as expensive, and is stored too.
    with contextlib.closing(sqlite3.connect(store)) as database:
        (row_count,) = database.execute("SELECT count(*) FROM evaluations").fetchone()
    assert row_count < 0.05 * result.evaluations
    assert store.stat().st_size < 400_000 + 2 * log_bytes + 200 * row_count


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"space": sk.Reals(-1, 2, size=5)}, "space: high: it was 1.0, and is now 2.0"),
        (
            {"algorithm": sk.GA(elites=2)},
            r"algorithm: it was 'Portfolio\(\)', and is now 'GA\(elites=2\)'",
        ),
        ({"seed": 5}, "seed: it was 4"),
        (
            {"fitness": RecordingFitness(shift=1e-6)},
            "the value of `fitness > self.shift` is not the same",
        ),
        ({"fitness": lambda x: 1 / 0}, "the code of `fitness` is not the same"),
    ],
)
@pytest.mark.parametrize("delay", [0, EXPENSIVE_DELAY])
def test_resume_rejects_change_without_modifying_store(store, change, message, delay):
    run_search(RecordingFitness(delay=delay), store=store, evaluations=30)
    before = store.read_bytes()
    with pytest.raises(sk.SkerryError, match=message):
        run_search(**{"fitness": RecordingFitness(), "store": store} | change)
    assert store.read_bytes() == before


@pytest.mark.parametrize("changed", ["b", "limit"])
def test_resume_rejects_change_to_any_objective_or_constrained_value(store, changed):
    def run_with(overrides):
        return sk.evolve(
            lambda x: {"a": x[0], "b": x[1], "limit": 5 + x[2]} | overrides,
            REALS,
            objectives={"a": "min", "b": "max"},
            constraints={"limit": {"max": 0}},
            generations=2,
            store=store,
        )

    run_with({})
    with pytest.raises(sk.InputError, match="has changed"):
        run_with({changed: 77})


def test_accept_changes_persists_across_resumes(store):
    run_search(RecordingFitness(), store=store, evaluations=30)
    run_search(RecordingFitness(shift=1), store=store, evaluations=60, accept_changes=True)
    assert run_search(RecordingFitness(shift=1), store=store).evaluations == 100


def test_resume_with_rng_parameter_equals_one_long_run(store):
    def compute_noisy_fitness(genome, rng):
        time.sleep(EXPENSIVE_DELAY)
        return genome.sum() + rng.normal()

    run_search(compute_noisy_fitness, store=store, evaluations=30)
    assert_same_result(
        run_search(compute_noisy_fitness, store=store), run_search(compute_noisy_fitness)
    )


def test_resume_after_outage_equals_uninterrupted_run(store):
    with pytest.raises(sk.FitnessError, match="license server"):
        run_search(RecordingFitness(failing_calls=range(36, 999)), store=store)
    assert_same_result(run_search(RecordingFitness(), store=store), run_search(RecordingFitness()))


@pytest.mark.parametrize("asynchronous", [False, True])
def test_retry_failed_evaluates_only_failed_genomes(store, asynchronous):
    first, second = RecordingFitness(failing_calls=range(20, 25)), RecordingFitness()
    assert run_search(first, store=store, asynchronous=asynchronous).failure_counts == {"raised": 5}
    result = run_search(second, store=store, retry_failed=True, asynchronous=asynchronous)
    assert (result.failures, result.evaluations, sk.load(store).failures) == (0, 100, 0)
    assert second.calls == first.calls[19:24]


def test_resume_accepts_fixed_function_after_only_failures(store):
    with pytest.raises(sk.FitnessError):
        run_search(RecordingFitness(failing_calls=range(999)), store=store)
    assert_same_result(run_search(RecordingFitness(), store=store), run_search(RecordingFitness()))


def test_resume_of_asynchronous_run_keeps_all_evaluations(store):
    options = {"store": store, "asynchronous": True, "islands": 2}
    first, second = RecordingFitness(45), RecordingFitness()
    with pytest.raises(KeyboardInterrupt) as interruption:
        run_search(first, **options)
    partial_result = interruption.value.result
    assert partial_result.evaluations - partial_result.reused == 45
    result, table = run_search(second, **options), sk.export(store)
    assert result.evaluations == len(table) + result.reused == 100
    assert not set(first.calls) & set(second.calls)
    assert result.best.fitness == table.fitness.min()


def test_store_of_active_run_is_readable_and_locked(store):
    observed = []

    def read_store(result):
        if result.generations == 2:
            while len(sk.export(store)) < result.evaluations:  # the writer is asynchronous
                time.sleep(0.05)
            observed.extend([sk.load(store), sk.export(store)])
            with pytest.raises(sk.StoreError, match="another run"):
                run_search(RecordingFitness(), MIXED_SPACE, store=store)

    run_search(RecordingFitness(), MIXED_SPACE, store=store, callback=read_store)
    live, table = observed
    assert live.stopped is None and 20 < live.evaluations == len(table) <= 24
    assert list(table)[:6] == ["rate", "n", "label", "fitness", "status", "island"]
    assert (table["first"] == table.rate).all() and (table.seconds > 0.001).all()
    assert live.best.genome["rate"] == table.rate[table.fitness.idxmin()]


def test_store_limits_total_size_of_large_genomes(store, monkeypatch):
    monkeypatch.setattr(checkpoint_manager, "MAX_LARGE_GENOME_TOTAL_BYTES", 10 * 80_000)
    monkeypatch.setattr(checkpoint_manager, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(checkpoint_manager, "CHECKPOINT_TIME_FRACTION", 100)
    space, fitness = sk.Reals(0, 1, size=10_000), RecordingFitness(delay=0.004)
    run_search(fitness, space, store=store, evaluations=400, callback=lambda _: None)
    assert store.stat().st_size < 400 * 80_000 / 3
    assert sk.export(store).fitness.count() == len(fitness.calls)


def test_store_keeps_large_genomes_of_slow_evaluations(store, monkeypatch):
    monkeypatch.setattr(checkpoint_manager, "MAX_LARGE_GENOME_TOTAL_BYTES", 0)
    run_search(RecordingFitness(delay=0.01), sk.Reals(0, 1, size=900), store=store, evaluations=40)
    assert sk.export(store).x0.count() == 40


def test_store_returns_programs_as_text(store):
    space = sk.Trees([np.add, np.sin], ["x"], constants=(-1.0, 1.0), max_size=9)

    def fitness(program):
        time.sleep(EXPENSIVE_DELAY)
        return abs(program(0.3) - 2)

    run_search(fitness, space, store=store, evaluations=40)
    result = run_search(fitness, space, store=store)
    assert_same_result(result, run_search(fitness, space))
    assert_same_result(result, sk.load(store))
    assert sk.export(store).genome.is_unique


def test_store_reports_full_disk_and_remains_resumable(store, run_script):
    # The limit follows a finished run, because timing decides what is written just before it.
    program = f"""
        import os, resource, signal, time, skerry as sk
        store = {str(store)!r}
        def run_stored(evaluations):
            fitness = lambda x: time.sleep(0.0012) or x.sum()
            options = dict(store=store, seed=1, workers=0, population=20, evaluations=evaluations)
            return sk.minimize(fitness, sk.Reals(0, 1, 50), algorithm=sk.DE(), **options)
        run_stored(100)
        stored = sk.export(store)
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        size_limit = os.path.getsize(store) + 20_000
        resource.setrlimit(resource.RLIMIT_FSIZE, (size_limit, resource.RLIM_INFINITY))
        try:
            run_stored(600)
        except sk.StoreError as error:
            print(error, error.result.evaluations >= 100)
        resource.setrlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        table = sk.export(store)
        print(len(stored), table[:100].equals(stored), len(table) < 600)
        print(run_stored(600).evaluations)
        """
    assert run_script(program).stdout.endswith("intact True\n100 True True\n600\n")


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda data: data[: len(data) // 2], "damaged"),
        (lambda data: data[:8192] + bytes(4096) + data[12288:], "damaged"),
        (lambda data: data.replace(b"\x93NUMPY", b"\x93NUMPX"), "damaged"),
        (lambda data: b"a,b\n1,2\n" * 99, "not a skerry store"),
        (lambda data: data[:60] + (2).to_bytes(4) + data[64:], "later skerry"),
    ],
)
def test_resume_rejects_corrupt_or_foreign_file_without_modifying_it(store, corrupt, message):
    run_search(RecordingFitness(), store=store)
    corrupted = corrupt(store.read_bytes())
    store.write_bytes(corrupted)
    with pytest.raises(sk.StoreError, match=message):
        run_search(RecordingFitness(), store=store, evaluations=200)
    assert store.read_bytes() == corrupted
    assert not [thread for thread in threading.enumerate() if thread.name == "skerry store"]


def test_resume_rejects_database_of_another_application(store):
    sqlite3.connect(store).executescript("CREATE TABLE other_application (a)")
    with pytest.raises(sk.StoreError, match="not a skerry store"):
        run_search(RecordingFitness(), store=store)
