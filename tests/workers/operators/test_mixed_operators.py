"""Arithmetic operators on dict spaces with categories and conditions."""

import numpy as np
import pytest

import skerry as sk
from skerry.shared.random_streams import Stream
from skerry.shared.spaces.mixed import MixedSpace
from skerry.workers.operators.mixed import adapt_operators

SPACE = MixedSpace(
    {
        "choice": sk.Choice(range(9)),
        "ordinal": sk.Ordinal(range(9)),
        "x": sk.Real(0, 1, active_if={"choice": 0}),
        "y": sk.Real(0, 1, active_if={"choice": 8}),
    }
)
FIRST, LAST = {"choice": 0, "ordinal": 0, "x": 0.25}, {"choice": 8, "ordinal": 8, "y": 0.75}


@pytest.mark.parametrize("operator", [sk.Blend(), sk.SimulatedBinary(eta=0)])
def test_crossover_inherits_categories_and_conditional_values(operator):
    crossover, _ = adapt_operators(SPACE, operator, sk.Gaussian())
    genomes = SPACE.encode([FIRST, LAST] * 100)
    crossover.cross(SPACE, genomes, np.arange(0, 200, 2), Stream(1))
    offspring = SPACE.decode(genomes)
    assert {genome["ordinal"] for genome in offspring} == set(range(9))
    for side in (offspring[::2], offspring[1::2]):
        values = {(genome["choice"], genome.get("x"), genome.get("y")) for genome in side}
        assert values == {(0, 0.25, None), (8, None, 0.75)}


@pytest.mark.parametrize("operator", [sk.Gaussian(), sk.Polynomial()])
def test_mutation_draws_any_category_and_changes_only_active_genes(operator):
    _, mutation = adapt_operators(SPACE, sk.Blend(), operator)
    parents = SPACE.encode([FIRST] * 2400)
    genomes = parents.copy()
    mutation.mutate(SPACE, genomes, Stream(1))
    assert (genomes != parents).mean(axis=0) == pytest.approx([1 / 3, 1 / 3, 1 / 3, 0], abs=0.04)
    assert np.bincount(genomes[:, 0].astype(int))[1:] == pytest.approx([100] * 8, abs=35)
    assert (genomes[:, 1] > 4).mean() < 0.001


def test_operators_are_unchanged_without_categories_or_conditions():
    space = MixedSpace({"x": sk.Real(0, 1), "size": sk.Ordinal(1, 2, 3), "on": sk.Choice(0, 1)})
    assert adapt_operators(space, sk.Blend(), sk.Gaussian()) == (sk.Blend(), sk.Gaussian())
