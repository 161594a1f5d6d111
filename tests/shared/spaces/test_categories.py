"""Sampling, encoding and validation of `Categories`, alone and in a dict space."""

import enum
import pickle

import numpy as np
import pytest

import skerry as sk
from skerry.shared.random_streams import Stream
from skerry.shared.spaces.mixed import MixedSpace

Color = enum.Enum("Color", "RED GREEN")


def sample_genomes(space, count):
    genomes = space.allocate_genomes(count)
    space.sample(Stream.from_seed(1, 0, 0), genomes)
    return genomes


@pytest.mark.parametrize(
    ("values", "dtype_kind"),
    [
        ("ACGT", "U"),
        (np.array(["on", "off"]), "U"),
        (range(300), "i"),
        ([False, True], "b"),
        ([0, 0.5], "f"),
        ([1, True, "1", None], "O"),
        ([2**70, 1], "O"),
        ([(0, 1), (1, 0)], "O"),
        ([[1], [1, 2], {"a": 1}], "O"),
        ([lambda: 0, lambda: 1], "O"),
        (Color, "O"),
    ],
)
def test_categories_encode_inverts_decode(values, dtype_kind):
    space = sk.Categories(values, 5)
    genomes = sample_genomes(space, 20)
    decoded = space.decode(genomes)
    assert (decoded.dtype.kind, decoded.shape) == (dtype_kind, (20, 5))
    assert decoded[0].tolist() == [list(values)[index] for index in genomes[0]]
    assert np.array_equal(space.encode(decoded), genomes)
    unpickled = pickle.loads(pickle.dumps(space))
    assert np.array_equal(unpickled.encode(unpickled.decode(genomes)), genomes)


def test_categories_sample_is_uniform():
    genomes = sample_genomes(sk.Categories("abc", 4), 20_000)
    for index in range(3):
        assert (genomes == index).mean(axis=0) == pytest.approx(1 / 3, abs=0.015)


def test_categories_encode_accepts_strings_and_json_forms():
    assert sk.Categories("ACGT", 3).encode(["TAG"]).tolist() == [[3, 0, 2]]
    assert sk.Categories([(0, 1), len], 2).encode([["len", [0, 1]]]).tolist() == [[1, 0]]


@pytest.mark.parametrize(
    ("genomes", "message"),
    [
        ([["a", "z"]], "gene 1: expected a value of Categories.*, got 'z'"),
        ([["a"]], "genomes of 2 values each"),
        ("ab", "expected a list of genomes"),
    ],
)
def test_categories_encode_rejects_invalid_genomes(genomes, message):
    with pytest.raises(sk.InputError, match=message):
        sk.Categories("abc", 2).encode(genomes)


@pytest.mark.parametrize(
    ("values", "size", "message"),
    [
        ([], 3, "values: expected a list of at least one value"),
        ({"a", "b"}, 3, "values: expected a list of values in a defined order"),
        (3, ["a", "b"], "values: expected a list"),
        (["a", "b", "a"], 3, "values: expected distinct values, got 'a' twice"),
        ([sk.Real(0, 1)], 3, "expected fixed values"),
        ("ab", 0, "size: expected an integer from 1"),
    ],
)
def test_categories_rejects_invalid_arguments(values, size, message):
    with pytest.raises(sk.InputError, match=f"^Categories: {message}"):
        sk.Categories(values, size)


def test_categories_in_dict_space_has_a_categorical_gene_for_each_element():
    space = MixedSpace({"x": sk.Real(0, 0), "labels": sk.Categories(["a", None, 3], 2)})
    assert space.category_counts.tolist() == [0, 3, 3]
    genomes = sample_genomes(space, 200)
    assert len(set(map(space.get_cache_key, genomes))) == space.get_cardinality() == 9
    assert np.array_equal(space.encode(space.decode(genomes)), space.quantize_genes(genomes))
