"""The variation of genetic programming: type-preserving subtree crossover and subtree mutation.

Koza (1992), "Genetic Programming: On the Programming of Computers by Means of Natural Selection".
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from skerry.shared.algorithm import Proposal, Variation
from skerry.shared.jit import kernel
from skerry.shared.population import Array
from skerry.shared.random_streams import CROSS, MUTATE, Stream, derive_substream, random_int
from skerry.shared.trees.generation import Grammar, grow_tree
from skerry.shared.trees.nodes import compute_node_depth, compute_subtree_depth, replace_subtree

_MAX_CROSSOVER_ATTEMPTS = 10
"""If this many pairs of crossover points all violate a limit, the parents are copied."""
_MAX_MUTATION_DEPTH = 4
"""The maximum depth of the subtree that a mutation grows."""


@dataclass(frozen=True)
class SubtreeVariation(Variation):
    """Creates the first `crossover_count` offspring by crossover, and the others by mutation.

    Offspring are counted over the generation, in which 2i and 2i + 1 have the same two mates.
    """

    crossover_count: int

    def breed(self, space: Any, proposal: Proposal, stream: Stream, out: Array) -> None:
        split = min(max(self.crossover_count - stream.offspring_index, 0), len(out))
        max_depth = space.limits.max_depth
        workspace = np.empty((space.size + max_depth + 1, 2), np.int64)
        if split:
            # The key of offspring 0: a pair draws the same points even if it spans two batches.
            generation_key = Stream(stream.root_key).derive_key(CROSS)
            _cross_subtrees(
                proposal.parents,
                proposal.mates,
                space.grammar.return_types,
                max_depth,
                generation_key,
                stream.offspring_index,
                workspace.ravel(),
                out[:split],
            )
        if split < len(out):
            mutation_stream = stream.advance(split)
            _mutate_subtrees(
                proposal.parents,
                proposal.mates[split:],
                space.grammar,
                max_depth,
                mutation_stream.derive_key(MUTATE),
                mutation_stream.offspring_index,
                workspace,
                space.allocate_genomes(1)[0],
                out[split:],
            )
            space.generate_constants(mutation_stream, out[split:])


@kernel
def _cross_subtrees(
    parents: Array,
    mates: Array,
    return_types: Array,
    max_depth: int,
    generation_key: int,
    first_offspring_index: int,
    stack: Array,
    out: Array,
) -> None:
    """Fill `out` with the offspring of subtree crossover.

    parents:      (parent_count, max_size) nodes
    mates:        (n or more, 2) int64 rows of `parents`
    return_types: (primitive_count,) int64
    stack:        1-dimensional int64 workspace, longer than `max_depth`
    out:          (n, max_size) nodes
    """
    for row in range(len(out)):
        offspring_index = first_offspring_index + row
        stream = derive_substream(generation_key, offspring_index // 2)
        a, b = parents[mates[row, 0]], parents[mates[row, 1]]
        point_a = point_b = 0  # exchanging the roots copies the parents
        for attempt in range(_MAX_CROSSOVER_ATTEMPTS):
            index_a = random_int(stream, 2 * attempt, int(np.int64(a[0].length)))
            node_type = return_types[a[index_a].op]
            index_b = _sample_node_of_type(b, return_types, node_type, stream, 2 * attempt + 1)
            if (
                index_b >= 0
                and _is_within_limits(a, index_a, b, index_b, max_depth, stack)
                and _is_within_limits(b, index_b, a, index_a, max_depth, stack)
            ):
                point_a, point_b = index_a, index_b
                break
        if offspring_index % 2:
            replace_subtree(out[row], b, point_b, a, point_a)
        else:
            replace_subtree(out[row], a, point_a, b, point_b)


@kernel
def _sample_node_of_type(
    tree: Array, return_types: Array, node_type: int, stream: np.uint64, draw: int
) -> int:
    """Return the index of a uniformly random node of `node_type`, or -1 if there is none."""
    match_count = 0
    for index in range(tree[0].length):
        match_count += return_types[tree[index].op] == node_type
    skip_count = random_int(stream, draw, match_count)
    for index in range(tree[0].length):
        skip_count -= return_types[tree[index].op] == node_type
        if skip_count < 0:
            return index
    return -1


@kernel
def _is_within_limits(
    tree: Array, index: int, donor: Array, donor_index: int, max_depth: int, stack: Array
) -> bool:
    """Return whether the result of `replace_subtree` would satisfy the size and depth limits."""
    size = tree[0].length - tree[index].length + donor[donor_index].length
    if size > len(tree):
        return False
    depth = compute_node_depth(tree, index) + compute_subtree_depth(donor, donor_index, stack)
    return depth <= max_depth


@kernel
def _mutate_subtrees(
    parents: Array,
    mates: Array,
    grammar: Grammar,
    max_depth: int,
    key: int,
    first_offspring_index: int,
    stack: Array,
    subtree: Array,
    out: Array,
) -> None:
    """Fill `out` with parents in which one random subtree is replaced by a newly grown one.

    parents: (parent_count, max_size) nodes
    mates:   (n, 2) int64 rows of `parents`
    stack:   (max_size or more, 2) int64 workspace
    subtree: (max_size,) workspace of nodes
    out:     (n, max_size) nodes
    """
    for row in range(len(out)):
        stream = derive_substream(key, row)
        parent = parents[mates[row, (first_offspring_index + row) % 2]]
        index = random_int(stream, -1, int(np.int64(parent[0].length)))
        node_type = grammar.return_types[parent[index].op]
        capacity = len(parent) - parent[0].length + parent[index].length
        depth = min(_MAX_MUTATION_DEPTH, max_depth - compute_node_depth(parent, index))
        grow_tree(subtree, grammar, node_type, depth, capacity, False, stream, stack)
        replace_subtree(out[row], parent, index, subtree, 0)
