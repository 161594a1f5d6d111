"""Interval arithmetic, which proves that a tree is finite on the whole domain of its inputs.

The bounds of a user-defined function are only estimated, on a grid over its arguments' intervals.

References:
    Keijzer (2003), "Improving Symbolic Regression with Interval Arithmetic and Linear Scaling".
"""

import math

import numpy as np

from skerry.regression.search.arguments import find_arguments
from skerry.regression.search.chunks import CHUNK_ROWS
from skerry.regression.search.dispatch import compute_builtin_interval
from skerry.regression.search.opcodes import FIRST_USER, LEAF, LOG
from skerry.regression.search.simd import call_c_function, get_address
from skerry.shared.jit import kernel, kernel_helper
from skerry.shared.population import Array

_GRID_SIDE = 11
"""The points per argument of a binary function. The grid must fit in a chunk."""


@kernel
def compute_intervals(
    tree: Array,
    domain: Array,
    max_magnitude: float,
    user_functions: Array,
    scratch: Array,
    out: Array,
) -> bool:
    """Compute each node's bounds. Stop and return False if one reaches `max_magnitude`.

    tree:           (n_nodes,) NODE_DTYPE
    domain:         (1 + n_columns, 2) float64, each column's lower and upper bound
    user_functions: (n_functions,) int64 addresses
    scratch:        (at least 3, CHUNK_ROWS) float32
    out:            (n_nodes, 2) float64
    """
    for node_index in range(tree[0].length - 1, -1, -1):
        opcode, weight = tree[node_index].op, tree[node_index].value
        if opcode >= LEAF:
            start, end = weight * domain[opcode - LEAF, 0], weight * domain[opcode - LEAF, 1]
            low, high = min(start, end), max(start, end)
        else:
            first, second = find_arguments(tree, node_index)
            x_low, x_high = out[first, 0], out[first, 1]
            y_low, y_high = out[second, 0], out[second, 1]
            if opcode < FIRST_USER:
                low, high = compute_builtin_interval(opcode, (x_low, x_high, y_low, y_high))
                # In float32, the argument of a logarithm must not underflow.
                if opcode == LOG and low < -2 * math.log(max_magnitude):
                    return False
            else:
                function = user_functions[opcode - FIRST_USER]
                low, high = _estimate_interval(
                    function, x_low, x_high, y_low, y_high, first != second, scratch
                )
        if not (-max_magnitude < low and high < max_magnitude):
            return False
        out[node_index, 0], out[node_index, 1] = low, high
    return True


@kernel_helper
def _estimate_interval(
    function: int,
    x_low: float,
    x_high: float,
    y_low: float,
    y_high: float,
    is_binary: bool,
    scratch: Array,
) -> tuple[float, float]:
    """Return the range of a C function on a grid. `scratch` holds x, y and the result."""
    x_count = _GRID_SIDE if is_binary else CHUNK_ROWS - 1
    for row in range(CHUNK_ROWS):
        x_index, y_index = row % x_count, row // _GRID_SIDE % _GRID_SIDE
        scratch[0, row] = x_low + (x_high - x_low) * x_index / (x_count - 1)
        scratch[1, row] = y_low + (y_high - y_low) * y_index / (_GRID_SIDE - 1)
    # Poles tend to be at the origin, so the last row is the point nearest to it.
    scratch[0, -1] = min(max(0.0, x_low), x_high)
    scratch[1, -1] = min(max(0.0, y_low), y_high)
    call_c_function(
        function, get_address(scratch[0]), get_address(scratch[1]), get_address(scratch[2])
    )
    low, high = np.inf, -np.inf
    for value in scratch[2]:
        if not np.isfinite(value):
            return -np.inf, np.inf
        low, high = min(low, np.float64(value)), max(high, np.float64(value))
    return low, high
