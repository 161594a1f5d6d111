"""Typed memories convert to the stored keys of format 1 and back without loss."""

import numpy as np
import pytest

import skerry as sk
from skerry.coordinator.algorithms.stall import StallCounter
from skerry.shared.algorithm import State, decode_memory, encode_memory
from skerry.shared.algorithm_task import Task
from skerry.shared.population import OBJECTIVE, Population, allocate_scores
from skerry.shared.random_streams import Stream

SPACE = sk.Reals(-5, 5, 3)

RESTART_KEYS = {"stage", "stage spent", "spent before", "luck"}
RESTART_KEYS |= {"hide", "show", "hidden genomes", "hidden scores"}
CMAES_KEYS = {"mean", "scale", "sigma", "age", "covariance", "root", "inverse", "condition"}
CMAES_KEYS |= {"paths", "record", "champion", "levels"}
SURROGATE_CMAES_KEYS = CMAES_KEYS | {"points", "values", "weights", "trust", "mixture"}
LINE_SAMPLE_KEYS = {"base", "level", "places", "gains", "error"}


def run_generation(algorithm, state, generation):
    """Advance `state` by one generation on the sphere function."""
    stream = Stream.from_seed(1, 0, generation)
    proposal = algorithm.propose(state, stream)
    genomes = SPACE.allocate_genomes(len(proposal))
    if not proposal.is_initial:
        algorithm.variation.breed(SPACE, proposal, stream, genomes)
    elif len(proposal.parents):
        genomes[:] = proposal.parents
    else:
        SPACE.sample(stream, genomes)
    scores = allocate_scores(len(genomes), 1)
    scores[:, OBJECTIVE] = ((genomes - 1) ** 2).sum(axis=1)
    return algorithm.accept(state, proposal, Population(genomes, scores))


def convert_like_checkpoint(memory):
    """Return the stored form of `memory`, with the types that a checkpoint file returns."""
    arrays = {key: np.array(value) for key, value in encode_memory(memory).items()}
    return {key: array if array.ndim else array.item() for key, array in arrays.items()}


def start_algorithm(config):
    algorithm = config.build(Task(SPACE, budget=2000))
    empty = Population(SPACE.allocate_genomes(0), allocate_scores(0, 1))
    return algorithm, algorithm.start(empty)


@pytest.mark.parametrize(
    ("config", "initial_keys", "later_keys"),
    [
        (sk.CMAES(surrogate=False, restarts=False), CMAES_KEYS, set()),
        (sk.CMAES(), RESTART_KEYS | SURROGATE_CMAES_KEYS, {"centre", "axes", "back"}),
        (sk.Portfolio(), RESTART_KEYS | {"over", "idle"}, LINE_SAMPLE_KEYS),
        (sk.LSHADE(), RESTART_KEYS | {"means", "turn", "spent", "archive"}, set()),
        (sk.NSGA2(), {"idle"}, set()),
        (sk.DE(), set(), set()),
    ],
)
def test_memory_has_the_stored_keys_of_format_1(config, initial_keys, later_keys):
    algorithm, state = start_algorithm(config)
    assert encode_memory(state.memory).keys() == initial_keys
    for generation in range(3):
        state = run_generation(algorithm, state, generation)
    assert encode_memory(state.memory).keys() == initial_keys | later_keys


@pytest.mark.parametrize(
    ("config", "generation_count"),
    [
        (sk.CMAES(surrogate=False), 20),
        (sk.CMAES(), 20),
        (sk.Portfolio(), 90),  # beyond its first restart
        (sk.LSHADE(), 20),
        (sk.NSGA2(), 20),
    ],
)
def test_restored_memory_continues_identically(config, generation_count):
    algorithm, expected = start_algorithm(config)
    state = expected
    for generation in range(generation_count):
        stored = convert_like_checkpoint(state.memory) | {"unknown key": 0}
        restored = State(state.population, decode_memory(algorithm, stored))
        state = run_generation(algorithm, restored, generation)
        expected = run_generation(algorithm, expected, generation)
        np.testing.assert_array_equal(state.population.genomes, expected.population.genomes)
        np.testing.assert_equal(encode_memory(state.memory), encode_memory(expected.memory))


def test_restart_passes_the_incumbent_to_the_next_stage():
    algorithm, state = start_algorithm(sk.Portfolio())
    for generation in range(90):
        state = run_generation(algorithm, state, generation)
        if state.memory.restart_info.restart_index == 1:
            break
    best_row = state.population.scores[:, OBJECTIVE].argmin()
    cmaes_memory = state.memory.stage_memory.cmaes
    assert cmaes_memory.best_score == tuple(state.population.scores[best_row])
    np.testing.assert_array_equal(cmaes_memory.best_genome[0], state.population.genomes[best_row])


def test_stall_counter_counts_generations_since_the_last_improvement():
    stall = StallCounter()
    for has_improved in (False, True, False, False):
        stall = stall.record_generation(has_improved)
    assert stall.has_reached(2)
    assert not stall.has_reached(3)
