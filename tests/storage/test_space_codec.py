"""Decoding genomes from the stored description of their space."""

import json

import numpy as np
import pytest

import skerry as sk
from skerry.shared.json_utils import to_jsonable
from skerry.shared.random_streams import Stream
from skerry.shared.spaces.mixed import MixedSpace
from skerry.storage.space_codec import StoredSpaceDecoder

ARRAYS = {
    "bits": sk.Bits(70),
    "reals": sk.Reals([0, -1], 2),
    "integers": sk.Integers(-3, 3, size=4),
    "permutation": sk.Permutation(5),
    "subset": sk.Subset(9, 3),
    "categories": sk.Categories(["a", None, lambda: 0, lambda: 1], 4),
}
PARAMETERS = {
    "real": sk.Real(0.1, 10, log=True),
    "integer": sk.Integer(0, 10, step=2),
    "choice": sk.Choice("a", None, [1, 2]),
}
SPACES = ARRAYS | {
    "dict": MixedSpace(ARRAYS | PARAMETERS),
    "custom": sk.Custom(lambda rng: {"weights": rng.random(2)}),
}


def sample_genomes(space):
    genomes = space.allocate_genomes(10)
    space.sample(Stream.from_seed(1, 0, 0), genomes)
    return genomes


def create_decoder(space):
    return StoredSpaceDecoder(json.loads(json.dumps(space.describe())))


@pytest.mark.parametrize("space", SPACES.values(), ids=SPACES)
def test_decoder_matches_the_described_space(space):
    genomes, decoder = sample_genomes(space), create_decoder(space)
    assert to_jsonable(decoder.decode(genomes)) == to_jsonable(space.decode(genomes))
    assert decoder.empty_genomes.dtype == genomes.dtype
    assert decoder.empty_genomes.shape == (0, genomes.shape[1])


def test_decoder_returns_programs_as_text():
    space = sk.Trees([np.add], ["x"], constants={float: (0.0, 1.0), str: ["a"]})
    genomes = sample_genomes(space)
    assert create_decoder(space).decode(genomes).tolist() == list(map(str, space.decode(genomes)))


def test_decoder_applies_the_stored_column_order():
    space = sk.Bits(3)
    decoder = StoredSpaceDecoder(space.describe() | {"places": [2, 0, 1]})
    assert decoder.decode(space.encode([[1, 0, 0]])).tolist() == [[False, True, False]]


def test_decoder_leaves_genomes_of_an_unknown_space_encoded():
    decoder = StoredSpaceDecoder({"type": "Encoded", "dtype": "<i2", "size": 2})
    assert decoder.empty_genomes.dtype == np.int16
    assert decoder.decode(np.array([[1, 2]], np.int16)).tolist() == [[1, 2]]
