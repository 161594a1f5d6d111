"""Dimensional analysis: the ways to write a target as `prefactor * f(dimensionless groups)`.

A basis is a maximal set of columns with independent dimensions. Its powers form the dimension of
the target and of every other column in one way, which gives a prefactor and a complete set of
groups. All bases can express the same laws, but a law is short in only some of them.

References:
    Buckingham (1914), "On Physically Similar Systems".
"""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from skerry.regression.data.training_data import MAX_MAGNITUDE, MIN_MAGNITUDE, TrainingData
from skerry.regression.postprocessing.expressions import Factor
from skerry.regression.units.monomials import (
    Monomial,
    convert_to_fraction,
    evaluate_monomial,
    list_powers,
    merge_factors,
    raise_monomial,
)
from skerry.regression.units.power_factors import find_power_factors
from skerry.shared.population import Array

_MAX_BASIS_SAMPLE_COUNT = 64
_MAX_SAMPLED_GROUP_COUNT = 2048
_SAMPLE_ROW_COUNT = 1024
_TOLERANCE = 1e-9


@dataclass(frozen=True)
class GroupSystem:
    """The coordinates `target = prefactor * f(groups)`.

    Attributes:
        prefactor: It has the target's dimension.
        groups: Those of one basis. They are independent, and none is constant.
        redundant_groups: Those of all sampled bases.
    """

    prefactor: Monomial
    groups: tuple[Monomial, ...]
    redundant_groups: tuple[Monomial, ...] = ()


def find_group_systems(data: TrainingData, dimensions: Array) -> list[GroupSystem]:
    """Return systems whose monomials are finite, the most promising first.

    Args:
        data: With absolute temperatures.
        dimensions: (n_columns + 1, n_base_dimensions) exponents, with the target's last.
    """
    sample = data.select_first_rows(_SAMPLE_ROW_COUNT)
    general = _DimensionalAnalysis(sample, dimensions, known_factors=[]).find_systems()
    # With a dimensionless target, a loss may have a fixed scale, which a prefactor would change.
    allows_prefactor = data.loss is None or dimensions[-1].any()
    known_factors = find_power_factors(sample) if allows_prefactor else []
    if not general or not known_factors:
        return general
    reduced = _DimensionalAnalysis(sample, dimensions, known_factors).find_systems()
    alternating = itertools.chain.from_iterable(itertools.zip_longest(reduced, general))
    return list(dict.fromkeys(filter(None, alternating)))


class _DimensionalAnalysis:
    """Finds the systems in which the columns of `known_factors` occur only as those factors."""

    def __init__(
        self, sample: TrainingData, dimensions: Array, known_factors: Sequence[Factor]
    ) -> None:
        self._sample = sample
        self._known_factors = known_factors
        self._is_nonzero = (sample.minimums > 0) | (sample.maximums < 0)
        self._dimensions = dimensions.copy()
        for column, exponent in list_powers(known_factors):
            self._dimensions[-1] -= exponent * dimensions[column]
            self._dimensions[column] = 0

    def find_systems(self) -> list[GroupSystem]:
        """Return one system for each prefactor, in ascending order of that prefactor's error."""
        systems = sorted(filter(None, map(self._build_system, self._sample_bases())), key=_get_rank)
        all_groups = tuple(dict.fromkeys(group for system in systems for group in system.groups))
        best_by_prefactor: dict[Monomial, GroupSystem] = {}
        for system in systems:
            best_by_prefactor.setdefault(
                system.prefactor, replace(system, redundant_groups=all_groups)
            )
        return sorted(best_by_prefactor.values(), key=self._compute_prefactor_error)

    def _sample_bases(self) -> Iterable[tuple[int, ...]]:
        """Select bases greedily from random orders of the columns, which no seed affects."""
        column_count = len(self._is_nonzero)
        sample_count = min(_MAX_BASIS_SAMPLE_COUNT, 4 + _MAX_SAMPLED_GROUP_COUNT // column_count)
        priorities = np.random.default_rng(0).random((sample_count, column_count))
        # Only a nonzero column can be a denominator, so half of the orders start with those.
        priorities[::2] -= self._is_nonzero
        return dict.fromkeys(self._select_basis(order) for order in priorities.argsort(axis=1))

    def _select_basis(self, order: Array) -> tuple[int, ...]:
        residuals = self._dimensions[order]
        basis = []
        while (norms := np.linalg.norm(residuals, axis=1)).max() > _TOLERANCE:
            index = int(np.argmax(norms > _TOLERANCE))
            basis.append(int(order[index]))
            direction = residuals[index] / norms[index]
            residuals = residuals - np.outer(residuals @ direction, direction)
        return tuple(sorted(basis))

    def _build_system(self, basis: Sequence[int]) -> GroupSystem | None:
        """Return None if `basis` gives no finite prefactor."""
        basis_dimensions = self._dimensions[list(basis)]
        exponents = self._dimensions @ np.linalg.pinv(basis_dimensions)
        *monomials, prefactor = (
            merge_factors(map(Factor, basis, row)) for row in exponents.tolist()
        )
        prefactor = merge_factors([*prefactor, *self._known_factors])
        has_target_dimension = np.allclose(exponents[-1] @ basis_dimensions, self._dimensions[-1])
        if not (has_target_dimension and self._is_finite(prefactor)):
            return None
        known_columns = {factor.base for factor in self._known_factors}
        groups: list[Monomial] = []
        for column, monomial in enumerate(monomials):
            if column not in known_columns:
                group = merge_factors([Factor(column, 1.0), *raise_monomial(monomial, -1)])
                groups += itertools.islice(filter(self._is_usable, self._generate_powers(group)), 1)
        return GroupSystem(prefactor, tuple(groups))

    def _generate_powers(self, group: Monomial) -> Iterator[Monomial]:
        """Yield the power with integer exponents first, unless it could lose a column's sign."""
        multiple = math.lcm(*(convert_to_fraction(exponent).denominator for _, exponent in group))
        is_non_negative = all(
            self._sample.minimums[column] >= 0 for column, _ in list_powers(group)
        )
        for power in (multiple, 1) if is_non_negative else (1, multiple):
            yield raise_monomial(group, power)
            yield raise_monomial(group, -power)

    def _is_usable(self, group: Monomial) -> bool:
        if not self._is_finite(group):
            return False
        values = evaluate_monomial(group, self._sample.columns)
        return bool(np.ptp(values) > _TOLERANCE * np.abs(values).max())

    def _is_finite(self, monomial: Monomial) -> bool:
        """Return whether it is real over the columns' ranges, and its square fits a float64."""
        for column, exponent in list_powers(monomial):
            has_pole = exponent < 0 and not self._is_nonzero[column]
            if has_pole or (exponent % 1 and self._sample.minimums[column] < 0):
                return False
        magnitude = np.abs(evaluate_monomial(monomial, self._sample.columns)).max()
        return bool(MIN_MAGNITUDE < magnitude < MAX_MAGNITUDE)

    def _compute_prefactor_error(self, system: GroupSystem) -> float:
        """Compute the squared error of the best multiple of the prefactor."""
        sample = self._sample
        values = evaluate_monomial(system.prefactor, sample.columns)
        values /= np.abs(values).max()
        coefficient = (values * sample.target) @ sample.weights / (values**2 @ sample.weights)
        return float(np.square(coefficient * values - sample.target) @ sample.weights)


def _get_rank(system: GroupSystem) -> tuple[int, float]:
    """Prefer a complete set of groups, and then small exponents."""
    exponents = [exponent for group in system.groups for _, exponent in group]
    return -len(system.groups), sum(map(abs, exponents))
