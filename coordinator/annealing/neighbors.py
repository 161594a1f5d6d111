"""The offspring of a generation: neighbors of the current genome that the model finds promising."""

import math

import numpy as np

from skerry.coordinator.annealing.move_classes import compute_class_probabilities
from skerry.coordinator.annealing.move_model import list_features, predict_difference
from skerry.coordinator.annealing.moves import (
    BLOCK_LENGTH,
    DRAWS_PER_MOVE,
    EXCHANGE,
    INSERTION,
    IS_SCREENED,
    KIND,
    NO_MOVE,
    PARENT,
    SOURCE,
    TARGET,
    apply_move,
    sample_move,
)
from skerry.shared.jit import kernel, kernel_helper
from skerry.shared.population import Array
from skerry.shared.random_streams import derive_substream, random_int, random_uniform

CANDIDATE_COUNT = 24
"""The random moves from which the model selects one."""
MAX_CANDIDATE_FEATURES = 256
"""Long insertions have fewer candidates, so that they change about this many features in all."""
MIN_OPTIMISM = 0.55
"""The standard deviations by which a prediction is lowered. It is random, with a heavy tail, so
that no move stays excluded."""
FIXED_SOURCE_RATE = 0.35
"""The fraction of selections whose candidates all move one item. Otherwise the items with the
smallest effect would get nearly all evaluations."""
VISITED_TABLE_SIZE = 8192

_MAX_ATTEMPTS = 4
_MAX_PERTURBATION_MOVES = 12


@kernel_helper
def copy_genome(source: Array, out: Array) -> None:
    for gene in range(len(source)):
        out[gene] = source[gene]


@kernel_helper
def hash_genome(genome: Array) -> np.uint64:
    digest = np.uint64(0)
    for item in genome:
        digest = (digest + np.uint64(item)) * np.uint64(0xD1342543DE82EF95)
    return derive_substream(int(digest >> np.uint64(2)), 0)


@kernel_helper
def mark_visited(visited: Array, digest: np.uint64) -> bool:
    """Add a genome's hash to the direct-mapped uint32 table, and return whether it was new."""
    row, tag = digest % np.uint64(VISITED_TABLE_SIZE), np.uint32(digest >> np.uint64(32))
    is_new = visited[row] != tag
    visited[row] = tag
    return bool(is_new)


@kernel
def create_neighbors(
    slots: Array,
    genome: Array,
    item_count: int,
    model: Array,
    drift: float,
    class_statistics: Array,
    screening_rate: float,
    includes_parent: bool,
    key: int,
    visited: Array,
    keys: Array,
    scratch: Array,
    out: Array,
    moves: Array,
) -> None:
    """Fill `out` with genomes that are not in `visited`, and `moves` with the move to each.

    Row 0 is `genome` itself if `includes_parent`.

    slots, genome: (gene_count,) int32
    visited:       (VISITED_TABLE_SIZE,) uint32, which is modified
    keys:          int64 scratch space for the features of one move
    scratch:       (CANDIDATE_COUNT + class_count,) float64
    out, moves:    (n, gene_count) int32, and (n, MOVE_COLUMN_COUNT) int64
    """
    bounds, probabilities = scratch[:CANDIDATE_COUNT], scratch[CANDIDATE_COUNT:]
    compute_class_probabilities(class_statistics, item_count, probabilities)
    is_subset, octave_count = len(genome) < item_count, class_statistics.shape[1]
    for row in range(len(out)):
        child, move = out[row], moves[row]
        copy_genome(genome, child)
        move[KIND] = NO_MOVE
        if row == 0 and includes_parent:
            move[KIND] = PARENT
            mark_visited(visited, hash_genome(genome))
            continue
        for attempt in range(_MAX_ATTEMPTS):
            stream = derive_substream(key, row * _MAX_ATTEMPTS + attempt)
            class_index, threshold = 0, random_uniform(stream, -1)
            while class_index < len(probabilities) - 1 and probabilities[class_index] < threshold:
                class_index += 1
            kind = EXCHANGE if is_subset else class_index // octave_count
            octave, count, preferred = class_index % octave_count, 1, -1
            if random_uniform(stream, -2) < screening_rate:
                count = CANDIDATE_COUNT
                if kind == INSERTION:
                    count = min(count, max(MAX_CANDIDATE_FEATURES >> octave, 2))
                if random_uniform(stream, -3) < FIXED_SOURCE_RATE:
                    preferred = random_int(stream, -4, len(genome))
            optimism = MIN_OPTIMISM / math.sqrt(1 - random_uniform(stream, -5))
            for index in range(count):
                source, target, length = sample_move(
                    slots,
                    genome,
                    item_count,
                    kind,
                    octave,
                    preferred,
                    stream,
                    DRAWS_PER_MOVE * index,
                )
                key_count = list_features(slots, item_count, kind, source, target, length, keys)
                mean, variance = predict_difference(model, keys, key_count, drift)
                bounds[index] = mean - optimism * math.sqrt(variance)
            for _ in range(count):
                draw = DRAWS_PER_MOVE * pop_lowest(bounds, count)
                source, target, length = sample_move(
                    slots, genome, item_count, kind, octave, preferred, stream, draw
                )
                apply_move(slots, child, kind, source, target, length)
                if mark_visited(visited, hash_genome(child)):
                    move[KIND], move[SOURCE], move[TARGET] = kind, source, target
                    move[BLOCK_LENGTH], move[IS_SCREENED] = length, count > 1
                    break
                copy_genome(genome, child)
            if move[KIND] != NO_MOVE:
                break
        else:  # the neighborhood is nearly exhausted, so take several moves
            for step in range(_MAX_PERTURBATION_MOVES):
                octave = random_int(stream, -6 - step, octave_count)
                draw = DRAWS_PER_MOVE * (CANDIDATE_COUNT + step)
                source, target, length = sample_move(
                    child, child, item_count, kind, octave, -1, stream, draw
                )
                apply_move(child, child, kind, source, target, length)
                if mark_visited(visited, hash_genome(child)):
                    break


@kernel_helper
def pop_lowest(values: Array, count: int) -> int:
    """Return the index of the lowest of `values[:count]`, and replace that value by infinity."""
    lowest = 0
    for index in range(count):
        if values[index] < values[lowest]:
            lowest = index
    values[lowest] = np.inf
    return lowest
