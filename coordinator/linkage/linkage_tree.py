"""Statistical linkage learning: a hierarchical clustering of the genes of a population.

References:
    Thierens (2010), "The Linkage Tree Genetic Algorithm".
"""

import numpy as np

from skerry.shared.population import Array

_MAX_SIMILARITY = 1 - 1e-9


def find_gene_clusters(
    genomes: Array, max_value_count: int, rng: np.random.Generator
) -> list[list[int]]:
    """Return the clusters of two or more genes in (n, gene_count) labels, by average linkage.

    It omits the root, and any cluster that always varies together with a larger one.
    """
    similarities = _compute_similarities(genomes, max_value_count)
    noise = 1e-12 * rng.random(similarities.shape)  # so that gene order does not break ties
    similarities += noise + noise.T
    np.fill_diagonal(similarities, -np.inf)
    clusters = {gene: [gene] for gene in range(len(similarities))}
    found: list[list[int]] = []
    chain: list[int] = []  # each cluster's nearest neighbor is the next
    while len(clusters) > 1:
        chain = chain or [next(iter(clusters))]
        first, nearest = chain[-1], int(similarities[chain[-1]].argmax())
        if len(chain) == 1 or similarities[first, nearest] > similarities[first, chain[-2]]:
            chain.append(nearest)
            continue
        chain, second = chain[:-2], chain[-2]
        genes, other_genes = clusters[first], clusters.pop(second)
        if similarities[first, second] < _MAX_SIMILARITY:
            found += [cluster for cluster in (genes, other_genes) if len(cluster) > 1]
        clusters[first] = genes + other_genes
        merged = len(genes) * similarities[first] + len(other_genes) * similarities[second]
        similarities[first] = similarities[:, first] = merged / len(clusters[first])
        similarities[:, second] = -np.inf
    return found


def _compute_similarities(genomes: Array, max_value_count: int) -> Array:
    """Return each pair of genes' mutual information, divided by their joint entropy."""
    size, gene_count = genomes.shape
    one_hot = (
        (genomes[:, :, None] == np.arange(max_value_count)).reshape(size, -1).astype(np.float32)
    )
    joint_counts = (one_hot.T @ one_hot).astype(np.intp)
    probabilities = np.arange(1, size + 1) / size
    entropy_terms = np.append(0, -probabilities * np.log(probabilities))[joint_counts]
    joint_entropies = entropy_terms.reshape(gene_count, max_value_count, -1).sum(axis=1)
    joint_entropies = joint_entropies.reshape(gene_count, gene_count, -1).sum(axis=2)
    entropies = joint_entropies.diagonal()
    information = entropies[:, None] + entropies - joint_entropies
    ratios = information / np.maximum(joint_entropies, 1e-9)
    similarities: Array = (ratios + ratios.T) / 2  # exactly symmetric
    return similarities
