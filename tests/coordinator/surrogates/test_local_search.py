"""The local search, through runs of `Surrogate` on reals."""

import numpy as np
import pytest

import skerry as sk

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

SPACE = sk.Reals(-5, 5, size=4)
ROTATION = np.linalg.qr(np.random.default_rng(0).normal(size=(4, 4))).Q


def evaluate_ellipsoid(x):
    return np.square((x - 1) @ ROTATION * [1, 10, 100, 1000]).sum()


def run_search(fitness, space=SPACE, **options):
    options = {"evaluations": 240, "concurrency": 16, "seed": 1} | options
    return sk.minimize(
        fitness, space, algorithm=sk.Surrogate(), workers=0, progress=False, **options
    )


def test_local_search_solves_rotated_ellipsoid_in_fifteen_steps():
    assert run_search(evaluate_ellipsoid, target=1e-9).best.fitness <= 1e-9


def test_local_search_reaches_optimum_on_a_bound():
    result = run_search(lambda x: evaluate_ellipsoid(x - 4), target=1e-9)
    assert result.best.genome == pytest.approx(5, abs=1e-4)


def test_local_search_converges_beside_a_failing_region():
    def evaluate(x):
        return np.nan if x[0] > 1.1 else np.square((x - 1) @ ROTATION * [1, 2, 3, 4]).sum()

    assert run_search(evaluate, evaluations=400, target=1e-6).best.fitness <= 1e-6


def test_local_search_ignores_constant_genes():
    space = {"a": SPACE, "b": sk.Choice(["only"]), "c": sk.Reals(2, 2, size=1)}
    result = run_search(lambda genome: evaluate_ellipsoid(genome["a"]), space, target=1e-6)
    assert result.best.fitness <= 1e-6


def test_local_search_starts_near_initial_genome_within_wide_bounds():
    space = sk.Reals(-1e20, 1e20, size=4)
    result = run_search(evaluate_ellipsoid, space, initial=[[2, 2, 0, 1]], target=1e-6)
    assert result.best.fitness <= 1e-6


@pytest.mark.parametrize(
    ("bound", "fitness"),
    [
        (5, lambda x: 1.0),
        (5, lambda x: np.floor(np.abs(x).max())),
        (5, lambda x: 1e308 * np.tanh(x[0] * x[1])),
        (5, lambda x: np.exp(100 * np.abs(x).max())),
        (1e300, lambda x: np.abs(x).max()),
        (1e-300, lambda x: np.abs(x).max()),
    ],
)
def test_local_search_proposes_distinct_genomes_at_extreme_scales(bound, fitness):
    genomes = set()

    def evaluate(x):
        genomes.add(x.tobytes())
        return fitness(x)

    result = run_search(evaluate, sk.Reals(-bound, bound, size=2), evaluations=150, concurrency=10)
    assert (len(genomes), result.evaluations, result.failures) == (150, 150, 0)


def test_local_search_restarts_elsewhere_after_convergence():
    genomes = []

    def evaluate(x):
        genomes.append(x)
        return np.square((x - 1) @ ROTATION[:2, :2]).sum() + 1

    assert run_search(evaluate, sk.Reals(-5, 5, size=2), concurrency=8).best.fitness < 1 + 1e-12
    distances = np.linalg.norm(np.array(genomes[-160:]) - 1, axis=1)
    assert (distances > 0.1).mean() > 0.3


def test_surrogate_solves_separable_multimodal_function():
    def evaluate_rastrigin(x):
        return (np.square(x - 1.3) + 10 - 10 * np.cos(2 * np.pi * (x - 1.3))).sum()

    result = run_search(evaluate_rastrigin, concurrency=1, evaluations=600, target=1e-6)
    assert result.best.fitness <= 1e-6
