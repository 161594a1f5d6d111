"""Plots that relate a run's parameters to its objectives."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from skerry.results.formatting import shorten_text
from skerry.results.plots import create_axes, needs_log_scale
from skerry.results.variables import Variable
from skerry.shared.population import Array

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

_MAX_BAR_GROUP_COUNT = 20
_MAX_LABEL_LENGTH = 24
_MAX_TICK_COUNT = 20
_INFEASIBLE_COLOR = "0.7"
_INACTIVE_HEIGHT = -0.12
_TICK_STYLE: dict[str, Any] = {
    "ha": "center",
    "va": "center",
    "fontsize": "x-small",
    "color": "black",
    "zorder": 4,
    "bbox": {"facecolor": "white", "edgecolor": "none", "alpha": 0.8, "pad": 1},
}


def plot_importances(importances: "pd.DataFrame", ax: "Axes | None") -> "Axes":
    """Plot a bar for each objective and each of the first parameters of `importances`."""
    ax = ax or create_axes()
    shown, objective_count = importances.head(_MAX_BAR_GROUP_COUNT), importances.shape[1]
    positions, height = np.arange(len(shown)), 0.8 / objective_count
    bars = [
        ax.barh(positions + (index - (objective_count - 1) / 2) * height, shown[name], height)
        for index, name in enumerate(shown)
    ]
    ax.set_yticks(positions, list(map(_format_label, shown.index)), parse_math=False)
    ax.set_ylim(len(shown) - 0.5, -0.5)
    ax.xaxis.set_major_formatter(lambda share, _: f"{100 * share:.3g}%")
    label = "share of the variation"
    if objective_count == 1:
        label += f" in {_format_label(shown.columns[0])}"
    else:
        # Before Matplotlib 3.10, `legend` omits a label that starts with an underscore.
        legend = ax.legend(bars, [""] * len(bars), loc="lower right")
        for text, name in zip(legend.get_texts(), shown, strict=True):
            text.set(text=_format_label(name), parse_math=False)
    ax.set_xlabel(label, parse_math=False)
    if len(shown) < len(importances):
        ax.set_title(f"the first {len(shown)} of {len(importances):,} parameters")
    return ax


def plot_parameter(
    variable: Variable,
    objective: Variable,
    is_feasible: Array,
    best_row: int | None,
    ax: "Axes | None",
) -> "Axes":
    """Plot `objective` against `variable`, for the rows in which that is active."""
    ax = ax or create_axes()
    x, y = variable.values, objective.values
    if variable.labels:  # jitter, so that the points of one category do not hide each other
        x = x + np.random.default_rng(0).uniform(-0.2, 0.2, len(x))
        indices = _select_tick_indices(len(variable.labels))
        labels = [_format_label(variable.labels[index]) for index in indices]
        is_crowded = sum(map(len, labels)) > 50
        ax.set_xticks(indices, labels, parse_math=False, rotation=90 * is_crowded)
        ax.set_xlim(-0.5, len(variable.labels) - 0.5)
    is_shown = np.isfinite(x) & np.isfinite(y)
    for is_selected, label, color, marker in (
        (is_shown & ~is_feasible, "infeasible", _INFEASIBLE_COLOR, "x"),
        (is_shown & is_feasible, "evaluations", "C0", "o"),
    ):
        if is_selected.any():
            ax.scatter(
                x[is_selected], y[is_selected], 14, color, marker=marker, alpha=0.6, label=label
            )
    if best_row is not None and is_shown[best_row]:
        ax.scatter(x[best_row], y[best_row], 140, "C3", marker="*", label="best")
    if is_shown.any():
        if variable.is_log:
            ax.set_xscale("log")
        elif not variable.labels and (x[is_shown] % 1 == 0).all():
            ax.locator_params(axis="x", integer=True)
        if needs_log_scale(y[is_shown]):
            ax.set_yscale("log")
        ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, frameon=False)
    ax.set_xlabel(_format_label(variable.name), parse_math=False)
    ax.set_ylabel(_format_label(objective.name), parse_math=False)
    return ax


def plot_parallel_coordinates(
    variables: Sequence[Variable], objective_name: str, is_feasible: Array, ax: "Axes | None"
) -> "Axes":
    """Plot a line for each row, colored by its rank. The rows are sorted from best to worst."""
    from matplotlib.collections import LineCollection  # slow to import

    ax = ax or create_axes(width=len(variables) + 1.5)
    heights = np.column_stack(
        [_draw_axis(variable, position, ax) for position, variable in enumerate(variables)]
    )
    positions = np.broadcast_to(np.arange(len(variables)), heights.shape)
    segments = np.stack([positions, heights], axis=2)
    if not is_feasible.all():
        style: dict[str, Any] = {"colors": _INFEASIBLE_COLOR, "linewidths": 0.5, "alpha": 0.4}
        ax.add_collection(LineCollection(list(segments[~is_feasible]), label="infeasible", **style))
        ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), frameon=False)
    if is_feasible.any():
        lines = LineCollection(list(segments[is_feasible][::-1]), cmap="viridis", linewidths=0.8)
        lines.set(array=np.linspace(1, 0, is_feasible.sum()), clim=(0, 1), alpha=0.6)
        ax.add_collection(lines)
        colorbar = ax.figure.colorbar(lines, ax=ax)
        colorbar.set_ticks([0, 1], labels=["best", "worst"])
        colorbar.set_label(f"rank by {_format_label(objective_name)}", parse_math=False)
    names = [_format_label(variable.name) for variable in variables]
    slant: dict[str, Any] = {"rotation": 30, "ha": "right"} if max(map(len, names)) > 10 else {}
    ax.set_xticks(range(len(variables)), names, parse_math=False, **slant)
    ax.set(xlim=(-0.5, len(variables) - 0.5), ylim=(heights.min(initial=0) - 0.05, 1.05), yticks=[])
    ax.spines[:].set_visible(False)
    return ax


def _draw_axis(variable: Variable, position: int, ax: "Axes") -> Array:
    """Draw one vertical axis with its labels, and return the (n,) heights of the values on it."""
    values = variable.values
    is_present = np.isfinite(values)
    present = values[is_present]
    ticks: list[tuple[float, str]] = []
    heights = np.full(len(values), _INACTIVE_HEIGHT)
    if variable.labels:
        levels = np.linspace(0, 1, len(variable.labels))
        heights[is_present] = levels[present.astype(int)]
        indices = _select_tick_indices(len(levels))
        ticks = [(levels[index], _format_label(variable.labels[index])) for index in indices]
    elif len(present):
        is_log = variable.is_log or needs_log_scale(present)
        scaled = np.log(present) if is_log else present / 2  # halved, so that a range is finite
        heights[is_present] = (scaled - scaled.min()) / (np.ptp(scaled) or 1.0)
        # The labels are values that occur, so that those of an integer are integers.
        rows = {np.abs(heights[is_present] - height).argmin() for height in (0, 0.5, 1)}
        ticks = [(heights[is_present][row], f"{present[row]:.4g}") for row in sorted(rows)]
    if not is_present.all():
        ticks.append((_INACTIVE_HEIGHT, "inactive"))
    ax.plot([position, position], [0, 1], color="0.2", linewidth=0.8, zorder=3)
    for height, text in ticks:
        ax.text(position, height, text, parse_math=False, **_TICK_STYLE)
    return heights


def _select_tick_indices(count: int) -> range:
    return range(0, count, -(-count // _MAX_TICK_COUNT))


def _format_label(text: object) -> str:
    return shorten_text(str(text), _MAX_LABEL_LENGTH)
