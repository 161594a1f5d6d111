"""Levenberg-Marquardt optimization of a tree's leaf weights, under linear scaling of its output.

These parameters recur:

    tree:        (n_nodes,) NODE_DTYPE
    chunks:      (n_chunks, 1 + n_columns, CHUNK_ROWS) float32
    targets:     the address of one float32 target per row of `chunks`
    row_weights: the address of one float32 weight per row, which is 0 for padding
    loss:        a KernelLoss, or None for the squared error; numba then omits the other losses

Reference:
    Marquardt (1963), "An Algorithm for Least-Squares Estimation of Nonlinear Parameters".
"""

import math
from typing import NamedTuple

import numpy as np

from skerry.regression.search import opcodes as ops
from skerry.regression.search.arguments import find_arguments
from skerry.regression.search.chunks import BUFFER_BYTES, SPARE_BUFFER_COUNT, allocate_node_buffers
from skerry.regression.search.interpreter import evaluate_tree, run_backward_pass, run_forward_pass
from skerry.regression.search.intervals import compute_intervals
from skerry.regression.search.linear_scaling import (
    NO_SCALING,
    LinearScaling,
    estimate_loss_scaling,
    fit_least_squares_scaling,
    refine_scaling,
)
from skerry.regression.search.loss_functions import KernelLoss, expand_loss
from skerry.regression.search.opcodes import LEAF
from skerry.regression.search.simd import (
    LANE_COUNT,
    VECTOR_BYTES,
    allocate_aligned,
    fma,
    get_address,
    load,
    splat,
    sqrt,
    store,
    sum_lanes,
)
from skerry.shared.jit import inline_kernel_helper, kernel_helper
from skerry.shared.population import Array

MAX_NODE_MAGNITUDE = 1e15
"""The square of every node's value must fit in a float32."""

_SCALING_PARAMETER_COUNT = 2
_EPSILON = 1e-30

_INITIAL_DAMPING = 1e-4
_MIN_DAMPING = 1e-6
_MAX_DAMPING = 0.1
_DAMPING_DECREASE = 10
_DAMPING_INCREASE = 40
# The optimizer has converged if a step multiplies the error by a factor between these two.
_MIN_CONVERGED_RATIO = 0.995
_MAX_CONVERGED_RATIO = 1.001
_MAX_TRIAL_RATIO = 1.2
"""If a step multiplies the error by more, its linearized change of the scaling is discarded."""

# The rows of `Workspace.node_tables` and of `Workspace.vectors`.
_FREE_LEAVES, _IS_SCALABLE, _IS_SCALED = range(3)
_PREVIOUS_WEIGHTS, _STEP = range(2)


class Workspace(NamedTuple):
    """The constant inputs and scratch arrays of the optimizer. m is the maximum column count of
    the Jacobian, with the residual appended.

    Attributes:
        domain: (1 + n_columns, 2) float64, each input column's lower and upper bound.
        intercept_factor: 1 if linear scaling has an offset, and otherwise 0.
        user_functions: (n_functions,) int64, the C addresses of the user-defined functions.
        values: The interpreter's buffers for the nodes' values.
        adjoints: The interpreter's buffers for their adjoints.
        outputs: (n_rows,) float32, the tree's output before linear scaling.
        partial_sums: (m * m, LANE_COUNT) float32, `normal_equations` before its lanes are summed.
        intervals: (n_nodes, 2) float64, each node's bounds.
        normal_equations: (m, m) float64.
        cholesky_factor: (m, m) float64.
        vectors: (2, m) float64, the leaf weights before a step, and the step.
        node_tables: (3, n_nodes + SPARE_BUFFER_COUNT) int64; see `find_free_leaves`.
    """

    domain: Array
    intercept_factor: float
    user_functions: Array
    values: Array
    adjoints: Array
    outputs: Array
    partial_sums: Array
    intervals: Array
    normal_equations: Array
    cholesky_factor: Array
    vectors: Array
    node_tables: Array


def allocate_workspace(
    domain: Array, user_functions: Array, node_count: int, row_count: int, fits_intercept: bool
) -> Workspace:
    max_leaf_count = node_count // 2 + 1
    column_count = max_leaf_count + _SCALING_PARAMETER_COUNT + 1
    return Workspace(
        domain=domain,
        intercept_factor=float(fits_intercept),
        user_functions=user_functions,
        values=allocate_node_buffers(node_count),
        adjoints=allocate_node_buffers(node_count),
        outputs=allocate_aligned(row_count),
        partial_sums=allocate_aligned(column_count * column_count, LANE_COUNT),
        intervals=np.zeros((node_count, 2)),
        normal_equations=np.zeros((column_count, column_count)),
        cholesky_factor=np.zeros((column_count, column_count)),
        vectors=np.zeros((2, column_count)),
        node_tables=np.zeros((3, node_count + SPARE_BUFFER_COUNT), np.int64),
    )


@inline_kernel_helper
def is_bounded(tree: Array, workspace: Workspace) -> bool:
    """Return whether every node stays below `MAX_NODE_MAGNITUDE` on the whole domain."""
    return compute_intervals(
        tree,
        workspace.domain,
        MAX_NODE_MAGNITUDE,
        workspace.user_functions,
        workspace.values,
        workspace.intervals,
    )


@kernel_helper
def fit_linear_scaling(
    tree: Array,
    chunks: Array,
    targets: int,
    row_weights: int,
    loss: KernelLoss | None,
    start: LinearScaling,
    max_error: float,
    workspace: Workspace,
) -> LinearScaling:
    """Evaluate the tree into `workspace.outputs`, and fit the scaling that minimizes `loss`.

    Any loss but the squared error is minimized iteratively: from `start`, unless its slope is 0,
    and only if the error there is at most `max_error`.
    """
    outputs = get_address(workspace.outputs)
    byte_count = len(chunks) * BUFFER_BYTES
    evaluate_tree(tree, chunks, get_address(workspace.values), workspace.user_functions, outputs)
    if loss is None:
        intercept_factor = workspace.intercept_factor
        return fit_least_squares_scaling(
            outputs, targets, row_weights, byte_count, intercept_factor
        )
    if start.slope == 0:
        least_squares = fit_least_squares_scaling(outputs, targets, row_weights, byte_count, 1.0)
        start, max_error = estimate_loss_scaling(least_squares, loss), np.inf
    return refine_scaling(start, outputs, targets, row_weights, byte_count, loss, max_error)


@kernel_helper
def find_free_leaves(tree: Array, node_tables: Array) -> int:
    """List the leaves whose weights are not redundant in `node_tables`, and return their count.

    A product needs only one free weight, and linear scaling makes one more redundant. Omitting the
    redundant weights about halves the number of parameters.
    """
    free_leaves = node_tables[_FREE_LEAVES]
    is_scalable = node_tables[_IS_SCALABLE]  # its own weights can multiply the subtree by a factor
    is_scaled = node_tables[_IS_SCALED]  # a parameter outside the subtree can already do so
    for node_index in range(tree[0].length - 1, -1, -1):
        opcode = tree[node_index].op
        if opcode >= LEAF:
            is_scalable[node_index] = 1
        else:
            first, second = find_arguments(tree, node_index)
            if opcode <= ops.SUB:
                is_scalable[node_index] = is_scalable[first] & is_scalable[second]
            else:
                has_scalable_argument = is_scalable[first] | is_scalable[second]
                is_scalable[node_index] = has_scalable_argument * ops.IS_HOMOGENEOUS[opcode]

    free_count = 0
    is_scaled[0] = 1  # by linear scaling
    for node_index in range(tree[0].length):
        opcode = tree[node_index].op
        if opcode >= LEAF:
            free_leaves[free_count] = node_index
            free_count += 1 - is_scaled[node_index]
            continue
        first, second = find_arguments(tree, node_index)
        if opcode <= ops.SUB:
            is_scaled[first] = is_scaled[node_index] & is_scalable[node_index]
            is_scaled[second] = 0
        else:
            # `first` is written after `second`, because they are equal for a unary function.
            is_scaled[second] = is_scaled[node_index] | is_scalable[first]
            is_scaled[first] = is_scaled[node_index] * ops.IS_HOMOGENEOUS[opcode]
            is_scaled[second] *= ops.IS_HOMOGENEOUS[opcode]
    return free_count


@kernel_helper
def optimize_constants(
    tree: Array,
    free_count: int,
    chunks: Array,
    targets: int,
    row_weights: int,
    loss: KernelLoss | None,
    scaling: LinearScaling,
    max_step_count: int,
    workspace: Workspace,
) -> LinearScaling:
    """Optimize the weights of the free leaves in place, and return the tree's new scaling.

    `scaling` is its current one. A step that makes the tree unbounded is rejected.
    """
    if free_count == 0 or scaling.slope == 0:
        return scaling
    leaves = workspace.node_tables[_FREE_LEAVES]
    previous_weights, step = workspace.vectors[_PREVIOUS_WEIGHTS], workspace.vectors[_STEP]
    parameter_count = free_count + _SCALING_PARAMETER_COUNT
    damping = _INITIAL_DAMPING
    is_new_point = True
    for _ in range(max_step_count):
        if is_new_point:
            _build_normal_equations(
                tree, free_count, chunks, targets, row_weights, loss, scaling, workspace
            )
        if not _solve_damped_system(
            workspace.normal_equations, parameter_count, damping, workspace.cholesky_factor, step
        ):
            break
        for index in range(free_count):
            previous_weights[index] = tree[leaves[index]].value
            tree[leaves[index]].value += step[index]
        slope, offset = scaling.slope + step[free_count], scaling.offset + step[free_count + 1]
        start = LinearScaling(np.inf, slope, scaling.output_mean, offset, scaling.threshold)
        max_error = _MAX_TRIAL_RATIO * scaling.error
        trial = fit_linear_scaling(
            tree, chunks, targets, row_weights, loss, start, max_error, workspace
        )
        if loss is not None and trial.error > max_error:
            trial = fit_linear_scaling(
                tree, chunks, targets, row_weights, loss, NO_SCALING, np.inf, workspace
            )
        is_new_point = trial.error < scaling.error and is_bounded(tree, workspace)
        if is_new_point:
            has_converged = trial.error > _MIN_CONVERGED_RATIO * scaling.error
            scaling = trial
            damping = max(damping / _DAMPING_DECREASE, _MIN_DAMPING)
            if has_converged:
                break
        else:
            for index in range(free_count):
                tree[leaves[index]].value = previous_weights[index]
            has_converged = scaling.error <= trial.error < _MAX_CONVERGED_RATIO * scaling.error
            if damping > _MAX_DAMPING or has_converged:
                break
            damping *= _DAMPING_INCREASE
    return scaling


@kernel_helper
def _build_normal_equations(
    tree: Array,
    free_count: int,
    chunks: Array,
    targets: int,
    row_weights: int,
    loss: KernelLoss | None,
    scaling: LinearScaling,
    workspace: Workspace,
) -> None:
    """Fill the lower triangle of `workspace.normal_equations` with [J r]^T W [J r].

    The Jacobian J has a column for each free leaf, for the slope and for the offset. r is the
    residual, and W holds the row weights. With a `loss`, W includes its curvature, and r is the
    Newton step of each prediction.
    """
    values, adjoints = get_address(workspace.values), get_address(workspace.adjoints)
    partial_sums = get_address(workspace.partial_sums)
    # Each column is a buffer of `adjoints`. The last three are its spare buffers.
    buffer_indices = workspace.node_tables[_FREE_LEAVES]
    column_count = free_count + SPARE_BUFFER_COUNT
    for index in range(SPARE_BUFFER_COUNT):
        buffer_indices[free_count + index] = len(tree) + index
    slope_column = adjoints + len(tree) * BUFFER_BYTES
    offset_column = slope_column + BUFFER_BYTES
    residual_column = slope_column + 2 * BUFFER_BYTES

    for index in range(len(chunks)):
        chunk = get_address(chunks[index])
        run_forward_pass(tree, chunk, values, workspace.user_functions)
        for i in range(0, BUFFER_BYTES, VECTOR_BYTES):
            weight = load(row_weights + index * BUFFER_BYTES + i)
            deviation = load(values + i) - scaling.output_mean
            target = load(targets + index * BUFFER_BYTES + i)
            prediction = fma(deviation, scaling.slope, scaling.offset)
            residual = target - prediction
            if loss is not None:
                terms = expand_loss(loss.kind, prediction, target, splat(scaling.threshold))
                _, gradient, curvature = terms
                weight, residual = weight * curvature, 0.0 - gradient / curvature
            sqrt_weight = sqrt(weight)
            store(adjoints + i, sqrt_weight * scaling.slope)
            store(slope_column + i, sqrt_weight * deviation)
            store(offset_column + i, sqrt_weight * workspace.intercept_factor)
            store(residual_column + i, sqrt_weight * residual)
        run_backward_pass(tree, chunk, values, adjoints, workspace.user_functions)
        _accumulate_dot_products(adjoints, buffer_indices, column_count, index == 0, partial_sums)

    for row in range(column_count):
        for column in range(row + 1):
            workspace.normal_equations[row, column] = sum_lanes(load(partial_sums))
            partial_sums += VECTOR_BYTES


@kernel_helper
def _accumulate_dot_products(
    buffers: int, buffer_indices: Array, count: int, is_first_chunk: bool, out: int
) -> None:
    """Add the dot product of each pair of buffers to one vector at `out`, without summing lanes."""
    for row in range(count):
        a = buffers + buffer_indices[row] * BUFFER_BYTES
        for column in range(row + 1):
            b = buffers + buffer_indices[column] * BUFFER_BYTES
            sums = splat(0.0) if is_first_chunk else load(out)
            for i in range(0, BUFFER_BYTES, VECTOR_BYTES):
                sums = fma(load(a + i), load(b + i), sums)
            store(out, sums)
            out += VECTOR_BYTES


@kernel_helper
def _solve_damped_system(
    system: Array, size: int, damping: float, factor: Array, solution: Array
) -> bool:
    """Solve (A + damping * diag(A)) x = b by Cholesky decomposition, or return False if it fails.

    system:   (m, m) float64; the lower triangle of A in the first `size` rows, and b in the next
    factor:   (m, m) float64 scratch, whose diagonal holds reciprocals
    solution: (m,) float64, for x
    """
    for row in range(size + 1):  # the last row is the forward substitution
        for column in range(min(row + 1, size)):
            remainder = system[row, column]
            if column == row:
                remainder = remainder * (1 + damping) + _EPSILON
            for k in range(column):
                remainder -= factor[row, k] * factor[column, k]
            if column < row:
                factor[row, column] = remainder * factor[column, column]
            elif 0 < remainder < np.inf:
                factor[row, row] = 1 / math.sqrt(remainder)
            else:
                return False
    for row in range(size - 1, -1, -1):
        remainder = factor[size, row]
        for k in range(row + 1, size):
            remainder -= factor[k, row] * solution[k]
        solution[row] = remainder * factor[row, row]
    return True
