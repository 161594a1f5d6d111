import copy

import numpy as np
import pytest

import skerry as sk
from skerry.shared.algorithm import State, decode_memory, encode_memory
from skerry.shared.algorithm_task import Task
from skerry.shared.population import OBJECTIVE, Population, allocate_scores
from skerry.shared.random_streams import Stream

GENE_ORDER = np.random.default_rng(0).permutation(64)
SHIFT = np.random.default_rng(1).random(64) < 0.5


def compute_traps(bits):
    ones = (bits ^ SHIFT)[:, GENE_ORDER].reshape(len(bits), -1, 4).sum(axis=2)
    return (np.where(ones == 4, 4, 3 - ones) * np.arange(1, 17)).sum(axis=1)


def compute_ring(bits):
    spins = (bits ^ SHIFT)[:, GENE_ORDER]
    return (spins == np.roll(spins, 1, axis=1)).sum(axis=1)


def compute_leading_ones(bits):
    return (bits ^ SHIFT)[:, GENE_ORDER].cumprod(axis=1).sum(axis=1)


def maximize(fitness, space, **options):
    return sk.maximize(fitness, space, **{"workers": 0, "seed": 0, "vectorized": True} | options)


@pytest.mark.parametrize(
    ("fitness", "optimum", "max_count"),
    [
        (lambda bits: (bits ^ SHIFT).sum(axis=1), 64, 200),
        (compute_leading_ones, 64, 4000),
        (compute_ring, 64, 2500),
        (compute_traps, 544, 2500),
        (lambda bits: np.sqrt(compute_traps(bits)), np.sqrt(544), 40_000),  # no sparse polynomial
    ],
    ids=["onemax", "leading ones", "ring", "traps", "transformed traps"],
)
def test_default_solves_shuffled_bit_problems(fitness, optimum, max_count):
    result = maximize(fitness, sk.Bits(64), evaluations=max_count, target=optimum, concurrency=4)
    assert result.stopped == "target"


def test_default_colors_a_graph_with_categories():
    edges = np.random.default_rng(0).integers(40, size=(150, 2))
    first, second = edges[edges[:, 0] % 4 != edges[:, 1] % 4].T  # so four colors suffice
    result = maximize(
        lambda colors: -(colors[:, first] == colors[:, second]).sum(axis=1),
        sk.Categories("rgby", 40),
        evaluations=3000,
        target=0,
    )
    assert result.stopped == "target"


def test_default_averages_undeclared_noise():
    def count_ones_with_noise(bits, rng):
        return bits.sum() + 3 * rng.normal()

    result = maximize(count_ones_with_noise, sk.Bits(40), evaluations=2000, vectorized=False)
    assert result.best.genome.sum() >= 38


def test_linkage_search_continues_from_initial_genome():
    needle = np.r_[SHIFT[:-1], ~SHIFT[-1]]
    result = maximize(
        lambda bits: np.maximum((bits == SHIFT).sum(axis=1), 60),
        sk.Bits(64),
        initial=[needle],
        evaluations=150,
    )
    assert result.best.fitness == 64


@pytest.mark.parametrize("options", [{"generations": 20}, {"patience": 20, "evaluations": 2000}])
def test_linkage_search_has_wide_generations_if_a_limit_counts_them(options):
    result = maximize(compute_ring, sk.Bits(64), **options)
    assert result.evaluations >= 20 * result.generations


@pytest.mark.parametrize(
    "space", [sk.Bits(1), sk.Bits(3), sk.Categories([7], 5), sk.Categories(range(256), 1)]
)
def test_linkage_search_spends_its_budget_on_a_tiny_space(space):
    result = maximize(
        lambda genes: genes.sum(axis=1),
        space,
        algorithm=sk.LinkageSearch(),
        evaluations=1000,
        concurrency=5,
    )
    assert result.evaluations == 1000
    assert result.best.genome.min() == max(getattr(space, "values", [1]))


@pytest.mark.parametrize("space", [sk.Categories(range(257), 2), sk.Bits(1_000_001)])
def test_linkage_search_rejects_a_space_above_its_limits(space):
    with pytest.raises(sk.InputError, match="at most 256 values and 1,000,000 ways"):
        maximize(len, space, algorithm=sk.LinkageSearch())


@pytest.mark.parametrize(
    ("noise", "last_key"), [(0, "cluster_starts"), (30, "probabilities")], ids=["exact", "noisy"]
)
def test_linkage_search_fills_workers_and_has_an_immutable_storable_state(noise, last_key):
    space, rng = sk.Bits(64), np.random.default_rng(0)
    strategy = sk.LinkageSearch().build(Task(space, budget=50_000, concurrency=24))
    state = strategy.start(Population(space.allocate_genomes(0), allocate_scores(0, 1)))
    stored_keys = set()
    for generation in range(400):
        stored = copy.deepcopy(encode_memory(state.memory))
        stream = Stream.from_seed(0, 0, generation)
        proposal = strategy.propose(state, stream)
        assert len(proposal) % 24 == 0
        restored = State(state.population, decode_memory(strategy, stored))
        assert np.array_equal(strategy.propose(restored, stream).parents, proposal.parents)
        genomes = space.allocate_genomes(len(proposal))
        space.sample(stream, genomes)
        genomes = proposal.parents if generation else genomes
        scores = allocate_scores(len(genomes), 1)
        scores[:, OBJECTIVE] = -np.sqrt(compute_traps(space.decode(genomes)))
        scores[:, OBJECTIVE] += noise * rng.normal(size=len(genomes))
        old_memory, state = (
            state.memory,
            strategy.accept(state, proposal, Population(genomes, scores)),
        )
        for key, value in encode_memory(old_memory).items():
            assert np.asarray(value).tobytes() == np.asarray(stored[key]).tobytes(), key
        stored_keys.update(stored)
    assert last_key in stored_keys
