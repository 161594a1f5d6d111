"""Survival selection."""

import numpy as np

from skerry.coordinator.algorithms.mu_plus_lambda import MuPlusLambdaStrategy
from skerry.coordinator.selection import ranking
from skerry.coordinator.selection.parents import Tournament
from skerry.coordinator.selection.survival import (
    select_distinct_survivors,
    select_one_to_one,
    select_survivors,
)
from skerry.shared.algorithm import AS_GIVEN, Proposal
from skerry.shared.population import OBJECTIVE, Population, allocate_scores


def create_population(genes, objectives):
    """Return a population with one gene per genome."""
    objectives = np.reshape(objectives, (len(genes), -1))
    scores = allocate_scores(*objectives.shape)
    scores[:, OBJECTIVE:] = objectives
    return Population(np.array(genes, float).reshape(-1, 1), scores)


def list_genes(population):
    return population.genomes[:, 0].tolist()


def test_select_survivors_drops_dominated_rows_and_smallest_hypervolume_contribution():
    objectives = [[0, 10], [4, 4], [9, 3.9], [10, 0], [11, 11]]
    scores = create_population(range(5), objectives).scores
    assert sorted(select_survivors(scores, 3)) == [0, 1, 3]


def test_select_distinct_survivors_uses_duplicates_only_to_reach_the_count():
    candidates = create_population([1, 1, 2, 3], [1, 1, 2, 3])
    assert list_genes(select_distinct_survivors(candidates, 2, select_survivors)) == [1, 2]
    assert list_genes(select_distinct_survivors(candidates, 4, select_survivors)) == [1, 2, 3, 1]


def test_one_to_one_survival_keeps_offspring_unless_worse():
    parents = create_population([1, 2, 3, 4], [5, 5, 5, 5])
    offspring = create_population([11, 12, 13], [4, 5, 6])
    proposal = Proposal(parents.genomes, np.arange(3).reshape(-1, 1))
    assert list_genes(select_one_to_one(parents, proposal, offspring)) == [11, 12, 3, 4]


def test_mu_plus_lambda_applies_its_survival_argument():
    strategy = MuPlusLambdaStrategy(2, AS_GIVEN, Tournament(), 0, survival=ranking.worst)
    offspring = create_population([1, 2, 3], [1, 2, 3])
    state = strategy.accept_batch(strategy.start(offspring[:0]), offspring)
    assert list_genes(state.population) == [3, 2]
