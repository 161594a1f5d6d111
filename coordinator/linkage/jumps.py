"""Mutations of several genes of the best genome, which cross valleys that single moves cannot.

A ranked jump combines moves with small losses: at a deceptive optimum, those are the genes that are
wrong. Half of the ranked jumps also randomize the genes that have no effect, which is free. A
uniform jump ignores the losses, and so finds exchanges along the edge of a penalty. The number of
moves has a heavy tail.

References:
    Doerr, Le, Makhmara and Nguyen (2017), "Fast Genetic Algorithms".
"""

import numpy as np

from skerry.shared.jit import kernel, kernel_helper
from skerry.shared.population import Array
from skerry.shared.random_streams import derive_substream, random_int, random_uniform

UNIFORM_TAIL_EXPONENT = 0.5
"""A uniform jump has more than k + 1 moves with probability (k + 1) ** (-1 / this)."""


def write_jumps(
    labels: Array, losses: Array, value_counts: Array, ranked_count: int, key: int, out: Array
) -> None:
    """Fill `out`, (n, gene_count) uint8, with `ranked_count` ranked jumps, and then uniform ones.

    `losses` is the table of `TabuMemory` at `labels`.
    """
    sort_keys = np.empty(losses.size)
    neutral_count = _fill_sort_keys(labels, losses, value_counts, key, sort_keys)
    moves = sort_keys.argsort()
    _write_jumps(labels, value_counts, moves, neutral_count, ranked_count, key, out)


@kernel
def _fill_sort_keys(
    labels: Array, losses: Array, value_counts: Array, key: int, sort_keys: Array
) -> int:
    """Write each move's loss with ties broken at random, and count those that are at most 0."""
    stream, neutral_count = derive_substream(key, -1), 0
    sort_keys[:] = np.inf
    for gene in range(len(labels)):
        for value in range(value_counts[gene]):
            if value != labels[gene]:
                move, loss = gene * losses.shape[1] + value, losses[gene, value]
                sort_keys[move] = loss + 1e-9 * (abs(loss) + 1e-200) * random_uniform(stream, move)
                neutral_count += loss <= 0
    return neutral_count


@kernel_helper
def _apply_random_moves(
    genome: Array, moves: Array, count: int, max_value_count: int, stream: np.uint64
) -> None:
    """Apply `count` distinct elements of `moves`, which are shuffled and then put back."""
    for index in range(count):
        other = index + random_int(stream, index, len(moves) - index)
        moves[index], moves[other] = moves[other], moves[index]
        genome[moves[index] // max_value_count] = moves[index] % max_value_count
    for index in range(count - 1, -1, -1):
        other = index + random_int(stream, index, len(moves) - index)
        moves[index], moves[other] = moves[other], moves[index]


@kernel
def _write_jumps(
    labels: Array,
    value_counts: Array,
    moves: Array,
    neutral_count: int,
    ranked_count: int,
    key: int,
    out: Array,
) -> None:
    """`moves` is sorted by loss, and ends with the indices that are no move."""
    max_value_count, move_count = len(moves) // len(labels), 0
    for value_count in value_counts:
        move_count += value_count - 1
    for row in range(len(out)):
        genome, stream = out[row], derive_substream(key, row)
        for gene in range(len(labels)):
            genome[gene] = labels[gene]
        start, stop, tail = 0, move_count, 1 / (1 - random_uniform(stream, -1))
        if row >= ranked_count:
            count = 1 + int(tail**UNIFORM_TAIL_EXPONENT)
        else:
            count = 1 + int(tail)
            if neutral_count and random_uniform(stream, -2) < 0.5:
                start, count = neutral_count, count - 1
                # Not the same number in each jump, which could preserve a parity.
                drift_count = (neutral_count + random_int(stream, -3, 3)) // 2
                drift_stream = derive_substream(key, -2 - row)
                _apply_random_moves(
                    genome, moves[:start], drift_count, max_value_count, drift_stream
                )
            # The number of candidates ranges from `count` to all, and is mostly small.
            ratio = max((move_count - start) / count, 1.0) ** (random_uniform(stream, -4) ** 2)
            stop = min(start + int(count * ratio + 0.5), move_count)
        count = min(count, stop - start)
        _apply_random_moves(genome, moves[start:stop], count, max_value_count, stream)
