"""Symmetries of an approximate formula, which reduce the search to fewer variables.

An approximation rarely has the law's form, but it has the law's gradient. If the derivatives by two
columns are equal up to sign, only their sum or difference matters. If `x * df/dx` is a linear
combination of `f` and the same products of other columns, `x` occurs only in powers of fixed ratio.

References:
    Udrescu and Tegmark (2020), "AI Feynman: a physics-inspired method for symbolic regression".
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from skerry.regression.data.prefactor import divide_by_prefactor
from skerry.regression.data.training_data import TrainingData
from skerry.regression.postprocessing.expressions import (
    Factor,
    Sum,
    Term,
    make_multiple,
    substitute_columns,
)
from skerry.shared.population import Array

_SAMPLE_ROW_COUNT = 256
_RELATIVE_STEP = 1e-4
_MAX_MISMATCH = 0.2
"""The fraction of a slope's variation that the slopes of other variables may leave unexplained."""
_MAX_ROUNDING_ERROR = 0.2
_MAX_INVERTED_GROUP_COUNT = 2
"""So few groups are also offered as reciprocals, which saves the search a division."""
_MAX_EXPONENT = 6
_GROUP_POWERS = (0, 1, -1, 2, -2)


@dataclass(frozen=True)
class Gradient:
    """A formula's value and derivatives on a sample of n rows, each row scaled to about 1.

    Attributes:
        columns: (n_columns, n), not scaled.
        values: (n,).
        derivatives: (n_columns, n).
    """

    columns: Array
    values: Array
    derivatives: Array

    @np.errstate(all="ignore")
    def fit_power_law(self, data: TrainingData) -> Sum:
        """Return the product of the positive columns, each to the power of its log-log slope."""
        slopes = (self.columns * self.derivatives) @ self.values / (self.values @ self.values)
        columns = np.flatnonzero((data.minimums > 0) & (slopes != 0)).tolist()
        return Sum((Term(1.0, tuple(Factor(column, slopes.item(column)) for column in columns)),))


@np.errstate(all="ignore")
def estimate_gradient(data: TrainingData, predict: Callable[[TrainingData], Array]) -> Gradient:
    """Take forward differences of `predict`. A derivative that is not finite becomes 0."""
    sample = data.select_first_rows(_SAMPLE_ROW_COUNT)
    values = predict(sample)
    derivatives = np.zeros(sample.columns.shape)
    for column, step in enumerate(_RELATIVE_STEP * (data.maximums - data.minimums)):
        columns = sample.columns.copy()
        columns[column] += step
        derivatives[column] = (predict(replace(sample, columns=columns)) - values) / step
    scales = np.hypot(values, 0.3 * np.abs(values).mean() or 1.0)
    return Gradient(
        sample.columns, values / scales, np.nan_to_num(derivatives / scales, posinf=0, neginf=0)
    )


@dataclass(frozen=True)
class Reduction:
    """The form `target = prefactor * f(groups)`. Both are products of powers of variables.

    Attributes:
        variables: (n_variables, n_columns), the coefficients of the columns in each variable.
        prefactor: (n_variables,) exponents.
        groups: (n_groups, n_variables) exponents.
    """

    variables: Array
    prefactor: Array
    groups: Array

    @classmethod
    def from_gradient(cls, gradient: Gradient, data: TrainingData, tolerance: float) -> Self:
        """Find the symmetries. A log-log slope that varies by less than `tolerance` is constant."""
        variables, derivatives = _merge_columns(gradient, tolerance)
        minimums = np.minimum(variables * data.minimums, variables * data.maximums).sum(axis=1)
        slopes = variables @ gradient.columns * derivatives
        prefactor, groups = _find_groups(slopes, gradient.values, minimums > 0, tolerance)
        if len(groups) <= _MAX_INVERTED_GROUP_COUNT:
            groups = np.vstack([groups, -groups[~groups[:, minimums <= 0].any(axis=1)]])
        return cls(variables, prefactor, groups)

    def is_useful(self, data: TrainingData) -> bool:
        """Return whether there are fewer independent groups than columns, and no overflow."""
        if not (len(self.groups) and np.linalg.matrix_rank(self.groups) < len(data.columns)):
            return False
        reduced = self.transform_data(data)
        if not len(reduced):  # the prefactor overflows
            return False
        magnitudes = np.abs([reduced.target, *reduced.columns]).max(axis=1)
        return bool(
            ((magnitudes > 1e-120) & (magnitudes < 1e120)).all() and (reduced.weights > 0).all()
        )

    @np.errstate(all="ignore")
    def transform_data(self, data: TrainingData) -> TrainingData:
        """Return the table of the groups, with weights that leave the squared error unchanged."""
        values = self.variables @ data.columns
        groups = np.prod(values ** self.groups[:, :, None], axis=1)
        prefactor = np.prod(values ** self.prefactor[:, None], axis=0)
        return divide_by_prefactor(data, prefactor, groups)

    def restore_expression(self, function: Sum) -> Sum:
        """Convert `f(groups)` to `prefactor * f(groups)` in terms of the table's columns."""
        variables = [
            Sum(
                tuple(make_multiple(column, value).terms[0] for column, value in _list_nonzero(row))
            )
            for row in self.variables
        ]

        def build_product(exponents: Array, *others: Factor) -> Sum:
            factors = (Factor(variables[index], value) for index, value in _list_nonzero(exponents))
            return Sum((Term(1.0, (*factors, *others)),))

        substituted = substitute_columns(function, list(map(build_product, self.groups)))
        return build_product(self.prefactor, Factor(substituted, 1.0))


def _list_nonzero(values: Array) -> list[tuple[int, float]]:
    return [(index, value) for index, value in enumerate(values.tolist()) if value]


def _merge_columns(gradient: Gradient, tolerance: float) -> tuple[Array, Array]:
    """Return `Reduction.variables`, without unused columns, and the derivative by each variable."""
    variables: list[Array] = []
    derivatives: list[Array] = []
    for unit_vector, derivative in zip(
        np.eye(len(gradient.columns)), gradient.derivatives, strict=True
    ):
        if not derivative.any():
            continue
        for variable, other in zip(variables, derivatives, strict=True):
            sign = np.sign(derivative @ other)
            if np.linalg.norm(derivative - sign * other) < tolerance * np.linalg.norm(other):
                variable += sign * unit_vector
                break
        else:
            variables.append(unit_vector)
            derivatives.append(derivative)
    shape = len(variables), len(gradient.columns)
    return np.reshape(variables, shape), np.reshape(derivatives, (shape[0], len(gradient.values)))


@np.errstate(all="ignore")
def _find_groups(
    slopes: Array, values: Array, is_positive: Array, tolerance: float
) -> tuple[Array, Array]:
    """Return the exponents of the prefactor and of the groups.

    Args:
        slopes: (n_variables, n), each variable times the derivative by it.
        values: (n,) the formula's values.
        is_positive: (n_variables,). Any other variable becomes a pivot, whose exponent is 1.
    """
    variations = slopes - np.outer(slopes @ values / (values @ values), values)
    norms = np.linalg.norm(variations, axis=1)
    tolerances = np.maximum(_MAX_MISMATCH * norms, tolerance * np.linalg.norm(values))
    prefactor, groups = np.zeros(len(slopes)), np.eye(len(slopes))
    pivots: list[int] = []
    for index in np.lexsort((-norms, is_positive)).tolist():
        exponents = np.linalg.lstsq(variations[pivots].T, variations[index])[0]
        rounded = np.rint(2 * exponents) / 2
        remainder = slopes[index] - rounded @ slopes[pivots]
        power = remainder @ values / (values @ values)
        rounded_power = np.rint(2 * power) / 2
        is_dependent = (
            is_positive[index]
            and np.linalg.norm(remainder - power * values) < tolerances[index]
            and abs(power - rounded_power) < _MAX_ROUNDING_ERROR
            and np.abs([rounded_power, *rounded]).max() <= _MAX_EXPONENT
        )
        if is_dependent:
            prefactor[index], groups[pivots, index] = rounded_power, rounded
        else:
            pivots.append(index)
    groups = groups[pivots]
    for group in groups[is_positive[pivots]]:  # any power of it can move into the prefactor
        alternatives = prefactor + np.outer(_GROUP_POWERS, group)
        prefactor = alternatives[np.abs(alternatives).sum(axis=1).argmin()]
    # A root costs the search an extra node, and a square often occurs in the law anyway.
    return prefactor, groups * np.where((groups % 1).any(axis=1, keepdims=True), 2, 1)
