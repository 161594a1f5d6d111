"""The encoding of a tree, and the kernels that edit one.

A tree is a (capacity,) array of `NODE_DTYPE` in prefix order; read backward, it is a postfix
program. Every node stores the length of its subtree. A subtree is therefore a slice, the tree's
size is `tree[0].length`, and crossover concatenates three slices. A single leaf has depth 0.
"""

import numpy as np

from skerry.shared.jit import kernel
from skerry.shared.population import Array

NODE_DTYPE = np.dtype([("value", np.float64), ("op", np.int32), ("length", np.int32)], align=True)
"""A constant's value, the index of the node's primitive, and the length of its subtree."""


@kernel
def set_node(tree: Array, index: int, op: int, length: int, value: float) -> None:
    node = tree[index]
    node.op, node.length, node.value = op, length, value


@kernel
def copy_nodes(out: Array, out_start: int, tree: Array, start: int, stop: int) -> int:
    """Copy `tree[start:stop]` to `out[out_start:]`, and return the index after the copy."""
    for offset in range(stop - start):
        out[out_start + offset] = tree[start + offset]
    return out_start + stop - start


@kernel
def replace_subtree(out: Array, tree: Array, index: int, donor: Array, donor_index: int) -> None:
    """Copy `tree` to `out`, with the donor's subtree at `donor_index` replacing that at `index`."""
    end = copy_nodes(out, 0, tree, 0, index)
    end = copy_nodes(out, end, donor, donor_index, donor_index + donor[donor_index].length)
    copy_nodes(out, end, tree, index + tree[index].length, int(np.int64(tree[0].length)))
    size_change = donor[donor_index].length - tree[index].length
    for earlier in range(index):
        is_ancestor = earlier + tree[earlier].length > index
        out[earlier].length += size_change * is_ancestor  # avoids a mispredicted branch


@kernel
def compute_node_depth(tree: Array, index: int) -> int:
    """Return the number of ancestors of the node at `index`."""
    ancestor_count = 0
    for earlier in range(index):
        ancestor_count += earlier + tree[earlier].length > index
    return ancestor_count


@kernel
def compute_subtree_depth(tree: Array, root: int, stack: Array) -> int:
    """Return the depth of the subtree at `root`.

    `stack` is a 1-dimensional int64 workspace, longer than that depth. It holds the end index of
    each ancestor of the current node.
    """
    max_depth = depth = 0
    for index in range(root, root + tree[root].length):
        while depth and stack[depth - 1] <= index:
            depth -= 1
        max_depth = max(max_depth, depth)
        stack[depth] = index + tree[index].length
        depth += 1
    return max_depth
