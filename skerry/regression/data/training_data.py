"""The training rows in a canonical order, with their loss and its precision."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from skerry.regression.data.class_sampling import (
    arrange_class_sample,
    compute_enrichment,
    select_class_sample,
)
from skerry.regression.search.losses import Loss, has_classes
from skerry.shared.population import Array

MAX_ROW_COUNT = 32_768
"""Larger tables are sampled, because more rows would hardly change a constant's printed digits."""
_MIN_CATEGORY_ROWS = 30
"""The sample is extended to this many rows of each category that has them."""
MIN_MAGNITUDE, MAX_MAGNITUDE = 1e-120, 1e150
"""The range of the largest magnitude in a column or the target. Its square must fit a float64."""
DOMAIN_MARGIN = 0.05
"""The fraction of a column's range, beyond either end, in which formulas must stay finite."""
_EXACT_ROUNDOFF_FACTOR = 1e4
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # 2**64 divided by the golden ratio


def hash_rows(inputs: Array, target: Array) -> Array:
    """Hash each row of `inputs`, (n_rows, n_columns), with its target. Return (n_rows,) uint64."""
    hashes = np.zeros(len(target), np.uint64)
    for column in (*inputs.T, target):
        hashes ^= (column.astype(np.float64) + 0.0).view(np.uint64)  # -0.0 hashes as 0.0
        for _ in range(2):
            hashes ^= hashes >> np.uint64(32)
            hashes *= _HASH_MULTIPLIER
    return hashes


def rank_within_groups(groups: Array) -> Array:
    """Return, for each element of `groups`, (n,), the number of equal elements before it."""
    sort_order = groups.argsort(kind="stable")
    sorted_groups = groups[sort_order]
    ranks = np.empty(len(groups), int)
    ranks[sort_order] = np.arange(len(groups)) - np.searchsorted(sorted_groups, sorted_groups)
    return ranks


@dataclass(frozen=True)
class TrainingData:
    """The distinct training rows, shuffled, and the loss to minimize on them.

    Attributes:
        columns: (n_columns, n_rows).
        target: (n_rows,).
        weights: (n_rows,), with a sum of 1.
        minimums: (n_columns,), over all rows, including those that were not sampled.
        maximums: (n_columns,), likewise.
        loss: None for the squared error.
        categories: The labels of each categorical column, which holds indices into them.
    """

    columns: Array
    target: Array
    weights: Array
    minimums: Array
    maximums: Array
    loss: Loss | None
    categories: Mapping[int, tuple[str, ...]] = field(default_factory=dict)

    @classmethod
    def from_arrays(
        cls,
        inputs: Array,
        target: Array,
        weights: Array,
        loss: Loss | None,
        categories: Mapping[int, tuple[str, ...]] | None = None,
    ) -> Self:
        """Drop the rows of zero weight, merge duplicates by adding their weights, and shuffle.

        The rows are shuffled by sorting their hashes, so their original order has no effect.
        """
        weighted_rows = np.flatnonzero(weights)
        hashes = hash_rows(inputs, target)[weighted_rows]
        if len(categories or ()) == inputs.shape[1] and not has_classes(loss):
            # Without a numeric column, equal rows are replicates, and the only evidence of a law.
            hashes += rank_within_groups(hashes).astype(np.uint64) * _HASH_MULTIPLIER
        _, first_indices, groups = np.unique(hashes, return_index=True, return_inverse=True)
        distinct_rows = weighted_rows[first_indices]
        is_sampled = np.arange(len(distinct_rows)) < MAX_ROW_COUNT
        if has_classes(loss):
            is_sampled = select_class_sample(target[distinct_rows], MAX_ROW_COUNT)
        for column in categories or ():
            is_sampled |= rank_within_groups(inputs[distinct_rows, column]) < _MIN_CATEGORY_ROWS
        distinct_weights = np.bincount(groups, weights[weighted_rows])
        rows, merged_weights = is_sampled, distinct_weights[is_sampled]
        if loss and loss.has_classes:
            loss = loss.scale_sample_count(compute_enrichment(target[distinct_rows], is_sampled))
            rows, merged_weights = arrange_class_sample(
                target[distinct_rows], distinct_weights, is_sampled
            )
        sampled_rows = distinct_rows[rows]
        return cls(
            columns=np.array(inputs[sampled_rows].T, np.float64, order="C"),
            target=target[sampled_rows].astype(np.float64),
            weights=merged_weights / merged_weights.sum(),
            minimums=np.array([column[weighted_rows].min() for column in inputs.T], np.float64),
            maximums=np.array([column[weighted_rows].max() for column in inputs.T], np.float64),
            loss=loss,
            categories=categories or {},
        )

    def __len__(self) -> int:
        return len(self.target)

    def select_first_rows(self, count: int) -> Self:
        """Return up to `count` rows. They are a random sample, because the rows are shuffled."""
        rows: slice | Array = slice(count)
        weights, loss = self.weights[rows], self.loss
        if loss and loss.has_classes:
            is_sampled = select_class_sample(self.target, count)
            loss = loss.scale_sample_count(compute_enrichment(self.target, is_sampled))
            rows, weights = arrange_class_sample(self.target, self.weights, is_sampled)
        return replace(
            self,
            columns=self.columns[:, rows],
            target=self.target[rows],
            weights=weights / weights.sum(),
            loss=loss,
        )

    def locate_rows(self, is_selected: Array, inputs: Array, target: Array) -> Array:
        """Return the indices, in the arguments of `from_arrays`, of the rows in a mask."""
        if not is_selected.any():
            return np.empty(0, np.int64)
        hashes = hash_rows(self.columns.T[is_selected], self.target[is_selected])
        return np.flatnonzero(np.isin(hash_rows(inputs, target), hashes))

    def compute_error(self, prediction: Array) -> float:
        """Compute the mean loss in excess of a perfect prediction's. NaN becomes infinity."""
        if self.loss is None:
            error = np.square(prediction - self.target) @ self.weights
        else:
            error = self.loss.compute_error(self.target, prediction, self.weights)
        return float(error) if np.isfinite(error) else np.inf

    def linearize_loss(self, prediction: Array) -> tuple[Array, Array]:
        """Return the row weights and the residuals of the next least-squares step."""
        if self.loss is None:
            return self.weights, self.target - prediction
        return self.loss.compute_irls_terms(self.target, prediction, self.weights)

    def estimate_leave_one_out_error(self, prediction: Array, leverage: Array) -> float:
        """Estimate the error if each sample were predicted by a fit to the other samples."""
        leverage = leverage * (len(self) / self.sample_count)  # a row can hold several samples
        _, residuals = self.linearize_loss(prediction)
        return self.compute_error(prediction + residuals * (1 - 1 / np.maximum(1 - leverage, 0.05)))

    def fit_scaling(self, output: Array) -> tuple[float, float]:
        """Return the slope and the intercept that minimize the error of a scaled `output`."""
        output_mean = output @ self.weights
        output_scale = np.abs(output - output_mean).max()
        normalized = (output - output_mean) / output_scale
        offset = self.target @ self.weights
        covariance = (normalized * (self.target - offset)) @ self.weights
        slope = covariance / ((normalized * normalized) @ self.weights)
        if self.loss is not None and np.isfinite(slope):
            features = np.stack([normalized, np.ones(len(self))])
            start = np.array([slope, offset])
            slope, offset = self.loss.fit_linear_model(features, self.target, self.weights, start)
        slope = float(slope / output_scale)
        return slope, float(offset - slope * output_mean)

    def compute_negative_log_likelihood(self, error: float) -> float:
        """Convert a positive `error` to nats per sample, up to an additive constant."""
        if self.loss is None:
            return 0.5 * math.log(error)
        return self.loss.compute_negative_log_likelihood(error)

    @property
    def sample_count(self) -> float:
        """The number of independent samples, by which the likelihood of one is multiplied."""
        return len(self) if self.loss is None else self.loss.count_samples(len(self))

    @cached_property
    def roundoff(self) -> float:
        """The largest residual that float64 arithmetic gives an exact formula."""
        return max(4e-15 * float(np.abs(self.target).max()), 1e-150)

    @cached_property
    def resolution(self) -> float:
        """The step of a discrete target, such as 1 for counts, or 0 if few values repeat."""
        differences = np.diff(np.unique(self.target))
        return float(differences.min()) if 0 < len(differences) < len(self) / 2 else 0.0

    @cached_property
    def min_error(self) -> float:
        """The lowest error that is meaningful, which `roundoff` alone causes. It is positive."""
        return self._compute_min_error(self.roundoff)

    @cached_property
    def exact_error(self) -> float:
        """The highest error of a formula that counts as exact."""
        return self._compute_min_error(_EXACT_ROUNDOFF_FACTOR * self.roundoff)

    def _compute_min_error(self, resolution: float) -> float:
        if self.loss is None:
            return max(self.compute_error(self.target + resolution), 1e-300)
        return max(self.loss.compute_min_error(self.target, self.weights, resolution), 1e-300)

    @cached_property
    def constant_error(self) -> float:
        """The error of the best constant. It is positive."""
        ones, constant = np.ones((1, len(self))), np.array([self.target @ self.weights])
        if self.loss is not None:
            with np.errstate(all="ignore"):
                constant = self.loss.fit_linear_model(ones, self.target, self.weights, constant)
        return max(self.compute_error(constant @ ones), self.min_error)

    def is_exact(self, error: float) -> bool:
        """Return whether a formula with this error reproduces the target up to rounding."""
        return error <= self.exact_error

    def compute_domain(self, margin: float = DOMAIN_MARGIN) -> Array:
        """Widen each column's range by `margin`, but not to or across zero: (n_columns, 2)."""
        padding = margin * (self.maximums - self.minimums)
        shrink_factor = 1 + 10 * margin
        lower_limits = np.where(self.minimums >= 0, self.minimums / shrink_factor, -np.inf)
        upper_limits = np.where(self.maximums <= 0, self.maximums / shrink_factor, np.inf)
        lower_bounds = np.maximum(self.minimums - padding, lower_limits)
        upper_bounds = np.minimum(self.maximums + padding, upper_limits)
        return np.stack([lower_bounds, upper_bounds], axis=1)
