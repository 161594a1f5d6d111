"""The selection of parents from an archive of elites."""

import numpy as np

from skerry.shared.elite_archive import EliteArchive, clip_to_bin
from skerry.shared.jit import kernel
from skerry.shared.population import Array
from skerry.shared.random_streams import derive_substream, random_int, random_uniform
from skerry.workers.operators.elite_variation import DISTANT, MATE_COUNT, NEIGHBOR, PARENT

TOURNAMENT_SIZE = 6
"""The least visited of this many elites is a parent, which favors the archive's frontier."""
MIN_RADIUS, MAX_RADIUS = 0.035, 0.28
"""The range of a neighborhood's radius, as a fraction of each descriptor's bins."""
_NEIGHBOR_ATTEMPTS = 4


def select_mates(archive: EliteArchive, count: int, key: int) -> Array:
    """Return (count, MATE_COUNT) rows of `archive.genome_buffer`, which must have an elite."""
    indices = np.empty((count, MATE_COUNT), np.int64)
    _fill_mates(
        archive.cells,
        archive.visit_counts,
        archive.numbers_by_cell,
        np.array(archive.grid.shape),
        key,
        indices,
    )
    return archive.rows.take(indices)


@kernel
def _fill_mates(
    cells: Array, visit_counts: Array, numbers_by_cell: Array, shape: Array, key: int, out: Array
) -> None:
    """Fill each row of `out` with indices of elites. A neighbor that is not found is random.

    cells, visit_counts: (elite_count,) int64
    shape:               (descriptor_count,) int64 bin counts
    out:                 (n, MATE_COUNT) int64
    """
    for row in range(len(out)):
        stream, parent = derive_substream(key, row), 0
        for draw in range(TOURNAMENT_SIZE):
            rival = random_int(stream, draw, len(cells))
            if draw == 0 or visit_counts[rival] < visit_counts[parent]:
                parent = rival
        radius = MIN_RADIUS * (MAX_RADIUS / MIN_RADIUS) ** random_uniform(stream, TOURNAMENT_SIZE)
        draw = TOURNAMENT_SIZE + 1
        for column in range(MATE_COUNT):
            out[row, column] = random_int(stream, draw + column, len(cells))
        out[row, PARENT], draw = parent, draw + MATE_COUNT
        for column in range(NEIGHBOR, DISTANT):
            for _ in range(_NEIGHBOR_ATTEMPTS):
                remainder, cell, stride = cells[parent], 0, 1
                for axis in range(len(shape) - 1, -1, -1):
                    offset = (2 * random_uniform(stream, draw) - 1) * max(radius * shape[axis], 1)
                    position = remainder % shape[axis] + 0.5 + offset
                    cell += stride * clip_to_bin(position, float(shape[axis]))
                    remainder, stride, draw = (
                        remainder // shape[axis],
                        stride * shape[axis],
                        draw + 1,
                    )
                index = numbers_by_cell[cell] - 1
                if 0 <= index < len(cells) and index != parent:
                    out[row, column] = index
                    break
