"""`IntegerSearch`: its test for ordered genes, its quadratic model, and whole runs."""

import itertools
import zlib

import numpy as np
import pytest

import skerry as sk
from skerry.coordinator.algorithms.integers import order_probe, quadratic_model

RNG = np.random.default_rng(0)
TRANSFORM = np.geomspace(1, 100, 10)[:, None] * np.linalg.qr(RNG.normal(size=(10, 10))).Q
OPTIMUM = np.append(RNG.integers(-15, 15, 8), [-20, 20])
LABEL_COSTS = RNG.random((10, 40))
EDGES = RNG.integers(0, 60, (2, 300))


def compute_ellipsoid(genes):
    return ((TRANSFORM @ (genes - OPTIMUM)) ** 2).sum()


def compute_label_cost(genes):
    return LABEL_COSTS[np.arange(10), genes].sum()


def compute_mixed_cost(genes):
    return compute_ellipsoid(genes[:10]) + compute_label_cost(genes[10:])


def count_conflicts(colors):
    return (colors[EDGES[0]] == colors[EDGES[1]]).sum()


def is_excluded(genes):
    """Return True for a scattered fifth of the genomes, but not for the optimum."""
    return zlib.crc32((genes - OPTIMUM).tobytes()) % 5 == 0 and compute_ellipsoid(genes) > 0


def compute_unreliable_ellipsoid(genes):
    if is_excluded(genes):
        raise RuntimeError("simulation failed")
    return compute_ellipsoid(genes)


def minimize(fitness, space, **options):
    options = {"algorithm": sk.IntegerSearch(), "seed": 1, "workers": 0} | options
    return sk.minimize(fitness, space, **options)


@pytest.mark.parametrize(
    ("fitness", "space", "expected"),
    [
        (compute_ellipsoid, sk.Integers(-3, 3, 10), [True] * 10),
        (compute_label_cost, sk.Integers(0, 39, 10), [False] * 10),
        (compute_mixed_cost, sk.Integers(0, [20] * 10 + [4] * 10), [True] * 10 + [False] * 10),
        (compute_label_cost, sk.Integers(0, 1, 10), [False] * 10),
    ],
)
def test_order_probe_distinguishes_quantities_from_labels(fitness, space, expected):
    probe, rng = order_probe.OrderProbe(space, concurrency=1), np.random.default_rng(1)
    evidence = np.zeros(order_probe.GROUP_COUNT)
    while probe.list_undecided_groups(evidence):
        genomes, groups = probe.create_trials(space.low, evidence, rng)
        scores = np.array([[0, 0, fitness(genome)] for genome in space.decode(genomes)])
        evidence = order_probe.update_evidence(evidence, groups, scores)
    assert probe.find_ordered_genes(evidence).tolist() == expected


def test_find_closest_points_matches_an_enumeration_of_the_box():
    hessian, target = TRANSFORM[:, :4].T @ TRANSFORM[:, :4], np.array([0.4, -1.6, 1.9, 0.5])
    points = np.array(list(itertools.product(range(-2, 3), repeat=4)))
    distances = np.einsum("ij,jk,ik->i", points - target, hessian, points - target)
    bounds = np.full(4, -2), np.full(4, 2)
    found = quadratic_model.find_closest_points(hessian, target[None], *bounds, beam_width=64)
    assert found[0, :3].tolist() == points[distances.argsort()[:3]].tolist()


def test_integer_search_solves_a_rotated_ellipsoid_with_genes_at_their_bounds():
    result = minimize(compute_ellipsoid, sk.Integers(-20, 20, 10), evaluations=300)
    assert result.best.genome.tolist() == OPTIMUM.tolist()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("fitness", "constraints"),
    [(compute_unreliable_ellipsoid, None), (compute_ellipsoid, lambda x: float(is_excluded(x)))],
)
def test_integer_search_replaces_failed_and_infeasible_steps(fitness, constraints, seed):
    space = sk.Integers(-20, 20, 10)
    result = minimize(fitness, space, constraints=constraints, evaluations=600, seed=seed)
    assert result.best.genome.tolist() == OPTIMUM.tolist()


def test_integer_search_resumes_between_retries(tmp_path):
    arguments = compute_unreliable_ellipsoid, sk.Integers(-20, 20, 10)
    for generations in range(2, 14):
        resumed = minimize(*arguments, generations=generations, store=tmp_path / "run.db")
    expected = minimize(*arguments, generations=13)
    assert resumed.population.genomes.tolist() == expected.population.genomes.tolist()


def test_integer_search_solves_labels_with_a_bound_for_each_gene():
    high = np.resize([39, 4, 0], 10)
    result = minimize(compute_label_cost, sk.Integers(0, high), evaluations=1200)
    assert result.best.genome.tolist() == [
        LABEL_COSTS[g, : h + 1].argmin() for g, h in enumerate(high)
    ]


def test_integer_search_solves_genes_of_both_kinds():
    space = sk.Integers([-20] * 10 + [0] * 10, [20] * 10 + [4] * 10)
    result = minimize(compute_mixed_cost, space, evaluations=1000)
    assert result.best.genome.tolist() == [*OPTIMUM, *LABEL_COSTS[:, :5].argmin(axis=1)]


def test_integer_search_solves_a_ridge_in_the_widest_bounds_from_an_initial_genome():
    def compute_ridge(genes):
        return abs(genes.sum() - 60) + 5 * np.abs(np.diff(genes)).sum()

    space = sk.Integers(-(10**15), 10**15, 3)
    assert minimize(compute_ridge, space, initial=[[9, 9, 9]], evaluations=1000).best.fitness == 0


@pytest.mark.parametrize("concurrency", [1, 16])
def test_integer_search_resumes_every_stage(concurrency, tmp_path):
    space = sk.Integers([-20] * 10 + [0] * 10, [20] * 10 + [4] * 10)
    options = {"concurrency": concurrency, "store": tmp_path / "run.db"}
    for generations in (2, 5, 6, 12, 25, 40, 60):
        resumed = minimize(compute_mixed_cost, space, generations=generations, **options)
    expected = minimize(compute_mixed_cost, space, generations=60, concurrency=concurrency)
    assert resumed.population.genomes.tolist() == expected.population.genomes.tolist()
    assert resumed.evaluations == expected.evaluations
    # The incumbent is one row of the first generation of the GA stage, and is not evaluated again.
    assert (resumed.evaluations + 1) % concurrency == 0


@pytest.mark.parametrize("limit", [{"generations": 30}, {"patience": 20}])
@pytest.mark.parametrize(
    ("fitness", "space"),
    [(compute_ellipsoid, sk.Integers(-20, 20, 10)), (count_conflicts, sk.Integers(0, 3, 60))],
)
def test_default_for_integers_outperforms_ga_under_a_limit_in_generations(fitness, space, limit):
    default, baseline = (
        minimize(fitness, space, algorithm=algorithm, **limit) for algorithm in (None, sk.GA())
    )
    assert default.best.fitness < baseline.best.fitness


def test_integer_search_resumes_with_another_generation_width(tmp_path):
    arguments, store = (compute_mixed_cost, sk.Integers(0, 20, 20)), tmp_path / "run.db"
    first = minimize(*arguments, evaluations=1500, store=store)
    resumed = minimize(*arguments, generations=first.generations + 20, store=store)
    assert resumed.evaluations > first.evaluations + 20 * 20
    assert resumed.best.fitness <= first.best.fitness


def test_integer_search_rejects_population():
    with pytest.raises(sk.InputError, match="population: expected none for IntegerSearch, got 20"):
        minimize(sum, sk.Integers(0, 9, 3), population=20)
