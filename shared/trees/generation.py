"""Generating random trees that are well typed and within their size and depth limits.

The methods "full", "grow" and ramped half-and-half are from Koza (1992), "Genetic Programming: On
the Programming of Computers by Means of Natural Selection".
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from skerry.shared.errors import InputError
from skerry.shared.jit import kernel
from skerry.shared.population import Array
from skerry.shared.random_streams import derive_substream, random_int, random_uniform
from skerry.shared.spaces.numeric import scale_to_bounds
from skerry.shared.trees.nodes import set_node
from skerry.shared.trees.primitives import (
    Constant,
    Function,
    Primitive,
    format_type_name,
    get_argument_types,
)

_ROOT_TYPE = 0
_INFINITE_SIZE = 2**40
"""The minimum size of a tree that does not exist."""
_MAX_ATTEMPTS = 20
"""The number of attempts to generate an initial tree that is more than a single leaf."""


class Grammar(NamedTuple):
    """The primitives and their types as tables, for kernels.

    A primitive is identified by its index, `op`, and a type by its index. The root has type 0.

    Attributes:
        return_types: (primitive_count,) int64.
        arities: (primitive_count,) int64.
        argument_types: (primitive_count, max_arity + 1) int64, padded with zeros.
        constant_ranges: (primitive_count, 3) float64: the `min_numerator`, `max_numerator` and
            `scale` of a `Constant`.
        min_sizes_by_op: (depth_count, primitive_count) int64: the size of the smallest tree that
            has this primitive at its root and at most this depth.
        min_sizes_by_type: (depth_count, type_count) int64: the same for any root of this type.
    """

    return_types: Array
    arities: Array
    argument_types: Array
    constant_ranges: Array
    min_sizes_by_op: Array
    min_sizes_by_type: Array

    @classmethod
    def from_primitives(
        cls, primitives: Sequence[Primitive], root_type: object, max_depth: int, max_size: int
    ) -> "Grammar":
        """Build the tables. Raise `InputError` if a type has no tree, or no program fits."""
        types = [root_type]
        for primitive in primitives:
            types += [primitive.return_type, *get_argument_types(primitive)]
        types = list(dict.fromkeys(types))
        return_types = np.array([types.index(primitive.return_type) for primitive in primitives])
        signatures = [
            list(map(types.index, get_argument_types(primitive))) for primitive in primitives
        ]
        arities = np.array(list(map(len, signatures)))
        width = arities.max() + 1

        # A type that has any tree has one within a depth of `len(types)`.
        depth_count = max(max_depth, len(types)) + 1
        min_sizes_by_op = np.empty((depth_count, len(primitives)), np.int64)
        min_sizes_by_type = np.full((depth_count, len(types)), _INFINITE_SIZE)
        for depth in range(depth_count):
            # At depth 0 this is the last row, which is still infinite, so only leaves fit.
            argument_sizes = min_sizes_by_type[depth - 1]
            min_sizes_by_op[depth] = [
                min(1 + argument_sizes[signature].sum(), _INFINITE_SIZE) for signature in signatures
            ]
            np.minimum.at(min_sizes_by_type[depth], return_types, min_sizes_by_op[depth])

        missing_types = np.flatnonzero(min_sizes_by_type[-1] == _INFINITE_SIZE)
        if len(missing_types):
            raise _make_missing_type_error(types[missing_types[-1]], primitives)
        if min_sizes_by_type[max_depth, _ROOT_TYPE] > max_size:
            raise InputError(
                f"no tree of type {format_type_name(root_type)} fits "
                f"max_size={max_size} and max_depth={max_depth}"
            )
        return cls(
            return_types=return_types,
            arities=arities,
            argument_types=np.array([row + [0] * (width - len(row)) for row in signatures]),
            constant_ranges=np.array(list(map(_get_constant_range, primitives)), np.float64),
            min_sizes_by_op=min_sizes_by_op,
            min_sizes_by_type=min_sizes_by_type,
        )


def _get_constant_range(primitive: Primitive) -> tuple[float, float, float]:
    if not isinstance(primitive, Constant):
        return 0, 0, 1
    if primitive.generate is not None:
        return 0, 0, np.nan  # a NaN value marks the node for `Trees.generate_constants`
    return primitive.min_numerator, primitive.max_numerator, primitive.scale


def _make_missing_type_error(missing_type: object, primitives: Sequence[Primitive]) -> InputError:
    message = f"no tree can produce a value of type {format_type_name(missing_type)}"
    for primitive in primitives:
        if isinstance(primitive, Function) and missing_type in primitive.argument_types:
            message += f", which {primitive.name} takes"
            break
    return InputError(f"{message}; add an input, a constant or a function of that type")


@kernel
def grow_tree(
    tree: Array,
    grammar: Grammar,
    node_type: int,
    depth: int,
    max_size: int,
    is_full: bool,
    stream: np.uint64,
    stack: Array,
) -> None:
    """Generate a random tree by the "full" or the "grow" method.

    Args:
        tree: (capacity,) nodes, the output.
        grammar: The primitives.
        node_type: The root's type. Some tree of this type must fit `max_size`.
        depth: The maximum depth. It is exceeded only if no tree within it fits `max_size`.
        max_size: The maximum number of nodes.
        is_full: Whether to use the "full" method, which prefers functions to leaves.
        stream: The substream. Node i consumes the draws 2 * i and 2 * i + 1.
        stack: (max_size, 2) int64 workspace for the type and depth of each pending subtree.
    """
    while grammar.min_sizes_by_type[depth, node_type] > max_size:
        depth += 1
    # The number of nodes that remain if every pending subtree has its minimum size.
    slack = max_size - grammar.min_sizes_by_type[depth, node_type]
    stack[0, 0], stack[0, 1] = node_type, depth
    stack_size = 1
    node_count = 0
    while stack_size:
        stack_size -= 1
        node_type, depth = stack[stack_size, 0], stack[stack_size, 1]
        capacity = slack + grammar.min_sizes_by_type[depth, node_type]
        u = random_uniform(stream, 2 * node_count)
        op = _select_primitive(grammar, node_type, depth, capacity, is_full, u)
        slack = capacity - grammar.min_sizes_by_op[depth, op]
        min_numerator, max_numerator, scale = grammar.constant_ranges[op]
        u = random_uniform(stream, 2 * node_count + 1)
        value = scale_to_bounds(u, min_numerator, max_numerator, True) / scale
        set_node(tree, node_count, op, 1, value)
        node_count += 1
        for argument in range(grammar.arities[op] - 1, -1, -1):
            stack[stack_size, 0] = grammar.argument_types[op, argument]
            stack[stack_size, 1] = depth - 1
            stack_size += 1
    # Compute the subtree lengths from the last node backward, adding one child at a time.
    for index in range(node_count - 1, -1, -1):
        for _ in range(grammar.arities[tree[index].op]):
            tree[index].length += tree[index + tree[index].length].length


@kernel
def _select_primitive(
    grammar: Grammar, node_type: int, depth: int, capacity: int, is_full: bool, u: float
) -> int:
    """Map `u` in [0, 1) onto the primitives that fit; with `is_full`, onto functions if any fit."""
    candidate_count = function_count = 0
    for op in range(len(grammar.return_types)):
        is_candidate = (
            grammar.return_types[op] == node_type and grammar.min_sizes_by_op[depth, op] <= capacity
        )
        candidate_count += is_candidate
        function_count += is_candidate and grammar.arities[op] > 0
    min_arity = 1 if is_full and function_count else 0
    skip_count = int(u * (function_count if min_arity else candidate_count))
    for op in range(len(grammar.return_types)):
        is_candidate = (
            grammar.return_types[op] == node_type and grammar.min_sizes_by_op[depth, op] <= capacity
        )
        skip_count -= is_candidate and grammar.arities[op] >= min_arity
        if skip_count < 0:
            break
    return op


@kernel
def sample_ramped_half_and_half(
    out: Array, grammar: Grammar, min_depth: int, max_depth: int, key: int, stack: Array
) -> None:
    """Fill `out`, (n, max_size) nodes, choosing each tree's depth and method uniformly.

    `stack` is a (max_size, 2) int64 workspace.
    """
    max_size = out.shape[1]
    for row in range(len(out)):
        stream = derive_substream(key, row)
        depth = min_depth + random_int(stream, -1, max_depth + 1 - min_depth)
        is_full = random_uniform(stream, -2) < 0.5
        row_key = int(np.int64(stream >> np.uint64(2)))
        for attempt in range(_MAX_ATTEMPTS):
            substream = derive_substream(row_key, attempt)
            grow_tree(out[row], grammar, _ROOT_TYPE, depth, max_size, is_full, substream, stack)
            if out[row, 0].length > 1:  # single leaves would fill the population with duplicates
                break
