"""Gene-pool optimal mixing (GOMEA), for linkage that no sparse polynomial describes.

In a round, each member of a population tries every cluster of the linkage tree: it copies those
genes from a random donor, and keeps the change unless it is worse. The first round is a hill climb
instead. All members advance in step, one evaluation each. After a round that improves no member,
the search restarts with twice the population.

References:
    Thierens and Bosman (2011), "Optimal Mixing Evolutionary Algorithms".
"""

from typing import NamedTuple

import numpy as np

from skerry.coordinator.linkage.linkage_tree import find_gene_clusters
from skerry.shared.jit import kernel, kernel_helper
from skerry.shared.population import Array
from skerry.shared.random_streams import derive_substream, random_int

MAX_POPULATION_SIZE = 4096
CLIMB_SWEEP_COUNT = 2

_MEMBER = np.dtype(
    [
        ("cost", np.float64),  # infinite before its first evaluation
        ("position", np.int64),  # the clusters that it has tried in this round
        ("offset", np.int64),  # its first cluster
        ("has_improved", np.int64),
    ]
)


class MixingMemory(NamedTuple):
    members: Array
    genomes: Array
    donors: Array
    """The genomes at the start of the round. There are none in the hill climb."""
    cluster_starts: Array
    cluster_genes: Array
    """Cluster i is `cluster_genes[cluster_starts[i] : cluster_starts[i + 1]]`."""


def start_mixing(size: int, value_counts: Array, key: int) -> MixingMemory:
    """Return a random population before its hill climb."""
    rng = np.random.default_rng(key)
    genomes = rng.integers(value_counts, size=(size, len(value_counts))).astype(np.uint8)
    members = np.zeros(size, _MEMBER)
    members["cost"] = np.inf
    genes = rng.permutation(np.arange(len(value_counts)).repeat(value_counts - 1))
    clusters = [[gene] for gene in genes.tolist() * CLIMB_SWEEP_COUNT]
    return _start_round(members, genomes, genomes[:0], clusters, rng)


def propose_mixtures(
    memory: MixingMemory, value_counts: Array, key: int, out: Array
) -> tuple[MixingMemory, Array]:
    """Write genomes to `out`, (n, gene_count) uint8. Return the new memory, and their members."""
    memory = memory._replace(members=memory.members.copy())
    indices = np.empty(len(out), np.int64)
    while not (count := _write_mixtures(memory, value_counts, key, indices, out)):
        if memory.members["has_improved"].any():
            rng = np.random.default_rng(key)
            clusters = find_gene_clusters(memory.genomes, value_counts.max(), rng)
            memory = _start_round(memory.members, memory.genomes, memory.genomes, clusters, rng)
        else:
            size = max(min(2 * len(memory.members), MAX_POPULATION_SIZE), len(memory.members))
            memory = start_mixing(size, value_counts, key)
    return memory, indices[:count]


def accept_mixtures(
    memory: MixingMemory, indices: Array, genomes: Array, costs: Array
) -> MixingMemory:
    """Return the memory after the evaluation of `propose_mixtures`' genomes."""
    memory = memory._replace(members=memory.members.copy(), genomes=memory.genomes.copy())
    _accept_mixtures(memory, indices, genomes, costs)
    return memory


def _start_round(
    members: Array,
    genomes: Array,
    donors: Array,
    clusters: list[list[int]],
    rng: np.random.Generator,
) -> MixingMemory:
    clusters = (
        [clusters[index] for index in rng.permutation(len(clusters))] if len(donors) else clusters
    )
    members["position"] = members["has_improved"] = 0
    members["offset"] = rng.integers(len(clusters) + 1, size=len(members))
    starts = np.cumsum([0, *map(len, clusters)])
    genes = np.array([gene for cluster in clusters for gene in cluster], np.int64)
    return MixingMemory(members, genomes, donors, starts, genes)


@kernel_helper
def _copy_from_donor(donors: Array, genes: Array, genome: Array, first_donor: int) -> bool:
    """Copy `genes` from the next donor that differs in them, and return whether there is one."""
    for index in range(first_donor - len(donors), first_donor):
        is_changed = False
        for gene in genes:
            is_changed |= genome[gene] != donors[index, gene]
            genome[gene] = donors[index, gene]
        if is_changed:
            return True
    return False


@kernel
def _write_mixtures(
    memory: MixingMemory, value_counts: Array, key: int, indices: Array, out: Array
) -> int:
    """Write the next trial of up to `len(out)` members. Return 0 at the end of the round."""
    size, cluster_count, count = len(memory.members), len(memory.cluster_starts) - 1, 0
    for shifted_index in range(key % size, key % size + size):
        index = shifted_index % size
        member, genome, stream = memory.members[index], out[count], derive_substream(key, index)
        for gene in range(len(genome)):
            genome[gene] = memory.genomes[index, gene]
        is_new = member["cost"] == np.inf
        while not is_new and member["position"] < cluster_count:
            cluster = (member["offset"] + member["position"]) % cluster_count
            member["position"] += 1
            start, stop = memory.cluster_starts[cluster], memory.cluster_starts[cluster + 1]
            genes, is_new = memory.cluster_genes[start:stop], not len(memory.donors)
            if is_new:
                offset = 1 + random_int(stream, cluster, value_counts[genes[0]] - 1)
                genome[genes[0]] = (genome[genes[0]] + offset) % value_counts[genes[0]]
            else:
                first_donor = random_int(stream, cluster, size)
                is_new = _copy_from_donor(memory.donors, genes, genome, first_donor)
        if is_new:
            indices[count], count = index, count + 1
            if count == len(out):
                break
    return count


@kernel
def _accept_mixtures(memory: MixingMemory, indices: Array, genomes: Array, costs: Array) -> None:
    for row in range(len(costs)):
        member = memory.members[indices[row]]
        if costs[row] <= member["cost"]:
            member["has_improved"] |= costs[row] < member["cost"]
            member["cost"] = costs[row]
            for gene in range(genomes.shape[1]):
                memory.genomes[indices[row], gene] = genomes[row, gene]
