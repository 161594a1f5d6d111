import numpy as np

from skerry.coordinator.linkage.linkage_tree import find_gene_clusters


def test_find_gene_clusters_returns_whole_blocks_of_dependent_labels():
    rng = np.random.default_rng(0)
    blocks = rng.permutation(12).reshape(4, 3)
    genomes = np.empty((60, 12), np.uint8)
    for block in blocks:  # each gene is a relabeling of its block's hidden value
        genomes[:, block] = (rng.integers(3, size=(60, 1)) + np.arange(3)) % 3
    clusters = sorted(map(sorted, find_gene_clusters(genomes, 3, rng)), key=len)
    assert sorted(clusters[:4]) == sorted(map(sorted, blocks.tolist()))
    assert len(clusters) == 6  # and two unions of blocks, but not the root
