"""More `initial` genomes than the default population of an algorithm holds."""

import numpy as np
import pytest

import skerry as sk

RNG = np.random.default_rng(0)
INTEGERS = sk.Integers(-30, 30, 10)
INTEGER_GENOMES = RNG.integers(-30, 31, (500, 10))


def compute_cost(genes):
    return float(np.abs(genes - np.arange(len(genes)) % 2).cumsum().sum())


@pytest.mark.parametrize(
    ("space", "initial"),
    [
        (INTEGERS, INTEGER_GENOMES),
        (sk.Bits(40), RNG.integers(0, 2, (500, 40))),
        (sk.Permutation(20), RNG.random((500, 20)).argsort(axis=1)),
    ],
)
def test_initial_genomes_widen_only_generation_0(space, initial):
    evaluated = set()

    def record_cost(genes):
        evaluated.add(tuple(genes))
        return compute_cost(genes)

    result = sk.minimize(record_cost, space, initial=initial, evaluations=2000, seed=1, workers=0)
    assert evaluated >= set(map(tuple, initial))
    assert result.generations > 30


@pytest.mark.parametrize("options", [{}, {"islands": 3}, {"concurrency": 16}])
def test_integer_search_resumes_with_initial_genomes_and_priors(options, tmp_path):
    options = {"algorithm": sk.IntegerSearch(), "seed": 1, "workers": 0} | options
    earlier = sk.minimize(
        compute_cost, INTEGERS, algorithm=sk.GA(), generations=1, seed=1, workers=0
    )
    options |= {"initial": earlier, "prior_evaluations": earlier}
    for generations in (2, 12):
        resumed = sk.minimize(
            compute_cost, INTEGERS, generations=generations, store=tmp_path / "run.db", **options
        )
    expected = sk.minimize(compute_cost, INTEGERS, generations=12, **options)
    assert resumed.population.genomes.tolist() == expected.population.genomes.tolist()
    assert resumed.best.fitness < earlier.best.fitness
