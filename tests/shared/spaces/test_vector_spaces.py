"""Sampling, encoding and validation of `Bits`, `Reals`, `Integers` and `Permutation`."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import skerry as sk
from skerry.shared.random_streams import Stream


def sample_genomes(space, count, stream=None):
    genomes = space.allocate_genomes(count)
    space.sample(stream or Stream.from_seed(1, 0, 0), genomes)
    return genomes


@given(st.integers(1, 200))
def test_encode_inverts_decode(size):
    for space in (
        sk.Bits(size),
        sk.Reals(-1, 2, size),
        sk.Integers(-1, 2, size),
        sk.Permutation(size),
        sk.Subset(200, size),
        sk.Categories(["a", "bc"], size),
    ):
        genomes = sample_genomes(space, 5)
        assert np.array_equal(space.encode(space.decode(genomes)), genomes)


@pytest.mark.parametrize(
    ("space", "dtype", "values"),
    [
        (sk.Bits(70), bool, [0, 1]),
        (sk.Integers(-2, 2, size=3), np.int64, [-2, -1, 0, 1, 2]),
        (sk.Permutation(4), np.int64, [0, 1, 2, 3]),
    ],
)
def test_sample_is_uniform_over_discrete_values(space, dtype, values):
    genomes = space.decode(sample_genomes(space, 20_000))
    assert genomes.dtype == dtype
    for value in values:
        assert (genomes == value).mean(axis=0) == pytest.approx(1 / len(values), abs=0.015)


def test_reals_sample_covers_per_gene_bounds():
    genomes = sample_genomes(sk.Reals([0, -10, 3], [1, 10, 3]), 5000)
    assert genomes.min(axis=0) == pytest.approx([0, -10, 3], abs=0.03)
    assert genomes.max(axis=0) == pytest.approx([1, 10, 3], abs=0.03)


def test_sample_does_not_depend_on_batch_boundaries():
    space, stream = sk.Reals(0, 1, size=4), Stream.from_seed(5, 1, 2)
    assert np.array_equal(
        sample_genomes(space, 10, stream)[7:], sample_genomes(space, 3, stream.advance(7))
    )


def test_stream_differs_by_seed_island_and_generation():
    streams = [Stream.from_seed(*indices) for indices in np.ndindex(4, 4, 4)]
    draws = np.concatenate(
        [sample_genomes(sk.Reals(0, 1, size=8), 50, stream) for stream in streams]
    )
    assert len(np.unique(draws)) == draws.size


@pytest.mark.parametrize(
    ("create_space", "message"),
    [
        (lambda: sk.Bits(0), "Bits: size: expected an integer from 1"),
        (lambda: sk.Bits(2.5), "size: expected an integer"),
        (lambda: sk.Bits(True), "size: expected an integer"),
        (lambda: sk.Bits(), "size: missing"),
        (lambda: sk.Permutation("9"), "size: expected an integer"),
        (lambda: sk.Reals(0, 1), "size: missing"),
        (lambda: sk.Reals(1, 0, size=2), "low: expected at most high"),
        (lambda: sk.Reals(0, np.inf, size=2), "high: expected a number"),
        (lambda: sk.Reals(np.nan, 1, size=2), "low: expected a number"),
        (lambda: sk.Reals([0, 0], [1, 1, 1]), "2 from low and 3 from high"),
        (lambda: sk.Reals([0, [0]], 1), "low: expected a number"),
        (lambda: sk.Reals([], []), "size: expected an integer from 1"),
        (lambda: sk.Integers(0, 2.5, size=2), "high: expected an integer"),
        (lambda: sk.Integers(0, 10**400, size=2), "high: expected an integer within"),
    ],
)
def test_space_error_names_the_invalid_argument(create_space, message):
    with pytest.raises(sk.InputError, match=message):
        create_space()
