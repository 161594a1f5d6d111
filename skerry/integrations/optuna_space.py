"""Inference of a dict space, with its conditions, from the trials of a define-by-run study."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.trial import FrozenTrial, TrialState

from skerry.shared.spaces.parameters import Choice, Integer, Parameter, Real

_Numeric = FloatDistribution | IntDistribution
_Condition = dict[str, list[int]]
"""The values that each parent may have. Those of a categorical parent are indices."""

_MAX_PARENT_CARDINALITY = 100
_MAX_PARENT_COUNT = 3
_SETTLED_TRIAL_COUNT = 5
"""A range that this many latest trials share replaces the earlier ones."""


@dataclass(frozen=True)
class StudySpace:
    """The parameters that a study has suggested. In a genome, a category is its index.

    Attributes:
        distributions: The range of each parameter. Parents precede the parameters they activate.
        conditions: The condition of each parameter that only some trials have.
    """

    distributions: dict[str, BaseDistribution]
    conditions: dict[str, _Condition]

    def create_parameters(self) -> dict[str, Parameter]:
        """Return the dict space."""
        return {
            name: _create_parameter(distribution, self.conditions.get(name))
            for name, distribution in self.distributions.items()
        }

    def explains_trial(self, trial: FrozenTrial) -> bool:
        """Return whether the trial has exactly the active parameters, with the same ranges."""
        values = _read_values(trial)
        active_names = {name for name in self.distributions if self._is_active(name, values)}
        is_partial = trial.state != TrialState.COMPLETE and values.keys() <= active_names
        return (is_partial or values.keys() == active_names) and all(
            self.distributions[name] == item for name, item in trial.distributions.items()
        )

    def create_genome(self, trial: FrozenTrial, rng: np.random.Generator) -> dict[str, Any] | None:
        """Return the trial's genome, or None if a value is out of range.

        An active parameter that the trial lacks had no effect on it, and gets a random value.
        """
        values = _read_values(trial)
        genome: dict[str, Any] = {}
        for name, distribution in self.distributions.items():
            if not self._is_active(name, genome):
                continue
            value = values[name] if name in values else sample_value(distribution, rng)
            genome[name] = clip_value(distribution, value)
            if not math.isclose(genome[name], value, rel_tol=1e-9, abs_tol=1e-12):
                return None
        return genome

    def _is_active(self, name: str, values: Mapping[str, float]) -> bool:
        condition = self.conditions.get(name, {})
        return all(values.get(parent) in allowed for parent, allowed in condition.items())


def infer_space(trials: Sequence[FrozenTrial]) -> StudySpace:
    """Return the space of finished trials, which are in the order of their numbers."""
    history: dict[str, list[BaseDistribution]] = {}
    for trial in trials:
        for name, distribution in trial.distributions.items():
            history.setdefault(name, []).append(distribution)
    distributions = {name: _merge_distributions(items) for name, items in history.items()}
    rows = [_read_values(trial) for trial in trials]
    # A failed or pruned trial may have ended before it reached an active parameter.
    complete_rows = [
        row for row, trial in zip(rows, trials, strict=True) if trial.state == TrialState.COMPLETE
    ]
    conditions = {}
    parent_values: dict[str, range] = {}
    for name, distribution in distributions.items():
        if absent_rows := [row for row in complete_rows if name not in row]:
            present_rows = [row for row in rows if name in row]
            if condition := _infer_condition(present_rows, absent_rows, parent_values):
                conditions[name] = condition
        if values := _list_parent_values(distribution):
            parent_values[name] = values
    return StudySpace(distributions, conditions)


def _infer_condition(
    present_rows: list[dict[str, float]],
    absent_rows: list[dict[str, float]],
    parent_values: Mapping[str, range],
) -> _Condition | None:
    """Select parents greedily until they explain every absence; return None if they cannot.

    A value of a parent that no trial has had counts as activating.
    """
    observed = {
        parent: {row[parent] for row in present_rows}
        for parent, values in parent_values.items()
        if all(parent in row and int(row[parent]) in values for row in present_rows)
    }

    def rank_parent(parent: str) -> tuple[int, int]:
        # A parent with many values often explains a few rows by chance.
        unexplained_count = sum(row.get(parent) in observed[parent] for row in absent_rows)
        return unexplained_count, len(parent_values[parent])

    condition: _Condition = {}
    while absent_rows and observed and len(condition) < _MAX_PARENT_COUNT:
        parent = min(observed, key=rank_parent)
        activating = observed.pop(parent)
        excluded = {row.get(parent) for row in absent_rows} - activating
        condition[parent] = [value for value in parent_values[parent] if value not in excluded]
        absent_rows = [row for row in absent_rows if row.get(parent) in activating]
    return None if absent_rows else condition


def _list_parent_values(distribution: BaseDistribution) -> range | None:
    if isinstance(distribution, CategoricalDistribution):
        return range(len(distribution.choices))
    if isinstance(distribution, IntDistribution):
        values = range(distribution.low, distribution.high + 1, distribution.step)
        return values if len(values) <= _MAX_PARENT_CARDINALITY else None
    return None


def _merge_distributions(history: list[BaseDistribution]) -> BaseDistribution:
    """Return the latest range if it has settled, and otherwise one that covers all of them."""
    latest = history[-1]
    is_settled = all(item == latest for item in history[-_SETTLED_TRIAL_COUNT:])
    if is_settled or not isinstance(latest, _Numeric):
        return latest
    ranges = [item for item in history if isinstance(item, _Numeric)]
    low, high = min(item.low for item in ranges), max(item.high for item in ranges)
    step = latest.step
    has_one_grid = step and all(
        item.step == step and math.isclose(math.remainder(item.low - low, step), 0, abs_tol=1e-9)
        for item in ranges
    )
    if isinstance(latest, IntDistribution):
        return IntDistribution(int(low), int(high), latest.log, latest.step if has_one_grid else 1)
    return FloatDistribution(low, high, latest.log, step if has_one_grid else None)


def _read_values(trial: FrozenTrial) -> dict[str, float]:
    return {
        name: distribution.to_internal_repr(trial.params[name])
        for name, distribution in trial.distributions.items()
    }


def _create_parameter(distribution: BaseDistribution, condition: _Condition | None) -> Parameter:
    if isinstance(distribution, CategoricalDistribution):
        return Choice(range(len(distribution.choices)), active_if=condition)
    assert isinstance(distribution, _Numeric)
    parameter_type: Any = Integer if isinstance(distribution, IntDistribution) else Real
    low, high, log, step = distribution.low, distribution.high, distribution.log, distribution.step
    parameter: Parameter = parameter_type(low, high, log, step, active_if=condition)
    return parameter


def clip_value(distribution: BaseDistribution, value: float) -> Any:
    """Return the value or the category's index in `distribution` that is nearest to `value`."""
    if isinstance(distribution, CategoricalDistribution):
        return int(min(value, len(distribution.choices) - 1))
    assert isinstance(distribution, _Numeric)
    low, high, step = distribution.low, distribution.high, distribution.step
    if step:
        value = low + round((value - low) / step) * step
    return min(max(value, low), high)


def sample_value(distribution: BaseDistribution, rng: np.random.Generator) -> Any:
    """Return a random value, or the index of a random category."""
    parameter = _create_parameter(distribution, None)
    return parameter.decode_genes([rng.uniform(*parameter.get_gene_bounds())])[0]
