"""The search for formulas over a table with categorical columns.

The search's trees hold only numbers, so each stage runs up to three ordinary searches:

1. A short one for templates: small formulas for one category, where every constant is a number.
   Each stage takes another category.
2. One within the most informative category, which continues through all stages.
3. One on all rows, with each category constant of the best formula so far as an additional column.

`FitArchive` refits the best formulas of each on all rows, and decides which constants differ.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from skerry.regression.context import SearchContext
from skerry.regression.data.feature_scaler import FeatureScaler
from skerry.regression.data.training_data import TrainingData
from skerry.regression.functions.builtin_functions import BUILTIN_FUNCTIONS
from skerry.regression.postprocessing.categories.archive import FitArchive
from skerry.regression.postprocessing.categories.rewriting import (
    list_category_constants,
    replace_bases,
)
from skerry.regression.postprocessing.categories.selection import CategorySelector
from skerry.regression.postprocessing.description_length import compute_description_length
from skerry.regression.postprocessing.expressions import (
    CategoryConstant,
    Expression,
    Sum,
    add_sums,
    iterate_parameters,
    make_constant,
    make_multiple,
)
from skerry.regression.postprocessing.model_selection import MAX_LAW_SIZE
from skerry.regression.postprocessing.pipeline import CandidateFormula
from skerry.regression.strategies.base_search import Search, SearchFactory
from skerry.regression.strategies.candidate_builder import CandidateBuilder
from skerry.regression.strategies.category_groups import find_grouping_columns, select_group
from skerry.regression.strategies.formula_search import FormulaSearch
from skerry.regression.strategies.law_search import create_numeric_search
from skerry.regression.strategies.linear_baseline import LinearBaseline
from skerry.regression.strategies.search_budget import SearchBudget
from skerry.shared.jit import read_work_clock
from skerry.shared.thread_limits import limit_threads

MAX_SELECTION_ROWS = 2048
"""A larger table is sampled. Post-processing fits the constants again, on all rows."""
_TEMPLATE_SEARCH_END, _GROUP_SEARCH_END = 0.25, 0.6
"""As fractions of a stage's budget."""
_APERIODIC_STAGES = (1, 2)
"""Their templates have no sine or cosine, which can approximate any curve and so hide its law."""
_ACTIVE_TIME_FRACTION, _SEARCH_TIME_FRACTION = 0.8, 0.7
"""Of a stage's time limit, before post-processing; and of a search's, before its selection."""
_POSTPROCESSING_SECONDS = 0.15
"""So long after the time limit, no further formula is post-processed."""
_MIN_CORRELATION = 0.98
"""The search on all rows continues while its columns match the best constants this closely."""
_MAX_LAW_CONSTANT_COUNT = 2
"""With more of them as columns, the short searches for laws are not worth their time."""
_CANDIDATE_COUNT = 3
"""The best formulas, of a search or a stage, that receive the more expensive processing."""
_FRONT_SIZES = (5, 9, 13, 18, 25, 35, 50)


class CategorySearch(Search):
    """One stage of the search."""

    def __init__(self, context: SearchContext, previous: "CategorySearch | None") -> None:
        super().__init__(context)
        self._builder = CandidateBuilder(context)
        self._stage_index: int = previous._stage_index + 1 if previous else 0
        self._archive: FitArchive | None = previous._archive if previous else None
        self._group_search: Search | None = previous._group_search if previous else None
        self._pooled_search: Search | None = previous._pooled_search if previous else None
        self._learned_columns: dict[Expression, CategoryConstant] = (
            previous._learned_columns if previous else {}
        )
        self._is_archive_current = False
        self._deadline = math.inf

    def run(self, options: Mapping[str, Any]) -> None:
        if "seconds" in options:
            self._deadline = read_work_clock() + options["seconds"] + _POSTPROCESSING_SECONDS
            options = {**options, "seconds": _ACTIVE_TIME_FRACTION * options["seconds"]}
        budget = SearchBudget(options)
        with limit_threads():
            archive = self._get_or_create_archive(
                read_work_clock() + options.get("seconds", math.inf)
            )
            archive.extend_best_fit()
            columns = find_grouping_columns(
                archive.fits[0], archive.selector, needs_evidence=self._stage_index > 0
            )
            if not self._stage_index and select_group(self.context.data, columns, 0) is None:
                # Only the best formulas on all rows would get category constants otherwise.
                archive.select_constants(_build_linear_expressions(self.context.data))
        steps = (
            (self._search_templates, _TEMPLATE_SEARCH_END, self._stage_index + 1),
            (self._search_group, _GROUP_SEARCH_END, 0),
        )
        for search_group, end, rank in steps:
            group = select_group(self.context.data, columns, rank)
            if group is not None and budget.can_divide(end):
                search_group(group, columns[0], budget.take_options(end, self.generation_count))
                if archive.selector.is_expired or self._is_exact():
                    return
        self._search_all_rows(budget.take_options(1.0, self.generation_count))

    def list_candidates(self, is_final: bool) -> list[CandidateFormula]:
        archive = self._get_or_create_archive()
        if not is_final:
            return self._builder.build_candidates(archive.list_expressions()[:2], False)
        shared_candidates = self._complete_front()
        candidates: list[CandidateFormula] = []
        best, *others = ranked = archive.list_expressions()
        others.sort(key=lambda expression: len(list(iterate_parameters(expression))))
        for expression in (best, *others):  # the quickest first, in case the time runs out
            should_prune = expression in ranked[:_CANDIDATE_COUNT]
            candidates += self._builder.build_candidates([expression], should_prune)[1:]
            if candidates and read_work_clock() > self._deadline:
                break
        return [self._builder.process_constant(), *candidates, *shared_candidates]

    def _get_or_create_archive(self, deadline: float = math.inf) -> FitArchive:
        """Return the archive. The first call refits the previous stage's to this stage's rows."""
        if self._archive is None or not self._is_archive_current:
            sample = self.context.data.select_first_rows(MAX_SELECTION_ROWS)
            selector = CategorySelector(
                sample, self.context.function_set, self._builder.is_bounded, deadline
            )
            archive = FitArchive(selector, self._archive)
            if not archive.fits:
                archive.add_expressions([self._builder.process_constant().expression])
            self._archive, self._is_archive_current = archive, True
        return self._archive

    def _is_exact(self) -> bool:
        """Return whether a formula is exact on all rows, of which the archive has a sample."""
        with limit_threads():
            candidates = (
                self.list_candidates(False)
                if self._get_or_create_archive().fits[0].is_exact
                else []
            )
        return any(self.context.data.is_exact(candidate.error) for candidate in candidates)

    def _search_templates(self, group: TrainingData, column: int, options: dict[str, Any]) -> None:
        context = self._create_context(group, [])
        if self._stage_index in _APERIODIC_STAGES:
            opcodes = context.function_set.builtin_opcodes
            aperiodic = tuple(item for item in opcodes if not BUILTIN_FUNCTIONS[item].is_periodic)
            function_set = replace(context.function_set, builtin_opcodes=aperiodic or opcodes)
            context = replace(context, function_set=function_set)
        search = FormulaSearch(context, fits_intercept=group.loss is not None)
        self._run_subsearch(
            search,
            options,
            lambda archive: archive.add_templates(search.list_expressions(is_final=True), column),
        )

    def _search_group(self, group: TrainingData, column: int, options: dict[str, Any]) -> None:
        search = create_numeric_search(self._create_context(group, []), self._group_search)
        self._group_search = search

        def collect_results(archive: FitArchive) -> None:
            expressions = [candidate.expression for candidate in _list_best_candidates(search)]
            archive.add_templates(expressions, column)
            archive.select_constants(expressions[:1])

        self._run_subsearch(search, options, collect_results)

    def _search_all_rows(self, options: dict[str, Any]) -> None:
        """Continue the search on all rows, or restart it if other constants have become best."""
        constants = list_category_constants(self._get_or_create_archive().fits[0].fit.expression)
        if not all(
            any(_is_similar(constant, other) for other in self._learned_columns.values())
            for constant in constants
        ):
            self._pooled_search = None
            self._learned_columns = dict(enumerate(constants, len(self.context.input_names)))
        search = self._pooled_search = self._continue_pooled_search()

        def collect_results(archive: FitArchive) -> None:
            archive.select_constants(
                replace_bases(candidate.expression, self._learned_columns)
                for rank, candidate in enumerate(_list_best_candidates(search))
                if rank == 0 or candidate.size <= MAX_LAW_SIZE
            )

        self._run_subsearch(search, options, collect_results)

    def _continue_pooled_search(self) -> Search:
        constants = list(self._learned_columns.values())
        context = self._create_context(self.context.data, constants)
        may_be_law = len(constants) <= _MAX_LAW_CONSTANT_COUNT
        create_search: SearchFactory = create_numeric_search if may_be_law else FormulaSearch
        return create_search(context, self._pooled_search)

    def _run_subsearch(
        self, search: Search, options: dict[str, Any], collect_results: Callable[[FitArchive], None]
    ) -> None:
        """Run `search`, and collect its results even if it is interrupted."""
        if "seconds" in options:
            options["seconds"] *= _SEARCH_TIME_FRACTION
        self.subsearches.append(search)
        archive = self._get_or_create_archive()
        try:
            search.run(options)
            with limit_threads():
                collect_results(archive)
        except KeyboardInterrupt:
            archive.tried_keys.clear()  # some of those trials may be incomplete
            with limit_threads():
                collect_results(archive)
            raise

    def _complete_front(self) -> list[CandidateFormula]:
        """Process each size of the search on all rows. Return those that bypass the archive."""
        search, archive = self._pooled_search, self._get_or_create_archive()
        if search is None or (self._learned_columns and archive.selector.is_expired):
            return []
        if search not in self.subsearches:  # it has the weights of an earlier stage
            search = self._continue_pooled_search()
        candidates = search.list_candidates(is_final=True)[1:]
        if not self._learned_columns:
            return candidates
        archive.add_expressions(
            replace_bases(expression, self._learned_columns)
            for expression in _select_spread_expressions(candidates)
        )
        return []

    def _create_context(
        self, data: TrainingData, constants: Sequence[CategoryConstant]
    ) -> SearchContext:
        """Return the context of the numeric columns of `data`, and a column for each constant."""
        learned_names = (f"constant {index}" for index in range(len(constants)))
        return replace(
            self.context,
            data=_convert_to_numeric(data, constants),
            input_names=[*self.context.input_names, *learned_names],
        )


@np.errstate(all="ignore")
def _build_linear_expressions(data: TrainingData) -> list[Sum]:
    """Return a line in each of the numeric columns that a linear model selects first."""
    scaler = FeatureScaler.from_data(data)
    inputs = scaler.transform(data.columns).T
    indices = LinearBaseline.from_arrays(inputs, data.target, data.weights).selected_columns
    expressions = []
    for column in scaler.varying_columns[indices[:_CANDIDATE_COUNT]].tolist():
        slope, intercept = data.fit_scaling(data.columns[column])
        expressions.append(add_sums(make_multiple(column, slope), make_constant(intercept)))
    return expressions


def _list_best_candidates(search: Search) -> list[CandidateFormula]:
    candidates = search.list_candidates(is_final=False)[1:]
    candidates.sort(key=lambda item: compute_description_length(item, search.context.data))
    return list({candidate.text: candidate for candidate in candidates}.values())[:_CANDIDATE_COUNT]


def _select_spread_expressions(candidates: Sequence[CandidateFormula]) -> list[Sum]:
    """Return the most accurate expression up to each of several sizes."""
    ranked = sorted(candidates, key=lambda candidate: candidate.error)
    best = (next((item for item in ranked if item.size <= size), None) for size in _FRONT_SIZES)
    return list(dict.fromkeys(item.expression for item in best if item))


def _is_similar(constant: CategoryConstant, other: CategoryConstant) -> bool:
    if constant.column != other.column:
        return False
    with np.errstate(all="ignore"):
        return bool(abs(np.corrcoef(constant.values, other.values)[0, 1]) > _MIN_CORRELATION)


def _convert_to_numeric(data: TrainingData, constants: Sequence[CategoryConstant]) -> TrainingData:
    """Append each row's value of each constant, and set the categorical columns to zero."""
    learned = [np.take(entry.values, data.columns[entry.column].astype(int)) for entry in constants]
    columns = np.vstack([data.columns, *learned])
    minimums = np.append(data.minimums, [min(entry.values) for entry in constants])
    maximums = np.append(data.maximums, [max(entry.values) for entry in constants])
    for array in (columns, minimums, maximums):
        array[list(data.categories)] = 0
    return replace(data, columns=columns, minimums=minimums, maximums=maximums, categories={})
