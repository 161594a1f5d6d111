"""The failure monitor stops a broken run, and tolerates failures that depend on the genome."""

import itertools
import math
import time
import zlib

import pytest

import skerry as sk

SPACE = sk.Reals(0, 1, size=4)


def minimize_inline(fitness, space=SPACE, **options):
    defaults = {"seed": 1, "workers": 0, "evaluations": 2000}
    return sk.minimize(fitness, space, **defaults | options)


def fail_outside_corner(x):
    if x[0] < 0.95:
        raise RuntimeError("the solver diverged")
    return float(((x - 0.98) ** 2).sum())


@pytest.mark.parametrize(
    "options",
    [
        {"algorithm": sk.Portfolio()},
        {"algorithm": sk.CMAES()},
        {"algorithm": sk.GA(), "asynchronous": True},
        {"algorithm": sk.Portfolio(), "islands": 6},
        {"algorithm": sk.LSHADE(), "constraints": lambda x: x[1] - 0.99},
        {"vectorized": True, "population": 80},
    ],
    ids=["portfolio", "cmaes", "asynchronous", "islands", "constraints", "vectorized"],
)
def test_run_continues_if_five_percent_of_the_space_succeeds(options):
    def compute_batch(genomes):
        return [fail_outside_corner(genome) for genome in genomes]

    fitness = compute_batch if "vectorized" in options else fail_outside_corner
    for seed in range(8):
        result = minimize_inline(fitness, **options | {"evaluations": 400, "seed": seed})
        assert result.evaluations == 400
        assert result.best.fitness == fail_outside_corner(result.best.genome)


def test_long_failure_sequences_are_not_classified_as_an_outage():
    def compute_fitness(bits):
        is_successful = zlib.crc32(bits.tobytes()) % 20 == 0
        return bits.sum() if is_successful else math.nan

    algorithm = sk.GA(mutation=sk.BitFlip(0.5))
    result = minimize_inline(compute_fitness, sk.Bits(64), algorithm=algorithm, evaluations=20_000)
    assert result.evaluations == 20_000
    assert result.failures > 18_000


@pytest.mark.parametrize("constraints", [None, lambda x: x[0] - 0.5], ids=["none", "function"])
@pytest.mark.parametrize(("error_type", "max_call_count"), [(NameError, 10), (OSError, 150)])
def test_fitness_that_always_raises_stops_the_run(constraints, error_type, max_call_count):
    calls = []

    def compute_fitness(x):
        calls.append(x)
        raise error_type("broken everywhere")

    with pytest.raises(sk.FitnessError, match="broken everywhere"):
        minimize_inline(compute_fitness, constraints=constraints)
    assert len(calls) <= max_call_count


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"islands": 5},
        {"asynchronous": True, "algorithm": sk.DE()},
        {"constraints": lambda x: x[0] - 0.5},
    ],
    ids=["default", "islands", "asynchronous", "constraints"],
)
def test_outage_stops_the_run_and_a_resume_continues_it(options, tmp_path):
    call_counter = itertools.count()
    is_outage_over = False

    def compute_fitness(x):
        time.sleep(0.0012)
        if next(call_counter) >= 100 and not is_outage_over:
            raise OSError("license server unavailable")
        return float((x - 0.3) @ (x - 0.4).cumsum())

    options = options | {"evaluations": 400, "population": 20, "store": tmp_path / "run.db"}
    with pytest.raises(sk.FitnessError, match="license server") as exc_info:
        minimize_inline(compute_fitness, **options)
    assert 20 <= exc_info.value.result.failures <= 30
    is_outage_over = True
    result = minimize_inline(compute_fitness, **options)
    assert (result.evaluations, result.failures) == (400, 0)
    if "asynchronous" not in options:
        uninterrupted = minimize_inline(compute_fitness, **options | {"store": None})
        assert result.history == uninterrupted.history


@pytest.mark.parametrize(
    ("limit", "message"),
    [(1, "its only evaluation"), (3, "in 3 evaluations"), (400, "in 400 evaluations")],
)
def test_max_consecutive_failures_counts_over_all_islands(limit, message):
    with pytest.raises(sk.FitnessError, match=message):
        minimize_inline(lambda x: math.nan, islands=4, population=8, max_consecutive_failures=limit)


def test_max_consecutive_failures_applies_after_a_success():
    with pytest.raises(sk.FitnessError, match="diverged"):
        minimize_inline(
            fail_outside_corner, initial=[[1] * 4], population=100, max_consecutive_failures=5
        )
