"""The fitness function that spec.toml refers to."""

import numpy as np


def evaluate_rastrigin(genomes):
    """Evaluate the Rastrigin function, which has many local minima and is 0 at the origin.

    Args:
        genomes: (n_genomes, n_genes) array. The spec sets `vectorized = true`.

    Returns:
        (n_genomes,) fitness values.
    """
    return (genomes**2 + 10 - 10 * np.cos(2 * np.pi * genomes)).sum(axis=1)
