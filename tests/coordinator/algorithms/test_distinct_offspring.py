"""The replacement of repeated offspring in the default search of a parallel run."""

import operator
import pickle

import numpy as np
import pytest

import skerry as sk
from skerry.coordinator.algorithms.distinct_offspring import MAX_STEPS, DistinctOffspring
from skerry.shared.algorithm import Proposal
from skerry.shared.algorithm_task import Task
from skerry.shared.random_streams import Stream

BITS = sk.Bits(60)
TREES = sk.Trees([operator.add, operator.mul], ["x"], constants=(-2, 2))
RUN_OPTIONS = {"evaluations": 160, "concurrency": 8, "workers": 0, "seed": 1}


def compute_objectives(genome):
    if callable(genome):
        return {"f0": abs(genome(0.5) - 7.3), "f1": genome.size}
    weights = np.arange(len(genome))
    return {"f0": float(genome @ weights), "f1": float(genome @ weights[::-1] ** 2)}


def collect_genomes(space, objective_count=1, **options):
    """Return the text of each distinct genome of a run."""
    genomes = set()

    def evaluate_and_record(genome):
        genomes.add(str(genome))
        return compute_objectives(genome)

    objectives = {f"f{index}": "min" for index in range(objective_count)}
    sk.evolve(evaluate_and_record, space, objectives=objectives, **RUN_OPTIONS | options)
    return genomes


def minimize_bits(**options):
    """The string is so long that GA is the default."""
    return sk.minimize(np.sum, sk.Bits(5000), **RUN_OPTIONS | options)


@pytest.mark.parametrize("objective_count", [1, 2])
@pytest.mark.parametrize("space", [BITS, sk.Permutation(20), TREES], ids=type)
def test_default_search_repeats_few_genomes(space, objective_count):
    assert len(collect_genomes(space, objective_count)) >= 0.9 * RUN_OPTIONS["evaluations"]


def test_default_search_on_permutations_is_no_worse_than_ga():
    cities = np.random.default_rng(0).random((30, 2)) @ [1, 1j]

    def compute_tour_length(tour):
        return np.abs(np.diff(cities[tour])).sum()

    def compute_mean_length(algorithm):
        options = RUN_OPTIONS | {"evaluations": 1000, "algorithm": algorithm}
        results = [
            sk.minimize(compute_tour_length, sk.Permutation(30), **options | {"seed": seed})
            for seed in range(10)
        ]
        return np.mean([result.best.fitness for result in results])

    assert compute_mean_length(None) < compute_mean_length(sk.GA())


def test_explicit_algorithm_keeps_repeats():
    assert len(collect_genomes(BITS, algorithm=sk.GA())) < 0.9 * RUN_OPTIONS["evaluations"]


@pytest.mark.parametrize(
    "options",
    [
        {"concurrency": 1},
        {"population": 16},
        {"noisy": True},
        {"evaluations": 8 * MAX_STEPS + 1, "generations": 5},
    ],
)
def test_default_search_equals_ga_in_other_runs(options):
    assert minimize_bits(**options).history == minimize_bits(algorithm=sk.GA(), **options).history


@pytest.mark.parametrize("algorithm", [None, sk.GA()])
def test_resume_keeps_stored_treatment_of_repeats(tmp_path, algorithm):
    store = tmp_path / "run.db"
    minimize_bits(algorithm=algorithm, store=store, callback=lambda result: result.generations == 4)
    assert minimize_bits(store=store).history == minimize_bits(algorithm=algorithm).history


def test_distinct_variation_is_independent_of_unused_parents():
    space = sk.Bits(6)
    variation = DistinctOffspring(sk.GA()).build(Task(space)).variation
    parents = space.allocate_genomes(40)
    space.sample(Stream(1), parents)
    proposal = Proposal(parents, np.full((8, 2), 5))
    inline, remote = space.allocate_genomes(8), space.allocate_genomes(8)

    variation.breed(space, proposal, Stream(2), inline)
    variation.breed(space, pickle.loads(pickle.dumps(proposal)), Stream(2), remote)

    assert np.array_equal(inline, remote)
    assert len(np.unique([*inline, parents[5]], axis=0)) == 9
