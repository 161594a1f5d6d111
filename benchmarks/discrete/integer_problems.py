"""Problems over integer genes: labels in graph coloring, and ordered values in an ellipsoid."""

import numba
import numpy as np

import skerry as sk
from benchmarks.discrete.instance import HELD_OUT, TUNING, CompiledFitness, Instance
from benchmarks.discrete.moves import create_relabeling, create_unit_step

ELLIPSOID_BOUND = 20


@numba.njit(cache=True)
def count_conflicts(colors, edges):
    count = 0.0
    for edge in range(len(edges)):
        count += colors[edges[edge, 0]] == colors[edges[edge, 1]]
    return count


@numba.njit(cache=True)
def compute_ellipsoid(genes, optimum, transform):
    total = 0.0
    for axis in range(len(genes)):
        coordinate = 0.0
        for gene in range(len(genes)):
            coordinate += transform[axis, gene] * (genes[gene] - optimum[gene])
        total += coordinate**2
    return total


def create_coloring(
    half: str, size: int, color_count: int, mean_degree: float, temperatures: tuple[float, float]
) -> Instance:
    """The monochromatic edges of a random graph with a planted coloring, so the optimum is 0."""
    rng = np.random.default_rng(size)
    planted = rng.permutation(size) % color_count
    pairs = np.argwhere(np.triu(planted[:, None] != planted))
    edges = rng.choice(pairs, round(size * mean_degree / 2), replace=False)
    return Instance(
        f"{color_count}-coloring of {size}",
        half,
        sk.Integers(0, color_count - 1, size),
        CompiledFitness(count_conflicts, (edges,)),
        create_relabeling(color_count),
        temperatures,
    )


def create_ellipsoid(
    half: str, size: int, condition_number: float, temperatures: tuple[float, float]
) -> Instance:
    """A randomly rotated ellipsoid about a random integer point, so the optimum is 0."""
    rng = np.random.default_rng(size)
    rotation = np.linalg.qr(rng.normal(size=(size, size))).Q
    transform = np.geomspace(1, condition_number**0.5, size)[:, None] * rotation
    optimum = rng.integers(-ELLIPSOID_BOUND // 2, ELLIPSOID_BOUND // 2 + 1, size)
    return Instance(
        f"rotated ellipsoid of {size}",
        half,
        sk.Integers(-ELLIPSOID_BOUND, ELLIPSOID_BOUND, size),
        CompiledFitness(compute_ellipsoid, (optimum, transform)),
        create_unit_step(-ELLIPSOID_BOUND, ELLIPSOID_BOUND),
        temperatures,
    )


def create_instances() -> list[Instance]:
    return [
        create_coloring(TUNING, 100, 3, 5, (0.5, 0.05)),
        create_coloring(TUNING, 60, 6, 18, (0.25, 0.025)),
        create_coloring(HELD_OUT, 150, 4, 9, (0.3, 0.06)),
        create_coloring(HELD_OUT, 80, 8, 30, (0.25, 0.025)),
        create_ellipsoid(TUNING, 10, 1e4, (0.03, 0.003)),
        create_ellipsoid(TUNING, 30, 1e2, (0.01, 0.0033)),
        create_ellipsoid(HELD_OUT, 20, 1e3, (0.015, 0.003)),
        create_ellipsoid(HELD_OUT, 15, 1e2, (0.03, 0.002)),
    ]
