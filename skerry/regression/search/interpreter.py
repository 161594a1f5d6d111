"""Evaluates a tree, and its gradient by reverse-mode differentiation, on one chunk in float32.

Node i writes to buffer i of the scratch memory (see `chunks.py`). A leaf's values are never
written: its parent reads the column and applies the weight.

Buffers are passed by address. These parameters recur:

    tree:           (n_nodes,) NODE_DTYPE
    chunk:          the address of a chunk
    values:         the address of the buffers for the nodes' values
    adjoints:       the address of the buffers for the root's derivatives by those values
    user_functions: (n_functions,) int64, the C addresses of the user-defined functions
"""

import numpy as np

from skerry.regression.search import opcodes as ops
from skerry.regression.search.arguments import find_arguments
from skerry.regression.search.chunks import BUFFER_BYTES
from skerry.regression.search.dispatch import evaluate_builtin, propagate_adjoint
from skerry.regression.search.opcodes import FIRST_USER, LEAF
from skerry.regression.search.simd import (
    VECTOR_BYTES,
    absolute,
    call_c_function,
    fma,
    get_address,
    load,
    store,
)
from skerry.shared.jit import inline_kernel_helper, kernel, kernel_helper
from skerry.shared.population import Array

_CHUNKS_PER_PASS = 32
"""All trees are evaluated on this many chunks while those are in the cache."""
# The step of a finite difference at x is _RELATIVE_STEP * |x| + _ABSOLUTE_STEP.
_RELATIVE_STEP = 1e-3
_ABSOLUTE_STEP = 1e-5


@kernel
def evaluate_trees(
    trees: Array, chunks: Array, node_buffers: Array, user_functions: Array, out: Array
) -> None:
    """Evaluate trees from Python, for tests and benchmarks. Only kernels can call `evaluate_tree`.

    trees:        (n_trees, n_nodes) NODE_DTYPE
    chunks:       from `split_into_chunks`
    node_buffers: from `allocate_node_buffers`
    out:          (n_trees, n_chunks * CHUNK_ROWS) float32
    """
    for start in range(0, len(chunks), _CHUNKS_PER_PASS):
        for row in range(len(trees)):
            evaluate_tree(
                trees[row],
                chunks[start : start + _CHUNKS_PER_PASS],
                get_address(node_buffers),
                user_functions,
                get_address(out[row]) + start * BUFFER_BYTES,
            )


@kernel_helper
def evaluate_tree(tree: Array, chunks: Array, values: int, user_functions: Array, out: int) -> None:
    """Write the tree's value on every row of `chunks` to the float32 array at the address `out`."""
    for index in range(len(chunks)):
        chunk = get_address(chunks[index])
        run_forward_pass(tree, chunk, values, user_functions)
        root, weight = _get_operand(tree, 0, chunk, values)
        _scale_buffer(root, weight, out + index * BUFFER_BYTES)


@kernel_helper
def run_forward_pass(tree: Array, chunk: int, values: int, user_functions: Array) -> None:
    """Fill the `values` buffer of each function node."""
    for node_index in range(tree[0].length - 1, -1, -1):
        opcode = tree[node_index].op
        if opcode >= LEAF:
            continue
        out = values + node_index * BUFFER_BYTES
        first, second = find_arguments(tree, node_index)
        a, a_weight = _get_operand(tree, first, chunk, values)
        b, b_weight = _get_operand(tree, second, chunk, values)
        if opcode <= ops.SUB:
            signed_weight = b_weight if opcode == ops.ADD else -b_weight
            for i in range(0, BUFFER_BYTES, VECTOR_BYTES):
                store(out + i, fma(load(a + i), a_weight, load(b + i) * signed_weight))
        elif opcode == ops.MUL or opcode == ops.SQUARE:
            for i in range(0, BUFFER_BYTES, VECTOR_BYTES):
                store(out + i, load(a + i) * load(b + i) * (a_weight * b_weight))
        elif opcode == ops.DIV:
            for i in range(0, BUFFER_BYTES, VECTOR_BYTES):
                store(out + i, load(a + i) * a_weight / (load(b + i) * b_weight))
        elif opcode < FIRST_USER:
            evaluate_builtin(opcode, (a_weight, b_weight), (a, b), (out,))
        else:  # a user-defined function cannot apply weights, so its leaves are written out
            x, y = values + first * BUFFER_BYTES, values + second * BUFFER_BYTES
            _scale_buffer(a, a_weight, x)
            _scale_buffer(b, b_weight, y)
            call_c_function(user_functions[opcode - FIRST_USER], x, y, out)


@kernel_helper
def run_backward_pass(
    tree: Array, chunk: int, values: int, adjoints: int, user_functions: Array
) -> None:
    """Propagate the root's buffer of `adjoints` to the leaves, after a forward pass.

    Each leaf's buffer receives the root's buffer times the root's derivative by the leaf's weight.
    """
    for node_index in range(tree[0].length):
        opcode = tree[node_index].op
        if opcode >= LEAF:
            continue
        adjoint = adjoints + node_index * BUFFER_BYTES
        result = values + node_index * BUFFER_BYTES
        first, second = find_arguments(tree, node_index)
        a, a_weight = _get_operand(tree, first, chunk, values)
        b, b_weight = _get_operand(tree, second, chunk, values)
        a_adjoint, b_adjoint = adjoints + first * BUFFER_BYTES, adjoints + second * BUFFER_BYTES
        # The derivative by a leaf's weight has the leaf's column as a further factor. For a
        # function node, that factor is the chunk's first column, of ones.
        a_column = a if tree[first].op >= LEAF else chunk
        b_column = b if tree[second].op >= LEAF else chunk
        if opcode <= ops.SUB:
            sign = 1.0 if opcode == ops.ADD else -1.0
            for i in range(0, BUFFER_BYTES, VECTOR_BYTES):
                store(a_adjoint + i, load(adjoint + i) * load(a_column + i))
                store(b_adjoint + i, load(adjoint + i) * load(b_column + i) * sign)
        elif opcode == ops.MUL:
            for i in range(0, BUFFER_BYTES, VECTOR_BYTES):
                store(
                    a_adjoint + i, load(adjoint + i) * load(a_column + i) * load(b + i) * b_weight
                )
                store(
                    b_adjoint + i, load(adjoint + i) * load(b_column + i) * load(a + i) * a_weight
                )
        elif opcode == ops.DIV:
            for i in range(0, BUFFER_BYTES, VECTOR_BYTES):
                quotient = load(adjoint + i) / (load(b + i) * b_weight)
                store(a_adjoint + i, quotient * load(a_column + i))
                store(b_adjoint + i, quotient * load(b_column + i) * (0.0 - load(result + i)))
        elif opcode < FIRST_USER:
            inputs = (a, b, result, adjoint, a_column, b_column)
            propagate_adjoint(opcode, (a_weight, b_weight), inputs, (a_adjoint, b_adjoint))
        else:
            function = user_functions[opcode - FIRST_USER]
            x, y = values + first * BUFFER_BYTES, values + second * BUFFER_BYTES
            spare = values + len(tree) * BUFFER_BYTES
            _estimate_adjoint(function, x, y, x, adjoint, a_column, spare, a_adjoint)
            if second != first:
                _estimate_adjoint(function, x, y, y, adjoint, b_column, spare, b_adjoint)


@inline_kernel_helper
def _get_operand(tree: Array, node_index: int, chunk: int, values: int) -> tuple[int, np.float32]:
    """Return the address of a node's buffer, and the weight by which to multiply its contents."""
    node = tree[node_index]
    is_leaf = node.op >= LEAF
    if is_leaf:
        address = chunk + (node.op - LEAF) * BUFFER_BYTES
    else:
        address = values + node_index * BUFFER_BYTES
    return address, np.float32(node.value if is_leaf else 1.0)


@inline_kernel_helper
def _scale_buffer(source: int, weight: np.float32, out: int) -> None:
    for i in range(0, BUFFER_BYTES, VECTOR_BYTES):
        store(out + i, load(source + i) * weight)


@kernel_helper
def _estimate_adjoint(
    function: int, x: int, y: int, argument: int, adjoint: int, column: int, spare: int, out: int
) -> None:
    """Propagate `adjoint` through a user-defined function, by a forward difference.

    All parameters are addresses. `argument` is `x` or `y`, and `spare` has three buffers.
    """
    perturbed, before, after = spare, spare + BUFFER_BYTES, spare + 2 * BUFFER_BYTES
    for i in range(0, BUFFER_BYTES, VECTOR_BYTES):
        step = fma(absolute(load(argument + i)), _RELATIVE_STEP, _ABSOLUTE_STEP)
        store(perturbed + i, load(argument + i) + step)
    call_c_function(function, x, y, before)
    perturbed_x = perturbed if argument == x else x
    perturbed_y = perturbed if argument == y else y
    call_c_function(function, perturbed_x, perturbed_y, after)
    for i in range(0, BUFFER_BYTES, VECTOR_BYTES):
        difference = load(after + i) - load(before + i)
        derivative = difference / (load(perturbed + i) - load(argument + i))
        store(out + i, load(adjoint + i) * load(column + i) * derivative)
