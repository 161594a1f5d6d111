"""Steady-state replacement of many offspring in one call."""

from types import SimpleNamespace

import numpy as np
import pytest

from skerry.coordinator.selection.replacement import insert_offspring
from skerry.shared.algorithm import Proposal, State
from skerry.shared.population import Population


def create_population(rng, count, dtype):
    """Return rows with many equal genomes and scores, failures, violations and -0.0."""
    genomes = rng.choice([-1.0, -0.0, 0.0, 1.0], (count, 3)).astype(dtype)
    return Population(
        genomes,
        (rng.random((count, 3)) < [0.1, 0.2, 1]) * rng.integers(1, 5, (count, 3)).astype(float),
    )


@pytest.mark.parametrize("dtype", [np.float64, np.int32, np.bool_])
@pytest.mark.parametrize("has_rivals", [False, True])
def test_insertion_of_many_offspring_equals_one_insertion_each(dtype, has_rivals):
    rng = np.random.default_rng(0)
    algorithm = SimpleNamespace(size=6, rivals=lambda state, proposal: proposal.mates[:, 0])
    for count in range(30):
        expected = state = State(create_population(rng, count % 7, dtype))
        offspring, mates = create_population(rng, 20, dtype), rng.integers(0, 6, (20, 1))
        proposal = Proposal(np.empty(0), mates)
        for row in range(len(offspring)):
            part = proposal.get_slice(row, row + 1) if has_rivals else None
            expected = insert_offspring(algorithm, expected, offspring[row : row + 1], part)
        actual = insert_offspring(algorithm, state, offspring, proposal if has_rivals else None)
        assert np.array_equal(actual.population.genomes, expected.population.genomes)
        assert np.array_equal(actual.population.scores, expected.population.scores)
