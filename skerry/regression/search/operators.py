"""Crossover and mutation of expression trees.

Evaluation optimizes the constants of every offspring, so many mutations are nearly neutral: they
insert a term or a factor with a small weight, and the optimizer finds its magnitude.

`sample_tree` uses the non-negative draw indices of a stream, so this module's choices use negative
ones. Trees are (n_nodes,) NODE_DTYPE arrays.
"""

from dataclasses import dataclass

import numpy as np

from skerry.regression.search import opcodes as ops
from skerry.regression.search.arguments import find_arguments
from skerry.regression.search.opcodes import LEAF
from skerry.regression.search.space import (
    ExpressionSpace,
    SamplingTables,
    sample_tree,
    sample_weight,
)
from skerry.shared.algorithm import Proposal, Variation
from skerry.shared.jit import inline_kernel_helper, kernel, kernel_helper
from skerry.shared.population import Array
from skerry.shared.random_streams import (
    MUTATE,
    Stream,
    derive_substream,
    random_int,
    random_uint64,
    random_uniform,
)
from skerry.shared.spaces.base import Space
from skerry.shared.trees.nodes import NODE_DTYPE, copy_nodes, replace_subtree, set_node

# The moves, each with its replacement for a subtree t. s is another subtree, and c a constant.
_CROSSOVER = 0  # a subtree of the second parent
_SUBTREE_MUTATION = 1  # a random tree
_POINT_MUTATION = 2  # t, with another function or column at its root
_HOIST = 3  # an argument of t's root
_INSERT_BINARY = 4  # f(t, s) or f(s, t)
_INSERT_UNARY = 5  # f(t)
_INSERT_TERM = 6  # t + 0.01 * s
_INSERT_FACTOR = 7  # t * (1 + 0.01 * s) or t / (1 + 0.01 * s)
_INSERT_CONSTANT = 8  # t + c or t * c
_RESAMPLE_WEIGHTS = 9  # t, with random leaf weights
_INSERT_POWER = 10  # pow(t, 1) or exp(1 * log(t)), in which the optimizer finds the exponent

_MOVE_FREQUENCIES = {
    _CROSSOVER: 10,
    _SUBTREE_MUTATION: 5,
    _POINT_MUTATION: 8,
    _HOIST: 9,
    _INSERT_BINARY: 14,
    _INSERT_UNARY: 6,
    _INSERT_TERM: 8,
    _INSERT_FACTOR: 5,
    _INSERT_CONSTANT: 4,
    _RESAMPLE_WEIGHTS: 3,
    _INSERT_POWER: 2,
}
_MOVE_TABLE = np.repeat(list(_MOVE_FREQUENCIES), list(_MOVE_FREQUENCIES.values()))

_MAX_ATTEMPT_COUNT = 12
_EXTRA_MOVE_PROBABILITY = 0.35
_ROOT_INSERTION_PROBABILITY = 0.25
_SMALL_WEIGHT = 0.01
_SAMPLE_SELECTOR_LIMIT = 2**20


@dataclass(frozen=True)
class ExpressionVariation(Variation):
    """Applies one or more random moves to the first parent. The second parent donates subtrees.

    `proposal.context["min_error_by_size"]` holds the lowest error by tree size. Its length limits
    the size to which a tree can grow, and its entries become the tuning hints; see `space.py`.
    An offspring that breaks a nesting limit, or whose costs make it too large, is bred again.
    """

    def breed(self, space: Space, proposal: Proposal, stream: Stream, out: Array) -> None:
        assert isinstance(space, ExpressionSpace)
        parents, mates = proposal.parents, proposal.mates
        min_errors = proposal.context["min_error_by_size"]
        size_limit = len(min_errors) - 1
        scratch = np.zeros((3, 2 * space.size + 16), NODE_DTYPE)

        def vary_rows(rows: Array, key: int) -> None:
            tables = space.sampling_tables
            _vary_trees(parents, mates, rows, tables, _MOVE_TABLE, min_errors, key, scratch, out)

        if not space.constraints.is_active:
            vary_rows(np.arange(len(out)), stream.derive_key(MUTATE))
            return
        max_sizes = np.maximum(space.compute_sizes(parents)[mates[:, 0]], size_limit)
        failed_rows = space.fill_by_rejection(vary_rows, stream, MUTATE, max_sizes, out)
        out[failed_rows] = parents[mates[failed_rows, 0]]
        # The kernel selected the tuning hints by the number of nodes.
        out["value"][:, -1] = min_errors[np.minimum(space.compute_sizes(out), size_limit)]


@kernel
def _vary_trees(
    parents: Array,
    parent_indices: Array,
    rows: Array,
    tables: SamplingTables,
    move_table: Array,
    min_error_by_size: Array,
    key: int,
    scratch: Array,
    out: Array,
) -> None:
    """Create the offspring.

    parents:           (n_parents, n_nodes) NODE_DTYPE
    parent_indices:    (n, 2) int64
    rows:              (n_rows,) int64, the rows of `out` to fill
    min_error_by_size: (size_limit + 1,) float64
    scratch:           (3, n_scratch_nodes) NODE_DTYPE, long enough for the result of any move
    out:               (n, n_nodes) NODE_DTYPE
    """
    current, replacement, operand = scratch[0], scratch[1], scratch[2]
    for row in rows:
        parent, donor = parents[parent_indices[row, 0]], parents[parent_indices[row, 1]]
        child = out[row]
        row_stream = derive_substream(key, row)
        copy_nodes(child, 0, parent, 0, parent[0].length)
        for attempt in range(_MAX_ATTEMPT_COUNT):
            stream = random_uint64(row_stream, attempt)
            copy_nodes(current, 0, child, 0, child[0].length)
            move = move_table[random_int(stream, -1, len(move_table))]
            node_index = random_int(stream, -2, current[0].length)
            prefers_root = _INSERT_BINARY <= move <= _INSERT_FACTOR
            if prefers_root and random_uniform(stream, -3) < _ROOT_INSERTION_PROBABILITY:
                node_index = 0
            if not _build_replacement(
                move, current, node_index, donor, tables, stream, operand, replacement
            ):
                continue
            growth = replacement[0].length - current[node_index].length
            if growth <= 0 or current[0].length + growth < len(min_error_by_size):
                replace_subtree(child, current, node_index, replacement, 0)
                if random_uniform(stream, -4) > _EXTRA_MOVE_PROBABILITY:
                    break
        error_threshold = min_error_by_size[min(child[0].length, len(min_error_by_size) - 1)]
        sample_selector = random_int(row_stream, -1, _SAMPLE_SELECTOR_LIMIT)
        set_node(child, len(child) - 1, sample_selector, 0, error_threshold)


@kernel_helper
def _build_replacement(
    move: int,
    tree: Array,
    node_index: int,
    donor: Array,
    tables: SamplingTables,
    stream: np.uint64,
    operand: Array,
    out: Array,
) -> bool:
    """Write the replacement for the subtree at `node_index` to `out`. `operand` is scratch.

    Returns False if the subtree or the function set does not permit the move.
    """
    opcode = tree[node_index].op
    u = random_uniform(stream, -5)
    if move == _CROSSOVER:
        _copy_subtree(out, 0, donor, _sample_node_index(donor, stream, -6))
    elif move == _SUBTREE_MUTATION:
        sample_tree(out, 1 + int(6 * u * u), tables, stream)  # 1 to 6 nodes, usually few
    elif move == _HOIST:
        if opcode >= LEAF:
            return False
        _copy_subtree(out, 0, tree, find_arguments(tree, node_index)[int(u < 0.5)])
    elif move == _POINT_MUTATION or move == _RESAMPLE_WEIGHTS:
        _copy_subtree(out, 0, tree, node_index)
        if move == _RESAMPLE_WEIGHTS:
            for index in range(out[0].length):
                out[index].value = sample_weight(stream, 2 * index) * (out[index].op >= LEAF)
        elif opcode >= LEAF:
            out[0].op = LEAF + int(u * (tables.column_count + 1))
        else:
            first, second = find_arguments(tree, node_index)
            candidates = tables.unary_opcodes if first == second else tables.binary_opcodes
            out[0].op = _select_opcode(candidates, u)
        return bool(move == _RESAMPLE_WEIGHTS or out[0].op != opcode)
    elif move == _INSERT_UNARY:
        if not len(tables.unary_opcodes):
            return False
        end = _copy_subtree(out, 1, tree, node_index)
        set_node(out, 0, _select_opcode(tables.unary_opcodes, u), end, 0.0)
    elif move == _INSERT_POWER and tables.builtin_mask & 1 << ops.POW:
        end = _copy_subtree(out, 1, tree, node_index)
        set_node(out, end, LEAF, 1, 1.0)
        set_node(out, 0, ops.POW, end + 1, 0.0)
    elif move == _INSERT_POWER:
        end = _copy_subtree(out, 4, tree, node_index)
        set_node(out, 0, ops.EXP, end, 0.0)
        set_node(out, 1, ops.MUL, end - 1, 0.0)
        set_node(out, 2, LEAF, 1, 1.0)
        set_node(out, 3, ops.LOG, end - 3, 0.0)
        required_mask = 1 << ops.EXP | 1 << ops.MUL | 1 << ops.LOG
        return tables.builtin_mask & required_mask == required_mask
    else:
        _sample_operand(operand, tree, donor, tables, stream)
        return _build_binary_insertion(move, tree, node_index, operand, tables, stream, out)
    return True


@inline_kernel_helper
def _sample_operand(
    out: Array, tree: Array, donor: Array, tables: SamplingTables, stream: np.uint64
) -> None:
    """Sample a leaf (42%), a tree of 2 to 4 nodes (33%), or a subtree of `donor` or of `tree`."""
    u = random_uniform(stream, -7)
    if u < 0.75:
        size = 1 + (u > 0.42) + (u > 0.6) + (u > 0.7)
        sample_tree(out, size, tables, stream)
    else:
        source = donor if u < 0.9 else tree
        _copy_subtree(out, 0, source, _sample_node_index(source, stream, -8))


@inline_kernel_helper
def _build_binary_insertion(
    move: int,
    tree: Array,
    node_index: int,
    operand: Array,
    tables: SamplingTables,
    stream: np.uint64,
    out: Array,
) -> bool:
    """Implement `_build_replacement` for the moves that add a binary node above the subtree."""
    u = random_uniform(stream, -9)
    if move == _INSERT_BINARY:
        if not len(tables.binary_opcodes):
            return False
        if random_uniform(stream, -10) < 0.7:
            second_start = _copy_subtree(out, 1, tree, node_index)
            end = _copy_subtree(out, second_start, operand, 0)
        else:
            second_start = _copy_subtree(out, 1, operand, 0)
            end = _copy_subtree(out, second_start, tree, node_index)
        set_node(out, 0, _select_opcode(tables.binary_opcodes, u), end, 0.0)
        return True
    second_start = _copy_subtree(out, 1, tree, node_index)
    if move == _INSERT_CONSTANT:
        opcode = ops.ADD if u < 0.7 else ops.MUL
        constant = _SMALL_WEIGHT if u < 0.35 else sample_weight(stream, -12)
        set_node(out, second_start, LEAF, 1, constant)
        end = second_start + 1
    elif move == _INSERT_TERM:
        opcode = ops.ADD
        end = _copy_with_small_weight(out, second_start, operand)
    else:  # _INSERT_FACTOR
        opcode = ops.MUL if u < 0.5 else ops.DIV
        end = _copy_with_small_weight(out, second_start + 2, operand)
        set_node(out, second_start, ops.ADD, end - second_start, 0.0)
        set_node(out, second_start + 1, LEAF, 1, 1.0)
    set_node(out, 0, opcode, end, 0.0)
    required_mask = 1 << opcode | 1 << ops.ADD | 1 << ops.MUL
    return tables.builtin_mask & required_mask == required_mask


@inline_kernel_helper
def _copy_with_small_weight(out: Array, start: int, operand: Array) -> int:
    """Write `_SMALL_WEIGHT * operand` to `out[start:]`, and return the index after it.

    If the operand's first leaf is one of its factors, that leaf is scaled and no node is added.
    """
    node_index = 0
    while operand[node_index].op == ops.MUL or operand[node_index].op == ops.DIV:
        node_index += 1
    if operand[node_index].op >= LEAF:
        operand[node_index].value *= _SMALL_WEIGHT
        return _copy_subtree(out, start, operand, 0)
    end = _copy_subtree(out, start + 2, operand, 0)
    set_node(out, start, ops.MUL, end - start, 0.0)
    set_node(out, start + 1, LEAF, 1, _SMALL_WEIGHT)
    return end


@inline_kernel_helper
def _copy_subtree(out: Array, start: int, tree: Array, node_index: int) -> int:
    """Copy the subtree at `node_index` to `out[start:]`, and return the index after it."""
    return copy_nodes(out, start, tree, node_index, node_index + tree[node_index].length)


@inline_kernel_helper
def _sample_node_index(tree: Array, stream: np.uint64, draw: int) -> int:
    return random_int(stream, draw, np.int64(tree[0].length))  # type: ignore[arg-type]


@inline_kernel_helper
def _select_opcode(opcodes: Array, u: float) -> int:
    """Map a uniform variate in [0, 1) to an element of `opcodes`."""
    return int(opcodes[int(u * len(opcodes))])
