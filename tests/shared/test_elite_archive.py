"""The archive of elites against a dict, and its immutability despite shared storage."""

import pickle

import numpy as np

from skerry.shared.descriptors import DescriptorGrid
from skerry.shared.elite_archive import EliteArchive, merge_archives
from skerry.shared.population import OBJECTIVE, VIOLATION, allocate_scores
from skerry.shared.tasks import EvaluationMetadata, TaskResult, pack_outputs

GRID = DescriptorGrid({"x": (0.0, 1.0, 4), "y": (0.0, 2.0, 5)})
EMPTY = EliteArchive.create(GRID, np.empty((0, 3)))


def create_result(genomes):
    """Return evaluations whose descriptors and objective are the three genes."""
    genomes = np.array(genomes, np.float64)
    scores = allocate_scores(len(genomes), 1)
    scores[:, OBJECTIVE] = genomes[:, 2]
    return TaskResult(genomes, scores, outputs=pack_outputs(genomes[:, :2], GRID.names))


def get_elites(archive):
    result = archive.take_result(np.arange(len(archive)))
    values = np.column_stack([result.read_outputs(GRID.names), result.scores[:, OBJECTIVE]])
    assert values.tolist() == result.genomes.tolist()
    return dict(zip(archive.cells.tolist(), result.genomes.tolist(), strict=True))


def test_archive_versions_match_a_dict_when_any_of_them_is_extended():
    rng = np.random.default_rng(0)
    versions = [(EMPTY, {})]
    for step in range(200):
        archive, expected = versions[-1 if step % 5 else rng.integers(len(versions))]
        genomes, expected = rng.uniform([-0.2, -0.2, 0], [1.2, 2.2, 1], (3, 3)), dict(expected)
        for x, y, objective in genomes.tolist():
            cell = 5 * min(max(int(4 * x), 0), 3) + min(max(int(2.5 * y), 0), 4)
            if cell not in expected or objective < expected[cell][2]:
                expected[cell] = [x, y, objective]
        versions.append((archive.add_result(create_result(genomes)), expected))
    for archive, expected in versions:
        assert get_elites(archive) == get_elites(pickle.loads(pickle.dumps(archive))) == expected


def test_archive_shares_its_genomes_with_the_previous_version():
    first = EMPTY.add_result(create_result([[0, 0, 1], [1, 0, 1], [0, 2, 1]]))
    assert first.add_result(create_result([[0, 0, 0]])).genome_buffer is first.genome_buffer


def test_archive_skips_infeasible_and_infinite_rows_and_clips_infinite_descriptors():
    result = create_result([[0, 0, 1], [0.5, 0, np.inf], [np.inf, -np.inf, 2]])
    result.scores[0, VIOLATION] = 0.1
    assert get_elites(EMPTY.add_result(result)) == {15: [np.inf, -np.inf, 2]}


def test_merge_keeps_the_better_elite_and_the_higher_visit_count():
    first = EMPTY.add_result(create_result([[0, 0, 1], [1, 0, 5], [1, 0, 6]]))
    second = EMPTY.add_result(create_result([[0.1, 0, 2], [0.1, 0, 3], [0.9, 0, 4], [0, 2, 7]]))
    merged = merge_archives([first, second])
    assert get_elites(merged) == {0: [0, 0, 1], 15: [0.9, 0, 4], 4: [0, 2, 7]}
    assert (merged.visit_counts.tolist(), first.visit_counts.tolist()) == ([2, 3, 1], [1, 2])


def test_archive_with_read_only_arrays_accepts_a_migration_without_improvement():
    archive = EMPTY.add_result(create_result([[0, 0, 1]]))
    stored = archive.to_stored()
    for array in stored.values():
        array.flags.writeable = False
    assert get_elites(EliteArchive.from_stored(GRID, stored).add_archive(archive)) == {0: [0, 0, 1]}


def test_new_sample_replaces_only_the_fitness_of_its_own_genome():
    archive = EMPTY.add_result(create_result([[0, 0, 1], [1, 0, 2]]))
    samples = create_result([[0, 0, 1], [0.9, 0, 2]])
    samples.scores[:, OBJECTIVE] = 9
    assert archive.replace_objectives(samples).objectives.tolist() == [9, 2]


def test_joined_result_takes_descriptors_from_outputs_and_from_extra_values():
    fresh = create_result([[0.25, 1, 0]])
    metadata = {0: EvaluationMetadata(extras_json='{"y": 2, "x": true, "other": 3}')}
    joined = TaskResult.join([TaskResult(fresh.genomes, fresh.scores, metadata), fresh])
    assert joined.read_outputs(GRID.names).tolist() == [[1, 2], [0.25, 1]]
    assert joined.get_extras(1) == '{"x": 0.25, "y": 1.0}'
