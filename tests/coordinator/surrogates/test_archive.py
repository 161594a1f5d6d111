"""An archive is an immutable value, although successive archives share their buffers."""

import pickle

import numpy as np

import skerry as sk
from skerry.coordinator.surrogates.archive import Archive, compute_keys
from skerry.shared.population import Population, allocate_scores

SPACE = sk.Reals(0, 1000, 1)


def append_gene(archive, gene, *constraint_values):
    evaluation = Population(np.array([[float(gene)]]), allocate_scores(1, 1))
    return archive.append(evaluation, np.array([constraint_values], float))


def create_archive(count):
    evaluations = Population(np.arange(count, dtype=float)[:, None], allocate_scores(count, 1))
    return Archive.create(SPACE, evaluations, np.empty((count, 0)))


def test_archive_is_unchanged_by_appending_to_it_or_to_its_parent():
    parent = create_archive(2)
    first, second = append_gene(parent, 7), append_gene(parent, 8)
    keys = compute_keys(np.array([[-0.0], [7], [8]]))
    assert parent.find_rows(keys).tolist() == [0, -1, -1]
    assert first.find_rows(keys).tolist() == [0, 2, -1]
    assert second.find_rows(keys).tolist() == [0, -1, 2]
    assert first.genomes.ravel().tolist() == [0, 1, 7]


def test_archive_rarely_copies_its_rows():
    archive, copy_count = create_archive(1), 0
    for gene in range(1000):
        previous, archive = archive, append_gene(archive, gene)
        copy_count += not np.shares_memory(previous.genomes, archive.genomes)
    assert copy_count <= 10


def test_archive_marks_missing_constraint_values_and_pickles_them():
    archive = append_gene(append_gene(create_archive(1), 1, -3.0), 2)
    restored = pickle.loads(pickle.dumps(archive))
    np.testing.assert_equal(restored.constraint_values.ravel(), [np.nan, -3, np.nan])
