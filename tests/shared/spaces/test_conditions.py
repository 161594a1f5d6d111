"""Conditional parameters: validation, encoding, counting and descriptions."""

import itertools
import json
import math
import re

import numpy as np
import pytest

import skerry as sk
from skerry.shared.spaces.mixed import MixedSpace

PARAMETERS = {
    "degree": sk.Integer(2, 4, active_if={"kernel": "poly"}),  # before its parent
    "model": sk.Choice("svm", "forest", "mean"),
    "C": sk.Real(0.01, 100, log=True, active_if={"model": "svm"}),
    "kernel": sk.Choice("linear", "poly", active_if={"model": ["svm"]}),
    "depth": sk.Ordinal(2, 8, None, active_if={"model": "forest"}),
    "mask": sk.Bits(2, active_if={"model": ["svm", "forest"], "depth": None}),
}


def sample_genomes(space, count):
    return np.random.default_rng(0).uniform(space.low, space.high, (count, space.size))


def test_decode_omits_inactive_parameters():
    space = MixedSpace(PARAMETERS)
    assert {tuple(genome) for genome in space.decode(sample_genomes(space, 200))} == {
        ("model",),
        ("model", "depth"),
        ("model", "depth", "mask"),
        ("model", "C", "kernel"),
        ("degree", "model", "C", "kernel"),
    }


def test_inactive_genes_affect_neither_cache_key_nor_quantized_genes():
    space = MixedSpace(PARAMETERS)
    genomes = sample_genomes(space, 200)
    changed = np.where(space.find_active_genes(genomes), genomes, genomes[::-1])
    assert (changed != genomes).any(axis=1).all()
    assert list(map(space.get_cache_key, changed)) == list(map(space.get_cache_key, genomes))
    assert np.array_equal(space.quantize_genes(changed), space.quantize_genes(genomes))


def test_encode_inverts_decode():
    space = MixedSpace(PARAMETERS)
    genomes = sample_genomes(space, 200)
    encoded = space.encode(space.decode(genomes))
    assert list(map(space.get_cache_key, encoded)) == list(map(space.get_cache_key, genomes))


def test_encode_ignores_value_of_inactive_parameter():
    space = MixedSpace(PARAMETERS)
    genomes = space.encode([{"model": "mean"}, {"model": "mean", "kernel": "poly", "C": None}])
    assert np.array_equal(genomes[0], genomes[1])


def test_encode_requires_active_parameter_unless_it_clips():
    space = MixedSpace(PARAMETERS)
    genome = {"model": "svm", "kernel": "linear"}
    with pytest.raises(sk.InputError, match="C: missing, although it is active"):
        space.encode([genome])
    assert space.decode(space.encode([genome], clip=True))[0] == genome | {"C": pytest.approx(1)}


def test_decode_agrees_with_condition_halfway_between_parent_values():
    space = MixedSpace(
        {"n": sk.Integer(1, 40, log=True), "x": sk.Real(0, 1, active_if={"n": range(2, 41, 2)})}
    )
    genomes = np.column_stack([np.log(np.arange(1, 40) + 0.5), np.zeros(39)])
    assert all(("x" in genome) == (genome["n"] % 2 == 0) for genome in space.decode(genomes))


@pytest.mark.parametrize(
    ("parent", "values", "expected"),
    [
        (sk.Choice((8,), (8, 8), ()), (8, 8), [(8, 8)]),
        (sk.Choice((8,), (8, 8), ()), ((8,), ()), [(8,), ()]),
        (sk.Choice([[1, 2], [3]]), [[1, 2]], [[1, 2]]),
        (sk.Choice("a", "b", "c"), ("a", "c"), ["a", "c"]),
        (sk.Choice(len, max, None), max, [max]),
        (sk.Real(0, 0.5, step=0.1), 0.3, [0.3]),
        (sk.Integer(1, 9, log=True, step=2), {3, 9}, [3, 9]),
    ],
)
def test_active_if_takes_one_value_or_a_collection(parent, values, expected):
    space = MixedSpace({"parent": parent, "child": sk.Real(0, 1, active_if={"parent": values})})
    genomes = space.decode(sample_genomes(space, 100))
    assert any("child" in genome for genome in genomes)
    assert all(("child" in genome) == (genome["parent"] in expected) for genome in genomes)


@pytest.mark.parametrize(
    ("active_if", "message"),
    [
        ({"modle": "svm"}, "x: active_if: unknown parameter 'modle'; did you mean 'model'?"),
        ({"model": "tree"}, "x: active_if: model: expected a value of Choice(['svm', 'forest',"),
        ({"degree": 5}, "x: active_if: degree: expected a value of Integer(low=2, high=4"),
        ({"model": []}, "x: active_if: model: expected at least one value, got []"),
        ({"C": 1.0}, "x: active_if: C: expected a Choice, Ordinal, Integer or Real with a step"),
        ({"mask": True}, "x: active_if: mask: expected a Choice, Ordinal, Integer or Real"),
        ({"x": 1}, "active_if: expected no cycle, got x -> x"),
        ({"y": 1}, "active_if: expected no cycle, got x -> y -> x"),
        ({"model": "mean", "degree": 2}, "excludes every value of model for which degree is"),
    ],
)
def test_space_rejects_invalid_condition(active_if, message):
    added = {"x": sk.Integer(0, 1, active_if=active_if), "y": sk.Integer(0, 1, active_if={"x": 1})}
    with pytest.raises(sk.InputError, match=re.escape(message)):
        sk.minimize(len, PARAMETERS | added, evaluations=5)


@pytest.mark.parametrize(
    ("cls", "arguments"),
    [(sk.Real, (0, 1)), (sk.Ordinal, (0, 1)), (sk.Permutation, (3,)), (sk.Reals, (0, 1, 2))],
)
def test_parameter_rejects_active_if_that_is_no_dict(cls, arguments):
    with pytest.raises(sk.InputError, match=f"^{cls.__name__}: active_if: expected a dict of"):
        cls(*arguments, active_if="model")


def create_random_space(seed):
    """Return a space of 6 parameters whose conditions all hold where every value is 0."""
    rng = np.random.default_rng(seed)
    parameters = {}
    for name in "abcdef":
        parents = [parent for parent in parameters if rng.random() < 0.35]
        active_if = {parent: [0, int(rng.integers(3))] for parent in parents}
        parameters[name] = sk.Integer(0, 2, active_if=active_if)
    return MixedSpace(dict(reversed(parameters.items())))


@pytest.mark.parametrize("seed", range(8))
def test_cardinality_equals_number_of_distinct_dicts(seed):
    space = create_random_space(seed)
    genomes = np.array(list(itertools.product(range(3), repeat=6)), float)
    assert space.get_cardinality() == len(set(map(repr, space.decode(genomes))))


def test_cardinality_of_many_independent_conditions():
    parameters = {}
    for index in range(30):
        parameters[f"a{index}"] = sk.Choice(False, True)
        parameters[f"b{index}"] = sk.Choice(False, True, active_if={f"a{index}": True})
        parameters[f"c{index}"] = sk.Integer(1, 2, active_if={f"b{index}": True})
    assert MixedSpace(parameters).get_cardinality() == 4**30
    assert MixedSpace(PARAMETERS).get_cardinality() == math.inf


def test_from_description_decodes_as_the_original():
    space = MixedSpace(PARAMETERS)
    description = json.loads(json.dumps(space.describe()))
    restored = MixedSpace.from_description(description)
    genomes = sample_genomes(space, 50)
    assert repr(restored.decode(genomes).tolist()) == repr(space.decode(genomes).tolist())
    assert restored.describe() == description
    assert description["conditions"]["degree"] == {"kernel": {"values": ["poly"], "indices": [1]}}


def test_description_without_conditions_has_no_entry_for_them():
    class Percent(sk.Real):
        pass

    assert MixedSpace({"x": Percent(0, 1, active_if={})}).describe() == {
        "type": "Named",
        "names": ["x"],
        "parameters": {"x": {"type": "Percent", "low": 0, "high": 1, "log": False, "step": None}},
    }
