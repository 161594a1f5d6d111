"""Plots of a run's history and of a Pareto front."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from skerry.results.history import History
from skerry.shared.population import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_SCATTER_OBJECTIVES = 3
_LOG_SCALE_RATIO = 1000


def plot_history(history: History, objective_name: str, ax: "Axes | None") -> "Axes":
    """Plot the best, median and worst fitness against the number of evaluations."""
    ax = ax or create_axes()
    evaluations, best = history.evaluations, history.best
    marker = "o" if len(history) == 1 else None
    ax.plot(evaluations, best, label="best so far", marker=marker, zorder=3)
    ax.plot(evaluations, history.median, label="median", marker=marker)
    ax.fill_between(evaluations, best, history.worst, alpha=0.12, label="best to worst")
    if needs_log_scale(best[~np.isnan(best)]):
        ax.set_yscale("log")
    ax.set_xlabel("evaluations")
    ax.set_ylabel(objective_name, parse_math=False)
    ax.legend()
    return ax


def plot_front(fitness: Array, objective_names: Sequence[str], ax: "Axes | None") -> "Axes":
    """Plot `fitness`, of shape (point_count, objective_count)."""
    ax = ax or create_axes()
    if len(objective_names) > _MAX_SCATTER_OBJECTIVES:
        _plot_parallel_coordinates(fitness, objective_names, ax)
    else:
        _plot_scatter(fitness, objective_names, ax)
    return ax


def _plot_scatter(fitness: Array, objective_names: Sequence[str], ax: "Axes") -> None:
    """Plot the first two objectives as coordinates, and a third as color."""
    colors = fitness[:, 2] if len(objective_names) > 2 else None
    points = ax.scatter(fitness[:, 0], fitness[:, 1], c=colors, s=16)
    ax.set_xlabel(objective_names[0], parse_math=False)
    ax.set_ylabel(objective_names[1], parse_math=False)
    if colors is not None:
        ax.figure.colorbar(points, ax=ax).set_label(objective_names[2], parse_math=False)


def _plot_parallel_coordinates(fitness: Array, objective_names: Sequence[str], ax: "Axes") -> None:
    minima, maxima = fitness.min(axis=0), fitness.max(axis=0)
    ranges = maxima - minima + 1e-300  # nonzero even for a constant objective
    ax.plot(((fitness - minima) / ranges).T, color="C0", alpha=0.3)
    labels = [
        f"{name}\n{low:.3g} to {high:.3g}"
        for name, low, high in zip(objective_names, minima, maxima, strict=True)
    ]
    ax.set_xticks(range(len(objective_names)), labels, parse_math=False)
    ax.set_yticks([])


def needs_log_scale(values: Array) -> bool:
    """Return whether `values` are positive and span several orders of magnitude."""
    return bool(len(values) and 0 < values.min() < values.max() / _LOG_SCALE_RATIO)


def create_axes(width: float = 0.0) -> "Axes":
    """Create a figure that is at least `width` inches wide, and return its axes."""
    import matplotlib.pyplot as plt  # slow to import, and most runs plot nothing

    figure, ax = plt.subplots(layout="constrained")
    figure.set_figwidth(max(figure.get_figwidth(), width))
    return ax
