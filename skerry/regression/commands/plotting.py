"""The figure of `skerry fit --plot`: error against size, and prediction against target."""

import math
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from skerry.regression.commands.escaping import escape_text
from skerry.regression.commands.report import FitReport, get_training_score
from skerry.regression.formula import compute_probabilities, evaluate_formula
from skerry.shared.population import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_SCATTER_POINTS = 5000
_MIN_PLOTTED_ERROR = 1e-16
"""The error axis is logarithmic."""


def save_fit_plot(report: FitReport, path: Path) -> None:
    from matplotlib.figure import Figure  # slow to import, and needed only for --plot

    figure = Figure(figsize=(10, 4.5), layout="constrained")
    front_axes, scatter_axes = figure.subplots(1, 2)
    _plot_front(report, front_axes)
    _plot_predictions(report, scatter_axes)
    figure.savefig(path)


def _plot_front(report: FitReport, axes: "Axes") -> None:
    model = report.result.model
    sizes = [formula.size for formula in model.front]
    curves = {"fitted": list(map(get_training_score, model.front))}
    if report.is_held_out.any():
        for label, score_by_size in report.holdout_curves.items():
            curves[label] = [math.nan if item is None else item for item in score_by_size.values()]
    for label, scores in curves.items():
        axes.plot(
            sizes, [max(1 - score, _MIN_PLOTTED_ERROR) for score in scores], "o-", label=label
        )
    axes.axvline(model.size, color="gray", linestyle=":", label="selected")
    y_scale = "linear" if report.dataset.classes else "log"
    axes.set(xlabel="size", ylabel=f"error (1 - {report.score_name})", yscale=y_scale)
    axes.legend()


def _plot_predictions(report: FitReport, axes: "Axes") -> None:
    dataset, model = report.dataset, report.result.model
    if report.is_held_out.any():
        title, rows = "held out rows", np.flatnonzero(report.is_held_out)
    else:
        title, rows = "fitted rows", np.flatnonzero(dataset.weights > 0)
    stride = 1 + len(rows) // MAX_SCATTER_POINTS
    rows = rows[::stride]
    target = dataset.target[rows]
    formula, columns = model.get_formula(), dataset.select_inputs(rows)
    prediction = evaluate_formula(
        formula.formula, columns, model.user_functions, len(rows), formula.category_tables
    )
    if dataset.classes:
        _plot_class_histograms(dataset.classes, target, prediction, axes)
        axes.set(title=title)
        return
    axes.scatter(target, prediction, s=8, alpha=0.5)
    axes.axline((target[0], target[0]), slope=1, color="gray", linewidth=1)
    axes.set(ylabel="predicted", title=title)
    axes.set_xlabel(escape_text(dataset.target_name), parse_math=False)


def _plot_class_histograms(
    classes: tuple[str, ...], target: Array, log_odds: Array, axes: "Axes"
) -> None:
    probabilities = compute_probabilities(log_odds)
    for index, label in enumerate(classes):
        values = probabilities[target == index]
        axes.hist(values, bins=20, range=(0, 1), alpha=0.6, label=repr(label))
    for text in axes.legend().get_texts():
        text.set_parse_math(False)
    axes.set_xlabel(f"predicted probability of {classes[1]!r}", parse_math=False)
    axes.set(ylabel="rows")
