"""A sparse polynomial of a genome's differences from a reference genome.

A term is a set of moves and a weight. It adds its weight to the cost of every genome that has all
of those moves (the Möbius transform). Genes are linked if they share a term.
"""

from typing import NamedTuple

import numpy as np

from skerry.shared.jit import kernel_helper
from skerry.shared.population import Array

MAX_TERM_ORDER = 12
VALUE_BITS = 8
VALUE_MASK = 2**VALUE_BITS - 1
"""Here a move is `gene << VALUE_BITS | value`, which needs no division to take apart."""
END_OF_TERM = -1


class Polynomial(NamedTuple):
    reference: Array
    """The labels of the reference genome."""
    linear_weights: Array
    """(gene_count, max_value_count) float64, which is 0 at the reference's values."""
    terms: Array
    """(term_count, MAX_TERM_ORDER + 1) int32 moves, each row followed by `END_OF_TERM`."""
    weights: Array
    """(term_count,) float64."""


def create_polynomial(reference: Array, max_value_count: int) -> Polynomial:
    """Return the polynomial that is 0 everywhere."""
    terms = np.empty((0, MAX_TERM_ORDER + 1), np.int32)
    return Polynomial(reference, np.zeros((len(reference), max_value_count)), terms, np.empty(0))


@kernel_helper
def evaluate_polynomial(polynomial: Polynomial, term_count: int, labels: Array) -> float:
    """Return the sum of the linear weights and of the first `term_count` terms at `labels`."""
    total, terms = 0.0, polynomial.terms
    for gene in range(len(labels)):
        total += polynomial.linear_weights[gene, labels[gene]]
    for term in range(term_count):
        for position in range(MAX_TERM_ORDER + 1):
            move = terms[term, position]
            if move == END_OF_TERM:
                total += polynomial.weights[term]
            if move == END_OF_TERM or labels[move >> VALUE_BITS] != move & VALUE_MASK:
                break
    return total
