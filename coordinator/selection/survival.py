"""Survival selection: which parents and offspring form the next population."""

from collections.abc import Callable

import numpy as np

from skerry.coordinator.selection import non_dominated, ranking
from skerry.coordinator.selection.ranking import is_better
from skerry.coordinator.selection.row_hashes import are_rows_equal, hash_row, view_as_words
from skerry.shared.algorithm import Proposal
from skerry.shared.jit import kernel
from skerry.shared.population import OBJECTIVE, Array, Population

Survival = Callable[[Array, int], Array]
"""A function from (n, 2 + objective_count) scores and a count to the rows of the survivors."""


def select_survivors(scores: Array, count: int) -> Array:
    """Return the rows of the `count` best scores. This is the default `Survival`.

    With several objectives, fronts survive in order, and `truncate_front` reduces the first that
    does not fit.
    """
    feasible_rows: Array = ranking.are_feasible(scores).nonzero()[0]
    if scores.shape[1] == OBJECTIVE + 1 or count >= len(feasible_rows):
        return ranking.best(scores, count)
    objectives = scores.take(feasible_rows, axis=0)[:, OBJECTIVE:]
    front_indices = non_dominated.sort_non_dominated(objectives)
    last_front = np.bincount(front_indices).cumsum().searchsorted(count)
    accepted = (front_indices < last_front).nonzero()[0]
    candidates = (front_indices == last_front).nonzero()[0]
    retained = non_dominated.truncate_front(objectives[candidates], count - len(accepted))
    rows: Array = feasible_rows[np.concatenate([accepted, candidates[retained]])]
    return rows


def select_distinct_survivors(candidates: Population, count: int, survival: Survival) -> Population:
    """Apply `survival` to the distinct genomes. Duplicates survive only to make up `count`."""
    rows = find_distinct_rows(candidates.genomes)
    if len(rows) < count:
        duplicate_rows = np.setdiff1d(np.arange(len(candidates)), rows)
        return candidates.take(np.append(rows, duplicate_rows)[:count])
    return candidates.take(rows[survival(candidates.scores.take(rows, axis=0), count)])


def select_best_distinct(candidates: Population, max_count: int) -> Population:
    """Apply the default survival to candidates of which there may be fewer than `max_count`."""
    count = min(max_count, len(candidates))
    return select_distinct_survivors(candidates, count, select_survivors)


def select_one_to_one(parents: Population, proposal: Proposal, offspring: Population) -> Population:
    """Replace each parent with the offspring of the same row, unless the offspring is worse.

    Initial genomes are appended instead. The arrays of `offspring` are overwritten.
    """
    if proposal.is_initial:
        return Population.join([parents, offspring])
    _restore_better_parents(parents.genomes, parents.scores, offspring.genomes, offspring.scores)
    if len(offspring.scores) < len(parents.scores):
        return Population.join([offspring, parents[len(offspring) :]])
    return offspring


@kernel
def _restore_better_parents(
    parents: Array, parent_scores: Array, offspring: Array, offspring_scores: Array
) -> None:
    """Overwrite each offspring that is worse than its parent. Keeping ties crosses plateaus.

    parents, parent_scores: (n, gene_count) and (n, column_count)
    offspring, offspring_scores: the same, with at most n rows
    """
    for row in range(len(offspring)):
        if is_better(parent_scores, row, offspring_scores, row):
            for gene in range(offspring.shape[1]):
                offspring[row, gene] = parents[row, gene]
            for column in range(parent_scores.shape[1]):
                offspring_scores[row, column] = parent_scores[row, column]


def find_distinct_rows(genomes: Array) -> Array:
    """Return the row of each genome's first occurrence, in ascending order. -0.0 equals 0.0."""
    bit_count = len(genomes).bit_length() + 2
    hash_table = np.full(1 << bit_count, -1, np.int32)
    rows = np.empty(len(genomes), int)
    return rows[: _list_distinct_rows(*view_as_words(genomes), bit_count, hash_table, rows)]


@kernel
def _list_distinct_rows(
    words: Array,
    zero_bits: np.uint64,
    multipliers: Array,
    bit_count: int,
    hash_table: Array,
    rows: Array,
) -> int:
    """Write the indices of the distinct rows of `words` to `rows`, and return their count.

    words, zero_bits, multipliers: the result of `view_as_words`, with n rows
    hash_table: (2**bit_count,) row indices with linear probing, initially -1; longer than n
    rows: (n,)
    """
    count = 0
    for row in range(len(words)):
        bucket = hash_row(words, zero_bits, multipliers, row, bit_count)
        is_duplicate = False
        while hash_table[bucket] >= 0 and not is_duplicate:
            is_duplicate = are_rows_equal(words, zero_bits, row, hash_table[bucket])
            bucket = (bucket + 1) & (len(hash_table) - 1)
        if not is_duplicate:
            hash_table[bucket] = rows[count] = row
            count += 1
    return count
