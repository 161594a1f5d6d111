import numpy as np
import pytest

import skerry as sk
from skerry.coordinator.engine.island import Island
from skerry.coordinator.engine.migrant_exchange import accept_immigrants, select_emigrants
from skerry.shared.algorithm import State
from skerry.shared.population import Population, allocate_scores
from skerry.shared.random_streams import Stream


def migrate_genomes(islands, generation=1, size=6):
    """Return each island's genomes. Genome 10 * i + j starts on island i, where it has rank j."""
    populations = []
    for index in range(islands.count):
        scores = allocate_scores(size, 1)
        scores[:, -1] = np.arange(size)
        populations.append(Population(10 * index + np.arange(size), scores))
    stream = Stream.from_seed(1, islands.count, generation)
    members = [Island(index, State(item, None)) for index, item in enumerate(populations)]
    emigrants = [select_emigrants(islands, island, stream) for island in members]
    for island, sources in zip(members, islands.list_sources(stream), strict=True):
        accept_immigrants(islands, island, [emigrants[source] for source in sources], stream)
    migrated = [island.state.population for island in members]
    assert populations[0].genomes.tolist() == list(range(size))  # the input is not modified
    for population in migrated:
        assert (population.genomes % 10 == population.scores[:, -1]).all()
    return [population.genomes.tolist() for population in migrated]


def test_ring_topology_replaces_worst_genomes_of_next_island():
    assert migrate_genomes(sk.Islands(3, migrants=2)) == [
        [0, 1, 2, 3, 21, 20],
        [10, 11, 12, 13, 1, 0],
        [20, 21, 22, 23, 11, 10],
    ]


def test_full_topology_replaces_at_most_half_of_a_population():
    assert migrate_genomes(sk.Islands(3, "full", migrants=1))[1] == [10, 11, 12, 13, 20, 0]
    assert migrate_genomes(sk.Islands(9, "full", migrants=2))[0] == [0, 1, 2, 30, 20, 10]


def test_random_topology_changes_and_includes_every_island():
    islands = sk.Islands(5, "random", migrants=1)
    topologies = {
        tuple(genomes[-1] // 10 for genomes in migrate_genomes(islands, generation))
        for generation in range(10)
    }
    assert len(topologies) > 3
    for sources in topologies:
        assert sorted(sources) == list(range(5))
        assert all(source != index for index, source in enumerate(sources))


@pytest.mark.parametrize("graph", [{0: [1, 2]}, {"0": [1, 2]}, [(0, 1), (0, 2), (0, 1)]])
def test_custom_topology_is_directed(graph):
    populations = migrate_genomes(sk.Islands(3, graph, migrants=1))
    assert [genomes[-2:] for genomes in populations] == [[4, 5], [14, 0], [24, 0]]


def test_random_emigrants_include_every_rank():
    islands = sk.Islands(2, migrants=1, emigrants="random")
    assert {migrate_genomes(islands, generation)[0][-1] for generation in range(60)} == set(
        range(10, 16)
    )


def test_random_replacement_spares_only_the_best_genome():
    islands = sk.Islands(2, migrants=1, replace="random")
    rows = {migrate_genomes(islands, generation)[0].index(10) for generation in range(60)}
    assert rows == {1, 2, 3, 4, 5}


@pytest.mark.parametrize(("generations", "has_migrated"), [(5, False), (6, True)])
def test_migration_happens_after_the_interval(generations, has_migrated):
    options = {"initial": [np.ones(200)], "islands": sk.Islands(2, every=5)}
    population = sk.maximize(np.sum, sk.Bits(200), generations=generations, **options).population
    assert (population.fitness[population.islands == 1].max() == 200) == has_migrated


@pytest.mark.parametrize("topology", ["star", {0: [2]}, [(1, 1)], {0: 1}, [(0, -1)], {"a": [0]}])
def test_invalid_topology_is_rejected(topology):
    with pytest.raises(sk.InputError, match="topology: expected"):
        sk.Islands(2, topology)
