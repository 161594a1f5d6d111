"""-0.0 and 0.0 are one gene value in every space."""

import numpy as np
import pytest

import skerry as sk
from skerry.coordinator.selection.survival import find_distinct_rows


@pytest.mark.parametrize(
    ("space", "negative", "positive"),
    [
        (sk.Reals(-1, 1, 2), [-0.0, 1], [0.0, 1]),
        (sk.Integers(-1, 1, 2), [-0.0, 1], [0, 1]),
        (
            {"x": sk.Real(-1, 1), "y": sk.Reals(-1, 1, 1)},
            {"x": -0.0, "y": [-0.0]},
            {"x": 0, "y": [0]},
        ),
        (sk.Trees([np.add], ["x"], constants=(-1.0, 1.0)), "add(x, -0.0)", "add(x, 0.0)"),
    ],
)
def test_optimizer_treats_both_zeros_as_one_genome(space, negative, positive):
    optimizer = sk.Optimizer(space, seed=1)
    optimizer.tell(negative, 1.0)
    with pytest.raises(sk.InputError, match="already told"):
        optimizer.tell(positive, 2.0)


def test_custom_cache_key_changes_only_negative_zero_numbers():
    space = sk.Custom(lambda rng: 0)
    (genome,) = space.encode([[-0.0, -0.05, 'a"-0.0,', {"x": -0.0}]])
    assert space.get_cache_key(genome) == b'[0.0,-0.05,"a\\"-0.0,",{"x":0.0}]'


def test_ask_returns_each_integer_genome_once():
    optimizer = sk.Optimizer(sk.Integers(-2, 2, 2), algorithm=sk.DE(), population=5, seed=3)
    asked_genomes = set()
    for _ in range(25):
        genome = optimizer.ask()
        asked_genomes.add(tuple(genome))
        optimizer.tell(genome, abs(genome).sum())
    assert (len(asked_genomes), optimizer.pending) == (25, [])


def test_distinct_rows_ignores_the_sign_of_zero_in_floats_only():
    genomes = np.array([[0.0, 1.0], [-0.0, 1.0], [0.0, -1.0]])
    assert find_distinct_rows(genomes).tolist() == [0, 2]
    assert find_distinct_rows(genomes.view(np.uint64)).tolist() == [0, 1, 2]
