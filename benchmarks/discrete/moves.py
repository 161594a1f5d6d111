"""The neighborhoods of simulated annealing.

A move is a function of a genome and two uniform variates in [0, 1). It returns a new genome that
differs from the given one.
"""

from collections.abc import Callable

import numpy as np

Move = Callable[[np.ndarray, float, float], np.ndarray]


def _select_distinct_indices(size: int, first_draw: float, second_draw: float) -> tuple[int, int]:
    first = int(first_draw * size)
    return first, (first + 1 + int(second_draw * (size - 1))) % size


def swap_items(genome: np.ndarray, first_draw: float, second_draw: float) -> np.ndarray:
    first, second = _select_distinct_indices(len(genome), first_draw, second_draw)
    neighbor = genome.copy()
    neighbor[first], neighbor[second] = genome[second], genome[first]
    return neighbor


def reinsert_item(genome: np.ndarray, first_draw: float, second_draw: float) -> np.ndarray:
    source, target = _select_distinct_indices(len(genome), first_draw, second_draw)
    neighbor = genome.copy()
    if source < target:
        neighbor[source:target] = genome[source + 1 : target + 1]
    else:
        neighbor[target + 1 : source + 1] = genome[target:source]
    neighbor[target] = genome[source]
    return neighbor


def invert_segment(genome: np.ndarray, first_draw: float, second_draw: float) -> np.ndarray:
    first, last = sorted(_select_distinct_indices(len(genome), first_draw, second_draw))
    neighbor = genome.copy()
    neighbor[first : last + 1] = genome[first : last + 1][::-1]
    return neighbor


def create_relabeling(label_count: int) -> Move:
    """Return the move that gives one gene another value in 0..label_count-1."""

    def relabel_gene(genome: np.ndarray, gene_draw: float, label_draw: float) -> np.ndarray:
        gene = int(gene_draw * len(genome))
        neighbor = genome.copy()
        neighbor[gene] = (genome[gene] + 1 + int(label_draw * (label_count - 1))) % label_count
        return neighbor

    return relabel_gene


def create_unit_step(low: int, high: int) -> Move:
    """Return the move that adds 1 or -1 to one gene, and is reflected at `low` and `high`."""

    def step_gene(genome: np.ndarray, gene_draw: float, sign_draw: float) -> np.ndarray:
        gene = int(gene_draw * len(genome))
        step = 1 if sign_draw < 0.5 else -1
        neighbor = genome.copy()
        neighbor[gene] += step if low <= genome[gene] + step <= high else -step
        return neighbor

    return step_gene


def create_exchange(size: int) -> Move:
    """Return the move that replaces one member of a sorted subset of 0..size-1."""

    def exchange_member(genome: np.ndarray, member_draw: float, item_draw: float) -> np.ndarray:
        rank = int(item_draw * (size - len(genome)))  # among the items outside the subset
        item = rank + np.searchsorted(genome - np.arange(len(genome)), rank, side="right")
        neighbor = genome.copy()
        neighbor[int(member_draw * len(genome))] = item
        neighbor.sort()
        return neighbor

    return exchange_member
