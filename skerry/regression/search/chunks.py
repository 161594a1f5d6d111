"""The memory layout of the interpreter's data.

A table is split into chunks of `CHUNK_ROWS` rows. A buffer holds one float32 value per row of a
chunk. A chunk has one buffer per column, and the interpreter's scratch memory has one per tree
node, so that both fit in the L1 cache together.
"""

import math

import numpy as np

from skerry.regression.search.simd import FLOAT32_BYTES, allocate_aligned
from skerry.shared.population import Array

CHUNK_ROWS = 128
BUFFER_BYTES = FLOAT32_BYTES * CHUNK_ROWS
SPARE_BUFFER_COUNT = 3
"""The buffers that scratch memory needs in addition to one per node."""


def split_into_chunks(inputs: Array) -> Array:
    """Convert (n_rows, n_columns) to (n_chunks, 1 + n_columns, CHUNK_ROWS) float32.

    Column 0 holds ones. The last chunk is padded by repeating the first rows.
    """
    chunk_count = math.ceil(len(inputs) / CHUNK_ROWS)
    row_indices = np.arange(chunk_count * CHUNK_ROWS) % len(inputs)
    chunks = allocate_aligned(chunk_count, 1 + inputs.shape[1], CHUNK_ROWS)
    chunks[:, 0] = 1
    chunks[:, 1:] = inputs[row_indices].reshape(chunk_count, CHUNK_ROWS, -1).transpose(0, 2, 1)
    return chunks


def allocate_node_buffers(node_count: int) -> Array:
    """Return scratch memory for a tree of up to `node_count` nodes."""
    return allocate_aligned(node_count + SPARE_BUFFER_COUNT, CHUNK_ROWS)
