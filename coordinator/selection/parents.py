"""Parent selection: tournament, fitness-proportionate and linear rank selection, or a function."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from skerry.coordinator.selection import ranking
from skerry.shared.algorithm import Selection
from skerry.shared.errors import InputError, OperatorError, call_operator
from skerry.shared.jit import kernel
from skerry.shared.population import Array
from skerry.shared.random_streams import derive_substream, random_int, random_uniform
from skerry.shared.validation import (
    PositiveInt,
    StrictFloat,
    format_value,
    report_expected,
    validated_dataclass,
)

_Pressure = Annotated[StrictFloat, Field(ge=1, le=2), report_expected("a number from 1 to 2")]


@validated_dataclass
class Tournament:
    """Tournament selection: each parent is the best of `size` genomes drawn with replacement.

    Args:
        size: The number of genomes in a tournament. A larger size increases the selection pressure.

    Raises:
        InputError: If `size` is not a positive integer.
    """

    size: PositiveInt = 3

    def select(self, scores: Array, count: int, key: int) -> Array:
        """Draw parents with replacement.

        Args:
            scores: (n, 2 + objective_count) scores of the population.
            count: The number of parents.
            key: The key of the random stream.

        Returns:
            (count,) int64 row indices.
        """
        winners = np.empty(count, np.int64)
        _run_tournaments(ranking.compute_sort_keys(scores), self.size, key, winners)
        return winners


@validated_dataclass
class Roulette:
    """Roulette wheel selection: parents are drawn in proportion to their fitness.

    `probabilities` describes how minimized and negative values are treated.
    """

    def probabilities(self, fitness: ArrayLike, *, minimize: bool = False) -> Array:
        """Return each genome's probability of being selected in one draw.

        If any value is negative, the magnitude of the lowest is added to all, so that the worst
        genome has probability 0. Equal values have equal probabilities. NaN and the worst infinity
        have probability 0, unless no value is finite.

        Args:
            fitness: (n,) fitness values.
            minimize: Whether lower values are better. If so, they are negated first.

        Returns:
            (n,) float64 probabilities that sum to 1.

        Raises:
            InputError: If `fitness` is empty, is not 1-dimensional, or contains the best infinity.
        """
        values = np.asarray(fitness, np.float64) * (-1 if minimize else 1)
        if values.ndim != 1 or not len(values) or (values == np.inf).any():
            best_infinity = "-inf" if minimize else "inf"
            raise InputError(
                f"fitness: expected a list of numbers other than {best_infinity}, "
                f"got {format_value(fitness)}"
            )
        weights = _compute_roulette_weights(values)
        probabilities: Array = weights / weights.sum()
        return probabilities

    def select(self, scores: Array, count: int, key: int) -> Array:
        """Draw parents with replacement.

        Args:
            scores: (n, 2 + objective_count) scores of the population.
            count: The number of parents.
            key: The key of the random stream.

        Returns:
            (count,) int64 row indices.
        """
        weights = _compute_roulette_weights(ranking.compute_selection_weights(scores))
        return _sample_by_weight(weights, count, key)


@validated_dataclass
class Rank:
    """Linear rank selection: a genome's probability decreases linearly with its rank.

    Equal scores get the mean of their ranks.

    Args:
        pressure: The probability of the best genome relative to the average, from 1 to 2.

    Raises:
        InputError: If `pressure` is outside that range.
    """

    pressure: _Pressure = 2.0

    def select(self, scores: Array, count: int, key: int) -> Array:
        """Draw parents with replacement.

        Args:
            scores: (n, 2 + objective_count) scores of the population.
            count: The number of parents.
            key: The key of the random stream.

        Returns:
            (count,) int64 row indices.
        """
        relative_ranks = ranking.compute_ranks(scores) / max(len(scores) - 1, 1)
        weights = self.pressure - 2 * (self.pressure - 1) * relative_ranks
        return _sample_by_weight(weights, count, key)


@dataclass(frozen=True)
class _SelectionFunction:
    """Adapts a user's `selection(fitness, count, rng)`, and validates the indices it returns."""

    function: Callable[..., object]

    def select(self, scores: Array, count: int, key: int) -> Array:
        fitness, rng = ranking.compute_selection_weights(scores), np.random.default_rng(key)
        returned = call_operator("selection", self.function, fitness, count, rng)
        try:
            indices = np.asarray(returned)
        except ValueError:  # a ragged sequence
            indices = np.asarray(None)
        if indices.dtype.kind not in "iu" or indices.shape != (count,):
            is_flat = indices.dtype.kind in "iu" and indices.ndim == 1
            actual = len(indices) if is_flat else format_value(returned)
            reason = f"expected {count} integers, got {actual}"
        elif (is_outside := (indices < 0) | (indices >= len(scores))).any():
            reason = f"expected 0 to {len(scores) - 1}, got {indices[is_outside][0]}"
        else:
            return indices.astype(np.int64)
        raise OperatorError(f"The selection function returned invalid indices: {reason}")


def resolve_selection(selection: Selection | Callable[..., object]) -> Selection:
    """Return the argument `selection` of an algorithm as a `Selection`."""
    return selection if isinstance(selection, Selection) else _SelectionFunction(selection)


def _compute_roulette_weights(values: Array) -> Array:
    weights = np.empty(len(values))
    _shift_to_non_negative(values, weights)
    return weights


@kernel
def _shift_to_non_negative(values: Array, weights: Array) -> None:
    """Fill the (n,) `weights` from the (n,) `values`, as `Roulette.probabilities` describes."""
    lowest, max_magnitude, finite_count = 0.0, 0.0, 0
    for value in values:
        if np.isfinite(value):
            lowest = min(lowest, value)
            max_magnitude = max(max_magnitude, abs(value))
            finite_count += 1
    scale = max_magnitude if max_magnitude else 1.0  # prevents an overflow of the sum
    total = 0.0
    for row in range(len(values)):
        weights[row] = values[row] / scale - lowest / scale if np.isfinite(values[row]) else 0.0
        total += weights[row]
    if total == 0:
        for row in range(len(values)):
            weights[row] = 1.0 if np.isfinite(values[row]) or finite_count == 0 else 0.0


def _sample_by_weight(weights: Array, count: int, key: int) -> Array:
    selected = np.empty(count, np.int64)
    _sample_with_guide_table(weights.cumsum(), key, np.empty(len(weights), np.int64), selected)
    return selected


@kernel
def _sample_with_guide_table(cumulative: Array, key: int, guide: Array, selected: Array) -> None:
    """Fill the (count,) `selected` by inverse transform sampling of (n,) `cumulative` weights.

    The (n,) scratch array `guide` receives the first row of each n-th of the total weight. A draw
    then takes one or two steps, where a binary search takes log n mispredicted branches.
    """
    size, total = len(cumulative), cumulative[-1]
    row = 0
    for sector in range(size):
        while cumulative[row] < total * (sector / size):
            row += 1
        guide[sector] = row
    for index in range(len(selected)):
        u = random_uniform(derive_substream(key, index), 0)
        row = guide[int(u * size)]
        while cumulative[row] <= total * u and cumulative[row] < total:
            row += 1
        selected[index] = row


@kernel
def _run_tournaments(sort_keys: Array, size: int, key: int, winners: Array) -> None:
    """Fill the (count,) `winners` with row indices into the (n,) `sort_keys`."""
    for index in range(len(winners)):
        stream = derive_substream(key, index)
        winner = random_int(stream, 0, len(sort_keys))
        lowest_key = sort_keys[winner]
        for draw in range(1, size):
            competitor = random_int(stream, draw, len(sort_keys))
            # Branchless, because a branch here is mispredicted half of the time.
            winner += (competitor - winner) * (sort_keys[competitor] < lowest_key)
            lowest_key = min(lowest_key, sort_keys[competitor])
        winners[index] = winner
