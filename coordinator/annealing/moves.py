"""The moves of a permutation or a subset.

A move is a kind, a source, a target and a block length. In a permutation, the source and the target
are indices. In a subset, the source is an index and the target is the item that it receives.
"""

import numpy as np

from skerry.shared.jit import inline_kernel_helper, kernel_helper
from skerry.shared.population import Array
from skerry.shared.random_streams import random_int, random_uniform
from skerry.shared.spaces.subset import replace_item

# The kinds. A `BLOCK` move takes the items from the source on, and inserts them after the target.
SWAP, INVERSION, INSERTION, BLOCK, EXCHANGE = range(5)
PERMUTATION_KIND_COUNT = 4
NO_MOVE = -1
"""The kind for a genome that is not one move from its parent."""
PARENT = -2
"""The kind for the parent itself, which is evaluated with its offspring if it is new."""

# The columns of an int64 array of moves.
KIND, SOURCE, TARGET, BLOCK_LENGTH, IS_SCREENED = range(5)
MOVE_COLUMN_COUNT = 5

DRAWS_PER_MOVE = 3


@inline_kernel_helper
def bisect_items(sorted_items: Array, item: int) -> int:
    """Return the number of `sorted_items` below `item`."""
    low, high = 0, len(sorted_items)
    while low < high:
        middle = (low + high) >> 1
        if sorted_items[middle] < item:
            low = middle + 1
        else:
            high = middle
    return low


@inline_kernel_helper
def find_block_boundary(source: int, target: int, block_length: int) -> int:
    """Return the first index of the second of the two adjacent segments that a move exchanges."""
    return source + block_length if source < target else source - block_length + 1


@kernel_helper
def sample_move(
    slots: Array,
    genome: Array,
    item_count: int,
    kind: int,
    octave: int,
    preferred_source: int,
    stream: np.uint64,
    draw: int,
) -> tuple[int, int, int]:
    """Return the source, target and block length of a move whose distance is in `octave`.

    `slots` is `genome` in the order of `AnnealingMemory.slots`. A `preferred_source` of -1 means
    any. It consumes `DRAWS_PER_MOVE` draws.
    """
    low = 1 << octave
    distance = low + random_int(stream, draw, min(2 * low, item_count) - low)
    source_count = len(slots) if kind == EXCHANGE else item_count - distance
    choice = random_int(stream, draw + 1, 2 * source_count)
    source, offset = choice >> 1, distance if choice & 1 else -distance
    if kind == EXCHANGE:
        source = source if preferred_source < 0 else preferred_source
        target = (slots[source] + offset + item_count) % item_count
        index = bisect_items(genome, target)
        while index < len(genome) and genome[index] == target:  # on to the next absent item
            index, target = (index + 1, target + 1) if target + 1 < item_count else (0, 0)
        return source, target, 1
    if (
        preferred_source >= 0
        and max(preferred_source, item_count - 1 - preferred_source) >= distance
    ):
        source = preferred_source
        offset = offset if 0 <= source + offset < item_count else -offset
    elif offset < 0:
        source += distance
    block_length = 1
    if kind == BLOCK:  # mostly short
        block_length += int(random_uniform(stream, draw + 2) ** 3 * (distance + 1) / 2)
    return source, source + offset, block_length


@kernel_helper
def _reverse_items(genome: Array, first: int, last: int) -> None:
    while first < last:
        genome[first], genome[last] = genome[last], genome[first]
        first, last = first + 1, last - 1


@kernel_helper
def apply_move(
    slots: Array, genome: Array, kind: int, source: int, target: int, block_length: int
) -> None:
    """Modify the int32 `genome` in place. Only an exchange reads `slots`."""
    first, last = min(source, target), max(source, target)
    if kind == EXCHANGE:
        replace_item(genome, len(genome), bisect_items(genome, slots[source]), target)
    elif kind == SWAP:
        genome[first], genome[last] = genome[last], genome[first]
    else:
        if kind != INVERSION:  # three reversals exchange two segments
            boundary = find_block_boundary(source, target, block_length)
            _reverse_items(genome, first, boundary - 1)
            _reverse_items(genome, boundary, last)
        _reverse_items(genome, first, last)


def identify_move(slots: Array, genome: Array, is_subset: bool) -> tuple[int, int, int, int] | None:
    """Return the move that turns the parent with `slots` into `genome`, if there is one."""
    if is_subset:
        members = set(genome.tolist())
        sources = [index for index, item in enumerate(slots.tolist()) if item not in members]
        if len(sources) != 1:
            return None
        return EXCHANGE, sources[0], members.difference(slots.tolist()).pop(), 1
    changed = (slots != genome).nonzero()[0]
    if not len(changed):
        return None
    first, last = int(changed[0]), int(changed[-1])
    before, after = slots[first : last + 1].tolist(), genome[first : last + 1].tolist()
    shift = before.index(after[0])
    if after == before[shift:] + before[:shift]:
        block_length = min(shift, len(before) - shift)
        kind = INSERTION if block_length == 1 else BLOCK
        source, target = (first, last) if block_length == shift else (last, first)
        return kind, source, target, block_length
    if len(changed) == 2:
        return SWAP, first, last, 1
    return (INVERSION, first, last, 1) if after == before[::-1] else None
