"""The steps of `skerry fit`: parse its flags, read the table, fit and write the output files."""

import contextlib
import secrets
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from skerry.api.config import validate_options
from skerry.api.import_reference import import_reference
from skerry.regression.commands.dataset import Dataset
from skerry.regression.commands.function_flags import (
    load_functions,
    parse_costs_flag,
    parse_limits_flag,
)
from skerry.regression.commands.holdout_outliers import find_holdout_outliers
from skerry.regression.commands.model_file import serialize_model
from skerry.regression.commands.plotting import save_fit_plot
from skerry.regression.commands.report import FitReport
from skerry.regression.commands.unit_flags import add_units, read_unit_flags
from skerry.regression.config import (
    DEFAULT_LOSS,
    DEFAULT_MAX_SIZE,
    RegressionConfig,
    should_estimate_noise,
    validate_loss_name,
)
from skerry.regression.data.classification import LOG_LOSS, create_logistic_loss
from skerry.regression.data.weights import check_class_weights, check_weights
from skerry.regression.fitting import RegressionResult, fit_formulas
from skerry.shared.errors import InputError, SkerryError
from skerry.shared.validation import construct_instance, error_context
from skerry.tables.data_rows import parse_summary_rows
from skerry.tables.missing_codes import parse_missing_codes
from skerry.tables.reader import read_table

MAX_HOLDOUT_FRACTION = 0.9


def parse_config(
    *,
    functions: str | None,
    function_costs: str | None,
    nesting_limits: str | None,
    loss: str | None,
    huber_threshold: float | None,
    noise: str,
    max_size: int | None,
    islands: int | None,
) -> RegressionConfig:
    """Build the config. Each keyword is the value of the flag of the same name."""
    return construct_instance(
        RegressionConfig,
        functions=load_functions(functions),
        function_costs=parse_costs_flag(function_costs),
        nesting_limits=parse_limits_flag(nesting_limits),
        loss=_parse_loss_flag(loss),
        huber_threshold=huber_threshold,
        noise=noise,
        max_size=DEFAULT_MAX_SIZE if max_size is None else max_size,
        islands=islands,
    )


def _parse_loss_flag(flag_value: str | None) -> object:
    if flag_value is None:
        return DEFAULT_LOSS
    if ":" not in flag_value:
        return validate_loss_name(flag_value, custom_form="file.py:name")
    with error_context("loss"):
        return import_reference(flag_value, Path.cwd())


def read_dataset(
    path: Path,
    *,
    target: str,
    loss: str | None = None,
    weights: str | None = None,
    ignore: Sequence[str] = (),
    categorical: Sequence[str] = (),
    missing: str | None = None,
    summary_rows: str | None = None,
    header: bool | None = None,
    comments: bool | None = None,
    unit: Sequence[str] = (),
    header_units: bool = False,
) -> Dataset:
    """Read the usable part of a table. Each keyword is the value of the flag of the same name."""
    missing_codes = parse_missing_codes(missing)
    summary_ranges = parse_summary_rows(summary_rows)
    with error_context(path):
        table = read_table(path, has_header=header, has_comments=comments)
        units = read_unit_flags(table, unit, header_units)
        dataset = Dataset.from_table(
            table,
            target,
            has_classes=loss == LOG_LOSS,
            weight_column=weights,
            ignored_columns=ignore,
            categorical_columns=categorical,
            missing_codes=missing_codes,
            summary_rows=summary_ranges,
        )
    return replace(dataset, units=units)


def fit_dataset(
    dataset: Dataset,
    config: RegressionConfig,
    holdout_fraction: float,
    run_options: Mapping[str, object],
) -> FitReport:
    """Hold out a fraction of the rows, and fit the others.

    Raises:
        KeyboardInterrupt: Its attribute `result` is the best FitReport so far, or None.
    """
    if not 0 <= holdout_fraction <= MAX_HOLDOUT_FRACTION:
        raise InputError(
            f"holdout: expected a fraction from 0 to {MAX_HOLDOUT_FRACTION}, got {holdout_fraction}"
        )
    config = add_units(config, dataset)
    options = {"seed": secrets.randbits(32)} | validate_options(run_options)
    check_weights(dataset.weights, "weights")
    is_held_out = dataset.select_holdout_rows(holdout_fraction, options["seed"])
    training_weights = dataset.weights * ~is_held_out
    if dataset.classes:
        check_class_weights(training_weights, dataset.target, "weights")
        loss = create_logistic_loss(dataset.inputs, dataset.target, training_weights)
        config = replace(config, loss=loss)

    def create_report(result: RegressionResult) -> FitReport:
        is_holdout_outlier = np.zeros_like(is_held_out)
        if should_estimate_noise(config):
            is_holdout_outlier = find_holdout_outliers(dataset, is_held_out, result.model)
        return FitReport(dataset, is_held_out, is_holdout_outlier, result)

    try:
        result = fit_formulas(
            dataset.inputs,
            dataset.target,
            training_weights,
            dataset.input_names,
            config,
            options,
            dataset.categories,
        )
    except KeyboardInterrupt as interruption:
        partial = vars(interruption).get("result")
        vars(interruption)["result"] = None if partial is None else create_report(partial)
        raise
    return create_report(result)


def save_outputs(report: FitReport, model_path: Path | None, plot_path: Path | None) -> None:
    if model_path:
        dataset = report.dataset
        text = serialize_model(
            report.result.model,
            dataset.target_name,
            dataset.missing_codes,
            dataset.valid_codes,
            dataset.classes,
        )
        with _translate_write_errors(model_path, report):
            model_path.write_text(text, encoding="utf-8")
    if plot_path:
        with _translate_write_errors(plot_path, report):
            save_fit_plot(report, plot_path)


@contextlib.contextmanager
def _translate_write_errors(path: Path, report: FitReport) -> Iterator[None]:
    try:
        yield
    except OSError as cause:
        error = SkerryError(f"{path}: cannot be written: {cause.strerror}")
        error.result = report  # the command line still prints it
        raise error from None
