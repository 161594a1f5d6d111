"""The non-dominated evaluations of a multi-objective run, including those that survival dropped."""

import math
from dataclasses import dataclass

import numpy as np

from skerry.coordinator.selection import non_dominated, ranking
from skerry.shared.population import OBJECTIVE, Population

MIN_ARCHIVED_EVALUATIONS = 2000
"""Evaluations at the start of a run that are archived whatever they cost, so that the front of a
short run does not depend on timing. Later ones are archived only if they are expensive."""
_MAX_CHUNK_COUNT = 64
_MIN_UNFILTERED_BYTES = 2**20


@dataclass(frozen=True, slots=True)
class ParetoArchive:
    """An immutable set of rows. Dominated ones are removed whenever its size has doubled."""

    chunks: tuple[Population, ...] = ()
    byte_count: int = 0
    filtered_byte_count: int = 0

    def add_population(self, population: Population) -> "ParetoArchive":
        rows = population.take(np.flatnonzero(ranking.are_feasible(population.scores)))
        chunks, byte_count = (*self.chunks, rows), self.byte_count + _count_bytes(rows)
        if byte_count > 2 * self.filtered_byte_count + _MIN_UNFILTERED_BYTES:
            front = select_non_dominated(Population.join(chunks))
            return ParetoArchive((front,), _count_bytes(front), _count_bytes(front))
        if len(chunks) > _MAX_CHUNK_COUNT:
            chunks = (Population.join(chunks),)
        return ParetoArchive(chunks, byte_count, self.filtered_byte_count)


def compute_archive_limit(is_expensive: bool, island_count: int) -> float:
    """Return the evaluations that one island archives. More would slow down an inexpensive run."""
    return math.inf if is_expensive else MIN_ARCHIVED_EVALUATIONS / island_count


def select_non_dominated(population: Population) -> Population:
    """Return the first row with each non-dominated score, sorted by score.

    If no row is feasible, these are the rows with the least violation.
    """
    candidates = population.take(np.flatnonzero(ranking.are_feasible(population.scores)))
    if len(candidates):
        is_selected = non_dominated.are_non_dominated(candidates.scores[:, OBJECTIVE:])
    else:
        candidates, is_selected = population, ranking.compute_front_indices(population.scores) == 0
    front = candidates.take(np.flatnonzero(is_selected))
    return front.take(np.unique(front.scores, axis=0, return_index=True)[1])


def _count_bytes(population: Population) -> int:
    return population.genomes.nbytes + population.scores.nbytes
