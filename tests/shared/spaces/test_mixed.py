"""Dict spaces of `Real`, `Integer` and `Choice` parameters."""

import collections
import copy
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import skerry as sk

SPACE = {
    "rate": sk.Real(1e-5, 0.1, log=True),
    "wall": sk.Real(0.1, 0.55, step=0.1),
    "shift": sk.Real(-1, 1),
    "units": sk.Integer(1, 1000, log=True),
    "even": sk.Integer(-4, 5, step=2),
    "category": sk.Choice([len, None, (1, 2)]),
}
GENOME = {"rate": 0.001, "wall": 0.3, "shift": 0.1, "units": 64, "even": 4, "category": (1, 2)}


def assert_in_space(genome):
    assert 1e-5 <= genome["rate"] <= 0.1 and -1 <= genome["shift"] <= 1
    assert genome["wall"] in (0.1, 0.2, 0.3, 0.4, 0.5) and genome["even"] in (-4, -2, 0, 2, 4)
    assert type(genome["units"]) is int and 1 <= genome["units"] <= 1000
    assert genome["category"] in (len, None, (1, 2)) and type(genome["shift"]) is float


@given(
    st.sampled_from(
        [sk.DE(), sk.GA(), sk.GA(mutation=lambda g, rng: g | {"units": g["units"] * 3})]
    ),
    st.sampled_from([1, -1]),
    st.integers(0, 99),
)
def test_mixed_space_genomes_stay_valid_when_the_optimum_is_on_a_bound(algorithm, sign, seed):
    def fitness(genome):
        assert_in_space(genome)
        return sign * sum(value for name, value in genome.items() if name != "category")

    options = {"algorithm": algorithm, "population": 8, "generations": 12, "seed": seed}
    assert sk.minimize(fitness, SPACE, workers=0, **options).failure is None


def test_mixed_space_sample_is_uniform_over_steps_and_logarithms():
    genomes = sk.minimize(
        lambda _: 0, SPACE, population=3000, generations=0, seed=1
    ).population.genomes
    for name, count in (("wall", 5), ("even", 5), ("category", 3)):
        counts = collections.Counter(genome[name] for genome in genomes).values()
        assert list(counts) == pytest.approx([3000 / count] * count, 0.15)
    assert sum(genome["rate"] < 1e-3 for genome in genomes) == pytest.approx(1500, 0.1)


def test_mixed_space_decodes_an_initial_genome_unchanged():
    result = sk.maximize(lambda genome: genome == GENOME, SPACE, initial=[GENOME], generations=0)
    assert result.best.genome == GENOME and "units = 64" in str(result)
    assert result.to_dict()["best"]["genome"]["category"] == [1, 2]


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: sk.Real(0, 1, log=True), "above 0"),
        (lambda: sk.Integer(3, 2), "low <= high"),
        (lambda: sk.Integer(0, 2.5), "high: expected an integer"),
        (lambda: sk.Choice([]), "at least one"),
        (lambda: sk.minimize(str, {"a": (0, 1)}), "a: expected Real, Integer"),
        (
            lambda: sk.minimize(str, SPACE, initial=[GENOME | {"wall": 0.25}]),
            "wall: expected a value of .*, got 0.25",
        ),
        (lambda: sk.minimize(str, {1: sk.Real(0, 1)}), "strings as parameter names, got 1"),
        (lambda: sk.minimize(str, SPACE, initial=[{"rate": 0.1}]), "expected a dict of rate, wall"),
    ],
)
def test_mixed_space_rejects_invalid_parameters_and_genomes(action, message):
    with pytest.raises(sk.InputError, match=message):
        action()


def test_choice_rejects_an_ambiguous_copy_of_a_value():
    class Model:
        pass

    optimizer = sk.Optimizer({"model": sk.Choice(Model(), Model())})
    with pytest.raises(sk.InputError, match="is a copy"):
        optimizer.tell(copy.deepcopy(optimizer.ask()), 1)


def test_choice_description_is_deterministic_and_its_output_is_strict_json():
    assert sk.Choice([set("cab"), 1]).describe()["values"] == [["a", "b", "c"], 1]
    result = sk.maximize(lambda x: x["limit"] > 1, {"limit": sk.Choice(1, math.inf)}, target=1)
    assert result.to_dict()["best"]["genome"] == {"limit": None}


@pytest.mark.parametrize(
    "parameter",
    [
        sk.Real(1e-30, 1e30, log=True),
        sk.Real(0.1, 9, log=True, step=0.1),
        sk.Integer(-(10**15), 10**15),
        sk.Integer(-7, 9, step=3),
        sk.Integer(1, 900, log=True),
        sk.Choice("a", None, 3),
    ],
)
def test_parameter_decodes_many_genes_as_it_decodes_one(parameter):
    low, high = parameter.get_gene_bounds()
    random_genes = np.random.default_rng(0).uniform(low, high, 99)
    genes = np.append(np.linspace(low, high, 37), random_genes).tolist()
    expected = [parameter.decode_genes([gene])[0] for gene in genes]
    assert list(map(repr, parameter.decode_genes(genes))) == list(map(repr, expected))
