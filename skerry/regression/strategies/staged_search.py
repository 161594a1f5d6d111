"""A search in stages, between which the noise model is estimated from the best formula so far."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from skerry.regression.context import SearchContext
from skerry.regression.data.noise_model import (
    MAX_SMALL_ROW_COUNT,
    NoiseModel,
    rank_noise_models,
    screen_outliers,
)
from skerry.regression.postprocessing.description_length import (
    compute_formula_cost,
    find_shortest_description,
)
from skerry.regression.postprocessing.pipeline import CandidateFormula
from skerry.regression.strategies.base_search import Search, SearchFactory
from skerry.regression.strategies.search_budget import SearchBudget
from skerry.shared.jit import read_work_clock
from skerry.shared.population import Array
from skerry.shared.thread_limits import limit_threads

STAGE_ENDS = (0.12, 0.35, 0.65, 1.0)
"""As fractions of the budget."""
_POSTPROCESSING_TIME_RATIO = 2.2
"""The time to reserve for the final post-processing, relative to that of the stage before."""
_MAX_RESERVED_FRACTION = 0.7
"""Of the last stage's time."""


class _ScoredPrediction(NamedTuple):
    """A stage's best formula on all rows, and their description length in nats."""

    values: Array
    constant_count: int
    cost: float


class StagedSearch(Search):
    """Runs searches in turn, each of which continues the previous one with new row weights.

    Attributes:
        noise: The noise model of the latest stage.
    """

    def __init__(
        self, context: SearchContext, create_search: SearchFactory, estimates_noise: bool
    ) -> None:
        super().__init__(context)
        self.noise = NoiseModel.create_constant(len(context.data))
        self._data = context.data
        self._create_search = create_search
        self._estimates_noise = estimates_noise
        self._predictions: list[_ScoredPrediction] = []

    def run(self, options: Mapping[str, Any]) -> None:
        """The limits in `options` apply to all stages together."""
        budget = SearchBudget(options)
        ends = [end for end in STAGE_ENDS if budget.can_divide(end) or end == 1]
        if self._estimates_noise and len(ends) > 1:  # a later stage can restore a screened row
            with limit_threads():
                self.noise = screen_outliers(self._data)
        for index, end in enumerate(ends):
            review_start_time = read_work_clock()
            with limit_threads():
                if index and not self._review_stage(is_next_last=end == 1):
                    return
                context = replace(self.context, data=self.noise.standardize_rows(self._data))
                search = self._create_search(context, self.subsearches[-1] if index else None)
            self.subsearches.append(search)
            stage_options = budget.take_options(end, self.generation_count)
            if end == 1 and "seconds" in options:
                seconds = stage_options["seconds"]
                review_seconds = read_work_clock() - review_start_time
                reserved_seconds = _POSTPROCESSING_TIME_RATIO * review_seconds
                if not index:  # there is no earlier stage to measure
                    reserved_seconds = 0.2 + len(self._data) / 12_000
                stage_options["seconds"] -= min(reserved_seconds, _MAX_RESERVED_FRACTION * seconds)
            search.run(stage_options)

    def list_candidates(self, is_final: bool) -> list[CandidateFormula]:
        return self.subsearches[-1].list_candidates(is_final)

    def _review_stage(self, is_next_last: bool) -> bool:
        """Update `noise`, and return whether another stage can improve the best formula."""
        data = self.subsearches[-1].context.data
        best = find_shortest_description(self.list_candidates(is_final=False), data)
        is_exact = data.is_exact(best.error)
        if not self._estimates_noise or (is_exact and not self.noise.is_outlier.any()):
            return not is_exact
        noise = self._select_noise_model(best, is_next_last)
        if is_exact and (noise.is_outlier == self.noise.is_outlier).all():
            return False
        self.noise = noise
        return True

    @np.errstate(all="ignore")
    def _select_noise_model(self, latest: CandidateFormula, is_next_last: bool) -> NoiseModel:
        data, is_tentative = self._data, not self._predictions and not is_next_last
        prediction = self.context.predict_rows(latest, data)
        cost = self.noise.compute_cost(data, prediction) + compute_formula_cost(latest, data)
        self._predictions.append(_ScoredPrediction(prediction, latest.constant_count, cost))
        best = min(self._predictions, key=lambda entry: entry.cost)
        models = rank_noise_models(data, best.values, best.constant_count, is_tentative)
        if data.loss:  # the weights for relative noise suit only the squared error
            return next(model for model in models if not model.is_relative)
        # With few rows, a fit under constant noise can hide relative noise, so both are searched.
        if is_tentative and len(data) <= MAX_SMALL_ROW_COUNT:
            return next((model for model in models if model.is_relative), models[0])
        return models[0]
