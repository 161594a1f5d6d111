"""Writes a tour as a TSPLIB tour file and as a plot."""

from pathlib import Path

import numpy as np

from skerry.problems.tsp.reader import TSPInstance
from skerry.shared.population import Array

_MAX_LANDMARK_COUNT = 200


def write_tour(instance: TSPInstance, tour: Array, length: float, path: str) -> None:
    """Write `tour`, (n_cities,) indices from 0, with TSPLIB's city numbers from 1."""
    lines = [
        f"NAME : {instance.name}",
        f"COMMENT : Length {length}",
        "TYPE : TOUR",
        f"DIMENSION : {len(tour)}",
        "TOUR_SECTION",
        *map(str, tour + 1),
        "-1",
        "EOF",
    ]
    Path(path).write_text("\n".join(lines) + "\n", "utf-8")


def plot_tour(instance: TSPInstance, tour: Array, length: float, path: str) -> None:
    """Save a plot of `tour`, in the image format that the suffix of `path` selects."""
    from matplotlib.figure import Figure  # slow to import

    title = f"{instance.name}: {length:,}"
    coordinates = instance.coordinates
    if coordinates is None:
        coordinates = _estimate_coordinates(instance.distances)
        title += " (coordinates estimated from distances)"
    x, y = coordinates[np.append(tour, tour[0])].T
    figure = Figure((8, 8), layout="constrained")
    axes = figure.subplots()
    axes.plot(x, y, "-o", linewidth=1, markersize=min(5, 60 / len(tour) ** 0.5))
    axes.set_title(title, parse_math=False)
    axes.set_aspect("equal")
    axes.set_axis_off()
    figure.savefig(path, dpi=130, bbox_inches="tight")


def _estimate_coordinates(distances: Array) -> Array:
    """Return (n_cities, 2) by classical multidimensional scaling of the distances to landmarks."""
    stride = len(distances) // _MAX_LANDMARK_COUNT + 1
    squares = np.minimum(distances[:, ::stride], distances[::stride].T) ** 2
    centered = squares - squares.mean(axis=0) - squares.mean(axis=1)[:, None] + squares.mean()
    padded = np.pad(centered, (0, 1))  # so that one city also gives two singular vectors
    vectors, singular_values, _ = np.linalg.svd(padded, full_matrices=False)
    coordinates: Array = vectors[:-1, :2] * np.sqrt(singular_values[:2])
    return coordinates
