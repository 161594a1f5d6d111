"""Steady-state replacement: survival for offspring that do not form a whole generation.

A call makes a fixed number of passes over the population, whatever the number of offspring.
"""

import heapq

import numpy as np

from skerry.coordinator.selection import ranking
from skerry.coordinator.selection.equal_genomes import GenomeIndex
from skerry.coordinator.selection.survival import select_survivors
from skerry.shared.algorithm import (
    Algorithm,
    Proposal,
    State,
    has_batch_survival,
    has_rivals,
)
from skerry.shared.population import OBJECTIVE, Array, Population


def insert_offspring(
    algorithm: Algorithm, state: State, offspring: Population, proposal: Proposal | None
) -> State:
    """Return the state after `offspring` have competed for a row of the population.

    An algorithm with `accept_batch` applies its own survival. Otherwise each offspring replaces
    its rival unless it is worse. A genome that is already in the population only updates its
    score, because copies would soon take over.

    Args:
        algorithm: The island's algorithm.
        state: The island's state, which is not modified.
        offspring: The evaluated genomes.
        proposal: The algorithm's proposal of them. With None, the rival is the worst row.
    """
    if has_batch_survival(algorithm):
        population, new_offspring = replace_scores(state.population, offspring)
        state = State(population, state.memory)
        return algorithm.accept_batch(state, new_offspring) if len(new_offspring) else state
    if offspring.scores.shape[1] > OBJECTIVE + 1:
        return State(_insert_by_survival(state.population, offspring, algorithm.size), state.memory)
    rivals = None
    if proposal is not None and has_rivals(algorithm):
        rivals = algorithm.rivals(state, proposal)
    return State(_replace_rivals(state.population, offspring, algorithm.size, rivals), state.memory)


def replace_scores(population: Population, samples: Population) -> tuple[Population, Population]:
    """Return `population` with the new scores of its genomes, and the samples of other genomes."""
    index = GenomeIndex(population.genomes, samples.genomes)
    scores, new_rows = population.scores.copy(), []
    for row in range(len(samples)):
        if equal_rows := index.get_equal_rows(row):
            scores[equal_rows] = samples.scores[row]
        else:
            new_rows.append(row)
    if len(new_rows) == len(samples):
        return population, samples
    return Population(population.genomes, scores), samples.take(np.array(new_rows, np.int64))


def _insert_by_survival(population: Population, offspring: Population, size: int) -> Population:
    for row in range(len(offspring)):
        population, new_offspring = replace_scores(population, offspring[row : row + 1])
        if len(new_offspring):
            population = Population.join([population, new_offspring])
            if len(population) > size:
                population = population.take(select_survivors(population.scores, size))
    return population


def _replace_rivals(
    population: Population, offspring: Population, size: int, rivals: Array | None
) -> Population:
    """Insert `offspring` in order. They fill a population that has fewer than `size` rows."""
    index, count = GenomeIndex(population.genomes, offspring.genomes), len(population)
    joined = Population.join([population, offspring[: max(size - count, 0)]])
    genomes, scores = joined.genomes, joined.scores
    worst_rows: _WorstRows | None = None
    rival_rows = None if rivals is None else np.asarray(rivals).tolist()
    for row in range(len(offspring)):
        if equal_rows := index.get_equal_rows(row):
            if worst_rows and (scores[equal_rows] != offspring.scores[row]).any():
                worst_rows = None
            scores[equal_rows] = offspring.scores[row]
            continue
        if count < size:
            target, count = count, count + 1
        else:
            if rival_rows is not None:
                target = int(rival_rows[row]) % count
            else:
                worst_rows = worst_rows or _WorstRows(scores, len(offspring) - row)
                target = worst_rows.get_worst_row()
            if ranking.is_better(scores, target, offspring.scores, row):
                continue
        genomes[target], scores[target] = offspring.genomes[row], offspring.scores[row]
        index.replace_row(target, row)
        if worst_rows:
            worst_rows.update_worst_row()
    return joined[:count]


class _WorstRows:
    """Tracks the worst row of single-objective `scores` through `replacement_count` changes."""

    def __init__(self, scores: Array, replacement_count: int) -> None:
        self._scores = scores
        rows = ranking.worst(scores, replacement_count).tolist()
        self._heap = list(map(self._create_entry, rows))  # sorted, and therefore a heap

    def get_worst_row(self) -> int:
        return -self._heap[0][1]

    def update_worst_row(self) -> None:
        """Call this when the score of the worst row has changed."""
        heapq.heapreplace(self._heap, self._create_entry(self.get_worst_row()))

    def _create_entry(self, row: int) -> tuple[list[float], int]:
        return [-value for value in self._scores[row].tolist()], -row
