"""Tabu search that evaluates only the moves that could be the best.

It remembers each move's last loss, which is the change in cost that the move caused. A loss gets
less certain with every gene that changes, at a rate (the drift) that the search measures. Moves are
evaluated in the order of their optimistic estimates, until one does not worsen the cost, or is
better than every estimate.

If a generation finds several moves that do not worsen the cost, they are combined. The next
generation evaluates the combination together with its neighbors, and withdraws it if it is worse.

References:
    Glover (1989), "Tabu Search, Part I".
"""

import math
from typing import NamedTuple

import numpy as np

from skerry.shared.jit import kernel, kernel_helper
from skerry.shared.population import Array
from skerry.shared.random_streams import derive_substream, random_uniform

OPTIMISM = 4.0
"""The standard deviations by which an estimate is below the remembered loss."""
DRIFT_DECAY = 0.998
MAX_AGE_FRACTION = 0.12
"""Once this fraction of the genes has changed, a loss of any size may have vanished. The drift
alone would miss that a penalty has, because it is measured mostly on small losses."""
MIN_TENURE = 10.0
"""The gene changes for which a move cannot be reversed. Each tenure is drawn from a Pareto
distribution with this minimum, whose long tail ends cycles."""
NO_MOVE = -1
"""In place of a move, the evaluation of a combination."""
UNKNOWN = -1
"""The version of a loss that was never measured."""

_TIE_FRACTION = 1e-9
_TINY_LOSS = 1e-200

_SCALARS = np.dtype(
    [
        ("version", np.int64),  # the number of gene changes so far
        ("unknown_count", np.int64),
        ("cost", np.float64),  # of `fallback_labels` if `is_combined`
        ("is_combined", np.int64),
        ("max_combined_count", np.float64),
        ("drift_square_sum", np.float64),
        ("drift_age_sum", np.float64),
    ]
)


class TabuMemory(NamedTuple):
    """The tables have the shape (gene_count, max_value_count)."""

    scalars: Array
    labels: Array
    fallback_labels: Array
    """The genome with only the best of the combined moves."""
    losses: Array
    versions: Array
    """The version at which each loss was measured."""
    expiry_versions: Array
    """The version from which each move is not tabu."""


def start_search(labels: Array, cost: float, value_counts: Array) -> TabuMemory:
    """Return the memory of a search from an evaluated genome."""
    shape = len(labels), value_counts.max()
    scalars = np.zeros(1, _SCALARS)
    scalars["cost"], scalars["max_combined_count"], scalars["drift_age_sum"] = cost, 2, 1e-9
    scalars["unknown_count"] = value_counts.sum() - len(labels)
    versions, expiry_versions = np.full(shape, UNKNOWN), np.zeros(shape, np.int64)
    return TabuMemory(scalars, labels, labels, np.zeros(shape), versions, expiry_versions)


def relocate_search(
    memory: TabuMemory, labels: Array, cost: float, value_counts: Array
) -> TabuMemory:
    """Continue from another evaluated genome, and keep the losses of the unchanged genes."""
    memory, is_changed = _copy_memory(memory), labels != memory.labels
    memory.labels[:], memory.versions[is_changed], memory.expiry_versions[:] = labels, UNKNOWN, 0
    is_unknown = memory.versions == UNKNOWN
    is_unknown &= np.arange(is_unknown.shape[1]) < value_counts[:, None]
    is_unknown[np.arange(len(labels)), labels] = False
    scalars = memory.scalars
    scalars["version"] += is_changed.sum() + 1
    scalars["cost"], scalars["is_combined"], scalars["unknown_count"] = cost, 0, is_unknown.sum()
    return memory


def propose_moves(memory: TabuMemory, value_counts: Array, key: int, out: Array) -> Array:
    """Return up to `len(out)` moves, and apply each to a row of `out`, (n, gene_count) uint8."""
    priorities = np.empty(memory.losses.size + 1)
    count = min(_fill_priorities(memory, value_counts, key, priorities), len(out))
    moves = priorities.argpartition(max(count - 1, 0))[:count]
    moves.sort()
    _write_neighbors(memory, moves, out)
    return moves


def accept_moves(
    memory: TabuMemory, value_counts: Array, moves: Array, costs: Array, key: int
) -> TabuMemory:
    """Return the memory after the evaluation of `propose_moves`' genomes."""
    memory = _copy_memory(memory)
    _accept_moves(memory, value_counts, moves, costs, key)
    return memory


def _copy_memory(memory: TabuMemory) -> TabuMemory:
    return TabuMemory._make([array.copy() for array in memory])


@kernel_helper
def _estimate_loss(memory: TabuMemory, gene: int, value: int, variance: float) -> float:
    """Return a lower confidence bound of a loss. `variance` is the drift of one gene change."""
    if memory.versions[gene, value] == UNKNOWN:
        return -1e300
    age = memory.scalars[0]["version"] - memory.versions[gene, value]
    loss, max_age = memory.losses[gene, value], MAX_AGE_FRACTION * len(memory.labels) + 1
    aged_loss = max(loss * (1 - age / max_age), _TINY_LOSS)  # neutral moves still come first
    return float(min(loss - OPTIMISM * math.sqrt(variance * age), aged_loss))


@kernel
def _fill_priorities(memory: TabuMemory, value_counts: Array, key: int, priorities: Array) -> int:
    """Return the number of finite `priorities`, which are indexed by move + 1. Lower is first."""
    scalars, stream = memory.scalars[0], derive_substream(key, 0)
    version, variance = scalars["version"], scalars["drift_square_sum"] / scalars["drift_age_sum"]
    priorities[:] = np.inf
    count = scalars["is_combined"]
    if count:
        priorities[NO_MOVE + 1] = -np.inf
    for gene in range(len(value_counts)):
        for value in range(value_counts[gene]):
            age = version - memory.versions[gene, value]
            if value == memory.labels[gene] or not age:
                continue
            if memory.expiry_versions[gene, value] <= version:
                move = gene * memory.losses.shape[1] + value
                estimate = _estimate_loss(memory, gene, value, variance)
                # Of equal estimates, the oldest is first, and then a random one.
                tie_scale = _TIE_FRACTION * (abs(estimate) + _TINY_LOSS)
                priorities[move + 1] = estimate - tie_scale * (age + random_uniform(stream, move))
                count += 1
    return int(count)


@kernel
def _write_neighbors(memory: TabuMemory, moves: Array, out: Array) -> None:
    """Convert `moves` from indices of priorities, and write their genomes."""
    labels, max_value_count = memory.labels, memory.losses.shape[1]
    for row in range(len(moves)):
        moves[row] -= 1
        genome = out[row]
        for gene in range(len(labels)):
            genome[gene] = labels[gene]
        if moves[row] != NO_MOVE:
            genome[moves[row] // max_value_count] = moves[row] % max_value_count


@kernel_helper
def _apply_move(memory: TabuMemory, gene: int, value: int, stream: np.uint64) -> None:
    scalars, old_value, loss = memory.scalars[0], memory.labels[gene], memory.losses[gene, value]
    memory.losses[gene, old_value], memory.versions[gene, old_value] = 0, scalars["version"]
    # The gene's other values lead to the same genomes as before, so their losses do not age.
    for other_value in range(memory.losses.shape[1]):
        memory.losses[gene, other_value] -= loss
        memory.versions[gene, other_value] += memory.versions[gene, other_value] != UNKNOWN
    memory.labels[gene] = value
    scalars["version"] += 1
    tenure = MIN_TENURE / math.sqrt(1 - random_uniform(stream, gene))
    max_tenure = (memory.losses.size - len(memory.labels)) / 2
    memory.expiry_versions[gene, old_value] = scalars["version"] + int(min(tenure, max_tenure)) + 1


@kernel_helper
def _record_losses(memory: TabuMemory, moves: Array, costs: Array, base_cost: float) -> None:
    scalars = memory.scalars[0]
    for row in range(scalars["is_combined"], len(costs)):
        gene, value = divmod(moves[row], memory.losses.shape[1])
        loss = costs[row] - base_cost
        if memory.versions[gene, value] == UNKNOWN:
            scalars["unknown_count"] -= 1
        else:
            # A loss that rises makes no move attractive, so only the falls count, twice.
            square = 2 * max(memory.losses[gene, value] - loss, 0.0) ** 2
            age = scalars["version"] - memory.versions[gene, value]
            scalars["drift_square_sum"] = DRIFT_DECAY * scalars["drift_square_sum"] + square
            scalars["drift_age_sum"] = DRIFT_DECAY * scalars["drift_age_sum"] + age
        memory.losses[gene, value], memory.versions[gene, value] = loss, scalars["version"]


@kernel_helper
def _resolve_combination(memory: TabuMemory, costs: Array, stream: np.uint64) -> bool:
    """Adapt the size of combinations to `costs[0]`, and return whether this one is kept."""
    scalars, labels = memory.scalars[0], memory.labels
    factor = 1.5 if costs[0] <= scalars["cost"] else 0.4
    count = factor * scalars["max_combined_count"]
    scalars["max_combined_count"] = min(max(count, 1.0), len(labels))
    scalars["is_combined"] = 0
    for row in range(len(costs)):
        if costs[row] <= scalars["cost"]:
            scalars["cost"] = costs[0]
            return True
    for gene in range(len(labels)):
        value, fallback_value = labels[gene], int(np.int64(memory.fallback_labels[gene]))
        if value != fallback_value:
            _apply_move(memory, gene, fallback_value, stream)
            memory.expiry_versions[gene, value] = memory.expiry_versions[gene, fallback_value] = 0
    scalars["version"] += 1
    return False


@kernel_helper
def _select_move(memory: TabuMemory, value_counts: Array, stream: np.uint64) -> int:
    """Return the move to make, or `NO_MOVE` if more moves must be evaluated first."""
    scalars = memory.scalars[0]
    version, variance = scalars["version"], scalars["drift_square_sum"] / scalars["drift_age_sum"]
    best_move, best_loss, tie_count, min_estimate = NO_MOVE, np.inf, 0, np.inf
    for gene in range(len(value_counts)):
        for value in range(value_counts[gene]):
            if value == memory.labels[gene] or memory.expiry_versions[gene, value] > version:
                continue
            if memory.versions[gene, value] != version:
                min_estimate = min(min_estimate, _estimate_loss(memory, gene, value, variance))
            elif memory.losses[gene, value] <= best_loss:
                move, loss = gene * memory.losses.shape[1] + value, memory.losses[gene, value]
                tie_count = 1 if loss < best_loss else tie_count + 1
                best_loss = loss
                if tie_count * random_uniform(stream, move) < 1:
                    best_move = move
    if min(best_loss, min_estimate) == np.inf:  # every move is tabu
        scalars["version"] += 1
    return best_move if best_loss <= max(min_estimate, 0.0) else NO_MOVE


@kernel_helper
def _combine_moves(
    memory: TabuMemory,
    moves: Array,
    costs: Array,
    base_cost: float,
    stream: np.uint64,
    first_gene: int,
) -> None:
    """Add the best of the moves that did not worsen `base_cost` to that of `first_gene`."""
    scalars, labels, fallback_labels = memory.scalars[0], memory.labels, memory.fallback_labels
    for gene in range(len(labels)):
        fallback_labels[gene] = labels[gene]
    for _ in range(max(int(scalars["max_combined_count"]) - 1, 1)):
        best_move, best_cost = NO_MOVE, base_cost
        for row in range(len(costs)):
            if costs[row] <= best_cost and moves[row] != NO_MOVE:
                gene = moves[row] // memory.losses.shape[1]
                if gene != first_gene and labels[gene] == fallback_labels[gene]:
                    best_move, best_cost = moves[row], costs[row]
        if best_move == NO_MOVE:
            return
        if scalars["max_combined_count"] < 2:  # combinations have failed, so they become rare
            scalars["max_combined_count"] += 0.1
            return
        gene, value = divmod(best_move, memory.losses.shape[1])
        _apply_move(memory, gene, value, stream)
        scalars["is_combined"] = 1


@kernel
def _accept_moves(
    memory: TabuMemory, value_counts: Array, moves: Array, costs: Array, key: int
) -> None:
    scalars, stream = memory.scalars[0], derive_substream(key, 1)
    base_cost = costs[0] if scalars["is_combined"] else scalars["cost"]
    _record_losses(memory, moves, costs, base_cost)
    if scalars["is_combined"] and not _resolve_combination(memory, costs, stream):
        return
    move = _select_move(memory, value_counts, derive_substream(key, 2))
    if move == NO_MOVE:
        return
    gene, value = divmod(move, memory.losses.shape[1])
    scalars["cost"] = base_cost + memory.losses[gene, value]
    for row in range(len(costs)):
        if moves[row] == move:  # the sum can have a rounding error
            scalars["cost"] = costs[row]
    _apply_move(memory, gene, value, stream)
    _combine_moves(memory, moves, costs, base_cost, stream, gene)
