"""The distributions and invariants of the built-in crossovers and mutations."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import skerry as sk
from skerry.kit import Task
from skerry.shared.algorithm import Proposal
from skerry.shared.random_streams import Stream
from skerry.workers.operators.base import Crossover, Mutation

STREAM = Stream.from_seed(1, 0, 1)
CLASSES = [getattr(sk, name) for name in sk.__all__ if isinstance(getattr(sk, name), type)]
OPERATORS = [cls for cls in CLASSES if issubclass(cls, Crossover | Mutation)]


def apply_operator(operator, space, genomes, stream=STREAM):
    encoded = space.encode(genomes)
    if isinstance(operator, Crossover):
        operator.cross(space, encoded, np.arange(0, len(encoded), 2), stream)
    else:
        operator.mutate(space, encoded, stream)
    decoded = space.decode(encoded)
    assert np.array_equal(space.encode(decoded), encoded)  # in the space, with zero padding
    return decoded


def create_offspring(operator, space, *parents, repeat_count=2000):
    return apply_operator(operator, space, list(parents) * repeat_count)


@pytest.mark.parametrize("operator_type", OPERATORS)
@given(size=st.sampled_from([1, 2, 3, 63, 64, 65, 130]), seed=st.integers(0, 999))
def test_operator_keeps_genomes_in_the_space(operator_type, size, seed):
    low, high = np.resize([-3, 0, 7, -1e15], size), np.resize([2, 1, 7, 1e15], size)
    spaces = [sk.Bits(size), sk.Permutation(size), sk.Integers(low, high), sk.Reals(low, high)]
    spaces += [sk.Reals(-1e300, 1e300, size), sk.Subset(2 * size, size), sk.Categories("abc", size)]
    operator = operator_type(rate=1) if issubclass(operator_type, Mutation) else operator_type()
    for space in spaces:
        if not isinstance(space, operator_type.supported_spaces):
            continue
        genomes = space.allocate_genomes(20)
        space.sample(Stream.from_seed(seed, 0, 0), genomes)
        changed = apply_operator(
            operator, space, space.decode(genomes), Stream.from_seed(seed, 0, 1)
        )
        assert size < 63 or not np.array_equal(changed, space.decode(genomes))


@pytest.mark.parametrize("space", [sk.Bits(130), sk.Integers(0, 1, size=130)])
@pytest.mark.parametrize(("operator", "cut_count"), [(sk.OnePoint(), 1), (sk.TwoPoint(), 2)])
def test_point_crossover_cuts_at_every_position_between_genes(space, operator, cut_count):
    children = create_offspring(operator, space, np.zeros(130), np.ones(130)).astype(int)
    assert (children[::2] + children[1::2] == 1).all()
    changes = np.diff(children, axis=1) != 0
    assert (changes.sum(axis=1) == cut_count).all()
    assert changes.any(axis=0).all()


@pytest.mark.parametrize("space", [sk.Bits(130), sk.Reals(0, 1, size=130)])
def test_uniform_crossover_exchanges_genes_independently(space):
    children = create_offspring(sk.Uniform(), space, np.zeros(130), np.ones(130)).astype(float)
    assert (children[::2] + children[1::2] == 1).all()
    assert children[::2].mean(axis=0) == pytest.approx(0.5, abs=0.05)
    assert np.abs(np.corrcoef(children[::2].T) - np.eye(130)).max() < 0.12


@pytest.mark.parametrize(("rate", "expected"), [(None, 0.01), (0, 0), (0.3, 0.3), (1, 1)])
def test_bit_flip_count_is_binomial(rate, expected):
    flipped = create_offspring(sk.BitFlip(rate), sk.Bits(100), np.zeros(100), repeat_count=20_000)
    assert flipped.mean() == pytest.approx(expected, rel=0.03)
    assert flipped.mean(axis=0) == pytest.approx(expected, rel=0.3)
    assert flipped.sum(axis=1).var() == pytest.approx(100 * expected * (1 - expected), rel=0.05)


def test_blend_extends_the_parents_interval_by_alpha():
    children = create_offspring(sk.Blend(0.5), sk.Reals(-9, 9, size=1), [0], [2])
    assert np.quantile(children, [0, 0.25, 0.5, 1]) == pytest.approx([-1, 0, 1, 3], abs=0.1)


def test_simulated_binary_preserves_the_mean_and_has_the_published_spread():
    children = create_offspring(
        sk.SimulatedBinary(2), sk.Reals(-99, 99, size=1), [-1], [1], repeat_count=20_000
    )
    assert children[::2] == pytest.approx(-children[1::2])
    spread = np.abs(children[np.abs(children) != 1])
    assert len(spread) / len(children) == pytest.approx(0.5, abs=0.02)
    assert np.quantile(spread, [0.25, 0.75]) == pytest.approx([0.5 ** (1 / 3), 2 ** (1 / 3)], 0.02)


def test_numeric_mutation_steps_have_the_documented_distribution():
    def sample_steps(operator, space=None):
        return create_offspring(operator, space or sk.Reals(-50, 50, size=10), np.zeros(10))

    assert sample_steps(sk.Gaussian(1, sigma=0.02)).std() == pytest.approx(2, rel=0.03)
    assert np.abs(sample_steps(sk.Polynomial(1, eta=18))).mean() == pytest.approx(
        100 / 20, rel=0.03
    )
    assert sample_steps(sk.RandomReset(1)).std() == pytest.approx(100 / 12**0.5, rel=0.03)
    assert (sample_steps(sk.Gaussian()) != 0).mean() == pytest.approx(0.1, rel=0.07)
    creep_steps = sample_steps(sk.Creep(1), sk.Integers(0, 999, size=10))
    assert np.histogram(creep_steps, [1, 10, 100, 1000])[0] / creep_steps.size == pytest.approx(
        1 / 3, rel=0.05
    )


def compute_ox_child(parent, donor, start, stop):
    remainder = [
        element for element in donor[stop:] + donor[:stop] if element not in parent[start:stop]
    ]
    return remainder[len(parent) - stop :] + parent[start:stop] + remainder[: len(parent) - stop]


def compute_pmx_child(parent, donor, start, stop):
    child = list(donor)
    for position in range(start, stop):
        source = child.index(parent[position])
        child[position], child[source] = child[source], child[position]
    return child


@pytest.mark.parametrize(
    ("operator", "compute_child"),
    [(sk.OrderCrossover(), compute_ox_child), (sk.PartiallyMapped(), compute_pmx_child)],
)
@given(st.permutations(range(7)), st.permutations(range(7)))
def test_permutation_crossover_matches_the_reference_implementation(operator, compute_child, a, b):
    actual = {
        tuple(pair) for pair in create_offspring(operator, sk.Permutation(7), a, b).reshape(-1, 14)
    }
    expected = {
        tuple(compute_child(a, b, start, stop) + compute_child(b, a, start, stop))
        for start, stop in itertools.combinations(range(8), 2)
    }
    assert actual == expected


def test_cycle_crossover_alternates_cycles():
    children = apply_operator(
        sk.CycleCrossover(), sk.Permutation(7), [range(7), [1, 0, 2, 4, 5, 3, 6]]
    )
    assert children.tolist() == [[0, 1, 2, 4, 5, 3, 6], [1, 0, 2, 3, 4, 5, 6]]


@pytest.mark.parametrize(
    ("operator", "expected"),
    [
        (sk.Swap(1), "1023 2103 3120 0213 0321 0132"),
        (sk.Inversion(1), "1023 2103 3210 0213 0321 0132"),
        (sk.Insertion(1), "1023 1203 1230 0213 0231 0132 2013 3012 0312"),
        (sk.Scramble(1), " ".join(map("".join, itertools.permutations("0123")))),
        (sk.Swap(0), "0123"),
    ],
)
def test_permutation_mutation_produces_exactly_its_neighborhood(operator, expected):
    actual = create_offspring(operator, sk.Permutation(4), range(4))
    assert {"".join(map(str, genome)) for genome in actual} == set(expected.split())


def create_trials(algorithm, parents, space):
    out = space.allocate_genomes(3000)
    proposal = Proposal(space.encode(parents), np.tile(np.arange(4), (3000, 1)))
    algorithm.build(Task(space, population=4)).variation.breed(space, proposal, STREAM, out)
    return out


@pytest.mark.parametrize(
    ("strategy", "high", "mutant"), [("rand", 99, 13), ("current-to-pbest", 99, 9), ("rand", 12, 7)]
)
def test_differential_variation_computes_the_expected_mutant(strategy, high, mutant):
    parents = np.repeat([[2], [10], [7], [1]], 20, axis=1)
    actual = create_trials(sk.DE(strategy, 0.5, 0.3), parents, sk.Reals(0, high, size=20))
    assert set(actual.flat) == {2, mutant}
    assert (actual == mutant).mean() == pytest.approx(0.3 + 0.7 / 20, abs=0.01)


def test_differential_variation_takes_at_least_one_mutant_gene():
    parents = np.repeat([[2], [10], [7], [1]], 5, axis=1)
    changed = create_trials(sk.DE("rand", 0.5, 0), parents, sk.Reals(0, 99, size=5)) != 2
    assert changed.any(axis=1).all()
    assert changed.mean(axis=0) == pytest.approx(0.2, abs=0.03)


def test_subset_crossover_keeps_common_items_and_divides_the_others():
    children = create_offspring(sk.SubsetCrossover(), sk.Subset(9, 4), [0, 2, 5, 8], [1, 2, 3, 5])
    assert (np.sort(children.reshape(-1, 8)) == [0, 1, 2, 2, 3, 5, 5, 8]).all()
    _, counts = np.unique(children[::2], axis=0, return_counts=True)
    assert counts.tolist() == pytest.approx([2000 / 6] * 6, rel=0.2)


def test_exchange_replaces_each_item_at_its_rate_by_a_uniform_other_one():
    parent = [3, 500, 999]
    children = create_offspring(sk.Exchange(0.3), sk.Subset(1000, 3), parent)
    assert [(children == item).sum() for item in parent] == pytest.approx([1400] * 3, rel=0.05)
    children = create_offspring(sk.Exchange(1), sk.Subset(4, 1), [2])
    assert np.bincount(children[:, 0]) / 2000 == pytest.approx([1 / 3, 1 / 3, 0, 1 / 3], abs=0.04)


def test_random_reset_gives_a_category_another_uniform_value():
    children = create_offspring(sk.RandomReset(0.4), sk.Categories("abc", 5), "bbbbb")
    frequencies = [(children == value).mean() for value in "abc"]
    assert frequencies == pytest.approx([0.2, 0.6, 0.2], abs=0.02)
