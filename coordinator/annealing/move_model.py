"""A linear model of the difference that a move makes, learned online from every evaluation.

A move adds some features to a genome and removes others, and its predicted difference is the sum
of their weights, with signs. Each kind of move has the features of which it changes the fewest:

| Kind | Feature |
| --- | --- |
| Swap | an item at an index |
| Inversion | two items that are adjacent |
| Insertion | one item anywhere before another |
| Block | one item directly before another |
| Exchange | an item in the subset, and an item in one slot of it |

The weights are estimated by a Kalman filter with a diagonal covariance. Their variances grow with
each accepted move, because the model is only valid near the current genome.

The model is a direct-mapped table of a bounded size, in which a feature can evict another.
"""

import numpy as np

from skerry.coordinator.annealing.moves import (
    EXCHANGE,
    INSERTION,
    INVERSION,
    SWAP,
    find_block_boundary,
)
from skerry.shared.jit import kernel_helper
from skerry.shared.population import Array

MEAN, VARIANCE, DRIFT, TAG = range(4)
"""The columns of the table. DRIFT is the accumulated process noise at the row's last update."""

PROCESS_NOISE = 0.15
"""The growth of each variance, from a prior of 1, in as many accepted moves as there are genes."""
MEASUREMENT_NOISE = 0.1
MAX_FIXED_FEATURE_COUNT = 6
"""The most features that a move changes, except for an insertion."""

_BASE_ROW_BITS = 14
_MAX_ROW_COUNT = 2**17
_ROWS_PER_GENE = 128


def allocate_model(item_count: int, gene_count: int) -> Array:
    """Return an empty (row_count, 4) float32 table. It is copied in every generation."""
    limit = min(max(2**_BASE_ROW_BITS, _ROWS_PER_GENE * gene_count), _MAX_ROW_COUNT)
    row_count = min(3 * item_count * gene_count, limit)
    return np.zeros((1 << (row_count - 1).bit_length(), 4), np.float32)


@kernel_helper
def list_features(
    slots: Array,
    item_count: int,
    kind: int,
    source: int,
    target: int,
    block_length: int,
    keys: Array,
) -> int:
    """Fill the int64 `keys` with each added feature's key and each removed one's complement.

    Returns:
        The number of keys.
    """
    item = np.int64(slots[source])
    if kind == EXCHANGE:
        offset = item_count * (source + 1)
        keys[0], keys[1], keys[2], keys[3] = target, ~item, offset + target, ~(offset + item)
        return 4
    if kind == SWAP:
        row, other_row = item * item_count, slots[target] * item_count
        keys[0], keys[1] = row + target, other_row + source
        keys[2], keys[3] = ~(row + source), ~(other_row + target)
        return 4
    # Insertions and inversions share one square of keys, each with its own triangle.
    offset = item_count * item_count
    if kind == INSERTION:
        step = 1 if source < target else -1
        for index in range(abs(target - source)):
            other = slots[source + step * (index + 1)]
            key = offset + max(item, other) * item_count + min(item, other)
            keys[index] = key if (item > other) == (step > 0) else ~key
        return abs(target - source)
    first, last = min(source, target), max(source, target)
    previous, head, tail = slots[first - 1], slots[first], slots[last]
    following = slots[last + 1 if last + 1 < item_count else 0]
    if kind == INVERSION:
        keys[0] = offset + min(previous, tail) * item_count + max(previous, tail)
        keys[1] = offset + min(head, following) * item_count + max(head, following)
        keys[2] = ~(offset + min(previous, head) * item_count + max(previous, head))
        keys[3] = ~(offset + min(tail, following) * item_count + max(tail, following))
        return 4
    boundary = find_block_boundary(source, target, block_length)
    left, right = slots[boundary - 1], slots[boundary]
    previous_row, left_row = 2 * offset + previous * item_count, 2 * offset + left * item_count
    tail_row = 2 * offset + tail * item_count
    keys[0], keys[1], keys[2] = previous_row + right, tail_row + head, left_row + following
    keys[3], keys[4], keys[5] = ~(previous_row + head), ~(left_row + right), ~(tail_row + following)
    return 6


@kernel_helper
def _locate_feature(signed_key: int, row_count: int) -> tuple[int, np.float32, float]:
    """Return a feature's row, its tag, and its sign in the move."""
    key = max(signed_key, ~signed_key)
    tag = np.float32((key >> _BASE_ROW_BITS) + 1)
    return key & (row_count - 1), tag, 1.0 if signed_key >= 0 else -1.0


@kernel_helper
def predict_difference(model: Array, keys: Array, count: int, drift: float) -> tuple[float, float]:
    """Return the mean and the variance of the difference that the features `keys[:count]` make."""
    mean = variance = 0.0
    for index in range(count):
        row, tag, sign = _locate_feature(keys[index], len(model))
        if model[row, TAG] == tag:
            mean += sign * model[row, MEAN]
            variance += model[row, VARIANCE] + (np.float32(drift) - model[row, DRIFT])
        else:
            variance += 1.0
    return mean, variance


@kernel_helper
def update_model(model: Array, keys: Array, count: int, drift: float, difference: float) -> None:
    """Apply the Kalman update for one measured `difference`."""
    mean, total_variance = predict_difference(model, keys, count, drift)
    for index in range(count):
        row, tag, sign = _locate_feature(keys[index], len(model))
        weight, variance = 0.0, 1.0
        if model[row, TAG] == tag:
            weight = model[row, MEAN]
            variance = model[row, VARIANCE] + (np.float32(drift) - model[row, DRIFT])
        gain = min(variance / (total_variance + MEASUREMENT_NOISE), 1.0)
        model[row, MEAN] = weight + sign * gain * (difference - mean)
        model[row, VARIANCE] = variance * (1 - gain)
        model[row, DRIFT], model[row, TAG] = drift, tag
