"""The guarantees and the run options hold under `Surrogate`, the default for small budgets.

Its models cost milliseconds per evaluation, so the budgets are small. The tests of each feature
repeat more cases with faster algorithms.
"""

import itertools
import random
import time

import numpy as np
import pytest

import skerry as sk

REALS = sk.Reals(-3, 3, 2)
MIXED = {"x": sk.Real(-3, 3), "y": sk.Integer(-3, 3)}
EXPENSIVE_DELAY = 0.0012
"""Seconds. Evaluations that take more than 1 ms are stored individually."""

CASES = {
    "reals": {},
    "dict": {"space": MIXED, "concurrency": 3},
    "objectives": {"objectives": {"cost": "min", "reach": "max"}},
    "constraints": {"constraints": [{"reach": {"max": 1}}, lambda x: x[0] - 2]},
    "noisy": {"noisy": True},
    "islands": {"islands": 2},
}


def compute_outputs(genome):
    x, y = genome.values() if isinstance(genome, dict) else genome
    return {"cost": abs(x - 1) + (y - x) ** 2, "reach": x + y}


def compute_cost(genome):
    return compute_outputs(genome)["cost"]


def run_default(fitness=compute_outputs, space=REALS, **options):
    defaults = {"objectives": {"cost": "min"}, "evaluations": 42, "concurrency": 4, "workers": 0}
    return sk.evolve(fitness, space, **{"seed": 1} | defaults | options)


def get_result_fingerprint(result):
    population = result.population
    return list(map(str, population.genomes)), population.fitness.tobytes(), result.history


@pytest.mark.parametrize("name", CASES)
def test_default_result_is_independent_of_workers_and_interrupts(name, tmp_path):
    calls = []

    def interrupt_once(genome):
        time.sleep(EXPENSIVE_DELAY)
        calls.append(genome)
        if len(calls) == 27:
            raise KeyboardInterrupt
        return compute_outputs(genome)

    expected = run_default(algorithm=sk.Surrogate(), workers=2, **CASES[name])
    with pytest.raises(KeyboardInterrupt):
        run_default(interrupt_once, store=tmp_path / "run.db", **CASES[name])
    resumed = run_default(interrupt_once, store=tmp_path / "run.db", **CASES[name])
    assert get_result_fingerprint(resumed) == get_result_fingerprint(expected)
    assert resumed.evaluations == 42
    assert len(calls) <= 42 + 5  # the interrupted task of 5 ms is repeated


def test_default_extension_keeps_the_history_and_repeats_no_evaluation(tmp_path):
    calls = []

    def compute_slowly(x):
        time.sleep(EXPENSIVE_DELAY)
        calls.append(x.tobytes())
        return compute_cost(x)

    first = run_default(compute_slowly, evaluations=22, store=tmp_path / "run.db")
    extended = run_default(compute_slowly, store=tmp_path / "run.db")
    assert extended.history[:5] == first.history[:5]
    assert extended.history.evaluations.tolist() == [*range(4, 42, 4), 42]
    assert len(calls) == len(set(calls)) == len(sk.export(tmp_path / "run.db")) == 42


@pytest.mark.parametrize(
    ("criterion", "is_met"),
    [
        ({"target": 0.5}, lambda result: result.best.fitness <= 0.5 < result.history[-2].best),
        # Three generations of 4 have at least 10 evaluations.
        ({"patience": 2}, lambda r: r.generations == r.history.best.argmin() + 2 * 3),
        ({"callback": lambda r: r.generations == 2}, lambda result: result.generations == 2),
    ],
    ids=["target", "patience", "callback"],
)
def test_default_meets_each_termination_criterion(criterion, is_met):
    result = run_default(lambda x: round(compute_cost(x), 1), evaluations=100, **criterion)
    assert result.stopped in criterion
    assert is_met(result)


@pytest.mark.parametrize("count", [1, 4])
def test_default_optimizer_continues_after_rounded_genomes(count):
    optimizer = sk.Optimizer(REALS, evaluations=40, concurrency=count, seed=1)
    proposed, told = set(), set()
    for _ in range(24 // count):
        for genome in optimizer.ask(count):
            proposed.add(tuple(genome))
            told.add(tuple(genome.round(2)))
            optimizer.tell(genome.round(2), compute_cost(genome.round(2)))
    assert len(proposed) == 24
    assert len(told) > 20
    assert set(map(tuple, optimizer.result.population.genomes)) <= told


@pytest.mark.parametrize("asynchronous", [False, True])
def test_default_islands_do_not_repeat_each_other(asynchronous):
    calls = []

    def evaluate(genome):
        calls.append(genome.tobytes())
        return compute_cost(genome)

    run_default(evaluate, sk.Integers(-20, 20, 2), islands=4, asynchronous=asynchronous)
    assert len(set(calls)) == 42


def test_default_islands_start_with_distinct_genomes():
    calls = set()

    def evaluate(genome):
        calls.add(genome.tobytes())
        return compute_cost(genome)

    run_default(evaluate, islands=4, concurrency=32, evaluations=32)
    assert len(calls) == 32


def test_default_with_generation_limit_evaluates_whole_populations():
    result = run_default(space=MIXED, evaluations=100, generations=3, concurrency=1)
    assert (result.stopped, result.generations) == ("generations", 3)
    assert result.evaluations > 20


@pytest.mark.parametrize("asynchronous", [False, True])
def test_default_evaluates_initial_genomes_first(asynchronous):
    calls = []
    initial = [[1.0, value] for value in np.linspace(-1, 1.5, 6).tolist()]
    result = run_default(
        lambda x: calls.append(x.tolist()) or compute_cost(x),
        initial=initial,
        evaluations=12,
        asynchronous=asynchronous,
    )
    assert calls[:6] == initial
    assert result.best.genome.tolist() == [1, 1]


@pytest.mark.parametrize("options", [{}, {"asynchronous": True}, {"islands": 2}], ids=str)
def test_default_stops_when_a_small_space_is_exhausted(options):
    calls = []
    space = sk.Integers(0, [2, 3])
    result = run_default(
        lambda x: calls.append(x) or time.sleep(EXPENSIVE_DELAY) or compute_cost(x),
        space,
        evaluations=200,
        seconds=600,  # without it, cache hits use the rest of the budget
        **options,
    )
    assert (result.stopped, len(calls), result.best.fitness) == ("exhausted", 12, 0)


@pytest.mark.parametrize("seed", range(2))
def test_default_continues_if_five_percent_of_the_space_succeeds(seed):
    result = run_default(
        lambda x: compute_cost(x) if x[0] > 2.7 else np.nan, evaluations=80, seed=seed
    )
    assert result.evaluations == 80
    assert result.best.fitness == compute_cost(result.best.genome)


@pytest.mark.parametrize("asynchronous", [False, True])
def test_default_repeats_the_failures_of_an_outage_on_resume(asynchronous, tmp_path):
    options = {"evaluations": 48, "asynchronous": asynchronous, "store": tmp_path / "run.db"}
    call_counter = itertools.count()
    is_outage_over = False

    def compute_with_outage(x):
        time.sleep(EXPENSIVE_DELAY)
        if next(call_counter) >= 14 and not is_outage_over:
            raise OSError("license server unavailable")
        return compute_cost(x)

    with pytest.raises(sk.FitnessError, match="license server"):
        run_default(compute_with_outage, **options)
    is_outage_over = True
    resumed = run_default(compute_with_outage, **options)
    assert (resumed.evaluations, resumed.failures) == (48, 0)
    if not asynchronous:
        assert resumed.history == run_default(evaluations=48).history


@pytest.mark.parametrize("asynchronous", [False, True])
@pytest.mark.parametrize("noisy", [False, True], ids=["detected", "declared"])
def test_default_reports_new_samples_of_a_noisy_fitness(noisy, asynchronous):
    generator, call_counter = random.Random(0), itertools.count()

    def compute_with_outlier(x):
        return -100 if next(call_counter) == 5 else compute_cost(x) + generator.gauss(0, 0.1)

    options = {"noisy": noisy, "asynchronous": asynchronous, "target": -50}
    result = run_default(compute_with_outlier, evaluations=60, **options)
    assert (result.stopped, result.evaluations) == ("evaluations", 60)
    assert result.best.sample_count > 1
    assert result.best.fitness == pytest.approx(compute_cost(result.best.genome), abs=0.2)
