"""The projection of an archive of elites onto one or two descriptors, and its plot."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from skerry.results.plots import create_axes
from skerry.shared.elite_archive import EliteArchive
from skerry.shared.population import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_OUTLIER_FRACTION = 0.02
"""The worst cells that share the last color, so that a few of them do not use up the scale."""


class HeatMap(NamedTuple):
    """The best fitness in each bin of one or two descriptors.

    Attributes:
        names (list[str]): The descriptors.
        edges (list[numpy.ndarray]): For each, the (bin_count + 1,) boundaries of its bins.
        fitness (numpy.ndarray): An array with an axis for each, and NaN where there is no elite.
    """

    names: list[str]
    edges: list[Array]
    fitness: Array


def project_archive(
    elites: EliteArchive, names: Sequence[str], sign: float, max_bin_count: int | None
) -> HeatMap:
    """Implement `Archive.compute_heat_map`. `sign` converts objectives to fitness values."""
    grid = elites.grid
    bins_by_name = dict(zip(grid.names, np.unravel_index(elites.cells, grid.shape), strict=True))
    bins, edges = [], []
    for name in names:
        all_edges = grid.compute_edges(name)
        stride = math.ceil((len(all_edges) - 1) / max_bin_count) if max_bin_count else 1
        bins.append(bins_by_name[name] // stride)
        edges.append(np.append(all_edges[:-1:stride], all_edges[-1]))
    objectives = np.full([len(axis_edges) - 1 for axis_edges in edges], np.nan)
    np.fmin.at(objectives, tuple(bins), elites.objectives)
    return HeatMap(list(names), edges, sign * objectives)


def compute_color_range(heat_map: HeatMap, sign: float) -> tuple[float, float]:
    """Return the lowest and the highest fitness of the color scale."""
    objectives = np.sort(sign * heat_map.fitness[~np.isnan(heat_map.fitness)])
    if not len(objectives):
        return 0.0, 1.0
    worst = objectives[-1 - int(_OUTLIER_FRACTION * len(objectives))]
    low, high = sorted([float(sign * objectives[0]), float(sign * worst)])
    return low, high


def plot_heat_map(heat_map: HeatMap, objective_name: str, sign: float, ax: "Axes | None") -> "Axes":
    """Plot two descriptors as the axes, or one as a strip. Brighter is better."""
    ax = ax or create_axes()
    names, edges, fitness = heat_map
    low, high = compute_color_range(heat_map, sign)
    mesh = ax.pcolormesh(
        edges[0],
        edges[1] if len(names) > 1 else [0, 1],
        np.atleast_2d(fitness.T).clip(low, high),
        cmap="viridis" if sign < 0 else "viridis_r",
        rasterized=True,
    )
    ax.set_xlabel(names[0], parse_math=False)
    if len(names) > 1:
        ax.set_ylabel(names[1], parse_math=False)
    else:
        ax.set_yticks([])
    ax.figure.colorbar(mesh, ax=ax).set_label(objective_name, parse_math=False)
    return ax
