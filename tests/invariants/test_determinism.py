"""A seed determines the result, at any worker count and through worker failures.

The tests use real Ray workers. The fitness is a floating-point matrix product, whose last bits
reveal any change in the batch boundaries.
"""

import itertools
import os
import random
import signal
import traceback

import numpy as np
import pytest

import skerry as sk

GENE_COUNT = 90
WEIGHTS = np.random.default_rng(0).normal(size=GENE_COUNT)
BITS = sk.Bits(GENE_COUNT)
REALS = sk.Reals(-1, 1, GENE_COUNT)
SPACES = [BITS, REALS, sk.Integers(-9, 9, GENE_COUNT), sk.Permutation(GENE_COUNT)]


def compute_fitness(genomes):
    return genomes @ WEIGHTS


def create_crashing_fitness(crash_marker):
    """Return `compute_fitness`, except that the first worker to reach its 12th call is killed."""
    calls = []

    def compute_fitness_or_crash(genomes):
        calls.append(1)
        if len(calls) == 12 and not crash_marker.exists():
            crash_marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return compute_fitness(genomes)

    return compute_fitness_or_crash


def run_and_fingerprint(fitness, space, **options):
    """Run with a fixed seed, and return the bytes of the result's arrays and its history."""
    defaults = {"islands": sk.Islands(3, every=4), "population": 150, "evaluations": 6001}
    result = sk.maximize(fitness, space, seed=11, **defaults | options)
    assert result.failures == 0
    population = result.population
    arrays = [result.best.genome, population.genomes, population.fitness, population.islands]
    return [array.tobytes() for array in arrays], result.history


def get_global_random_states():
    return random.getstate(), repr(np.random.get_state())  # noqa: NPY002


@pytest.mark.parametrize("vectorized", [True, False])
@pytest.mark.parametrize(
    ("workers", "space"),
    [*itertools.product(["auto", 2], SPACES), (1, REALS), (3, REALS), (3, BITS)],
    ids=repr,
)
def test_result_is_independent_of_worker_count_and_offloading(space, vectorized, workers):
    expected = run_and_fingerprint(compute_fitness, space, vectorized=vectorized, workers=0)
    for leases in (True, False):
        options = {"vectorized": vectorized, "workers": workers, "leases": leases}
        assert run_and_fingerprint(compute_fitness, space, **options) == expected, options


@pytest.mark.parametrize("space", SPACES, ids=repr)
@pytest.mark.parametrize("leases", [True, False])
def test_result_is_unchanged_by_worker_crash(space, leases, tmp_path):
    crash_marker = tmp_path / "crashed"
    fitness = create_crashing_fitness(crash_marker)
    actual = run_and_fingerprint(fitness, space, vectorized=True, workers=2, leases=leases)
    assert crash_marker.exists()
    assert actual == run_and_fingerprint(compute_fitness, space, vectorized=True, workers=0)


def test_result_is_unchanged_by_worker_crash_in_a_segment(tmp_path):
    def compute_fitness_or_crash(genomes):
        callers = {frame.name for frame in traceback.extract_stack()}
        if "run_segment" in callers and not (tmp_path / "crashed").exists():
            calls.append(1)
            if len(calls) == 6:  # after a migration, unless this worker has several islands
                (tmp_path / "crashed").touch()
                os.kill(os.getpid(), signal.SIGKILL)
        return compute_fitness(genomes)

    calls = []
    options = {"islands": sk.Islands(2, every=4), "evaluations": 60_000, "vectorized": True}
    actual = run_and_fingerprint(compute_fitness_or_crash, REALS, workers=2, **options)
    assert (tmp_path / "crashed").exists()
    assert actual == run_and_fingerprint(compute_fitness, REALS, workers=0, **options)


def test_result_is_unchanged_by_crash_of_the_only_worker(tmp_path):
    crash_marker = tmp_path / "crashed"
    actual = run_and_fingerprint(create_crashing_fitness(crash_marker), BITS, workers=1)
    assert crash_marker.exists()
    assert actual == run_and_fingerprint(compute_fitness, BITS, workers=0)


def test_result_with_random_user_functions_is_independent_of_worker_count():
    def compute_noisy_fitness(genome, rng):
        return compute_fitness(genome) + rng.normal()

    algorithm = sk.GA(
        crossover=lambda first, second, rng: rng.permuted([first, second], axis=0),
        mutation=lambda genome, rng: genome + rng.normal(0, 0.1, GENE_COUNT),
        repair=lambda genome, rng: genome * rng.uniform(0.9, 1),
    )
    expected = run_and_fingerprint(compute_noisy_fitness, REALS, algorithm=algorithm, workers=0)
    actual = run_and_fingerprint(compute_noisy_fitness, REALS, algorithm=algorithm, workers=2)
    assert actual == expected


@pytest.mark.parametrize("islands", [1, 3])
def test_result_is_unchanged_by_callback(islands):
    actual = run_and_fingerprint(compute_fitness, REALS, islands=islands, callback=lambda _: None)
    assert actual == run_and_fingerprint(compute_fitness, REALS, islands=islands)


def test_generated_seed_reproduces_run_and_leaves_global_generators_unchanged():
    expected_states = get_global_random_states()
    first = sk.maximize(compute_fitness, BITS, generations=3, workers=2)
    second = sk.maximize(compute_fitness, BITS, generations=3, workers=0)
    assert get_global_random_states() == expected_states
    assert first.history != second.history

    reproduced = sk.maximize(compute_fitness, BITS, generations=3, seed=first.seed)
    assert reproduced.history == first.history


@pytest.mark.parametrize("leases", [True, False])
def test_tree_result_is_unchanged_by_worker_crash(leases, tmp_path):
    space = sk.Trees([np.add, np.multiply, np.sin], ["x"], constants=(-1.0, 1.0), max_size=20)

    def evolve_trees(score_outputs, **options):
        result = sk.maximize(
            lambda program: score_outputs(program(WEIGHTS) + WEIGHTS),
            space,
            islands=sk.Islands(2, every=3),
            population=90,
            generations=9,
            seed=5,
            **options,
        )
        return [str(genome) for genome in result.population.genomes], result.history

    crash_marker = tmp_path / "crashed"
    actual = evolve_trees(create_crashing_fitness(crash_marker), workers=2, leases=leases)
    assert crash_marker.exists()
    assert actual == evolve_trees(compute_fitness, workers=0)
