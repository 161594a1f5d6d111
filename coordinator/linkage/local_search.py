"""Tabu search and jumps in one generation, each with a share that follows its recent successes."""

from typing import NamedTuple

from skerry.coordinator.linkage import tabu_search
from skerry.coordinator.linkage.jumps import write_jumps
from skerry.coordinator.linkage.tabu_search import TabuMemory
from skerry.shared.population import Array

SUCCESS_DECAY = 0.9
"""The weight that the operators' counts keep after each new best genome. During a stall, the shares
therefore follow the last successes, however rare those have become."""
PRIOR_SUCCESS_COUNTS = (1.0, 0.05, 0.15)
PRIOR_TRIAL_COUNT = 2.0
SHARE_EXPONENT = 2
"""An operator's share is proportional to this power of its success rate."""
MIN_NEUTRAL_FRACTION = 0.15
"""The share of moves without effect that makes a plateau."""
MIN_RETURN_INTERVALS = 16


class LocalMemory(NamedTuple):
    tabu: TabuMemory
    best_labels: Array
    """The best genome of all searches. Among equals, it follows the tabu search."""
    best_cost: float
    best_losses: Array
    """The tabu search's losses when it was last at `best_cost`."""
    operator_counts: tuple[float, ...]
    """The new best genomes of tabu search, ranked jumps and uniform jumps; then their trials."""


class LocalProposal(NamedTuple):
    """The rows of a generation: the moves, then the ranked jumps, and then the uniform jumps."""

    moves: Array
    ranked_count: int
    key: int


def start_search(labels: Array, cost: float, value_counts: Array) -> LocalMemory:
    """Return the memory of a search from an evaluated genome."""
    tabu = tabu_search.start_search(labels, cost, value_counts)
    return LocalMemory(tabu, labels, cost, tabu.losses, (0.0,) * 6)


def adopt_genome(
    memory: LocalMemory, labels: Array, cost: float, value_counts: Array
) -> LocalMemory:
    """Continue from a new best genome."""
    tabu = tabu_search.relocate_search(memory.tabu, labels, cost, value_counts)
    return LocalMemory(tabu, tabu.labels, cost, tabu.losses, memory.operator_counts)


def handle_stall(memory: LocalMemory, value_counts: Array, interval_count: int) -> LocalMemory:
    """Restart the tabu search at the best genome, if that is due after so many stalled intervals.

    On a plateau, it does so sooner. There the search measures little but the genes without effect,
    and leaves once those are all tabu, whereas ranked jumps need the current loss of every move.
    """
    move_count = value_counts.sum() - len(value_counts)
    neutral_count = (memory.best_losses == 0).sum() - (memory.best_losses.size - move_count)
    has_left = memory.tabu.scalars[0]["cost"] > memory.best_cost
    has_doubled = interval_count.bit_count() == 1
    if neutral_count >= MIN_NEUTRAL_FRACTION * move_count:
        is_due = has_left or has_doubled
    else:
        is_due = has_left and has_doubled and interval_count >= MIN_RETURN_INTERVALS
    if not is_due:
        return memory
    tabu = tabu_search.start_search(memory.best_labels, memory.best_cost, value_counts)
    return memory._replace(tabu=tabu)


def propose_genomes(
    memory: LocalMemory, value_counts: Array, key: int, out: Array
) -> LocalProposal:
    """Fill `out`, (n, gene_count) uint8."""
    counts = memory.operator_counts
    tabu_weight, ranked_weight, uniform_weight = [
        ((counts[operator] + prior) / (counts[3 + operator] + PRIOR_TRIAL_COUNT)) ** SHARE_EXPONENT
        for operator, prior in enumerate(PRIOR_SUCCESS_COUNTS)
    ]
    jump_weight = ranked_weight + uniform_weight
    fraction = key % 4096 / 4096  # rounds the counts at random
    jump_count = int(len(out) * jump_weight / (jump_weight + tabu_weight) + fraction)
    scalars = memory.tabu.scalars[0]
    if scalars["unknown_count"]:
        jump_count = 0
    moves = tabu_search.propose_moves(memory.tabu, value_counts, key, out[: len(out) - jump_count])
    jump_count, fraction = len(out) - len(moves), key // 4096 % 4096 / 4096
    ranked_count = int(jump_count * ranked_weight / jump_weight + fraction)
    if jump_count:
        labels, losses = memory.best_labels, memory.best_losses
        write_jumps(labels, losses, value_counts, ranked_count, key, out[len(moves) :])
    return LocalProposal(moves, ranked_count, key)


def accept_genomes(
    memory: LocalMemory, value_counts: Array, proposal: LocalProposal, genomes: Array, costs: Array
) -> LocalMemory:
    """Return the memory after the evaluation of `propose_genomes`' rows, or of the first ones."""
    tabu, best_labels, best_cost, best_losses, _ = memory
    moves, best_row = proposal.moves, int(costs.argmin())
    is_success = costs.item(best_row) < best_cost
    counts = _update_counts(memory, proposal, costs, is_success)
    if len(moves):
        tabu = tabu_search.accept_moves(
            tabu, value_counts, moves, costs[: len(moves)], proposal.key
        )
    if is_success:
        memory = LocalMemory(tabu, genomes[best_row], costs.item(best_row), tabu.losses, counts)
        if best_row >= len(moves):
            return adopt_genome(memory, memory.best_labels, memory.best_cost, value_counts)
        return memory
    scalars = tabu.scalars[0]
    if scalars["cost"] <= best_cost:
        best_labels = tabu.fallback_labels if scalars["is_combined"] else tabu.labels
        best_losses = tabu.losses
    return LocalMemory(tabu, best_labels, best_cost, best_losses, counts)


def _update_counts(
    memory: LocalMemory, proposal: LocalProposal, costs: Array, is_success: bool
) -> tuple[float, ...]:
    counts, move_count = list(memory.operator_counts), len(proposal.moves)
    stops = 0, move_count, move_count + proposal.ranked_count, len(costs)
    for operator in range(3):
        counts[3 + operator] += stops[operator + 1] - stops[operator]
    if not is_success:
        return tuple(counts)
    rows = (costs < memory.best_cost).nonzero()[0].tolist()
    for row in rows:
        counts[(row >= stops[1]) + (row >= stops[2])] += 1
    decay = SUCCESS_DECAY ** len(rows)
    return tuple([decay * count for count in counts])
