"""A statistical test of whether the values of integer genes are ordered, or are labels.

A trial gives one gene three values: a random one, the adjacent one, and a distant one. If the
values are ordered, the adjacent one usually changes the fitness less than the distant one does, and
is rarely the worst of the three. Genes with similar numbers of values form a group with one test.

References:
    Wald (1945), "Sequential tests of statistical hypotheses".
"""

import math
from dataclasses import dataclass

import numpy as np

from skerry.coordinator.selection import ranking
from skerry.shared.population import OBJECTIVE, STATUS, VIOLATION, Array
from skerry.shared.spaces.numeric import NumericSpace

GROUP_LIMITS = (2, 8, 32, 256)
"""Each group's exclusive minimum and inclusive maximum of the value count. Binary genes count as
labels, and those with more values as ordered."""
GROUP_COUNT = len(GROUP_LIMITS) - 1
MIN_TRIALS_PER_ROUND = 6
MAX_ROUNDS = 6
_ORDERED_PROBABILITIES = np.array([[0.175, 0.005], [0.75, 0.07]])
"""Of a trial's outcomes, by whether the adjacent value is the nearer in fitness, and the worst."""
_LABEL_PROBABILITIES = np.array([[3, 3], [5, 1]]) / 12
"""The same for three independent fitness values."""
_LOG_RATIOS = np.log(_ORDERED_PROBABILITIES / _LABEL_PROBABILITIES)
LABEL_THRESHOLDS, ORDER_THRESHOLD = (-3.0, -5.0, -9.0), 6.0
"""The log-likelihood ratios that end a test, the former by group. A label search on ordered genes
wastes more evaluations the more values they have."""
FINAL_THRESHOLDS = np.array([4.0, 3.0, -2.0])
"""By group, the ratio above which genes count as ordered. Few values are more often labels."""


@dataclass(frozen=True, eq=False)
class OrderProbe:
    """Creates and scores trials. The state is `evidence`, each group's log-likelihood ratio."""

    space: NumericSpace
    concurrency: int

    @property
    def _groups(self) -> Array:
        """(size,) each gene's group: -1 if it is binary, and `GROUP_COUNT` if it is wide."""
        value_counts = self.space.high - self.space.low + 1
        return np.asarray(np.searchsorted(GROUP_LIMITS, value_counts) - 1)

    def list_undecided_groups(self, evidence: Array) -> list[int]:
        groups = self._groups
        return [
            group
            for group, ratio in enumerate(evidence)
            if LABEL_THRESHOLDS[group] < ratio < ORDER_THRESHOLD and group in groups
        ]

    def find_ordered_genes(self, evidence: Array) -> Array:
        """Return (size,) bools."""
        is_group_ordered = np.array([False, *(evidence > FINAL_THRESHOLDS), True])
        return np.asarray(is_group_ordered[self._groups + 1])

    def create_trials(
        self, center: Array, evidence: Array, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        """Return (n, size) neighbors of `center`, three for each trial, and the trials' groups."""
        undecided, groups = self.list_undecided_groups(evidence), self._groups
        min_count = 3 * MIN_TRIALS_PER_ROUND * len(undecided)
        count = math.ceil(min_count / self.concurrency) * self.concurrency
        trial_groups = np.resize(undecided, math.ceil(count / 3))
        genes = np.array([rng.choice(np.flatnonzero(groups == group)) for group in trial_groups])
        low, high = self.space.low[genes], self.space.high[genes]
        is_upward = rng.random(len(genes)) < 0.5
        # The first value lies in one half of the range, and the distant one at the opposite bound.
        margins = np.floor(rng.random(len(genes)) * np.floor((high - low) / 2))
        upward = np.column_stack([low + margins, low + margins + 1, high])
        values = np.where(is_upward[:, None], upward, (low + high)[:, None] - upward)
        genomes = np.tile(center, (values.size, 1))
        genomes[np.arange(values.size), genes.repeat(3)] = values.ravel()
        return genomes[:count], trial_groups


def update_evidence(evidence: Array, trial_groups: Array, scores: Array) -> Array:
    """Return `evidence` after the complete trials in `scores` that have no failure."""
    count = len(scores) // 3
    trials = scores[: 3 * count].reshape(count, 3, scores.shape[1])
    feasible_counts = ranking.are_feasible(scores[: 3 * count]).reshape(count, 3).sum(axis=1)
    is_feasible = feasible_counts == 3
    values = np.where(is_feasible[:, None], trials[:, :, OBJECTIVE], trials[:, :, VIOLATION])
    with np.errstate(all="ignore"):
        near, far = np.abs(values[:, 1:] - values[:, :1]).T
    is_worst = values[:, 1] > values[:, ::2].max(axis=1)
    is_informative = ((near < far) | (near > far)) & ~trials[:, :, STATUS].any(axis=1)
    ratios = _LOG_RATIOS[(near < far).astype(int), is_worst.astype(int)]
    # Where feasibility varies, both outcomes weigh the same, so scattered violations cancel out.
    is_mixed = (feasible_counts > 0) & ~is_feasible
    ratios = np.where(is_mixed, np.where(near < far, 1, -1) * _LOG_RATIOS[1, 0], ratios)
    ratios *= is_informative
    return np.asarray(evidence + np.bincount(trial_groups[:count], ratios, GROUP_COUNT))
