"""Simulated annealing, the baseline of the discrete benchmarks, and its moves."""

import numpy as np
import pytest

import skerry as sk
from benchmarks.discrete import moves
from benchmarks.discrete.annealing import run_annealing
from benchmarks.discrete.instance import TUNING, Instance


@pytest.mark.parametrize(
    ("move", "genome", "neighbor_count"),
    [
        (moves.swap_items, [3, 0, 4, 1, 2], 10),
        (moves.reinsert_item, [3, 0, 4, 1, 2], 16),
        (moves.invert_segment, [3, 0, 4, 1, 2], 10),
        (moves.create_relabeling(4), [3, 0, 1], 9),
        (moves.create_unit_step(0, 3), [3, 0, 1], 4),
        (moves.create_exchange(6), [0, 3], 8),
    ],
)
def test_move_reaches_its_whole_neighborhood(move, genome, neighbor_count):
    draws = np.random.default_rng(0).random((500, 2))

    neighbors = {tuple(move(np.array(genome), *pair)) for pair in draws}

    assert len(neighbors) == neighbor_count
    assert tuple(genome) not in neighbors


def test_run_annealing_sorts_a_permutation():
    def compute_displacement(genome):
        return float(np.abs(genome - np.arange(12)).sum())

    instance = Instance(
        "sorting", TUNING, sk.Permutation(12), compute_displacement, moves.swap_items, (0.3, 0.03)
    )

    assert run_annealing(instance, budget=2000, seed=0) == 0
