"""The default algorithm enumerates a space that the budget covers."""

import functools
import itertools

import numpy as np
import pandas as pd
import pytest

import skerry as sk
from skerry.api.builder import parse_space
from skerry.shared.spaces.grids import enumerate_genomes

SPACE = {
    "degree": sk.Integer(1, 4, log=True, active_if={"kernel": "poly"}),
    "model": sk.Choice("svm", "tree", "mean"),
    "kernel": sk.Choice("linear", "poly", active_if={"model": "svm"}),
    "depth": sk.Ordinal(2, 4, 8, active_if={"model": "tree"}),
    "rate": sk.Real(0.1, 0.3, step=0.1),
}
GENOME_COUNT = (1 + 4 + 3 + 1) * 3
BEST = {"model": "tree", "depth": 8, "rate": 0.3}
OPTIONS = {"workers": 0, "progress": False, "seed": 0}


def compute_score(genome):
    return genome.get("depth", 0) + genome.get("degree", 0) + genome["rate"]


def run_recorded(**options):
    """Return the result, and the text of each genome that the fitness function received."""
    calls = []
    result = sk.maximize(
        lambda genome: calls.append(repr(genome)) or compute_score(genome),
        SPACE,
        **OPTIONS | options,
    )
    return result, calls


@pytest.mark.parametrize(
    "space",
    [
        SPACE,
        sk.Bits(5),
        sk.Integers([-1, 3, 0], [1, 3, 4]),
        sk.Permutation(4),
        {
            "constant": sk.Real(0.3, 0.3, log=True),
            "constants": sk.Reals(0.5, 0.5, 2),
            "n": sk.Integer(0, 2),
            "order": sk.Permutation(3, active_if={"n": 0}),
            "mask": sk.Bits(2, active_if={"n": [0, 1]}),
            "levels": sk.Integers(-1, 1, 2, active_if={"n": 2}),
        },
    ],
)
def test_enumerate_genomes_lists_each_genome_once(space):
    space = parse_space(space)
    genomes = enumerate_genomes(space)
    decoded = space.decode(genomes)
    assert len(genomes) == len(set(map(repr, decoded))) == space.get_cardinality()
    keys = list(map(space.get_cache_key, genomes))
    assert list(map(space.get_cache_key, space.encode(decoded))) == keys


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"evaluations": GENOME_COUNT},
        {"evaluations": 500, "concurrency": 4},
        {"evaluations": 500, "concurrency": 64},
        {"evaluations": 500, "concurrency": 4, "asynchronous": True},
        {"evaluations": 500, "initial": [BEST, {"model": "mean", "rate": 0.1}]},
        {"evaluations": 500, "initial": [BEST], "asynchronous": True},
    ],
    ids=str,
)
def test_default_evaluates_each_genome_once(options):
    result, calls = run_recorded(**options)
    assert (result.stopped, result.evaluations, result.reused) == ("exhausted", GENOME_COUNT, 0)
    assert len(set(calls)) == len(calls) == GENOME_COUNT
    assert result.best.genome == BEST


def test_grid_is_complete_with_repeated_initial_genomes():
    result, calls = run_recorded(evaluations=500, initial=[BEST, BEST])
    assert (result.stopped, len(set(calls))) == ("exhausted", GENOME_COUNT)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"evaluations": GENOME_COUNT - 1}, "evaluations"),
        ({"evaluations": 99, "target": 8}, "target"),
    ],
)
def test_default_searches_if_the_run_can_end_before_the_grid(options, reason):
    result, calls = run_recorded(**options)
    assert result.stopped == reason and len(set(calls)) < GENOME_COUNT


def test_grid_of_several_generations_with_vectorized_fitness():
    rows = []
    result = sk.maximize(
        lambda batch: rows.extend(map(bytes, batch)) or batch.sum(axis=1),
        sk.Bits(9),
        vectorized=True,
        evaluations=600,
        **OPTIONS,
    )
    assert (result.stopped, result.evaluations, len(set(rows))) == ("exhausted", 512, 512)
    assert result.best.fitness == 9


def test_grid_finds_the_whole_front_despite_failures():
    def compute_objectives(x):
        return {"a": x[0] + x[1], "b": np.nan if x[0] == 3 else x[1] - x[0]}

    objectives = {"a": "min", "b": "min"}
    result = sk.evolve(compute_objectives, sk.Integers(0, 11, 2), objectives=objectives, **OPTIONS)
    assert (result.stopped, result.evaluations, result.failures) == ("exhausted", 144, 12)
    assert sorted(result.front.genomes.tolist()) == [[x, 0] for x in range(12) if x != 3]


@pytest.mark.parametrize(("budget", "expected"), [(260, "exhausted"), (300, "evaluations")])
def test_grid_is_complete_if_the_fitness_proves_random(budget, expected):
    calls, rng = [], np.random.default_rng(0)
    result = sk.maximize(
        lambda x: calls.append(bytes(x)) or rng.random(), sk.Bits(8), evaluations=budget, **OPTIONS
    )
    assert (result.stopped, len(set(calls))) == (expected, 256)
    assert result.evaluations == budget


@pytest.mark.parametrize("resume_options", [{}, {"concurrency": 7}], ids=str)
@pytest.mark.parametrize("asynchronous", [False, True])
def test_grid_resumes_without_repeating_a_genome(tmp_path, asynchronous, resume_options):
    options = OPTIONS | {"store": tmp_path / "run.db", "asynchronous": asynchronous}
    space, counter = sk.Integers(0, 15, 2), itertools.count()
    first = sk.maximize(
        sum, space, evaluations=300, callback=lambda _: next(counter) > 0, **options
    )
    assert first.stopped == "callback" and first.evaluations < 256
    for _ in range(2):
        result = sk.maximize(sum, space, evaluations=300, **options | resume_options)
        assert (result.stopped, result.evaluations, result.reused) == ("exhausted", 256, 0)
    assert sk.load(tmp_path / "run.db").stopped == "exhausted"


def test_grid_skips_prior_evaluations():
    priors = pd.DataFrame({"n": [1, 2, 2], "fitness": [1, 2, 2]})
    result = sk.maximize(
        lambda genome: genome["n"],
        {"n": sk.Integer(1, 5)},
        evaluations=3,
        prior_evaluations=priors,
        **OPTIONS,
    )
    assert (result.stopped, result.evaluations, result.best.fitness) == ("exhausted", 3, 5)


@pytest.mark.parametrize("asynchronous", [False, True])
def test_grid_that_priors_cover_evaluates_nothing(tmp_path, asynchronous):
    first, _ = run_recorded()
    options = {"prior_evaluations": first, "asynchronous": asynchronous, "evaluations": 9}
    result, calls = run_recorded(**options)
    assert calls == []
    run = functools.partial(sk.maximize, compute_score, SPACE, store=tmp_path / "run.db")
    results = [result, run(**options | OPTIONS), run(**options | OPTIONS)]
    for result in (*results, sk.load(tmp_path / "run.db")):
        assert (result.stopped, result.evaluations, result.best.genome) == ("exhausted", 0, BEST)
        assert [row.best for row in result.history] == [result.best.fitness]
        assert len(result.population) == GENOME_COUNT
