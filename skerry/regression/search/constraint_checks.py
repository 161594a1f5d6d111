"""The size of a tree under the costs of its functions, and the check of its nesting limits.

A tree is a (n_nodes,) NODE_DTYPE array. The subtree exp(c*log(t)) is printed as t**c, so it counts
as a call of `pow`.
"""

from typing import NamedTuple

import numpy as np

from skerry.regression.functions.function_constraints import FunctionConstraints
from skerry.regression.search import opcodes as ops
from skerry.regression.search.opcodes import LEAF
from skerry.shared.jit import kernel, kernel_helper
from skerry.shared.population import Array


class TreeMeasurements(NamedTuple):
    """The size of each tree, (n,) int64, and whether it obeys the nesting limits, (n,) bool."""

    sizes: Array
    is_permitted: Array


def measure_trees(trees: Array, constraints: FunctionConstraints) -> TreeMeasurements:
    """Measure `trees`, (n, n_nodes) NODE_DTYPE."""
    measurements = TreeMeasurements(np.empty(len(trees), np.int64), np.empty(len(trees), bool))
    _measure_trees(np.ascontiguousarray(trees), constraints, *measurements)
    return measurements


@kernel
def _measure_trees(
    trees: Array, constraints: FunctionConstraints, sizes: Array, is_permitted: Array
) -> None:
    for row in range(len(trees)):
        sizes[row] = _compute_size(trees[row], constraints)
        is_permitted[row] = _obeys_nesting_limits(trees[row], constraints)


@kernel_helper
def _compute_size(tree: Array, constraints: FunctionConstraints) -> int:
    size: int = tree[0].length
    if constraints.max_extra_cost:
        for node_index in range(tree[0].length):
            opcode = _get_printed_opcode(tree, node_index)
            if opcode < LEAF:
                size += constraints.extra_costs[opcode]
    return size


@kernel_helper
def _obeys_nesting_limits(tree: Array, constraints: FunctionConstraints) -> bool:
    for limit in range(len(constraints.max_depths)):
        for innermost in range(1, tree[0].length):
            depth = 0
            # Ascend from each inner function to the root.
            for node_index in range(innermost, -1, -1):
                if node_index + tree[node_index].length <= innermost:
                    continue  # not an ancestor
                opcode = _get_printed_opcode(tree, node_index)
                if opcode < LEAF:
                    is_too_deep = depth > constraints.max_depths[limit]
                    if is_too_deep and constraints.is_outer[limit, opcode]:
                        return False
                    depth += constraints.is_inner[limit, opcode]
                if not depth:
                    break
    return True


@kernel_helper
def _get_printed_opcode(tree: Array, node_index: int) -> int:
    """Return the node's opcode. Of a power, the root is POW, and its product and log are LEAF."""
    opcode: int = tree[node_index].op
    root = node_index - (opcode == ops.MUL) - 3 * (opcode == ops.LOG)
    is_power = (
        root >= 0
        and tree[root].op == ops.EXP
        and tree[root + 1].op == ops.MUL
        and tree[root + 2].op == LEAF
        and tree[root + 3].op == ops.LOG
    )
    if is_power:
        return ops.POW if root == node_index else LEAF
    return opcode
