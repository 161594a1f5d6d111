"""The use of a generation's results: learning from every move, and applying the accepted ones.

An energy is the one number that annealing minimizes; see `compute_energies`.
"""

import math

import numpy as np

from skerry.coordinator.annealing.move_classes import (
    REWARD,
    REWARD_DECAY,
    TRIAL_COUNT,
    record_difference,
)
from skerry.coordinator.annealing.move_model import list_features, update_model
from skerry.coordinator.annealing.moves import (
    BLOCK,
    BLOCK_LENGTH,
    EXCHANGE,
    INSERTION,
    IS_SCREENED,
    KIND,
    NO_MOVE,
    PARENT,
    SOURCE,
    TARGET,
    apply_move,
    bisect_items,
)
from skerry.coordinator.annealing.neighbors import (
    copy_genome,
    hash_genome,
    mark_visited,
    pop_lowest,
)
from skerry.shared.jit import kernel, kernel_helper
from skerry.shared.population import OBJECTIVE, VIOLATION, Array
from skerry.shared.random_streams import random_uint64, random_uniform

MAX_DIFFERENCE = 20.0
"""The limit on a difference that is learned, in units of the scale. Failures have this value."""


def compute_energies(scores: Array, is_feasible: bool) -> Array:
    """Return the (n,) violations or, once the run `is_feasible`, the objectives of feasible rows.

    Any other row has an infinite energy, as has a failure.
    """
    if is_feasible:
        return np.where(scores[:, VIOLATION], np.inf, scores[:, OBJECTIVE])
    return scores[:, VIOLATION].copy()


@kernel
def sample_differences(
    parent_energy: float, energies: Array, moves: Array, magnitudes: Array, count: int
) -> int:
    """Add the unscreened moves' nonzero absolute differences to the ring buffer `magnitudes`.

    Returns:
        `count`, the number of values ever added, after this call.
    """
    for row in range(len(energies)):
        magnitude = abs(energies[row] - parent_energy)
        if moves[row, KIND] > NO_MOVE and not moves[row, IS_SCREENED] and 0 < magnitude < np.inf:
            magnitudes[count % len(magnitudes)] = magnitude
            count += 1
    return count


@kernel
def learn_differences(
    slots: Array,
    item_count: int,
    parent_energy: float,
    energies: Array,
    moves: Array,
    scale: float,
    drift: float,
    keys: Array,
    model: Array,
    class_statistics: Array,
) -> None:
    """Update `model` and `class_statistics` with the `moves` from the parent with `slots`."""
    decay = REWARD_DECAY ** float(len(energies))
    for kind in range(class_statistics.shape[0]):
        for octave in range(class_statistics.shape[1]):
            class_statistics[kind, octave, REWARD] *= decay
            class_statistics[kind, octave, TRIAL_COUNT] *= decay
    for row in range(len(energies)):
        kind, source, target = moves[row, KIND], moves[row, SOURCE], moves[row, TARGET]
        if kind <= NO_MOVE:
            continue
        difference = (energies[row] - parent_energy) / scale
        difference = max(-MAX_DIFFERENCE, min(difference, MAX_DIFFERENCE))
        if kind == EXCHANGE:
            distance = abs(target - slots[source])
            record_difference(class_statistics, 0, distance, difference)
        else:
            record_difference(class_statistics, kind, abs(target - source), difference)
        # An insertion is also a block move, whose model must be ready if it is to take over.
        for model_kind in range(kind, BLOCK + 1 if kind == INSERTION else kind + 1):
            length = moves[row, BLOCK_LENGTH]
            count = list_features(slots, item_count, model_kind, source, target, length, keys)
            update_model(model, keys, count, drift, math.asinh(difference))


@kernel
def accept_moves(
    slots: Array,
    item_count: int,
    parent_energy: float,
    genomes: Array,
    energies: Array,
    moves: Array,
    temperature: float,
    max_move_count: int,
    key: int,
    visited: Array,
    keys: Array,
    differences: Array,
    out: Array,
) -> tuple[int, int, float]:
    """Apply the Metropolis criterion to each offspring, and combine the moves that pass it.

    The best of them is applied first, and then each other that still changes the same features.
    All offspring are added to `visited`.

    genomes:           (n, gene_count) int32 offspring, with (n,) `energies`
    keys, differences: scratch space; `differences` is (n,) float64
    out:               (3, gene_count) int32, for the slots after all moves, the slots after the
                       best move alone, and the genome after all moves

    Returns:
        The row of the best accepted offspring, the number of moves applied, and the sum of their
        differences. If the number is 0, the other results and `out` are unspecified.
    """
    accepted_count = 0
    for row in range(len(genomes)):
        digest = hash_genome(genomes[row])
        mark_visited(visited, digest)
        threshold = -temperature * math.log(1 - random_uniform(digest, key))
        difference = 0.0 if energies[row] == parent_energy else energies[row] - parent_energy
        is_accepted = difference <= threshold and difference < np.inf
        is_accepted &= moves[row, KIND] != PARENT
        differences[row] = difference if is_accepted else np.inf
        accepted_count += is_accepted
    if not accepted_count:
        return 0, 0, 0.0
    best_row = pop_lowest(differences, len(genomes))
    new_slots, genome = out[0], out[2]
    copy_genome(genomes[best_row], genome)
    move_count, total_difference = 1, energies[best_row] - parent_energy
    if moves[best_row, KIND] == EXCHANGE:
        copy_genome(slots, new_slots)
        new_slots[moves[best_row, SOURCE]] = moves[best_row, TARGET]
    else:
        copy_genome(genome, new_slots)
    copy_genome(new_slots, out[1])
    if moves[best_row, KIND] == NO_MOVE:
        return best_row, move_count, total_difference
    for _ in range(accepted_count - 1):
        row = pop_lowest(differences, len(genomes))
        if move_count < max_move_count and _reapply_move(slots, item_count, moves[row], keys, out):
            move_count += 1
            total_difference += energies[row] - parent_energy
    return best_row, move_count, total_difference


@kernel_helper
def _reapply_move(old_slots: Array, item_count: int, move: Array, keys: Array, out: Array) -> bool:
    """Apply a move of the parent `old_slots` to the slots and genome in `out`, if it is intact."""
    slots, genome = out[0], out[2]
    kind, source, target, length = move[KIND], move[SOURCE], move[TARGET], move[BLOCK_LENGTH]
    if kind == NO_MOVE:
        return False
    if kind == EXCHANGE:
        index = bisect_items(genome, target)
        if slots[source] != old_slots[source] or (index < len(genome) and genome[index] == target):
            return False
        apply_move(slots, genome, kind, source, target, length)
        slots[source] = target
        return True
    old_digest = _hash_features(old_slots, item_count, kind, source, target, length, keys)
    source_item, target_item = old_slots[source], old_slots[target]
    for index in range(item_count):
        source = index if slots[index] == source_item else source
        target = index if slots[index] == target_item else target
    if abs(target - source) < length:
        return False
    if _hash_features(slots, item_count, kind, source, target, length, keys) != old_digest:
        return False
    apply_move(slots, genome, kind, source, target, length)
    copy_genome(genome, slots)
    return True


@kernel_helper
def _hash_features(
    slots: Array, item_count: int, kind: int, source: int, target: int, length: int, keys: Array
) -> np.uint64:
    """Return a hash of the features that a move changes, in any order."""
    digest = np.uint64(0)
    for index in range(list_features(slots, item_count, kind, source, target, length, keys)):
        digest ^= random_uint64(np.uint64(0), keys[index])
    return digest
