"""The minimization of a `Polynomial`, which costs no evaluations.

A step is a chain of moves: a random one, and then each time the best move of a gene that is linked
to the chain. The chain is cut back to its best prefix, which is accepted as in simulated annealing.
A chain can thus invert a whole block of linked genes, however bad its first moves are.

References:
    Kernighan and Lin (1970), "An Efficient Heuristic Procedure for Partitioning Graphs".
"""

import math
from typing import NamedTuple

import numpy as np

from skerry.coordinator.linkage.polynomial import END_OF_TERM, VALUE_BITS, VALUE_MASK, Polynomial
from skerry.shared.jit import kernel, kernel_helper
from skerry.shared.population import Array
from skerry.shared.random_streams import derive_substream, random_int, random_uniform

MIN_CHAIN_LENGTH = 4
"""The limit on a chain's length has a Pareto distribution with this minimum."""
START_TEMPERATURE = 0.25
"""Relative to the median weight of the terms. The temperature falls linearly to 0."""
CYCLE_COUNT = 4
"""The coolings that share the work."""

_UNLINKED, _LINKED, _CHANGED = range(3)


class _Workspace(NamedTuple):
    labels: Array
    contributions: Array
    """(gene_count, max_value_count) the sum of the terms that each move would complete."""
    absent_counts: Array
    """(term_count,) the moves of each term that `labels` lacks."""
    term_starts: Array
    """(gene_count + 1,) the range of each gene in the next two arrays."""
    term_indices: Array
    term_values: Array
    """The terms that contain a gene, and the value that each requires."""
    gene_states: Array
    linked_genes: Array
    undo_moves: Array


def minimize_polynomial(
    polynomial: Polynomial, value_counts: Array, start: Array, work_limit: int, key: int
) -> Array:
    """Return the best labels that about `work_limit` visits of terms and genes find."""
    gene_count, is_move = len(start), polynomial.terms != END_OF_TERM
    is_move = np.logical_and.accumulate(is_move, axis=1)
    moves, term_indices = polynomial.terms[is_move], is_move.nonzero()[0]
    sort_order = moves.argsort(kind="stable")
    moves = moves[sort_order]
    workspace = _Workspace(
        labels=polynomial.reference.copy(),
        contributions=polynomial.linear_weights.copy(),
        absent_counts=is_move.sum(axis=1),
        term_starts=np.searchsorted(moves >> VALUE_BITS, np.arange(gene_count + 1)),
        term_indices=term_indices[sort_order],
        term_values=moves & VALUE_MASK,
        gene_states=np.zeros(gene_count, np.int64),
        linked_genes=np.empty(gene_count, np.int64),
        undo_moves=np.empty(gene_count, np.int64),
    )
    is_single = workspace.absent_counts == 1  # a term that corrects a linear weight
    single_moves = polynomial.terms[is_single, 0]
    indices = single_moves >> VALUE_BITS, single_moves & VALUE_MASK
    np.add.at(workspace.contributions, indices, polynomial.weights[is_single])
    scale = np.median(np.abs(polynomial.weights)) if len(polynomial.weights) else 0.0
    best = start.copy()
    _run_chains(
        polynomial, workspace, value_counts, START_TEMPERATURE * scale, work_limit, key, best
    )
    return best


@kernel_helper
def _update_terms(polynomial: Polynomial, workspace: _Workspace, gene: int, sign: int) -> None:
    """Add (`sign` 1) or remove (-1) the gene's current value in the terms that require it."""
    labels = workspace.labels
    for entry in range(workspace.term_starts[gene], workspace.term_starts[gene + 1]):
        if workspace.term_values[entry] != labels[gene]:
            continue
        term = workspace.term_indices[entry]
        other_absent_count = workspace.absent_counts[term] - (sign > 0)
        workspace.absent_counts[term] -= sign
        if other_absent_count > 1:
            continue
        for move in polynomial.terms[term]:
            if move == END_OF_TERM:
                break
            other_gene, value = move >> VALUE_BITS, move & VALUE_MASK
            if other_gene != gene and (labels[other_gene] != value) == other_absent_count:
                workspace.contributions[other_gene, value] += sign * polynomial.weights[term]


@kernel_helper
def _set_gene(polynomial: Polynomial, workspace: _Workspace, gene: int, value: int) -> float:
    """Make a move, and return the change in cost."""
    contributions = workspace.contributions
    loss = contributions[gene, value] - contributions[gene, workspace.labels[gene]]
    _update_terms(polynomial, workspace, gene, -1)
    workspace.labels[gene] = value
    _update_terms(polynomial, workspace, gene, 1)
    return float(loss)


@kernel_helper
def _link_genes(polynomial: Polynomial, workspace: _Workspace, gene: int, count: int) -> int:
    """Append the genes that share a term with `gene` to `linked_genes`. Return their number."""
    for entry in range(workspace.term_starts[gene], workspace.term_starts[gene + 1]):
        for move in polynomial.terms[workspace.term_indices[entry]]:
            if move == END_OF_TERM:
                break
            if workspace.gene_states[move >> VALUE_BITS] == _UNLINKED:
                workspace.gene_states[move >> VALUE_BITS] = _LINKED
                workspace.linked_genes[count] = move >> VALUE_BITS
                count += 1
    return count


@kernel_helper
def _find_best_move(
    workspace: _Workspace, value_counts: Array, linked_count: int, offset: int
) -> tuple[int, int]:
    """Return a gene, or -1, and its value. A tie goes to the first from index `offset` on."""
    best_gene, best_value, best_loss, contributions = -1, 0, np.inf, workspace.contributions
    for index in range(offset - linked_count, offset):
        gene = workspace.linked_genes[index + linked_count * (index < 0)]
        if workspace.gene_states[gene] == _LINKED:
            for value in range(value_counts[gene]):
                loss = contributions[gene, value] - contributions[gene, workspace.labels[gene]]
                if loss < best_loss and value != workspace.labels[gene]:
                    best_gene, best_value, best_loss = gene, value, loss
    return best_gene, best_value


@kernel_helper
def _run_chain(
    polynomial: Polynomial,
    workspace: _Workspace,
    value_counts: Array,
    temperature: float,
    stream: np.uint64,
) -> tuple[float, int]:
    """Return the change in cost, and the work."""
    labels, starts = workspace.labels, workspace.term_starts
    gene = random_int(stream, -1, len(labels))
    value = (labels[gene] + 1 + random_int(stream, -2, value_counts[gene] - 1)) % value_counts[gene]
    max_length = MIN_CHAIN_LENGTH / (1 - random_uniform(stream, -3))
    best_loss = -temperature * math.log(1 - random_uniform(stream, -4))
    loss, length, best_length, linked_count, work = 0.0, 0, 0, 1, 0
    workspace.linked_genes[0] = gene
    while gene >= 0 and length < max_length:
        workspace.undo_moves[length] = gene << VALUE_BITS | labels[gene]
        workspace.gene_states[gene], length = _CHANGED, length + 1
        loss += _set_gene(polynomial, workspace, gene, value)
        if loss <= best_loss:
            best_loss, best_length = loss, length
        linked_count = _link_genes(polynomial, workspace, gene, linked_count)
        work += 4 * (starts[gene + 1] - starts[gene] + 2) + linked_count * value_counts[gene]
        offset = random_int(stream, length, linked_count)
        gene, value = _find_best_move(workspace, value_counts, linked_count, offset)
    for move in workspace.undo_moves[best_length:length]:
        _set_gene(polynomial, workspace, move >> VALUE_BITS, move & VALUE_MASK)
    for gene in workspace.linked_genes[:linked_count]:
        workspace.gene_states[gene] = _UNLINKED
    return best_loss if best_length else 0.0, work


@kernel
def _run_chains(
    polynomial: Polynomial,
    workspace: _Workspace,
    value_counts: Array,
    start_temperature: float,
    work_limit: int,
    key: int,
    best: Array,
) -> None:
    """Improve the labels `best` in place. `workspace` starts at the reference."""
    for gene in range(len(best)):
        _set_gene(polynomial, workspace, gene, int(np.int64(best[gene])))
    excess, work, step = 0.0, 0, 0
    while work < work_limit:
        temperature = start_temperature * (1 - CYCLE_COUNT * work / work_limit % 1)
        stream, step = derive_substream(key, step), step + 1
        loss, chain_work = _run_chain(polynomial, workspace, value_counts, temperature, stream)
        excess, work = excess + loss, work + chain_work
        if excess < 0:
            excess = 0.0
            for gene in range(len(best)):
                best[gene] = workspace.labels[gene]
