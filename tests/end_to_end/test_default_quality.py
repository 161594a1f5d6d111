"""The solution quality of the default algorithms, with margins that other seeds also meet."""

from pathlib import Path

import numpy as np
import pytest

import skerry as sk
from skerry.storage.table_writer import write_table

RNG = np.random.default_rng(0)
ROTATION = np.linalg.qr(RNG.normal(size=(8, 8)))[0]
SHIFT = RNG.uniform(-3, 3, 8)
SPACE = sk.Reals(-5, 5, 8)
INLINE = {"seed": 1, "workers": 0}


def compute_ellipsoid(genome):
    return ((genome - SHIFT) @ ROTATION) ** 2 @ np.logspace(0, 6, 8)


def compute_rastrigin(genome):
    return ((genome - SHIFT) ** 2 + 10 - 10 * np.cos(2 * np.pi * (genome - SHIFT))).sum()


def compute_rosenbrock(genome):
    return (100 * (genome[1:] - genome[:-1] ** 2) ** 2 + (1 - genome[:-1]) ** 2).sum()


@pytest.mark.parametrize(
    ("function", "algorithm", "evaluations"),
    [
        (compute_ellipsoid, None, 1000),
        (compute_rastrigin, None, 2000),
        (compute_ellipsoid, sk.Portfolio(), 1000),
        (compute_rastrigin, sk.Portfolio(), 2000),
        (compute_rosenbrock, None, 20_000),
        (compute_ellipsoid, sk.CMAES(surrogate=False), 8000),
        (compute_rastrigin, sk.LSHADE(), 30_000),
    ],
)
def test_algorithm_solves_hard_function_within_budget(function, algorithm, evaluations):
    options = {"algorithm": algorithm, "evaluations": evaluations, "target": 1e-6}
    assert sk.minimize(function, SPACE, **options, **INLINE).stopped == "target"


@pytest.mark.parametrize("seed", range(3))
def test_restarts_continue_when_most_of_the_space_fails(seed):
    def fail_on_negative_genes(genome):
        return compute_rosenbrock(genome) if genome.min() >= 0 else np.nan

    options = {"initial": [[2] * 4], "evaluations": 5000, "seed": seed, "workers": 0}
    assert sk.minimize(fail_on_negative_genes, sk.Reals(-5, 5, 4), **options).best.fitness < 1e-6


def test_default_improves_on_the_center_with_many_genes_and_few_evaluations():
    space = sk.Reals(-5, 5, 300)
    result = sk.minimize(lambda x: (x - 1) @ (x - 1), space, evaluations=1000, **INLINE)
    assert result.best.fitness < 220


def test_population_keyword_sets_the_size_of_every_generation():
    result = sk.minimize(compute_rastrigin, SPACE, population=20, evaluations=8000, **INLINE)
    assert set(np.diff(result.history.evaluations)) == {20}
    assert len(result.population) == 20


def test_cmaes_samples_first_generation_from_start_and_sigma():
    options = {"algorithm": sk.CMAES(sigma=0.01, start=SHIFT), "population": 400, "generations": 0}
    steps = sk.minimize(compute_rastrigin, SPACE, **options, **INLINE).population.genomes - SHIFT
    assert (steps == 0).all(axis=1).any()
    assert np.abs(steps.mean(axis=0)).max() < 0.002
    assert steps.std() == pytest.approx(0.01, 0.05)


def test_cmaes_improves_with_50_000_genes():
    space, algorithm = sk.Reals(-9, 9, 50_000), sk.CMAES(sigma=0.01)
    options = {"algorithm": algorithm, "vectorized": True, "generations": 20}
    history = sk.minimize(lambda x: x.sum(axis=1), space, **options, **INLINE).history
    assert history.mean[-1] < history.mean[0] - 20


def test_default_tunes_a_dict_with_arrays_in_few_evaluations():
    expected_mask = np.arange(10) % 3 == 0
    space = {
        "mask": sk.Bits(10),
        "rate": sk.Real(1e-6, 1, log=True),
        "category": sk.Choice(*"abcd"),
        "order": sk.Permutation(3),
        "sizes": sk.Integers(1, 3, 2),
    }

    def compute_error(x):
        assert sorted(x["order"]) == [0, 1, 2]
        assert set(x["sizes"]) <= {1, 2, 3}
        mask_error = (x["mask"] != expected_mask).sum()
        return mask_error + abs(np.log10(x["rate"]) + 4) + (x["category"] != "c")

    result = sk.minimize(compute_error, space, evaluations=200, store="run.db", **INLINE)
    for name in ("run.csv", "run.parquet"):
        write_table(sk.export("run.db"), Path(name))
    assert "[true, false, false, true," in Path("run.csv").read_text()
    assert result.best.fitness < 0.2
    assert not result.failures
    assert result.best.genome["mask"].tolist() == expected_mask.tolist()


def test_custom_space_evolves_json_genomes_with_user_operators():
    def mutate_word(genome, rng):
        return {"word": genome["word"][: rng.integers(6)] + str(rng.choice(list("keyrs")))}

    def count_matches(genome):
        return sum(map(str.__eq__, genome["word"], "skerry"))

    space = sk.Custom(lambda rng: {"word": ""})
    result = sk.maximize(
        count_matches, space, algorithm=sk.GA(mutation=mutate_word), target=6, **INLINE
    )
    assert result.best.genome == {"word": "skerry"}
    with pytest.raises(sk.InputError, match="Custom space has no default operators"):
        sk.maximize(count_matches, space)
    with pytest.raises(sk.InputError, match="set is not a JSON type"):
        sk.maximize(len, sk.Custom(lambda rng: {1}), algorithm=sk.GA(mutation=mutate_word))
