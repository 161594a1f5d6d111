"""Order statistics in a kernel. For a small population, a NumPy call costs more than the work."""

from skerry.shared.jit import kernel_helper
from skerry.shared.population import Array
from skerry.shared.random_streams import derive_substream, random_int


@kernel_helper
def partition_at_rank(values: Array, rank: int) -> float:
    """Return the value that sorting would put at index `rank`, and move it there.

    No value before it is larger, and none after it is smaller. `values` is (n,) without NaN.
    """
    start, stop, stream = 0, len(values), derive_substream(0, 0)
    while stop - start > 1:
        pivot = values[start + random_int(stream, stop - start, stop - start)]
        boundary = _move_to_start(values, start, stop, pivot, False)
        if rank < boundary:
            stop = boundary
        elif boundary > start:
            start = boundary
        else:  # the pivot is the minimum, which many values of a converged population equal
            start = _move_to_start(values, start, stop, pivot, True)
            if rank < start:
                break
    return float(values[rank])


@kernel_helper
def _move_to_start(values: Array, start: int, stop: int, pivot: float, is_inclusive: bool) -> int:
    """Move the values below `pivot` to the start of the range, and return where they end."""
    boundary = start
    for index in range(start, stop):  # branchless, because the comparison is unpredictable
        value = values[index]
        values[index], values[boundary] = values[boundary], value
        boundary += (value < pivot) | (is_inclusive & (value == pivot))
    return boundary
