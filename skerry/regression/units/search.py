"""The search for dimensionally consistent formulas, as a portfolio of ordinary searches.

All but one of them search for a function of dimensionless groups, so that every result is
consistent. The other searches over the columns themselves. Its consistent results cover laws that
have no finite groups, and its other results cover laws whose constants have units.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from skerry.regression.context import SearchContext
from skerry.regression.data.training_data import TrainingData
from skerry.regression.postprocessing.description_length import find_shortest_description
from skerry.regression.postprocessing.pipeline import CandidateFormula
from skerry.regression.strategies.base_search import Search, SearchFactory
from skerry.regression.strategies.formula_search import FormulaSearch
from skerry.regression.strategies.outer_power import can_apply_power
from skerry.regression.strategies.search_budget import SearchBudget
from skerry.regression.units.buckingham import GroupSystem, find_group_systems
from skerry.regression.units.candidates import CandidateConverter, UnitCandidate
from skerry.regression.units.monomials import Coordinates
from skerry.regression.units.table_units import TableUnits
from skerry.regression.units.transform import remove_offsets, transform_data
from skerry.regression.units.trials import (
    Trial,
    divide_budget,
    plan_trial,
    should_search_columns,
)
from skerry.shared.thread_limits import limit_threads

_MIN_IMPROVABLE_ERROR = 1e-8
"""Relative to a constant's. Refining a closer approximation is less useful than another trial."""


@dataclass
class _Member:
    """One search of the portfolio.

    Attributes:
        is_current: Whether it belongs to this stage, and so has this stage's rows and weights.
        candidates: Its best formulas in terms of the columns, once they are computed.
    """

    trial: Trial
    search: Search
    is_current: bool = True
    candidates: list[UnitCandidate] | None = None


class ConsistentSearch(Search):
    """One stage of the search for columns with units.

    Args:
        previous: The previous stage's search, whose schedule and results this one continues.
        table: All rows, including the outliers that `context` lacks.
    """

    def __init__(
        self,
        context: SearchContext,
        previous: "ConsistentSearch | None",
        table: TrainingData,
        units: TableUnits,
        create_subsearch: SearchFactory,
    ) -> None:
        super().__init__(context)
        data, function_set = context.data, context.function_set
        self._data, self._absolute_data = data, remove_offsets(data, units)
        self._function_set = function_set
        self._create_subsearch = create_subsearch
        self._systems: list[GroupSystem] = (
            previous._systems
            if previous
            else find_group_systems(self._absolute_data, units.build_dimension_matrix())
        )
        self._has_groups = any(system.groups for system in self._systems)
        self._may_need_units = _may_need_units(self._systems, data)
        self._converter = CandidateConverter(context, table, units)
        self._search_count: int = previous._search_count if previous else 0
        self._trial_count: int = previous._trial_count if previous else 0
        self._portfolio: list[_Member] = []
        for member in previous._portfolio if previous else []:
            candidates = self._converter.rescore_candidates(member.candidates or [])
            self._portfolio.append(replace(member, is_current=False, candidates=candidates))
        for system in self._systems[:1]:  # its constant is the front's first formula
            self._add_member(Trial(Coordinates(system.prefactor, groups=()), function_set))
        if not previous:  # likewise, if constants need units
            self._add_member(Trial(None, function_set))

    def run(self, options: Mapping[str, Any]) -> None:
        """Run trials, and then continue the best search. Stop at an exact formula."""
        budget = SearchBudget(options)
        ends = divide_budget(options) if self._has_groups else [1.0]
        for index, end in enumerate(ends):
            with limit_threads():
                best, candidate = self._find_best()
            if self._data.is_exact(candidate.error):
                return
            can_improve = candidate.error > _MIN_IMPROVABLE_ERROR * self._data.constant_error
            if index and index == len(ends) - 1 and can_improve:
                search = self._continue_member(best)
            else:
                search = self._start_trial()
            search.run(budget.take_options(end, self.generation_count))

    def list_candidates(self, is_final: bool) -> list[CandidateFormula]:
        """Return the admissible formulas of all searches, by size and then the latest first."""
        candidates = [
            candidate
            for member in reversed(self._portfolio)
            for candidate in self._list_best(member)
        ]
        if is_final:
            candidates += self._list_final_candidates()
        admissible = self._converter.select_admissible(candidates, self._may_need_units)
        return sorted(admissible, key=lambda candidate: (candidate.size, candidate.error))

    def _list_final_candidates(self) -> list[UnitCandidate]:
        """Post-process every size of the best search, with this stage's rows and weights."""
        best, _ = self._find_best()
        search = best.search if best.is_current else self._continue_member(best)
        return self._converter.convert_candidates(
            search.list_candidates(is_final=True), best.trial.coordinates
        )

    def _start_trial(self) -> Search:
        """Create the next search of the schedule, or continue the one over the columns."""
        self._search_count += 1
        if not should_search_columns(self._search_count - 1, self._systems, self._may_need_units):
            self._trial_count += 1
            trial = plan_trial(self._trial_count - 1, self._systems, self._function_set)
            return self._add_member(trial)
        return self._continue_member(
            next(member for member in reversed(self._portfolio) if member.trial.coordinates is None)
        )

    def _continue_member(self, member: _Member) -> Search:
        trial = member.trial._replace(function_set=self._function_set)
        return self._add_member(trial, member.search)

    def _add_member(self, trial: Trial, previous: Any = None) -> Search:
        context = replace(self.context, function_set=trial.function_set)
        if trial.coordinates:
            data = transform_data(self._absolute_data, trial.coordinates)
            context = context.replace_columns(data)
        search: Search
        power = trial.outer_power
        if power != 1 and can_apply_power(context.data, trial.function_set, power):
            search = FormulaSearch(context, previous, outer_power=power)
        else:
            trial = trial._replace(outer_power=1.0)
            search = self._create_subsearch(context, previous if power == 1 else None)
        self.subsearches.append(search)
        self._portfolio.append(_Member(trial, search))
        return search

    def _list_best(self, member: _Member) -> list[UnitCandidate]:
        if member.candidates is None:
            candidates = member.search.list_candidates(is_final=False)
            member.candidates = self._converter.convert_candidates(
                candidates, member.trial.coordinates
            )
        return member.candidates

    def _find_best(self) -> tuple[_Member, CandidateFormula]:
        """Return the admissible formula with the shortest description, and its search."""
        best = find_shortest_description(self.list_candidates(is_final=False), self._data)
        owner = next(
            member
            for member in self._portfolio
            if any(formula is best for formula, _ in self._list_best(member))
        )
        return owner, best


def _may_need_units(systems: Sequence[GroupSystem], data: TrainingData) -> bool:
    """Return whether the table shows signs of lacking a quantity of its law.

    That is so if no group relates two columns, if a varying column fits in no monomial, or if a
    category stands for unlisted properties.
    """
    groups = [group for system in systems for group in system.groups]
    monomials = [*groups, *(system.prefactor for system in systems)]
    used_columns = {column for monomial in monomials for column, _ in monomial}
    varying_columns = np.flatnonzero(data.maximums > data.minimums).tolist()
    return (
        all(len(group) == 1 for group in groups)
        or not used_columns.issuperset(varying_columns)
        or bool(data.categories)
    )
