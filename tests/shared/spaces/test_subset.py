"""Sampling, encoding and validation of `Subset`, alone and in a dict space."""

import math

import numpy as np
import pytest

import skerry as sk
from skerry.shared.random_streams import Stream
from skerry.shared.spaces.mixed import MixedSpace


def sample_genomes(space, count):
    genomes = space.allocate_genomes(count)
    space.sample(Stream.from_seed(1, 0, 0), genomes)
    return genomes


@pytest.mark.parametrize(("size", "count"), [(6, 2), (6, 3), (4, 4)])
def test_subset_sample_is_uniform_over_sorted_subsets(size, count):
    genomes = sample_genomes(sk.Subset(size, count), 20_000)
    assert (np.diff(genomes) > 0).all()
    _, counts = np.unique(genomes, axis=0, return_counts=True)
    assert counts.tolist() == pytest.approx([20_000 / math.comb(size, count)] * len(counts), 0.15)


def test_subset_encode_sorts_lists_and_sets():
    assert sk.Subset(9, 3).encode([[7, 0, 2], {8, 1, 3}]).tolist() == [[0, 2, 7], [1, 3, 8]]


@pytest.mark.parametrize(
    ("genome", "message"),
    [
        ([1, 1, 2], r"expected 3 distinct indices, got \[1, 1, 2\]"),
        ([0, 1, 9], "gene 2: expected an index from 0 to 8, got 9"),
        ([0, 1.5, 2], "gene 1: expected an index"),
        ([0, 1], "genomes of 3 numbers each"),
    ],
)
def test_subset_encode_rejects_invalid_genome(genome, message):
    with pytest.raises(sk.InputError, match=message):
        sk.Subset(9, 3).encode([genome])


def test_subset_rejects_count_above_size():
    with pytest.raises(sk.InputError, match="Subset: count: expected at most the size of 3, got 5"):
        sk.Subset(3, 5)


def test_subset_cardinality_is_exact_or_beyond_any_budget():
    assert sk.Subset(1000, 998).get_cardinality() == 499_500
    assert 1e29 < sk.Subset(10**8, 10**7).get_cardinality() < math.inf


def test_subset_distance_is_the_fraction_of_unshared_items():
    space = sk.Subset(9, 4)
    assert space.compute_mean_distance(*space.encode([[0, 1, 2, 3], [1, 2, 3, 4]])[:, None]) == 0.25


def test_subset_in_dict_space_decodes_to_every_sorted_subset():
    space = MixedSpace({"items": sk.Subset(5, 2)})
    genomes = sample_genomes(space, 200)
    decoded = space.decode(genomes)
    assert len({tuple(genome["items"]) for genome in decoded}) == space.get_cardinality() == 10
    assert np.array_equal(space.encode(decoded), space.quantize_genes(genomes))
