"""The fit that the estimator and `skerry fit` share: preparation, search and post-processing."""

import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np

from skerry.api.config import validate_options
from skerry.regression.config import RegressionConfig, parse_loss, should_estimate_noise
from skerry.regression.context import SearchContext
from skerry.regression.data.training_data import MAX_MAGNITUDE, MIN_MAGNITUDE, TrainingData
from skerry.regression.functions.function_set import FunctionSet
from skerry.regression.model import Model
from skerry.regression.postprocessing.model_building import build_model
from skerry.regression.progress import open_fit_progress
from skerry.regression.strategies.base_search import Search, SearchFactory
from skerry.regression.strategies.category_search import CategorySearch
from skerry.regression.strategies.law_search import create_numeric_search
from skerry.regression.strategies.staged_search import StagedSearch
from skerry.regression.units.constant_units import annotate_front
from skerry.regression.units.search import ConsistentSearch
from skerry.regression.units.table_units import parse_table_units
from skerry.shared.errors import InputError
from skerry.shared.jit import read_work_clock
from skerry.shared.population import Array
from skerry.shared.thread_limits import limit_threads

DEFAULT_GENERATIONS = 500


@dataclass(frozen=True)
class RegressionResult:
    """A fitted model, with the seed that reproduces it, the cost of the search and the noise."""

    model: Model
    seed: int
    evaluation_count: int
    generation_count: int
    noise: Literal["constant", "relative"]
    outlier_rows: Array
    """The ascending indices of the rows that were not fitted."""


def fit_formulas(
    inputs: Array,
    target: Array,
    weights: Array,
    input_names: Sequence[str],
    config: RegressionConfig,
    run_options: Mapping[str, object],
    categories: Mapping[int, tuple[str, ...]] | None = None,
) -> RegressionResult:
    """Search for formulas that predict `target`, and select one.

    Args:
        inputs: (n_rows, n_columns), finite.
        target: (n_rows,), finite.
        weights: (n_rows,), finite, non-negative and not all zero.
        input_names: The name of each column.
        config: The function set, loss, size limit and island count.
        run_options: Keywords of `minimize`. Those that are None are ignored.
        categories: The labels of each categorical column, which holds indices into them.

    Raises:
        KeyboardInterrupt: Its attribute `result` is the best RegressionResult so far, or None.
    """
    start_time = read_work_clock()
    options = validate_options(run_options)
    function_set = FunctionSet.parse(config.functions, config.function_costs, config.nesting_limits)
    loss = parse_loss(config)
    data = TrainingData.from_arrays(inputs, target, weights / weights.max(), loss, categories)
    _check_magnitudes(data, input_names)
    if loss is not None:
        loss.check_minimum(data.target)
    units = parse_table_units(config.input_units, config.target_unit, input_names, data.categories)
    seed = options.setdefault("seed", secrets.randbits(32))
    context = SearchContext(data, input_names, function_set, config.max_size)
    create_search: SearchFactory = _create_unitless_search
    if units:
        create_search = partial(
            ConsistentSearch, table=data, units=units, create_subsearch=create_search
        )
    search = StagedSearch(context, create_search, should_estimate_noise(config))

    def build_result() -> RegressionResult:
        with limit_threads():
            candidates = search.list_candidates(is_final=True)
            model = build_model(candidates, context, search.noise, has_units=bool(units))
        if units:
            model = annotate_front(model, candidates, input_names, units)
        is_relative = search.noise.is_relative and not data.is_exact(model.get_formula().loss)
        return RegressionResult(
            model=model,
            seed=seed,
            evaluation_count=search.evaluation_count,
            generation_count=search.generation_count,
            noise="relative" if is_relative else "constant",
            outlier_rows=data.locate_rows(search.noise.is_outlier, inputs, target),
        )

    search_options = _build_search_options(options, config, read_work_clock() - start_time)
    try:
        with open_fit_progress(search_options) as on_generation:
            search.run(search_options | {"progress": False, "on_generation": on_generation})
    except KeyboardInterrupt as interruption:
        vars(interruption)["result"] = build_result() if search.evaluation_count else None
        raise
    return build_result()


def _create_unitless_search(context: SearchContext, previous: Any) -> Search:
    create_search = CategorySearch if context.data.categories else create_numeric_search
    return create_search(context, previous)


def _check_magnitudes(data: TrainingData, input_names: Sequence[str]) -> None:
    magnitudes = np.append(np.maximum(-data.minimums, data.maximums), np.abs(data.target).max())
    fields = [*(f"column {name!r}" for name in input_names), "the target"]
    for field, magnitude in zip(fields, magnitudes, strict=True):
        if magnitude > MAX_MAGNITUDE or 0 < magnitude < MIN_MAGNITUDE:
            raise InputError(
                f"{field}: expected a largest magnitude from {MIN_MAGNITUDE:g} to "
                f"{MAX_MAGNITUDE:g}, got {magnitude:g}"
            )


def _build_search_options(
    options: dict[str, Any], config: RegressionConfig, elapsed_seconds: float
) -> dict[str, Any]:
    """Fill in defaults, and deduct the preparation from the time limit."""
    search_options = {"workers": 0, "islands": config.islands or 1} | options
    if "seconds" in options:
        seconds = options["seconds"]
        search_options["seconds"] = max(seconds - elapsed_seconds, 0.25 * seconds)
        # The island count may depend on the workers only if time is the sole limit, because no
        # seed reproduces such a run anyway.
        if "generations" not in options and isinstance(search_options["workers"], int):
            search_options["islands"] = config.islands or max(search_options["workers"], 1)
    elif "generations" not in options:
        search_options["generations"] = DEFAULT_GENERATIONS
    return search_options
