"""Reevaluation of a noisy fitness, whether the noise is declared or detected."""

import collections
import itertools
import random
import time

import numpy as np
import pytest

import skerry as sk

SPACE = sk.Reals(-3, 3, size=2)


def minimize_inline(fitness, space=SPACE, **options):
    return sk.minimize(fitness, space, **{"seed": 1, "workers": 0} | options)


@pytest.mark.parametrize(
    "options",
    [
        {"algorithm": sk.Portfolio()},
        {"algorithm": sk.DE(), "asynchronous": True},
        {"algorithm": sk.Portfolio(), "islands": 3},
    ],
    ids=["portfolio", "asynchronous", "islands"],
)
def test_undeclared_noise_is_reported_as_an_unbiased_mean(options):
    generator = random.Random(0)
    errors = []
    for seed in range(12):
        result = minimize_inline(
            lambda x: x @ x + generator.gauss(0, 1), evaluations=300, **options | {"seed": seed}
        )
        best = result.best
        assert (result.evaluations, best.sample_count) == (300, 16)
        assert 0.1 < best.standard_error < 0.45
        errors.append(best.fitness - best.genome @ best.genome)
    assert abs(np.mean(errors)) < 0.25  # the best single sample is about 2.5 too low


def test_cache_is_bypassed_once_noise_is_detected():
    generator = np.random.default_rng(0)
    call_counts = collections.Counter()

    def compute_fitness(bits):
        time.sleep(0.0012)
        call_counts[bits.tobytes()] += 1
        return bits.sum() + generator.normal()

    result = minimize_inline(compute_fitness, sk.Bits(4), evaluations=300)
    assert call_counts.total() > 270
    assert result.reused < 30


@pytest.mark.parametrize("noisy", [False, True])
@pytest.mark.parametrize("outlier_call", [2, 5, 70])
def test_outlier_neither_reaches_the_target_nor_becomes_the_best(noisy, outlier_call):
    call_counter = itertools.count(1)

    def compute_fitness(x):
        return -1.0 if next(call_counter) == outlier_call else 10 + x @ x

    options = {"algorithm": sk.CMAES() if noisy else sk.Portfolio(), "noisy": noisy}
    result = minimize_inline(compute_fitness, target=0, evaluations=200, **options)
    assert (result.stopped, result.evaluations) == ("evaluations", 200)
    assert result.best.fitness == pytest.approx(10 + result.best.genome @ result.best.genome)


@pytest.mark.parametrize("asynchronous", [False, True])
def test_noisy_run_reports_an_unbiased_mean_within_the_budget(asynchronous):
    calls = []
    errors = []

    def compute_fitness(x, rng):
        calls.append(1)
        return x @ x + rng.normal()

    algorithm = sk.DE() if asynchronous else sk.CMAES()
    for seed in range(12):
        options = {"asynchronous": asynchronous, "seed": seed, "evaluations": 600}
        result = minimize_inline(compute_fitness, algorithm=algorithm, noisy=True, **options)
        true_fitness = result.best.genome @ result.best.genome
        errors.append(result.best.fitness - true_fitness)
        assert result.evaluations == 600
        assert true_fitness < 1.5
    assert len(calls) == 12 * 600
    assert abs(np.mean(errors)) < 0.25  # the best single sample is about 3 too low


def test_noisy_run_compares_the_target_with_a_sample_mean():
    result = minimize_inline(
        lambda x, rng: x @ x + rng.normal(0, 0.5), target=0.3, evaluations=5000
    )
    assert (result.stopped, result.best.sample_count) == ("target", 16)
    assert result.best.fitness <= 0.3
    assert result.best.genome @ result.best.genome < 0.7


def test_undeclared_outlier_does_not_trigger_the_stall_limit():
    call_counter = itertools.count(1)

    def compute_fitness(x):
        return -1.0 if next(call_counter) == 5 else 10 + x @ x

    options = {"algorithm": sk.DE(), "population": 20, "patience": 8, "generations": 30}
    assert minimize_inline(compute_fitness, sk.Reals(-5, 5, 8), **options).stopped == "generations"


@pytest.mark.parametrize("asynchronous", [False, True])
def test_interrupted_noisy_run_reports_an_unselected_sample(asynchronous):
    errors = []
    for seed in range(20):
        call_counter = itertools.count()

        def compute_fitness(x, rng, call_counter=call_counter):
            if next(call_counter) == 250:
                raise KeyboardInterrupt
            return x @ x + rng.normal()

        with pytest.raises(KeyboardInterrupt) as exc_info:
            minimize_inline(
                compute_fitness, noisy=True, asynchronous=asynchronous, population=8, seed=seed
            )
        best = exc_info.value.result.best
        errors.append(best.fitness - best.genome @ best.genome)
    assert abs(np.mean(errors)) < 0.6


def test_samples_are_stored_and_detected_noise_survives_a_resume(tmp_path):
    generator = np.random.default_rng(0)
    store = tmp_path / "run.db"

    def compute_fitness(x):
        time.sleep(0.0012)
        return x @ x + generator.normal()

    minimize_inline(compute_fitness, algorithm=sk.Portfolio(), evaluations=100, store=store)
    result = minimize_inline(
        compute_fitness, algorithm=sk.Portfolio(), evaluations=200, store=store
    )
    stored = sk.load(store).to_dict()["best"]
    assert stored == result.to_dict()["best"]
    assert stored["sample_count"] == 16
    assert len(sk.export(store)) + result.reused == 200


def test_deterministic_fitness_is_reevaluated_only_if_not_provably_pure(tmp_path):
    calls = []
    offset_file = tmp_path / "offset"
    offset_file.write_text("1")

    def add_constant_offset(x):
        calls.append(x)
        return x @ x + 1

    def add_offset_from_file(x):
        calls.append(x)
        return x @ x + int(offset_file.read_text())

    options = {"algorithm": sk.DE(), "evaluations": 1000}
    pure = minimize_inline(add_constant_offset, **options)
    assert len(calls) + pure.reused == 1000
    calls.clear()
    verified = minimize_inline(add_offset_from_file, **options)
    assert 1000 < len(calls) + verified.reused <= 1004
    assert verified.history == pure.history
    assert (verified.best.sample_count, verified.best.standard_error) == (1, None)


def test_noisy_optimizer_reports_the_mean_of_repeated_samples(tmp_path):
    with sk.Optimizer(SPACE, noisy=True, store=tmp_path / "run.db") as optimizer:
        for genome, samples in [([0, 0], [-9, 5, 6]), ([1, 1], [2, 1, 3]), ([2, 2], [1.9])]:
            for sample in samples:
                optimizer.tell(genome, sample)
    with sk.Optimizer(SPACE, noisy=True, store=tmp_path / "run.db") as optimizer:
        best = optimizer.result.best
    assert (best.genome.tolist(), best.fitness, best.sample_count) == ([1, 1], 2, 2)


@pytest.mark.parametrize("options", [{}, {"seconds": 60}, {"islands": 2}], ids=str)
def test_run_stops_when_a_small_space_is_exhausted(options):
    calls = []

    def compute_fitness(x):
        calls.append(x)
        return x.sum()

    result = minimize_inline(compute_fitness, sk.Integers(0, [2, 3]), **options)
    assert (result.stopped, len(calls), result.generations) == ("exhausted", 12, 0)


def test_outage_during_the_last_generation_ends_the_run():
    for first_failing_call in range(140, 150):
        call_counter = itertools.count()

        def compute_fitness(
            x, rng, call_counter=call_counter, first_failing_call=first_failing_call
        ):
            if next(call_counter) >= first_failing_call:
                raise OSError("outage")
            return x @ x + rng.normal()

        try:
            result = minimize_inline(compute_fitness, evaluations=200, population=24)
        except sk.FitnessError as error:
            result = error.result
        assert result.failures >= 18


def test_asynchronous_run_terminates_despite_rejected_target_candidates():
    options = {"asynchronous": True, "algorithm": sk.DE(), "population": 8, "generations": 5}
    for seed in range(5):
        result = minimize_inline(lambda x, rng: rng.normal(), target=-1.5, seed=seed, **options)
        assert result.stopped == "generations"


def test_noise_detected_at_the_end_is_measured_by_new_samples():
    call_counter = itertools.count()

    def compute_fitness(x):
        time.sleep(0.0012)
        return x @ x + next(call_counter) / 1000

    result = minimize_inline(compute_fitness, evaluations=10, population=10, algorithm=sk.DE())
    assert (result.evaluations, result.reused, result.best.sample_count) == (10, 0, 4)
