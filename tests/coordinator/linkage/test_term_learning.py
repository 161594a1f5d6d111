import itertools

import numpy as np
import pytest

from skerry.coordinator.linkage import term_learning
from skerry.coordinator.linkage.polynomial import END_OF_TERM, create_polynomial
from skerry.coordinator.linkage.polynomial_search import minimize_polynomial


def learn_polynomial(function, value_counts, width, max_count):
    """Return the memory and the polynomial about the genome of zeros."""
    reference = np.zeros(len(value_counts), np.uint8)
    polynomial = create_polynomial(reference, value_counts.max())
    memory = term_learning.start_learning(function(reference), len(reference))
    for key in range(max_count // width):
        genomes = np.empty((width, len(reference)), np.uint8)
        memory, count = term_learning.propose_tests(
            memory, polynomial, value_counts, key * 1000, genomes
        )
        assert (genomes < value_counts).all()
        costs = np.array([function(genome) for genome in genomes[:count]], float)
        memory, polynomial = term_learning.accept_tests(memory, polynomial, genomes[:count], costs)
    return memory, polynomial


@pytest.mark.parametrize("width", [1, 16])
def test_term_learning_finds_exactly_the_interactions(width):
    expected = {((2, 1), (7, 1)): -3.0, ((0, 1), (5, 1), (9, 1), (11, 1)): 0.5}

    def compute_cost(labels):
        matches = [w for term, w in expected.items() if all(labels[g] == v for g, v in term)]
        return 1000 + 0.1 * int(labels.sum()) + sum(matches)

    memory, polynomial = learn_polynomial(compute_cost, np.full(30, 2), width, 400)
    terms = [
        tuple(sorted(divmod(move, 256) for move in row[: row.index(END_OF_TERM)]))
        for row in polynomial.terms.tolist()
    ]
    assert len(terms) == 2
    assert dict(zip(terms, polynomial.weights, strict=True)) == pytest.approx(expected)
    assert term_learning.is_exact(memory)


def test_term_learning_soon_estimates_that_a_dense_function_is_too_large():
    weights = np.random.default_rng(0).normal(size=100)
    memory, _ = learn_polynomial(lambda bits: np.sin(weights @ bits), np.full(100, 2), 1, 300)
    assert term_learning.estimate_missing_terms(memory) > 10_000


def test_minimum_of_learned_polynomial_is_the_optimum_for_unequal_value_counts():
    value_counts, rng = np.array([3, 2, 4, 1, 3, 2, 3]), np.random.default_rng(0)
    tables = rng.normal(size=(7, 4, 4))

    def compute_cost(labels):
        return tables[range(7), labels, np.roll(labels, 1)].sum()

    _, polynomial = learn_polynomial(compute_cost, value_counts, 4, 800)
    labels = minimize_polynomial(polynomial, value_counts, polynomial.reference, 50_000, 0)
    genomes = itertools.product(*map(range, value_counts))
    assert compute_cost(labels) == min(map(compute_cost, genomes))
