"""SimulatedAnnealing, the default for permutations and subsets."""

import numpy as np
import pytest

import skerry as sk

OPTIONS = {"seed": 1, "workers": 0, "progress": False}
SIZE = 30
HIDDEN_RANKS = np.random.default_rng(0).permutation(SIZE)
WEIGHTS = np.random.default_rng(1).uniform(1, 2, 100)


def count_misplaced_items(genome):
    return np.count_nonzero(HIDDEN_RANKS[genome] != np.arange(SIZE))


def count_inverted_pairs(genome):
    ranks = HIDDEN_RANKS[genome]
    return np.count_nonzero(np.triu(ranks[:, None] > ranks))


def compute_excess_path_length(genome):
    return np.abs(np.diff(HIDDEN_RANKS[genome])).sum() - (SIZE - 1)


def compute_excess_weight(genome):
    return round(WEIGHTS[genome].sum() - np.sort(WEIGHTS)[: len(genome)].sum(), 9)


@pytest.mark.parametrize(
    ("fitness", "space"),
    [
        (count_misplaced_items, sk.Permutation(SIZE)),
        (count_inverted_pairs, sk.Permutation(SIZE)),
        (compute_excess_path_length, sk.Permutation(SIZE)),
        (compute_excess_weight, sk.Subset(100, 10)),
    ],
)
def test_annealing_finds_the_move_that_reaches_the_optimum(fitness, space):
    result = sk.minimize(fitness, space, evaluations=3000, target=0, **OPTIONS)

    assert result.best.fitness == 0


@pytest.mark.parametrize("space", [sk.Permutation(SIZE), sk.Subset(100, 10), sk.Subset(60, 55)])
def test_annealing_evaluates_valid_genomes_and_rarely_repeats_one(space):
    genomes = []

    def record_genome(batch):
        genomes.extend(batch.tolist())
        return np.sin(batch * np.arange(batch.shape[1])).sum(axis=1)

    sk.minimize(record_genome, space, evaluations=1000, vectorized=True, **OPTIONS)

    assert space.encode(genomes).tolist() == genomes
    assert len(set(map(tuple, genomes))) > 0.95 * len(genomes)


@pytest.mark.parametrize(
    "space", [sk.Permutation(1), sk.Permutation(2), sk.Subset(3, 3), sk.Subset(4, 1)]
)
@pytest.mark.parametrize("population", [1, 5])
def test_annealing_continues_in_an_exhausted_space(space, population):
    options = {"algorithm": sk.SimulatedAnnealing(), "population": population} | OPTIONS

    result = sk.minimize(lambda genome: genome[0], space, evaluations=60, **options)

    assert (result.evaluations, result.best.fitness) == (60, 0)


def test_annealing_finds_a_small_feasible_region_and_optimizes_in_it():
    def compute_values(genome):
        return {"pairs": count_inverted_pairs(genome), "head": HIDDEN_RANKS[genome[:5]].sum()}

    result = sk.evolve(
        compute_values,
        sk.Permutation(SIZE),
        objectives={"pairs": "min"},
        constraints={"head": {"max": 10}},
        evaluations=3000,
        **OPTIONS,
    )

    assert result.best.fitness == 0


def test_annealing_combines_the_moves_of_a_wide_generation():
    space = sk.Subset(100, 20)

    result = sk.minimize(compute_excess_weight, space, evaluations=1280, concurrency=128, **OPTIONS)

    assert result.best.fitness < 0.5  # nine single exchanges would leave over 1


def test_annealing_learns_from_results_that_are_told_late():
    optimizer = sk.Optimizer(sk.Permutation(SIZE), evaluations=800, seed=1)
    values = []
    for _ in range(200):
        for genome in reversed(optimizer.ask(4)):
            values.append(count_inverted_pairs(genome))
            optimizer.tell(genome, values[-1])

    assert min(values) < 10 < 100 < values[0]
