"""The search space of expression trees over the columns of a table; see `opcodes.py`.

A genome has one node more than the largest tree. That last node carries a tuning hint from
variation to evaluation. Its `value` is the error that the tree must approach to have its constants
optimized on all rows. Its `op` is a random number that selects the tree's sample of rows.
"""

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from skerry.regression.functions.builtin_functions import BUILTIN_FUNCTIONS
from skerry.regression.functions.function_constraints import NO_CONSTRAINTS, FunctionConstraints
from skerry.regression.search import opcodes as ops
from skerry.regression.search.constraint_checks import measure_trees
from skerry.shared.jit import kernel, kernel_helper
from skerry.shared.population import Array
from skerry.shared.random_streams import (
    SAMPLE,
    Stream,
    derive_substream,
    random_int,
    random_uniform,
)
from skerry.shared.spaces.base import Space
from skerry.shared.trees.nodes import NODE_DTYPE, set_node

if TYPE_CHECKING:
    from skerry.regression.functions.function_set import UserFunction

_USER_FUNCTION_FREQUENCY = 2
"""Relative to the `frequency` of the built-in functions."""

_MAX_INITIAL_SIZE = 12
_CONSTANT_LEAF_PROBABILITY = 0.15
_UNARY_NODE_PROBABILITY = 0.2
_ODD_SIZE_PROBABILITY = 0.7
"""The probability that an even subtree size, which forces a unary node, is made odd."""
_DRAWS_PER_NODE = 8
_MAX_REJECTION_ROUNDS = 6
_PURPOSE_STRIDE = 1000
"""Separates the random streams of the rounds from those of the engine's purposes."""


class SamplingTables(NamedTuple):
    """The function set in the form that kernels sample from.

    Attributes:
        unary_opcodes: (n,) int64, in which each opcode is repeated according to its frequency.
        binary_opcodes: The same for the binary functions.
        column_count: The number of input columns.
        builtin_mask: Bit i is set if the built-in function with opcode i is in the function set.
    """

    unary_opcodes: Array
    binary_opcodes: Array
    column_count: int
    builtin_mask: int


class ExpressionSpace(Space):
    """The trees of up to `max_size` over a function set and `column_count` inputs.

    A tree's size is its number of nodes, in which a function counts as its cost.
    """

    def __init__(
        self,
        builtin_opcodes: Sequence[int],
        user_functions: Sequence["UserFunction"],
        column_count: int,
        max_size: int,
        constraints: FunctionConstraints = NO_CONSTRAINTS,
    ) -> None:
        self.user_functions = user_functions
        self.max_size = max_size
        self.constraints = constraints
        opcodes_by_arity: dict[int, list[int]] = {1: [], 2: []}
        for opcode in sorted(builtin_opcodes):
            function = BUILTIN_FUNCTIONS[opcode]
            opcodes_by_arity[function.arity] += [opcode] * function.frequency
        for opcode, user_function in enumerate(user_functions, start=ops.FIRST_USER):
            opcodes_by_arity[user_function.arity] += [opcode] * _USER_FUNCTION_FREQUENCY
        self.sampling_tables = SamplingTables(
            unary_opcodes=np.array(opcodes_by_arity[1], int),
            binary_opcodes=np.array(opcodes_by_arity[2], int),
            column_count=column_count,
            builtin_mask=sum(1 << opcode for opcode in builtin_opcodes),
        )

    @property
    def size(self) -> int:
        return self.max_size + 1

    def allocate_genomes(self, count: int) -> Array:
        return np.zeros((count, self.size), NODE_DTYPE)

    def sample(self, stream: Stream, out: Array) -> None:
        def sample_rows(rows: Array, key: int, max_node_count: int = _MAX_INITIAL_SIZE) -> None:
            _sample_trees(out, rows, self.sampling_tables, min(self.max_size, max_node_count), key)

        failed_rows = self.fill_by_rejection(sample_rows, stream, SAMPLE, self.max_size, out)
        sample_rows(failed_rows, stream.derive_key(SAMPLE), max_node_count=1)

    def compute_sizes(self, trees: Array) -> Array:
        """Return the size of each tree: (n, n_nodes) -> (n,)."""
        if self.constraints.max_extra_cost:
            return measure_trees(trees, self.constraints).sizes
        return trees["length"][:, 0]

    def find_feasible(self, trees: Array, max_sizes: Array | int) -> Array:
        """Return whether each tree obeys the nesting limits and its maximum size: (n,) bool."""
        if not self.constraints.is_active:
            return self.compute_sizes(trees) <= max_sizes
        sizes, is_permitted = measure_trees(trees, self.constraints)
        is_feasible: Array = is_permitted & (sizes <= max_sizes)
        return is_feasible

    def fill_by_rejection(
        self,
        fill_rows: Callable[[Array, int], None],
        stream: Stream,
        purpose: int,
        max_sizes: Array | int,
        out: Array,
    ) -> Array:
        """Call `fill_rows(rows, key)`, which writes `out[rows]`, and repeat it for infeasible rows.

        Returns the indices of the rows that are still infeasible after the last round.
        """
        rows = np.arange(len(out))
        for round_index in range(_MAX_REJECTION_ROUNDS):
            fill_rows(rows, stream.derive_key(purpose + round_index * _PURPOSE_STRIDE))
            if not self.constraints.is_active:
                return rows[:0]
            rows = np.flatnonzero(~self.find_feasible(out, max_sizes))
            if not len(rows):
                break
        return rows

    def decode(self, genomes: Array) -> Array:
        return genomes.copy()

    def encode(self, genomes: object, *, clip: bool = False) -> Array:
        """Copy the genomes without validation: they never come from the user."""
        return np.array(genomes, NODE_DTYPE)


@kernel_helper
def sample_weight(stream: np.uint64, draw: int) -> float:
    """Sample a leaf weight, using two draws.

    It is 1 with probability 0.6, as is typical of physical laws. Otherwise its magnitude is
    log-uniform in [e**-2, e**2], with either sign.
    """
    u = random_uniform(stream, draw)
    if u < 0.6:
        return 1.0
    return math.exp(4 * random_uniform(stream, draw + 1) - 2) * (-1 if u < 0.75 else 1)


@kernel_helper
def sample_tree(tree: Array, size: int, tables: SamplingTables, stream: np.uint64) -> None:
    """Fill `tree` with `size` random nodes, or fewer if the function set cannot give that size."""
    unary, binary = tables.unary_opcodes, tables.binary_opcodes
    if not len(unary):
        size = size - 1 + size % 2 if len(binary) else 1
    tree[0].length = size
    for node_index in range(size):  # each node's length was set by its parent
        length = tree[node_index].length
        draw = _DRAWS_PER_NODE * node_index
        if length == 1:
            is_constant = size > 1 and random_uniform(stream, draw) < _CONSTANT_LEAF_PROBABILITY
            column = 0 if is_constant else 1 + random_int(stream, draw + 1, tables.column_count)
            set_node(tree, node_index, ops.LEAF + column, 1, sample_weight(stream, draw + 2))
        elif len(unary) and (
            length == 2 or not len(binary) or random_uniform(stream, draw) < _UNARY_NODE_PROBABILITY
        ):
            set_node(tree, node_index, unary[random_int(stream, draw + 1, len(unary))], length, 0.0)
            tree[node_index + 1].length = length - 1
        else:
            opcode = binary[random_int(stream, draw + 1, len(binary))]
            set_node(tree, node_index, opcode, length, 0.0)
            left_length = 1 + random_int(stream, draw + 2, length - 2)
            if left_length % 2 == 0 and (
                not len(unary) or random_uniform(stream, draw + 3) < _ODD_SIZE_PROBABILITY
            ):
                left_length -= 1
            tree[node_index + 1].length = left_length
            tree[node_index + 1 + left_length].length = length - 1 - left_length


@kernel
def _sample_trees(out: Array, rows: Array, tables: SamplingTables, max_size: int, key: int) -> None:
    """Fill `rows` of `out`, (n, n_nodes) NODE_DTYPE, with trees of 1 to `max_size` nodes."""
    for row in rows:
        stream = derive_substream(key, row)
        sample_tree(out[row], 1 + random_int(stream, -1, max_size), tables, stream)
