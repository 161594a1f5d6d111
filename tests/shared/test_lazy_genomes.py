import pickle
import tracemalloc

import numpy as np
import pytest

import skerry as sk
from skerry.shared import lazy_genomes
from skerry.shared.distribution import Distribution
from skerry.shared.lazy_genomes import LazyGenomes, create_lazy_genomes, is_lazy
from skerry.shared.perturbations import MEAN_INDEX, sum_noise

GENE_COUNT = 1300
UNBOUNDED = np.array([[-np.inf], [np.inf]])
STANDARD = Distribution(np.zeros(GENE_COUNT), np.ones(1), UNBOUNDED, key=7)


def test_noise_is_standard_normal_and_uncorrelated():
    noise = np.asarray(create_lazy_genomes(STANDARD, range(400)))

    assert (noise.mean(), noise.var(), (noise**4).mean()) == pytest.approx((0, 1, 3), abs=0.03)
    for rows in (noise, noise.T):
        correlations = np.corrcoef(rows)[np.triu_indices(len(rows), 1)]
        assert correlations.std() * np.sqrt(rows.shape[1]) == pytest.approx(1, abs=0.03)


def test_noise_and_keys_match_store_format():
    genomes = create_lazy_genomes(STANDARD, [3])

    assert genomes[0][[0, 511, 512, 1299]].tolist() == pytest.approx(
        [-0.218125, -0.514543, 0.774252, -1.084513], abs=1e-6
    )
    assert genomes.samples[0].compute_cache_key((5, 6)).hex() == "162af0b9adebd52603000000524fdf87"


def test_sum_noise_equals_sum_over_samples():
    weights = np.linspace(-1, 1, 20)
    noise = np.asarray(create_lazy_genomes(STANDARD, range(20)))

    assert np.allclose(sum_noise(7, weights, GENE_COUNT), weights @ noise, atol=1e-4)
    assert np.allclose(sum_noise(7, weights, GENE_COUNT, True), weights @ noise**2, atol=1e-4)


def test_distribution_applies_scale_and_bounds_of_each_gene():
    mean, scale = np.linspace(-1, 1, GENE_COUNT), np.linspace(0, 2, GENE_COUNT)
    bounds = np.array([mean - 1, mean + 0.5])
    distribution = Distribution(mean, scale, bounds, key=7, is_antithetic=True)
    noise = create_lazy_genomes(STANDARD, [1])[0]

    genomes = create_lazy_genomes(distribution, [2, 3, MEAN_INDEX])

    expected = np.clip([mean + scale * noise, mean - scale * noise, mean], *bounds)
    assert np.array_equal(genomes, expected)


@pytest.mark.parametrize(
    "operation",
    [
        lambda genomes: genomes[1:3],
        lambda genomes: genomes[:0],
        lambda genomes: genomes[np.array([3, 0])],
        lambda genomes: genomes.repeat(2, axis=0),
        lambda genomes: np.concatenate([np.ones((2, GENE_COUNT)), genomes]),
        lambda genomes: pickle.loads(pickle.dumps(genomes)),
    ],
)
def test_lazy_genomes_select_and_join_rows_like_an_array(operation):
    genomes = create_lazy_genomes(STANDARD, range(4))

    result = operation(genomes)

    assert is_lazy(result)
    assert np.array_equal(result, operation(np.asarray(genomes)))
    assert np.array_equal(LazyGenomes.from_bytes(result.to_bytes()), result)


@pytest.mark.parametrize("algorithm", [sk.EvolutionStrategy(), None], ids=["ES", "default"])
def test_lazy_genomes_keep_memory_independent_of_population(algorithm, tmp_path, monkeypatch):
    space = sk.Reals(-1, 1, size=50_000)
    monkeypatch.setattr(lazy_genomes, "MAX_EXPANDED_BYTES", 2_000_000)

    def measure_peak_bytes(population):
        options = {"population": population, "generations": 1, "store": tmp_path / str(population)}
        tracemalloc.start()
        try:
            result = sk.minimize(np.sum, space, algorithm=algorithm, workers=0, seed=1, **options)
            assert len(result.population) == 5
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    measure_peak_bytes(8)  # imports modules and loads kernels
    assert measure_peak_bytes(300) < 40_000_000  # one generation as an array is 120 MB
