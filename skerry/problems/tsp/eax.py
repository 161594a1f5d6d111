"""Edge assembly crossover (EAX), with the single strategy: each E-set is one AB-cycle.

The edges in which the parent tours A and B differ decompose into AB-cycles, whose edges alternate
between A and B. Replacing an E-set's A-edges with its B-edges turns A into a set of subtours. These
are merged into one tour, the child, by the cheapest exchanges of two edges.

An asymmetric instance is transformed into a symmetric one. Each city becomes an entry node and an
exit node, connected by an edge whose cost is so low that no child removes it.

An index such as `i + 1 - len(array)` is the cyclic successor of i, computed without a division.

References:
    Nagata and Kobayashi (2013), "A Powerful Genetic Algorithm Using Edge Assembly Crossover for the
    Traveling Salesman Problem".
    Jonker and Volgenant (1983), "Transforming Asymmetric into Symmetric Traveling Salesman
    Problems".
"""

import functools
from typing import NamedTuple

import numpy as np

from skerry.problems.tsp.distances import DistanceMatrix, find_nearest_neighbors
from skerry.problems.tsp.two_opt import TwoOpt
from skerry.shared.algorithm import Proposal, Variation
from skerry.shared.jit import kernel
from skerry.shared.population import Array
from skerry.shared.random_streams import CROSS, Stream, derive_substream, random_int
from skerry.shared.spaces.base import Space

_A, _B = range(2)
_SUBTOUR_OF_SEGMENT, _SUBTOUR_SIZE = range(2)
_MIN_DIVERSITY_LOSS = 0.1
"""Replaces a diversity loss of zero or less in the denominator of a child's score."""


class _EAXWorkspace(NamedTuple):
    """The int32 scratch arrays for a graph of n nodes.

    Attributes:
        positions: (n,) each node's index in A.
        links: (2, n, 2) each node's two adjacent nodes, in A and in B. A child is built by editing
            A's links.
        unused_links: (2, n, 2) `links`, with -1 for each edge that is in both parents or already
            in an AB-cycle.
        path: (2 * n + 2,) the nodes of the alternating path that is being traced. Merging reuses it
            for the nodes of one subtour.
        path_indices: (n, 2) each node's even and odd index in `path`, or -1.
        cycle_nodes: (2 * n,) the AB-cycles, concatenated. Each starts with an A-edge.
        cycle_starts: (n + 1,) each AB-cycle's offset in `cycle_nodes`.
        cycle_order: (n,) the indices of the AB-cycles, in the order in which they are tried.
        cuts: (n,) the ascending positions after which the E-set cuts A. Segment i follows cut i.
        subtours: (n, 2) each segment's subtour in column 0, and each subtour's size in column 1.
        is_in_subtour: (n,) whether a node is in the subtour that is being merged.
        merges: (n, 4) for each merge, the nodes a, b, c, d: edges a-b and c-d became a-c and b-d.
    """

    positions: Array
    links: Array
    unused_links: Array
    path: Array
    path_indices: Array
    cycle_nodes: Array
    cycle_starts: Array
    cycle_order: Array
    cuts: Array
    subtours: Array
    is_in_subtour: Array
    merges: Array


def _allocate_workspace(node_count: int) -> _EAXWorkspace:
    return _EAXWorkspace(
        positions=np.empty(node_count, np.int32),
        links=np.empty((2, node_count, 2), np.int32),
        unused_links=np.empty((2, node_count, 2), np.int32),
        path=np.empty(2 * node_count + 2, np.int32),
        path_indices=np.empty((node_count, 2), np.int32),
        cycle_nodes=np.empty(2 * node_count, np.int32),
        cycle_starts=np.empty(node_count + 1, np.int32),
        cycle_order=np.empty(node_count, np.int32),
        cuts=np.empty(node_count, np.int32),
        subtours=np.empty((node_count, 2), np.int32),
        is_in_subtour=np.empty(node_count, np.int32),
        merges=np.empty((node_count, 4), np.int32),
    )


class EdgeAssemblyCrossover(Variation):
    """Makes each offspring the best of up to `child_count` children of its two parents.

    If no child is shorter than the first parent, the offspring is a copy of that parent. Initial
    genomes are improved by 2-opt.
    """

    def __init__(self, distance_matrix: DistanceMatrix, child_count: int) -> None:
        self._distance_matrix = distance_matrix
        self._child_count = child_count
        self._two_opt = TwoOpt(distance_matrix)

    @functools.cached_property
    def _symmetric_graph(self) -> tuple[Array, Array]:
        """The distances and neighbor lists of the equivalent symmetric instance."""
        matrix = self._distance_matrix
        if matrix.is_symmetric:
            return matrix.distances, matrix.nearest_neighbors
        # City i has the entry node 2 * i and the exit node 2 * i + 1.
        city_count = len(matrix.distances)
        penalty = 8 * np.abs(matrix.distances).max() + 1
        exit_to_entry = np.where(np.eye(city_count, dtype=bool), -penalty, matrix.distances)
        blocks = np.full((city_count, 2, city_count, 2), penalty)
        blocks[:, 1, :, 0] = exit_to_entry
        blocks[:, 0, :, 1] = exit_to_entry.T
        distances = blocks.reshape(2 * city_count, 2 * city_count)
        return distances, find_nearest_neighbors(distances)

    def improve_initial_genomes(self, space: Space, genomes: Array, stream: Stream) -> None:
        self._two_opt.repair(space, genomes, stream)

    def breed(self, space: Space, proposal: Proposal, stream: Stream, out: Array) -> None:
        distances, neighbors = self._symmetric_graph
        is_symmetric = self._distance_matrix.is_symmetric
        node_count = len(distances)
        pairs = proposal.parents[proposal.mates]
        if not is_symmetric:
            entry_and_exit_nodes = 2 * pairs[..., None] + np.array([0, 1], np.int32)
            pairs = entry_and_exit_nodes.reshape(len(pairs), 2, node_count)
        _cross_pairs(
            pairs,
            distances,
            neighbors,
            self._child_count,
            self._distance_matrix.gain_tolerance,
            stream.derive_key(CROSS),
            _allocate_workspace(node_count),
        )
        out[:] = pairs[:, _A] if is_symmetric else pairs[:, _A, ::2] // 2


@kernel
def _cross_pairs(
    pairs: Array,
    distances: Array,
    neighbors: Array,
    child_count: int,
    tolerance: float,
    key: int,
    workspace: _EAXWorkspace,
) -> None:
    """Replace parent A of each pair with the best child, if a child is shorter.

    pairs:     (n_pairs, 2, n) int32
    distances: (n, n) float64, symmetric
    neighbors: (n, n_neighbors) int32
    """
    if pairs.shape[2] < 4:  # there is only one undirected tour
        return
    cycle_order, cycle_starts = workspace.cycle_order, workspace.cycle_starts
    for row in range(len(pairs)):
        tour = pairs[row, _A]
        stream = derive_substream(key, row)
        for side in range(2):
            parent, links = pairs[row, side], workspace.links[side]
            for position in range(len(tour)):
                previous, node = parent[position - 1], parent[position]
                links[node, 0] = previous
                links[previous, 1] = node
        for position in range(len(tour)):
            workspace.positions[tour[position]] = position
            workspace.is_in_subtour[position] = 0

        cycle_count = _find_ab_cycles(workspace, stream)
        best_index, best_score = -1, 0.0
        for attempt in range(min(cycle_count, child_count)):
            # A step of a Fisher-Yates shuffle samples the AB-cycles without replacement.
            other = attempt + random_int(stream, attempt, cycle_count - attempt)
            cycle_order[attempt], cycle_order[other] = cycle_order[other], cycle_order[attempt]
            index = cycle_order[attempt]
            e_set = workspace.cycle_nodes[cycle_starts[index] : cycle_starts[index + 1]]
            gain, merge_count, diversity_loss = _build_child(
                workspace, tour, e_set, distances, neighbors
            )
            # Ranking by gain per edge inherited from B preserves the population's diversity.
            score = gain / max(diversity_loss, _MIN_DIVERSITY_LOSS)
            if gain > tolerance and score > best_score:
                best_index, best_score = index, score
            _restore_links(workspace, tour, e_set, merge_count)

        if best_index >= 0:
            e_set = workspace.cycle_nodes[cycle_starts[best_index] : cycle_starts[best_index + 1]]
            _build_child(workspace, tour, e_set, distances, neighbors)
            links = workspace.links[_A]
            for position in range(1, len(tour)):
                first, second = links[tour[position - 1], 0], links[tour[position - 1], 1]
                if position == 1:  # keep A's direction, in which an entry node precedes its exit
                    tour[1] = first if first == tour[1] else second
                else:
                    tour[position] = second if first == tour[position - 2] else first


@kernel
def _find_ab_cycles(workspace: _EAXWorkspace, stream: np.uint64) -> int:
    """Decompose the edges that the parents do not share into AB-cycles, and return their count.

    A random path alternates between unused edges of A and of B. When it returns to a node after an
    even number of steps, that part of it is removed as an AB-cycle.
    """
    links, unused_links = workspace.links, workspace.unused_links
    path, path_indices = workspace.path, workspace.path_indices
    size = len(path_indices)
    for node in range(size):
        path_indices[node, 0] = path_indices[node, 1] = -1
        for side in range(2):
            for link in range(2):
                other = links[side, node, link]
                is_shared = other == links[1 - side, node, 0] or other == links[1 - side, node, 1]
                unused_links[side, node, link] = -1 if is_shared else other

    cycle_count = output_length = 0
    draw = size  # lower draw indices select among the AB-cycles
    offset = random_int(stream, draw, size)
    workspace.cycle_starts[0] = 0
    for origin in range(offset - size, offset):
        step = 0
        path[0] = origin % size
        path_indices[origin, 0] = 0
        while step or max(unused_links[_A, origin, 0], unused_links[_A, origin, 1]) >= 0:
            node, side = path[step], step & 1
            draw += 1
            link = random_int(stream, draw, 2)
            link = link if unused_links[side, node, link] >= 0 else 1 - link
            other = unused_links[side, node, link]
            unused_links[side, node, link] = -1
            reverse_link = 0 if unused_links[side, other, 0] == node else 1
            unused_links[side, other, reverse_link] = -1
            step += 1
            path[step] = other
            start = path_indices[other, step & 1]
            if start < 0:
                path_indices[other, step & 1] = step
                continue
            rotation = start & 1  # makes the cycle start with an A-edge
            for index in range(start + rotation, step + rotation):
                workspace.cycle_nodes[output_length] = path[index]
                output_length += 1
            for index in range(start + 1, step):
                path_indices[path[index], index & 1] = -1
            workspace.cycle_order[cycle_count] = cycle_count
            cycle_count += 1
            workspace.cycle_starts[cycle_count] = output_length
            step = start
        path_indices[origin, 0] = -1
    return cycle_count


@kernel
def _replace_link(links: Array, node: int, old: int, new: int) -> None:
    links[node, 0 if links[node, 0] == old else 1] = new


@kernel
def _build_child(
    workspace: _EAXWorkspace, tour: Array, e_set: Array, distances: Array, neighbors: Array
) -> tuple[float, int, int]:
    """Turn the links of A, which is `tour`, into a child's: apply `e_set` and merge the subtours.

    Returns:
        The reduction in length; the number of merges; and the diversity loss, which is the increase
        in the number of edges shared with B.
    """
    links, b_links = workspace.links[_A], workspace.links[_B]
    positions = workspace.positions
    cuts = workspace.cuts[: len(e_set) // 2]
    gain, diversity_loss = 0.0, len(cuts)
    for index in range(0, len(e_set), 2):
        # a-b is an A-edge, between the B-edges before-a and b-after.
        a, b = e_set[index], e_set[index + 1]
        before, after = e_set[index - 1], e_set[index + 2 - len(e_set)]
        _replace_link(links, a, b, before)
        _replace_link(links, b, a, after)
        gain += distances[a, b] - distances[b, after]
        cut = positions[a if tour[positions[b] - 1] == a else b]
        cut_index = index // 2
        while cut_index and cuts[cut_index - 1] > cut:  # insertion sort
            cuts[cut_index] = cuts[cut_index - 1]
            cut_index -= 1
        cuts[cut_index] = cut

    subtour_count = _find_subtours(workspace, tour, cuts)
    for merge_index in range(subtour_count - 1):
        merge = workspace.merges[merge_index]
        gain -= _select_merge(workspace, tour, cuts, subtour_count, merge, distances, neighbors)
        a, b, c, d = merge
        for node, old, new in ((a, b, c), (b, a, d), (c, d, a), (d, c, b)):
            _replace_link(links, node, old, new)
        for node, old, new in ((a, b, c), (d, c, b)):
            diversity_loss += b_links[node, 0] == new or b_links[node, 1] == new
            diversity_loss -= b_links[node, 0] == old or b_links[node, 1] == old
    return gain, subtour_count - 1, diversity_loss


@kernel
def _find_segment(cuts: Array, position: int) -> int:
    return int((np.searchsorted(cuts, position) - 1) % len(cuts))


@kernel
def _find_subtours(workspace: _EAXWorkspace, tour: Array, cuts: Array) -> int:
    """Follow the links from segment to segment to fill `subtours`, and return their count."""
    links, subtours = workspace.links[_A], workspace.subtours
    size = len(tour)
    subtour_count = 0
    for segment in range(len(cuts)):
        subtours[segment, _SUBTOUR_OF_SEGMENT] = -1
    for first_segment in range(len(cuts)):
        if subtours[first_segment, _SUBTOUR_OF_SEGMENT] >= 0:
            continue
        segment = first_segment
        entry_node = tour[cuts[first_segment] + 1 - size]
        previous_exit_node = -1
        subtours[subtour_count, _SUBTOUR_SIZE] = 0
        while subtours[segment, _SUBTOUR_OF_SEGMENT] < 0:
            first, last = cuts[segment] + 1 - size, cuts[segment + 1 - len(cuts)]
            subtours[segment, _SUBTOUR_OF_SEGMENT] = subtour_count
            subtours[subtour_count, _SUBTOUR_SIZE] += (last - first) % size + 1
            exit_node, predecessor = tour[last], tour[last - 1]
            if entry_node != tour[first]:  # the segment is traversed backward
                exit_node, predecessor = tour[first], tour[(first + 1) % size]
            if exit_node == entry_node:  # the segment has one node
                predecessor = previous_exit_node
            if links[exit_node, 0] == predecessor:
                entry_node = links[exit_node, 1]
            else:
                entry_node = links[exit_node, 0]
            segment = _find_segment(cuts, workspace.positions[entry_node])
            previous_exit_node = exit_node
        subtour_count += 1
    return subtour_count


@kernel
def _select_merge(
    workspace: _EAXWorkspace,
    tour: Array,
    cuts: Array,
    subtour_count: int,
    merge: Array,
    distances: Array,
    neighbors: Array,
) -> float:
    """Find the cheapest merge of the smallest subtour into another, and return its cost.

    It fills `merge`, a row of `merges`, and updates `subtours`. The caller changes the links.
    """
    links, subtours = workspace.links[_A], workspace.subtours
    is_in_subtour, subtour_nodes = workspace.is_in_subtour, workspace.path
    size = len(tour)
    smallest = node_count = 0
    for subtour in range(subtour_count):
        is_smaller = subtours[subtour, _SUBTOUR_SIZE] < subtours[smallest, _SUBTOUR_SIZE]
        smallest = subtour if is_smaller else smallest
    for segment in range(len(cuts)):
        if subtours[segment, _SUBTOUR_OF_SEGMENT] == smallest:
            first, last = cuts[segment] + 1 - size, cuts[segment + 1 - len(cuts)]
            for position in range(first, first + (last - first) % size + 1):
                node = tour[position]
                subtour_nodes[node_count] = node
                is_in_subtour[node] = 1
                node_count += 1

    # If every neighbor list lies within the subtour, a second pass pairs two of its nodes with all.
    min_cost, is_second_pass = np.inf, False
    while min_cost == np.inf:
        for a in subtour_nodes[: 2 if is_second_pass else node_count]:
            for c in tour if is_second_pass else neighbors[a]:
                if is_in_subtour[c]:
                    continue
                for link_pair in range(4):
                    b, d = links[a, link_pair & 1], links[c, link_pair >> 1]
                    cost = distances[a, c] + distances[b, d] - distances[a, b] - distances[c, d]
                    if cost < min_cost:
                        min_cost = cost
                        merge[0], merge[1], merge[2], merge[3] = a, b, c, d
        is_second_pass = True

    for node in subtour_nodes[:node_count]:
        is_in_subtour[node] = 0
    target = subtours[_find_segment(cuts, workspace.positions[merge[2]]), _SUBTOUR_OF_SEGMENT]
    for segment in range(len(cuts)):
        current = subtours[segment, _SUBTOUR_OF_SEGMENT]
        subtours[segment, _SUBTOUR_OF_SEGMENT] = target if current == smallest else current
    subtours[target, _SUBTOUR_SIZE] += node_count
    subtours[smallest, _SUBTOUR_SIZE] = size + 1  # so that it is never the smallest again
    return float(min_cost)


@kernel
def _restore_links(workspace: _EAXWorkspace, tour: Array, e_set: Array, merge_count: int) -> None:
    """Undo `_build_child`, by resetting the links of the nodes in `e_set` and in the merges."""
    for index in range(len(e_set) + 4 * merge_count):
        offset = index - len(e_set)
        node = e_set[index] if offset < 0 else workspace.merges[offset >> 2, offset & 3]
        position = workspace.positions[node]
        workspace.links[_A, node, 0] = tour[position - 1]
        workspace.links[_A, node, 1] = tour[position + 1 - len(tour)]
