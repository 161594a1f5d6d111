"""Population-based incremental learning (PBIL), for a fitness that proves to be random.

The other searches trust single evaluations. This one samples each gene from its own distribution,
and moves that toward the best genomes of each generation, which averages the noise out.

References:
    Baluja (1994), "Population-Based Incremental Learning".
"""

import numpy as np

from skerry.shared.population import Array

LEARNING_RATE = 0.25
SELECTED_FRACTION = 0.25


def create_distribution(labels: Array, value_counts: Array) -> Array:
    """Return (gene_count, max_value_count) probabilities with a small preference for `labels`."""
    uniform = _create_uniform_distribution(value_counts)
    return _mix_distribution(uniform, labels[None], value_counts)


def sample_genomes(probabilities: Array, value_counts: Array, count: int, key: int) -> Array:
    """Return (count, gene_count) labels. About one gene of each is drawn uniformly instead."""
    mutation_rate = 1 / len(probabilities)
    uniform = _create_uniform_distribution(value_counts)
    cumulative = (probabilities + mutation_rate * (uniform - probabilities)).cumsum(axis=1)
    variates = np.random.default_rng(key).random((count, len(probabilities), 1))
    labels: Array = np.minimum((variates > cumulative).sum(axis=2), value_counts - 1)
    return labels.astype(np.uint8)


def update_distribution(
    probabilities: Array, value_counts: Array, genomes: Array, costs: Array
) -> Array:
    """Return the probabilities after the evaluation of `genomes`, or of the first ones."""
    rows = costs.argsort(kind="stable")[: max(int(SELECTED_FRACTION * len(costs)), 1)]
    return _mix_distribution(probabilities, genomes[rows], value_counts)


def _create_uniform_distribution(value_counts: Array) -> Array:
    return (np.arange(value_counts.max()) < value_counts[:, None]) / value_counts[:, None]


def _mix_distribution(probabilities: Array, genomes: Array, value_counts: Array) -> Array:
    frequencies = (genomes[:, :, None] == np.arange(value_counts.max())).mean(axis=0)
    mixed: Array = probabilities + LEARNING_RATE * (frequencies - probabilities)
    return mixed
