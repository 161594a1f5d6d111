"""Adaptive selection among the classes of moves. A class is a kind and an octave of distances.

The kind that suits the problem changes the least of what matters, so it shows as the smallest
differences. Within a kind, the distances that improve or nearly do so get the most evaluations.
Differences are in units of the run's scale.
"""

import math

import numpy as np

from skerry.coordinator.annealing.moves import PERMUTATION_KIND_COUNT
from skerry.shared.jit import kernel_helper
from skerry.shared.population import Array

REWARD, TRIAL_COUNT, MEAN_MAGNITUDE, MAGNITUDE_COUNT = range(4)
"""The last axis of the (kind_count, octave_count, 4) statistics. The first two decay."""

KIND_PRIORS = (1.0, 1.0, 1.5, 0.4)
"""Insertions are the slowest to show their advantage, and block moves often resemble them."""
REWARD_DECAY = 1 - 1 / 300
"""Per evaluation."""
REWARD_EXPONENT = 1.3
MAGNITUDE_EXPONENT = 8.0
"""A kind whose differences are 10% larger gets half the weight."""
EXPLORATION_RATE = 0.03
"""The fraction of moves whose class is uniformly random."""

_MAX_MAGNITUDE = 8.0
_MAX_MAGNITUDE_COUNT = 100
_PRIOR_MAGNITUDE_COUNT = 10
_PRIOR_TRIAL_COUNT = 50
"""The weight of a kind's mean reward in the estimate for each of its classes."""


def allocate_class_statistics(item_count: int, is_subset: bool) -> Array:
    return np.zeros((1 if is_subset else PERMUTATION_KIND_COUNT, (item_count - 1).bit_length(), 4))


@kernel_helper
def record_difference(statistics: Array, kind_index: int, distance: int, difference: float) -> None:
    """Add a move to its class. A small loss earns a reward too, since improvements are rare."""
    octave = 0
    while distance >> (octave + 1):
        octave += 1
    row, magnitude = statistics[kind_index, octave], min(abs(difference), _MAX_MAGNITUDE)
    row[REWARD] += magnitude if difference < 0 else magnitude * math.exp(-3.3 * magnitude)
    row[TRIAL_COUNT] += 1
    row[MAGNITUDE_COUNT] = min(row[MAGNITUDE_COUNT] + 1, _MAX_MAGNITUDE_COUNT)
    row[MEAN_MAGNITUDE] += (magnitude - row[MEAN_MAGNITUDE]) / row[MAGNITUDE_COUNT]


@kernel_helper
def _count_moves(item_count: int, octave: int, is_subset: bool) -> float:
    """Return a number proportional to the moves of one kind in `octave`."""
    low, high = 1 << octave, min(2 << octave, item_count)
    return (high - low) * (1.0 if is_subset else item_count - (low + high - 1) / 2)


@kernel_helper
def compute_class_probabilities(statistics: Array, item_count: int, out: Array) -> None:
    """Fill `out`, (kind_count * octave_count,) float64, with cumulative probabilities."""
    kind_count, octave_count, _ = statistics.shape
    total = 0.0
    for kind in range(kind_count):
        reward, trial_count = 1e-3, 1.0
        magnitude = move_count = sample_count = 0.0
        for octave in range(octave_count):
            row = statistics[kind, octave]
            reward, trial_count = reward + row[REWARD], trial_count + row[TRIAL_COUNT]
            confidence = row[MAGNITUDE_COUNT] / (row[MAGNITUDE_COUNT] + 2)
            weight = confidence * _count_moves(item_count, octave, kind_count == 1)
            magnitude, move_count = magnitude + weight * row[MEAN_MAGNITUDE], move_count + weight
            sample_count += row[MAGNITUDE_COUNT]
        # The mean over all moves of the kind, whichever distances were tried most.
        magnitude = magnitude / move_count if move_count else 1.0
        magnitude += (1 - magnitude) / (1 + sample_count / _PRIOR_MAGNITUDE_COUNT)
        kind_weight = KIND_PRIORS[kind] * magnitude**-MAGNITUDE_EXPONENT
        for octave in range(octave_count):
            row = statistics[kind, octave]
            mean_reward = row[REWARD] + _PRIOR_TRIAL_COUNT * reward / trial_count
            mean_reward /= row[TRIAL_COUNT] + _PRIOR_TRIAL_COUNT
            size_weight = math.sqrt(_count_moves(item_count, octave, kind_count == 1))
            total += kind_weight * size_weight * mean_reward**REWARD_EXPONENT
            out[kind * octave_count + octave] = total
    for index in range(len(out)):
        out[index] *= (1 - EXPLORATION_RATE) / total
        out[index] += EXPLORATION_RATE * (index + 1) / len(out)
